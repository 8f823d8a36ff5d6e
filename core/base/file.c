#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TEXT_BYTES = 256 << 20, MAX_LFS_POINTER_BYTES = 1024 };

omni_status om_file_error(const char *path, omni_error **error)
{
    char reason[128];
    return om_fail(error, OMNI_ERROR_IO, "%s: %s", path, strerror_r(errno, reason, sizeof reason));
}

static omni_status inspect(om_file *file, omni_error **error)
{
    struct stat info;
    if (fstat(file->fd, &info))
        return om_file_error(file->path, error);
    if (!S_ISREG(info.st_mode))
        return om_fail(error, OMNI_ERROR_IO, "%s: not a regular file", file->path);
    file->size = (uint64_t)info.st_size;

    static const char pointer[] = "version https://git-lfs";
    char start[sizeof pointer - 1];
    if (file->size < sizeof start || file->size > MAX_LFS_POINTER_BYTES)
        return OMNI_OK;
    OM_TRY(om_file_read(file, 0, start, sizeof start, error));
    if (memcmp(start, pointer, sizeof start) == 0)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "%s: a Git LFS pointer, not the file itself; run `git lfs pull`", file->path);
    return OMNI_OK;
}

omni_status om_file_open(const char *path, om_file *file, omni_error **error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    om_file made = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (made.fd < 0)
        return om_file_error(path, error);
    made.path = om_format("%s", path);
    omni_status status = made.path ? inspect(&made, error) : om_no_memory(error);
    if (status) {
        close(made.fd);
        om_free(made.path);
        return status;
    }
    *file = made;
    return OMNI_OK;
}

omni_status om_file_read(const om_file *file, uint64_t offset, void *buffer, size_t bytes,
                         omni_error **error)
{
    for (size_t done = 0; done < bytes;) {
        ssize_t got = om_pread(file->fd, (char *)buffer + done, bytes - done, offset + done);
        if (got > 0)
            done += (size_t)got;
        else if (got == 0)
            return om_fail(error, OMNI_ERROR_FORMAT, "%s: cut off: it ends before byte %" PRIu64,
                           file->path, offset + bytes);
        else if (errno != EINTR)
            return om_file_error(file->path, error);
    }
    return OMNI_OK;
}

void om_file_close(om_file *file)
{
    if (file->path)
        close(file->fd);
    om_free(file->path);
    *file = (om_file){0};
}

static omni_status read_text(const om_file *file, om_bytes *text, omni_error **error)
{
    if (file->size > MAX_TEXT_BYTES)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s: larger than the limit of %d MiB for text files",
                       file->path, MAX_TEXT_BYTES >> 20);
    if (!om_reserve(&text->data, &text->capacity, file->size + 1, 1))
        return om_no_memory(error);
    OM_TRY(om_file_read(file, 0, text->data, file->size, error));
    text->length = file->size;
    text->data[text->length] = 0;
    if (strncmp(text->data, "\xef\xbb\xbf", 3) == 0) {
        text->length -= 3;
        memmove(text->data, text->data + 3, text->length + 1);
    }
    return OMNI_OK;
}

omni_status om_read_text(const char *path, om_bytes *text, omni_error **error)
{
    om_file file;
    OM_TRY(om_file_open(path, &file, error));
    omni_status status = read_text(&file, text, error);
    om_file_close(&file);
    if (status)
        om_bytes_free(text);
    return status;
}

bool om_path_exists(const char *path)
{
    struct stat info;
    return lstat(path, &info) == 0;
}

bool om_is_folder(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

char *om_folder_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return om_is_folder(path) ? om_format("%s", path)
           : slash            ? om_format("%.*s", (int)(slash - path), path)
                              : om_format(".");
}

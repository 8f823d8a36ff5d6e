#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_TEXT_BYTES = 256 << 20 };

omni_status om_file_error(const char *path, omni_error **error)
{
    char reason[128];
    return om_fail(error, OMNI_ERROR_IO, "%s: %s", path, strerror_r(errno, reason, sizeof reason));
}

/* What downloads, clones and copies leave in a file's place, by its first bytes. */
static const struct {
    const char *start, *cause;
} impostors[] = {
    {"version https://git-lfs", "a Git LFS pointer, not the file itself; run `git lfs pull`"},
    {"../../blobs/", "the text of a link into the hub's cache; copy the folder again with `cp -rL`"},
    {"<!DOCTYPE html", "a web page, not the file itself; download it from its `resolve` address"},
    {"<!doctype html", "a web page, not the file itself; download it from its `resolve` address"},
};

/* aria2 gives a file its full size at once, so what has not arrived would read as zeros. */
static omni_status check_finished(const char *path, omni_error **error)
{
    char control[PATH_MAX];
    if (snprintf(control, sizeof control, "%s.aria2", path) < PATH_MAX && om_path_exists(control))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: an unfinished download, as %s is beside it",
                       path, basename(control));
    return OMNI_OK;
}

static omni_status inspect(om_file *file, omni_error **error)
{
    struct stat info;
    if (fstat(file->fd, &info))
        return om_file_error(file->path, error);
    if (!S_ISREG(info.st_mode))
        return om_fail(error, OMNI_ERROR_IO, "%s: not a regular file", file->path);
    file->size = (uint64_t)info.st_size;
    if (!file->size)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: cut off: it is empty", file->path);
    char start[32] = {0};
    OM_TRY(om_file_read(file, 0, start, OM_MIN(file->size, sizeof start), error));
    for (size_t i = 0; i < OM_COUNT(impostors); i++)
        if (memcmp(start, impostors[i].start, strlen(impostors[i].start)) == 0)
            return om_fail(error, OMNI_ERROR_FORMAT, "%s: %s", file->path, impostors[i].cause);
    return check_finished(file->path, error);
}

static omni_status explain_open(const char *path, omni_error **error)
{
    int cause = errno;
    char target[256];
    ssize_t length = cause == ENOENT ? readlink(path, target, sizeof target) : -1;
    if (length > 0)
        return om_fail(error, OMNI_ERROR_IO, "%s: a link to %.*s, which is missing", path,
                       (int)length, target);
    errno = cause;
    return om_file_error(path, error);
}

omni_status om_file_open(const char *path, om_file *file, omni_error **error)
{
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    om_file made = {.fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (made.fd < 0)
        return explain_open(path, error);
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
    if (strncmp(text->data, "\xff\xfe", 2) == 0 || strncmp(text->data, "\xfe\xff", 2) == 0)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: the text is UTF-16; save it as UTF-8",
                       file->path);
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

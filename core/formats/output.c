#include "formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

omni_status om_output_create(const char *path, bool replace, om_file *file, omni_error **error)
{
    char *copy = om_format("%s", path);
    if (!copy)
        return om_no_memory(error);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | (replace ? O_TRUNC : O_EXCL), 0666);
    if (fd < 0) {
        omni_status status = om_file_error(path, error);
        om_free(copy);
        return status;
    }
    *file = (om_file){.path = copy, .fd = fd};
    return OMNI_OK;
}

static omni_status write_all(const om_file *file, int64_t offset, const void *data, size_t bytes,
                             omni_error **error)
{
    for (size_t done = 0; done < bytes;) {
        const char *rest = (const char *)data + done;
        ssize_t wrote = offset == OM_APPEND
                            ? write(file->fd, rest, bytes - done)
                            : pwrite(file->fd, rest, bytes - done, offset + (int64_t)done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno != EINTR)
            return om_file_error(file->path, error);
    }
    return OMNI_OK;
}

/* A closed pipe or a limit on file sizes raises a signal too, which would end the host. */
omni_status om_output_write(const om_file *file, int64_t offset, const void *data, size_t bytes,
                            omni_error **error)
{
    sigset_t raised, before;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &raised, &before);
    omni_status status = write_all(file, offset, data, bytes, error);
    if (status)
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

omni_status om_output_finish(om_file *file, omni_error **error)
{
    omni_status status = close(file->fd) ? om_file_error(file->path, error) : OMNI_OK;
    om_free(file->path);
    *file = (om_file){0};
    return status;
}

/* The first 8 bytes will hold the length of the rest. transformers 4 asks for the "format". */
static void open_header(om_bytes *text)
{
    if (!text->length)
        om_bytes_add_text(text, "        {\"__metadata__\":{\"format\":\"pt\"}");
}

uint64_t om_safetensors_add(om_safetensors_header *header, const char *name,
                            const om_element_type *type, const uint64_t *shape, size_t rank)
{
    om_bytes *text = &header->text;
    uint64_t start = header->data_bytes, bytes = type->bytes;
    open_header(text);
    om_bytes_add_text(text, ",");
    om_json_quote(text, name, strlen(name));
    om_bytes_printf(text, ":{\"dtype\":\"%s\",\"shape\":[", type->name);
    for (size_t i = 0; i < rank; bytes *= shape[i++])
        om_bytes_printf(text, "%s%" PRIu64, i ? "," : "", shape[i]);
    header->data_bytes += bytes;
    om_bytes_printf(text, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start, header->data_bytes);
    return start;
}

omni_status om_safetensors_start(om_safetensors_header *header, const om_file *file,
                                 omni_error **error)
{
    om_bytes *text = &header->text;
    open_header(text);
    om_bytes_printf(text, "}%*s", (int)(7 - text->length % 8), ""); /* aligns the data */
    if (text->failed)
        return om_no_memory(error);
    uint64_t length = text->length - sizeof length;
    memcpy(text->data, &length, sizeof length);
    return om_output_write(file, OM_APPEND, text->data, text->length, error);
}

static omni_status write_tensors(const omni_tensors *tensors, om_safetensors_header *header,
                                 om_file *file, omni_error **error)
{
    static const om_element_type f32 = {"F32", sizeof(float), OMNI_F32, NULL};
    const char *name;
    const int64_t *shape;
    size_t rank;
    for (size_t i = 0; (name = omni_tensors_name(tensors, i)); i++) {
        omni_tensors_get(tensors, name, &shape, &rank);
        om_safetensors_add(header, name, &f32, (const uint64_t *)shape, rank);
    }
    OM_TRY(om_safetensors_start(header, file, error));
    for (size_t i = 0; (name = omni_tensors_name(tensors, i)); i++) {
        const float *data = omni_tensors_get(tensors, name, &shape, &rank);
        size_t bytes = sizeof *data;
        while (rank)
            bytes *= (size_t)shape[--rank];
        OM_TRY(om_output_write(file, OM_APPEND, data, bytes, error));
    }
    return om_output_finish(file, error);
}

omni_status omni_tensors_save(const omni_tensors *tensors, const char *path, omni_error **error)
{
    OM_REQUIRE(tensors);
    OM_REQUIRE(path);
    om_file file = {0};
    om_safetensors_header header = {0};
    OM_TRY(om_output_create(path, true, &file, error));
    omni_status status = write_tensors(tensors, &header, &file, error);
    om_file_close(&file);
    om_bytes_free(&header.text);
    struct stat info;
    if (status && lstat(path, &info) == 0 && S_ISREG(info.st_mode))
        unlink(path);
    return status;
}

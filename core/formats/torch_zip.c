/* Records are stored uncompressed in one folder. libzip has no call that gives a record's offset, so
 * it reads through a source of ours, which sees where it fetches the record's first byte. */
#include "formats/torch_zip.h"

#include <errno.h>
#include <string.h>
#include <zip.h>

struct om_torch_zip {
    const om_file *file;
    zip_t *archive;
    char *folder;
    uint64_t position;
    om_extent last_read;
    zip_error_t fault;
    omni_error *read_error;
    omni_status read_status;
};

static zip_int64_t read_source(om_torch_zip *zip, void *data, uint64_t bytes)
{
    bytes = OM_MIN(bytes, zip->file->size - zip->position);
    if (!zip->read_status)
        zip->read_status = om_file_read(zip->file, zip->position, data, bytes, &zip->read_error);
    if (zip->read_status) {
        zip_error_set(&zip->fault, ZIP_ER_READ, 0);
        return -1;
    }
    zip->last_read = (om_extent){zip->position, bytes};
    zip->position += bytes;
    return (zip_int64_t)bytes;
}

static zip_int64_t source(void *user, void *data, zip_uint64_t length, zip_source_cmd_t command)
{
    om_torch_zip *zip = user;
    zip_stat_t *info = data;
    zip_int64_t position;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        return read_source(zip, data, length);
    case ZIP_SOURCE_SEEK:
        position =
            zip_source_seek_compute_offset(zip->position, zip->file->size, data, length, &zip->fault);
        if (position < 0)
            return -1;
        zip->position = (uint64_t)position;
        return 0;
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)zip->position;
    case ZIP_SOURCE_STAT:
        info->size = zip->file->size;
        info->valid |= ZIP_STAT_SIZE;
        return sizeof *info;
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&zip->fault, data, length);
    default:
        return 0;
    }
}

static omni_status failure(om_torch_zip *zip, zip_error_t *fault, omni_error **error)
{
    if (zip->read_status)
        return om_fail(error, zip->read_status, "%s", omni_error_message(zip->read_error));
    /* libzip takes a directory that it has no memory for as no directory. */
    if (zip_error_code_zip(fault) == ZIP_ER_MEMORY || errno == ENOMEM)
        return om_no_memory(error);
    return om_fail(error, OMNI_ERROR_FORMAT, "cut off or damaged: %s", zip_error_strerror(fault));
}

omni_status om_torch_zip_open(const om_file *file, om_torch_zip **zip, omni_error **error)
{
    om_torch_zip *made = *zip = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->file = file;
    zip_error_init(&made->fault);
    errno = 0;
    zip_source_t *input = zip_source_function_create(source, made, &made->fault);
    made->archive = input ? zip_open_from_source(input, ZIP_RDONLY, &made->fault) : NULL;
    if (!made->archive) {
        zip_source_free(input);
        return failure(made, &made->fault, error);
    }
    zip_int64_t index = zip_name_locate(made->archive, "data.pkl", ZIP_FL_NODIR | ZIP_FL_ENC_RAW);
    const char *name = index < 0 ? NULL : zip_get_name(made->archive, index, ZIP_FL_ENC_GUESS);
    if (!name)
        return om_fail(error, OMNI_ERROR_FORMAT, "a zip archive, but not a PyTorch checkpoint");
    made->folder = om_format("%.*s", (int)(strlen(name) - strlen("data.pkl")), name);
    return made->folder ? OMNI_OK : om_no_memory(error);
}

static omni_status locate(om_torch_zip *zip, const char *name, om_extent *extent, omni_error **error)
{
    zip_stat_t info;
    *extent = (om_extent){0};
    if (zip_stat(zip->archive, name, 0, &info) || !info.size)
        return OMNI_OK;
    if (info.comp_method != ZIP_CM_STORE || info.encryption_method != ZIP_EM_NONE)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%.200s is compressed or encrypted, which torch.save does not do", name);
    zip_file_t *record = zip_fopen_index(zip->archive, info.index, ZIP_FL_COMPRESSED);
    if (!record)
        return failure(zip, zip_get_error(zip->archive), error);
    char first;
    omni_status status = OMNI_OK;
    if (zip_fread(record, &first, 1) != 1 || zip->last_read.bytes != 1)
        status = failure(zip, zip_file_get_error(record), error);
    *extent = (om_extent){zip->last_read.offset, info.size};
    zip_fclose(record);
    if (!status && extent->bytes > zip->file->size - extent->offset)
        return om_fail(error, OMNI_ERROR_FORMAT, "cut off within %.200s", name);
    return status;
}

omni_status om_torch_zip_find(om_torch_zip *zip, const char *prefix, const char *name,
                              om_extent *extent, omni_error **error)
{
    char *path = om_format("%s%s%s", zip->folder, prefix, name);
    omni_status status = path ? locate(zip, path, extent, error) : om_no_memory(error);
    om_free(path);
    return status;
}

void om_torch_zip_close(om_torch_zip *zip)
{
    if (!zip)
        return;
    if (zip->archive)
        zip_discard(zip->archive);
    zip_error_fini(&zip->fault);
    omni_error_release(zip->read_error);
    om_free(zip->folder);
    om_free(zip);
}

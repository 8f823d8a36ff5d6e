#include "state/stream.h"

#include "formats/output.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

void om_stream_start(om_stream *stream)
{
    XXH3_64bits_reset(&stream->hash);
    if (stream->file)
        stream->size = stream->file->size;
}

const char *om_stream_name(const om_stream *stream)
{
    return stream->file ? stream->file->path : "the saved session";
}

omni_status om_stream_write(om_stream *stream, const void *data, size_t bytes, omni_error **error)
{
    if (!bytes)
        return OMNI_OK;
    XXH3_64bits_update(&stream->hash, data, bytes);
    if (stream->file)
        return om_output_write(stream->file, OM_APPEND, data, bytes, error);
    om_bytes_add(stream->out, data, bytes);
    return stream->out->failed ? om_no_memory(error) : OMNI_OK;
}

omni_status om_stream_seal(om_stream *stream, omni_error **error)
{
    uint64_t sum = XXH3_64bits_digest(&stream->hash);
    return om_stream_write(stream, &sum, sizeof sum, error);
}

omni_status om_stream_read(om_stream *stream, void *data, size_t bytes, omni_error **error)
{
    if (!bytes)
        return OMNI_OK;
    if (bytes > stream->size - stream->offset)
        return om_stream_damaged(stream, error, "it is cut off");
    if (stream->file)
        OM_TRY(om_file_read(stream->file, stream->offset, data, bytes, error));
    else
        memcpy(data, stream->in + stream->offset, bytes);
    stream->offset += bytes;
    XXH3_64bits_update(&stream->hash, data, bytes);
    return OMNI_OK;
}

omni_status om_stream_verify(om_stream *stream, omni_error **error)
{
    uint64_t sum = XXH3_64bits_digest(&stream->hash), stored;
    OM_TRY(om_stream_read(stream, &stored, sizeof stored, error));
    return sum == stored ? OMNI_OK : om_stream_damaged(stream, error, "its checksum is wrong");
}

/* ---- Replacing a file ---- */

omni_status om_replacement_open(const char *path, om_replacement *made, omni_error **error)
{
    char target[PATH_MAX];
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return om_fail(error, OMNI_ERROR_IO, "%s: not a regular file", path);
    if (realpath(path, target)) /* a link stays a link */
        path = target;
    *made = (om_replacement){{.path = om_format("%s", path)}, om_format("%s.XXXXXX", path)};
    omni_status status = made->file.path && made->temporary ? OMNI_OK : om_no_memory(error);
    if (!status && (made->file.fd = mkostemp(made->temporary, O_CLOEXEC)) < 0)
        status = om_file_error(path, error);
    if (status) {
        om_free(made->file.path);
        om_free(made->temporary);
    }
    return status;
}

omni_status om_replacement_close(om_replacement *made, omni_status status, omni_error **error)
{
    if (!status && (fsync(made->file.fd) || rename(made->temporary, made->file.path)))
        status = om_file_error(made->file.path, error);
    if (status)
        unlink(made->temporary);
    om_file_close(&made->file);
    om_free(made->temporary);
    return status;
}

/* Bytes to or from memory or a file, under a running checksum. */
#ifndef OM_STATE_STREAM_H
#define OM_STATE_STREAM_H

#include "base/file.h"

#define XXH_INLINE_ALL /* so that the state needs no allocation */
#include <xxhash.h>

/* Set `file`, or else `out` for writing or `in` and `size` for reading; then call om_stream_start. */
typedef struct om_stream {
    XXH3_state_t hash;
    const om_file *file;
    om_bytes *out;
    const char *in;
    uint64_t offset, size;
} om_stream;

void om_stream_start(om_stream *stream);
omni_status om_stream_write(om_stream *stream, const void *data, size_t bytes, omni_error **error);
/* Writes the checksum of all before it. */
omni_status om_stream_seal(om_stream *stream, omni_error **error);
omni_status om_stream_read(om_stream *stream, void *data, size_t bytes, omni_error **error);
/* Reads what om_stream_seal wrote. */
omni_status om_stream_verify(om_stream *stream, omni_error **error);
/* OMNI_ERROR_FORMAT, for a stream that is being read. */
#define om_stream_damaged(stream, error, why) \
    om_fail(error, OMNI_ERROR_FORMAT, "%s: damaged: %s", om_stream_name(stream), why)
const char *om_stream_name(const om_stream *stream);

/* A file that takes the place of `path` only once it is whole. */
typedef struct om_replacement {
    om_file file; /* its path is the final one */
    char *temporary;
} om_replacement;

omni_status om_replacement_open(const char *path, om_replacement *made, omni_error **error);
/* Puts it in place, or after a failed `status` removes it. Returns the outcome of both. */
omni_status om_replacement_close(om_replacement *made, omni_status status, omni_error **error);

#endif

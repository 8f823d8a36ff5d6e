/* Some rows of a weight, from their file to the form that a backend takes. */
#ifndef OM_MODEL_CHUNK_H
#define OM_MODEL_CHUNK_H

#include "model/plan.h"

typedef struct {
    void *data;
    size_t capacity;
} om_scratch;

/* One thread's buffers, which start zeroed. */
typedef struct {
    const om_file *files; /* the checkpoint's */
    omni_error **error;
    om_scratch raw, strip, floats, codes, scales, subs;
    float peak; /* the greatest magnitude in the last chunk, or 0 if it came as codes */
} om_chunk_reader;

/* Reads and checks the rows that `chunk` names, and points it at them until the next call. */
omni_status om_chunk_read(om_chunk_reader *self, const om_source *source,
                          const omni_weight_desc *weight, omni_weight_chunk *chunk);
void om_chunk_reader_free(om_chunk_reader *self);

#endif

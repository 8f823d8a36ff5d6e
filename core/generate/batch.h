/* The rows of one step, and what comes back for each request. */
#ifndef OM_GENERATE_BATCH_H
#define OM_GENERATE_BATCH_H

#include "cache/cache.h"
#include "generate/request.h"

typedef struct om_batch {
    const omni_model *model;
    omni_cache *cache;
    size_t max_top_count; /* 0 when every row brings all its logits */

    om_feed *feeds; /* feeds[i] is for requests[i] */
    om_request **requests;
    size_t count, rows, scored_rows, drafted_rows;

    /* Requests point into the logits until they have sampled, which all do before the next step. */
    float *logits, *hidden;
    int32_t *top_tokens;
    size_t logits_capacity, hidden_capacity, top_capacity;
    om_row row;
} om_batch;

/* `batch` starts zeroed, and needs om_batch_free even after a failure. */
omni_status om_batch_init(om_batch *batch, const omni_model *model, omni_cache *cache, size_t chunk,
                          bool device_top_k, omni_error **error);
void om_batch_free(om_batch *batch);

void om_batch_clear(om_batch *batch);
/* How many of these next rows of the request there is room for. */
size_t om_batch_room(const om_batch *batch, const om_request *request, size_t rows);
void om_batch_add(om_batch *batch, om_request *request, size_t rows);
/* Gives requests[index], which is generating, rows for the start of its draft. */
void om_batch_add_draft(om_batch *batch, size_t index, size_t rows);
/* Room for rows of `width` logits and `top` tokens. False without memory. */
bool om_batch_reserve(om_batch *batch, size_t rows, size_t width, size_t top);
/* Advances the requests. Those that a failure hit have OMNI_STOP_ERROR. */
omni_status om_batch_run(om_batch *batch, omni_error **error);

#endif

#include "generate/batch.h"

#include "model/model.h"

omni_status om_batch_init(om_batch *batch, const omni_model *model, omni_cache *cache, size_t chunk,
                          omni_error **error)
{
    batch->model = model;
    batch->cache = cache;
    batch->chunk = chunk;
    batch->feeds = om_alloc(chunk, sizeof(om_feed));
    batch->requests = om_alloc(chunk, sizeof(om_request *));
    return batch->feeds && batch->requests && om_row_reserve(&batch->row, model->description.vocab_size)
               ? OMNI_OK
               : om_no_memory(error);
}

void om_batch_free(om_batch *batch)
{
    om_free(batch->feeds);
    om_free(batch->requests);
    om_free(batch->logits);
    om_free(batch->hidden);
    om_row_free(&batch->row);
}

void om_batch_clear(om_batch *batch)
{
    batch->count = batch->rows = batch->scored_rows = 0;
}

static bool is_scoring(const om_request *request)
{
    return request->scores && request->fed < request->prompt_count;
}

size_t om_batch_room(const om_batch *batch, const om_request *request, size_t rows)
{
    size_t most = om_logits_rows(&batch->model->description) - batch->scored_rows;
    return is_scoring(request) ? OM_MIN(rows, most) : rows;
}

/* Each token gets the effective length and the mark that it had when it was first computed. */
void om_batch_add(om_batch *batch, om_request *request, size_t rows)
{
    size_t end = request->fed + rows, settled = OM_MAX(om_request_reusable(request), request->fed);
    batch->rows += rows;
    batch->scored_rows += is_scoring(request) ? rows : 0;
    batch->requests[batch->count] = request;
    batch->feeds[batch->count++] = (om_feed){
        .session = request->session,
        .tokens = request->tokens + request->fed,
        .count = rows,
        .length = request->prompt_count,
        .generated = om_is_generated(request->fed, request->prompt_count),
        .outputs = end - OM_MIN(settled, end),
    };
}

/* Moves the requests for embeddings to the end, and returns how many come before them. */
static size_t partition(om_batch *batch)
{
    size_t front = 0;
    for (size_t i = 0; i < batch->count; i++) {
        om_request *request = batch->requests[i];
        om_feed feed = batch->feeds[i];
        if (request->embedding)
            continue;
        batch->requests[i] = batch->requests[front];
        batch->feeds[i] = batch->feeds[front];
        batch->requests[front] = request;
        batch->feeds[front++] = feed;
    }
    return front;
}

/* Computes `count` feeds from `first`, for their hidden states or else their logits. */
static omni_status run_part(om_batch *batch, size_t first, size_t count, bool embed,
                            omni_error **error)
{
    const om_description *model = &batch->model->description;
    const om_feed *feeds = batch->feeds + first;
    size_t width = embed ? model->hidden_size : model->vocab_size, outputs = 0;
    for (size_t i = 0; i < count; i++)
        outputs += feeds[i].outputs;
    float **rows = embed ? &batch->hidden : &batch->logits;
    if (!om_reserve(rows, embed ? &batch->hidden_capacity : &batch->logits_capacity, outputs * width,
                    sizeof(float)))
        return om_no_memory(error);
    om_results results = {0};
    if (outputs)
        *(embed ? &results.hidden : &results.logits) = *rows;
    OM_TRY(om_cache_run(batch->cache, feeds, count, &results, error));

    for (size_t i = 0, output = 0; i < count; i++) {
        om_request *request = batch->requests[first + i];
        request->progressed = !om_request_is_generating(request);
        request->fed += feeds[i].count;
        for (size_t slot = request->fed - feeds[i].outputs; slot < request->fed; slot++)
            om_request_take(request, &batch->row, slot, *rows + output++ * width);
    }
    return OMNI_OK;
}

/* Embeddings run apart, since a step with logits computes them for every output row. */
omni_status om_batch_run(om_batch *batch, omni_error **error)
{
    size_t front = partition(batch), failed = 0;
    omni_status status = front ? run_part(batch, 0, front, false, error) : OMNI_OK;
    if (!status && front < batch->count) {
        failed = front;
        status = run_part(batch, front, batch->count - front, true, error);
    }
    for (size_t i = failed; status && i < batch->count; i++)
        batch->requests[i]->stop = OMNI_STOP_ERROR;
    return status;
}

#include "generate/batch.h"

#include "model/model.h"

omni_status om_batch_init(om_batch *batch, const omni_model *model, omni_cache *cache, size_t chunk,
                          bool device_top_k, omni_error **error)
{
    batch->model = model;
    batch->cache = cache;
    if (device_top_k)
        batch->max_top_count =
            OM_MIN(model->device->info.max_top_count, model->description.vocab_size);
    batch->feeds = om_alloc(chunk, sizeof(om_feed));
    batch->requests = om_alloc(chunk, sizeof(om_request *));
    return batch->feeds && batch->requests &&
                   om_row_reserve(&batch->row, model->description.vocab_size)
               ? OMNI_OK
               : om_no_memory(error);
}

void om_batch_free(om_batch *batch)
{
    om_free(batch->feeds);
    om_free(batch->requests);
    om_free(batch->logits);
    om_free(batch->top_tokens);
    om_free(batch->hidden);
    om_row_free(&batch->row);
}

void om_batch_clear(om_batch *batch)
{
    batch->count = batch->rows = batch->scored_rows = batch->drafted_rows = 0;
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

void om_batch_add_draft(om_batch *batch, size_t index, size_t rows)
{
    batch->rows += rows;
    batch->drafted_rows += rows;
    batch->feeds[index].count += rows;
    batch->feeds[index].outputs += rows;
    batch->requests[index]->ahead = rows;
    batch->requests[index]->drafted += rows;
}

bool om_batch_reserve(om_batch *batch, size_t rows, size_t width, size_t top)
{
    return om_reserve(&batch->logits, &batch->logits_capacity, rows * width, sizeof(float)) &&
           om_reserve(&batch->top_tokens, &batch->top_capacity, rows * top, sizeof(int32_t));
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

static size_t count_outputs(const om_batch *batch, size_t first, size_t end)
{
    size_t outputs = 0;
    for (size_t i = first; i < end; i++)
        outputs += batch->feeds[i].outputs;
    return outputs;
}

/* Returns the slot of its first output row. */
static size_t advance(om_request *request, const om_feed *feed)
{
    request->progressed = !om_request_is_generating(request);
    request->fed += feed->count - request->ahead;
    return request->fed + request->ahead - feed->outputs;
}

/* How many of the best logits serve every request before `end`, or 0 if one needs them all. */
static size_t top_count(const om_batch *batch, size_t end)
{
    size_t most = 0;
    for (size_t i = 0; i < end; i++) {
        const om_request *request = batch->requests[i];
        if (!batch->feeds[i].outputs)
            continue;
        size_t count = om_sampler_top_count(request->sampler, request->misses);
        if (!count || count > batch->max_top_count || is_scoring(request))
            return 0;
        most = OM_MAX(most, count);
    }
    return most;
}

static omni_status run_for_logits(om_batch *batch, size_t end, omni_error **error)
{
    size_t outputs = count_outputs(batch, 0, end), top = top_count(batch, end);
    size_t width = top ? top : batch->model->description.vocab_size;
    if (!om_batch_reserve(batch, outputs, width, top))
        return om_no_memory(error);
    om_results results = {outputs ? batch->logits : NULL, top, .top_tokens = batch->top_tokens};
    OM_TRY(om_cache_run(batch->cache, batch->feeds, end, &results, error));
    for (size_t i = 0, at = 0; i < end; i++) {
        om_request *request = batch->requests[i];
        for (size_t slot = advance(request, &batch->feeds[i]); slot < request->fed; at += width) {
            om_logits logits = {batch->logits + at, top ? batch->top_tokens + at : NULL, top};
            om_request_take_logits(request, &batch->row, slot++, logits);
        }
        at += request->ahead * width;
    }
    return OMNI_OK;
}

static omni_status run_for_hidden(om_batch *batch, size_t first, omni_error **error)
{
    size_t outputs = count_outputs(batch, first, batch->count);
    size_t width = batch->model->description.hidden_size;
    if (!om_reserve(&batch->hidden, &batch->hidden_capacity, outputs * width, sizeof(float)))
        return om_no_memory(error);
    om_results results = {.hidden = outputs ? batch->hidden : NULL};
    OM_TRY(om_cache_run(batch->cache, batch->feeds + first, batch->count - first, &results, error));
    for (size_t i = first, at = 0; i < batch->count; i++) {
        om_request *request = batch->requests[i];
        for (size_t slot = advance(request, &batch->feeds[i]); slot < request->fed; at += width)
            om_request_take_hidden(request, slot++, batch->hidden + at);
    }
    return OMNI_OK;
}

/* Embeddings run apart, since a step with logits computes them for every output row. */
omni_status om_batch_run(om_batch *batch, omni_error **error)
{
    size_t front = partition(batch), failed = 0;
    omni_status status = front ? run_for_logits(batch, front, error) : OMNI_OK;
    if (!status && front < batch->count) {
        failed = front;
        status = run_for_hidden(batch, front, error);
    }
    for (size_t i = failed; status && i < batch->count; i++)
        batch->requests[i]->stop = OMNI_STOP_ERROR;
    return status;
}

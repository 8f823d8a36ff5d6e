/* Places weights in as few buffers as the device allows, and uploads them in batches. */
#include "gpu/objects.h"

#include <limits.h>
#include <string.h>

enum {
    ALIGNMENT = 32,        /* words, which make a cache line */
    MOST_PANELS = 1 << 15, /* in a piece, since a dispatch has at most 65,535 workgroups each way */
    STAGING_BYTES = 16 << 20,
    MOST_COPIES = 512
};

/* A vector is one "panel", padded with zeros to whole steps. */
static size_t panel_words(const omni_weight_desc *desc)
{
    return desc->is_vector ? round_up(desc->columns, GPU_STEP) : gpu_panel_words(desc);
}

/* Of each matrix in the stack; 0 if not even one fits. */
static size_t piece_panels(const gpu_device *device, const omni_weight_desc *desc)
{
    size_t words = device->traits.binding / WORD / ALIGNMENT * ALIGNMENT;
    return MIN(words / panel_words(desc) / desc->stack, MOST_PANELS);
}

/* Sets the buffers' sizes. Neighbours share a buffer, so that one dispatch can read them all. */
static void place(gpu_weights *weights, uint32_t count)
{
    gpu_piece *piece = weights->pieces;
    weights->buffers[0].bytes = ALIGNMENT * WORD;
    weights->buffer_count = 1;
    for (uint32_t i = 0; i < count; i++) {
        const omni_weight_desc *desc = &weights->descs[i];
        gpu_weight *weight = &weights->each[i];
        weight->pieces = piece;
        weight->panel_words = panel_words(desc);
        weight->exponent = INT_MIN;
        weights->rows_left += (uint64_t)desc->stack * desc->rows;
        size_t tallest = piece_panels(weights->device, desc) * GPU_PANEL;
        for (size_t first = 0; first < desc->rows; first += tallest, weight->piece_count++) {
            size_t rows = MIN(tallest, desc->rows - first);
            size_t words = desc->stack * divide_up(rows, GPU_PANEL) * weight->panel_words;
            size_t bytes = round_up(words, ALIGNMENT) * WORD;
            gpu_buffer *buffer = &weights->buffers[desc->is_vector ? 0 : weights->buffer_count - 1];
            if (!desc->is_vector && (buffer == weights->buffers ||
                                     buffer->bytes + bytes > weights->device->traits.binding))
                buffer = &weights->buffers[weights->buffer_count++];
            *piece++ = (gpu_piece){buffer, buffer->bytes / WORD, first, rows};
            buffer->bytes += bytes;
        }
    }
}

static int32_t build(gpu_weights *weights, uint32_t count, omni_message *why)
{
    gpu_device *device = weights->device;
    size_t pieces = 0, widest = 0, total = 0;
    for (const omni_weight_desc *desc = weights->descs; desc < weights->descs + count; desc++) {
        size_t panels = piece_panels(device, desc);
        if (!panels)
            return refuse(why, OMNI_PLUGIN_FAILED,
                          "%u matrices of %u columns are too wide for the device's buffers",
                          desc->stack, desc->columns);
        pieces += divide_up(desc->rows, panels * GPU_PANEL);
        widest = MAX(widest, panel_words(desc) * WORD);
    }
    weights->pieces = device->host->alloc(pieces, sizeof *weights->pieces);
    weights->buffers = device->host->alloc(pieces + 1, sizeof *weights->buffers);
    weights->copies = device->host->alloc(MOST_COPIES, sizeof *weights->copies);
    if (!weights->pieces || !weights->buffers || !weights->copies)
        return no_memory(why, "weights");
    place(weights, count);

    uint32_t buffers = weights->buffer_count;
    weights->buffer_count = 0;
    for (uint32_t i = 0; i < buffers; i++)
        total += weights->buffers[i].bytes;
    if (weights->buffers[0].bytes > device->traits.binding)
        return refuse(why, OMNI_PLUGIN_FAILED, "the norms and biases exceed the device's buffers");
    GPU_TRY(gpu_device_fits(device, total, "the weights", why));
    while (weights->buffer_count < buffers) {
        gpu_buffer *buffer = &weights->buffers[weights->buffer_count++];
        GPU_TRY(gpu_buffer_create(device, buffer, buffer->bytes, false, "the weights", why));
    }
    return gpu_buffer_create(device, &weights->staging, MAX(widest, MIN(total, STAGING_BYTES)), true,
                             "uploading", why);
}

int32_t gpu_weights_create(void *device, const omni_weight_desc *descs, uint32_t count, void **handle,
                           omni_message *why)
{
    gpu_device *gpu = device;
    GPU_TRY(gpu_device_check(gpu, why));
    gpu_weights *weights = gpu->host->alloc(1, sizeof *weights + count * sizeof(gpu_weight));
    if (!weights)
        return no_memory(why, "weights");
    weights->device = gpu;
    weights->descs = descs;
    weights->serial = ++gpu->serials;
    pthread_mutex_init(&weights->lock, NULL);
    int32_t result = build(weights, count, why);
    if (result)
        gpu_weights_destroy(weights);
    else
        *handle = weights;
    return result;
}

static void end_upload(gpu_weights *weights)
{
    gpu_list_release(weights->device, weights->list);
    gpu_buffer_destroy(weights->device, &weights->staging);
    weights->device->host->free(weights->copies);
    weights->list = NULL;
    weights->copies = NULL;
}

void gpu_weights_destroy(void *handle)
{
    gpu_weights *weights = handle;
    const omni_host *host = weights->device->host;
    end_upload(weights);
    for (uint32_t i = 0; i < weights->buffer_count; i++)
        gpu_buffer_destroy(weights->device, &weights->buffers[i]);
    host->free(weights->buffers);
    host->free(weights->pieces);
    host->free(weights);
}

static int32_t flush(gpu_weights *weights, omni_message *why)
{
    size_t count = weights->copy_count;
    weights->copy_count = weights->staged = 0;
    return gpu_run_once(weights->device, &weights->list, weights->copies, count, why);
}

/* Called with the lock held. */
static int32_t upload(gpu_weights *weights, gpu_command copy, const uint32_t *panel,
                      omni_message *why)
{
    if (weights->copy_count == MOST_COPIES || weights->staged + copy.bytes > weights->staging.bytes)
        GPU_TRY(flush(weights, why));
    copy.from_at = weights->staged;
    memcpy((char *)weights->staging.mapped + weights->staged, panel, copy.bytes);
    weights->staged += copy.bytes;
    gpu_command *next = &weights->copies[weights->copy_count];
    if (weights->copy_count && next[-1].to == copy.to &&
        next[-1].to_at + next[-1].bytes == copy.to_at)
        next[-1].bytes += copy.bytes;
    else
        weights->copies[weights->copy_count++] = copy;
    return OMNI_PLUGIN_OK;
}

int32_t gpu_weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                          omni_message *why)
{
    gpu_weights *weights = handle;
    GPU_TRY(gpu_device_check(weights->device, why));
    const omni_weight_desc *desc = &weights->descs[index];
    gpu_weight *weight = &weights->each[index];
    size_t words = weight->panel_words, count = divide_up(chunk->rows, GPU_PANEL);
    uint32_t *panels = weights->device->host->alloc(count * words, WORD);
    if (!panels)
        return no_memory(why, "weights");
    int exponent = INT_MIN;
    if (desc->is_vector)
        memcpy(panels, chunk->data, desc->columns * WORD);
    for (size_t i = 0; !desc->is_vector && i < count; i++) {
        int own = gpu_pack_panel(desc, chunk, i * GPU_PANEL, panels + i * words);
        exponent = MAX(exponent, own);
    }

    int32_t result = OMNI_PLUGIN_OK;
    pthread_mutex_lock(&weights->lock);
    weight->exponent = MAX(weight->exponent, exponent);
    for (size_t i = 0; !result && i < count; i++) {
        size_t row = chunk->first_row + i * GPU_PANEL;
        const gpu_piece *piece = &weight->pieces[row / weight->pieces[0].rows];
        size_t panel =
            chunk->matrix * divide_up(piece->rows, GPU_PANEL) + (row - piece->first_row) / GPU_PANEL;
        gpu_command copy =
            gpu_copy(piece->buffer, piece->at + panel * words, &weights->staging, 0, words);
        result = upload(weights, copy, panels + i * words, why);
    }
    if (!result && !(weights->rows_left -= chunk->rows)) {
        result = flush(weights, why);
        end_upload(weights);
    }
    pthread_mutex_unlock(&weights->lock);
    weights->device->host->free(panels);
    return result;
}

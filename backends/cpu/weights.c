/* Where each weight lies. kernels.h describes the layout. */
#include "cpu/objects.h"

#include <string.h>

/* Strands start this far apart within a page, so that they use different cache sets. */
enum { PAGE_BYTES = 4096, STRAND_SKEW = 1024 + 128 };

static bool describe(const cpu_tier *tier, const omni_weight_desc *desc, cpu_matrix *matrix)
{
    const omni_format *format = &desc->format;
    *matrix = (cpu_matrix){
        .desc = desc,
        .steps = divide_up(desc->columns, STEP),
        .blocks = 1,
        .bands = divide_up(desc->rows, STEP),
        .header_bytes = STEP * sizeof(float),
    };
    if (format->type == OMNI_CODES) {
        matrix->blocks = divide_up(desc->columns, format->block);
        matrix->header_bytes =
            ((format->has_min ? 4 : 2) + format->block / format->group * sub_bytes(format)) * STEP;
    }
    if (!tier->choose(matrix))
        return false;
    size_t used = desc->stack * matrix->bands * matrix->steps * strand_step_bytes((int)matrix->words);
    matrix->strand_bytes = round_up(used, PAGE_BYTES) + STRAND_SKEW;
    return true;
}

/* Places the matrices if there is memory, and returns how much they take. */
static size_t place(cpu_weights *weights, uint32_t count)
{
    size_t at = 0;
    for (cpu_matrix *matrix = weights->matrices; matrix < weights->matrices + count; matrix++) {
        const omni_weight_desc *desc = matrix->desc;
        size_t bytes = desc->is_vector ? sizeof(float) * matrix->steps * STEP
                                       : strands((int)matrix->words) * matrix->strand_bytes;
        if (weights->memory) {
            matrix->data = weights->memory + at;
            matrix->headers = matrix->data + bytes;
        }
        at += round_up(bytes + desc->stack * matrix->bands * matrix->blocks * matrix->header_bytes,
                       WORD_BYTES);
    }
    return at;
}

int32_t cpu_weights_create(void *device, const omni_weight_desc *descs, uint32_t count, void **handle,
                           omni_message *why)
{
    const cpu_device *cpu = device;
    cpu_weights *weights = cpu->host->alloc(1, sizeof *weights + count * sizeof(cpu_matrix));
    if (!weights)
        return no_memory(why, "weights");
    weights->device = cpu;
    for (uint32_t i = 0; i < count; i++)
        if (!describe(cpu->tier, &descs[i], &weights->matrices[i])) {
            cpu_weights_destroy(weights);
            return refuse(why, OMNI_PLUGIN_FAILED, "no kernel for %d-bit codes in groups of %d",
                          descs[i].format.bits, descs[i].format.group);
        }
    weights->bytes = place(weights, count);
    weights->memory = cpu->host->map(weights->bytes);
    if (!weights->memory) {
        cpu_weights_destroy(weights);
        return no_memory(why, "weights");
    }
    place(weights, count);
    *handle = weights;
    return OMNI_PLUGIN_OK;
}

void cpu_weights_destroy(void *handle)
{
    cpu_weights *weights = handle;
    weights->device->host->unmap(weights->memory, weights->bytes);
    weights->device->host->free(weights);
}

int32_t cpu_weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                          omni_message *why)
{
    (void)why;
    const cpu_weights *weights = handle;
    const cpu_matrix *matrix = &weights->matrices[index];
    if (matrix->desc->is_vector) {
        memcpy(matrix->data, chunk->data, matrix->desc->columns * sizeof(float));
        return OMNI_PLUGIN_OK;
    }
    size_t band = chunk->matrix * matrix->bands + chunk->first_row / STEP;
    for (size_t first = 0; first < chunk->rows; first += STEP)
        weights->device->tier->pack(matrix, band++, chunk, first, MIN(STEP, chunk->rows - first));
    return OMNI_PLUGIN_OK;
}

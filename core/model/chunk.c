#include "model/chunk.h"

#include "quant/floats.h"
#include "quant/quantise.h"

#include <math.h>

enum { STRIP_COLUMNS = 16 };

static bool reserve(om_scratch *buffer, size_t bytes)
{
    return om_reserve(&buffer->data, &buffer->capacity, bytes, 1);
}

/* Reads `count` runs of `bytes`, which start `stride` bytes apart. */
static omni_status read_runs(const om_file *file, uint64_t offset, uint64_t stride, size_t count,
                             size_t bytes, char *out, omni_error **error)
{
    if (stride == bytes)
        return om_file_read(file, offset, out, count * bytes, error);
    for (size_t i = 0; i < count; i++)
        OM_TRY(om_file_read(file, offset + i * stride, out + i * bytes, bytes, error));
    return OMNI_OK;
}

/* Leaves the rows in `raw`, row-major and in the file's type. */
static omni_status read_rows(om_chunk_reader *self, const om_source *source, size_t first,
                             size_t rows, size_t columns)
{
    const om_file *file = &self->files[source->tensor->file];
    const om_element_type *type = source->tensor->type;
    size_t size = type->bytes, row_bytes = om_element_bytes(type, columns);
    uint64_t offset = source->offset + om_element_bytes(type, first * source->row_stride);
    if (!reserve(&self->raw, rows * row_bytes))
        return om_no_memory(self->error);
    if (source->column_stride == 1)
        return read_runs(file, offset, om_element_bytes(type, source->row_stride), rows, row_bytes,
                         self->raw.data, self->error);
    if (!reserve(&self->strip, rows * STRIP_COLUMNS * size))
        return om_no_memory(self->error);
    uint64_t stride = source->column_stride * size;
    for (size_t at = 0; at < columns; at += STRIP_COLUMNS) {
        size_t count = OM_MIN(STRIP_COLUMNS, columns - at);
        OM_TRY(read_runs(file, offset + at * stride, stride, count, rows * size, self->strip.data,
                         self->error));
        om_floats_transpose(type->weight_type, self->strip.data, count, rows,
                            (char *)self->raw.data + at * size, columns);
    }
    return OMNI_OK;
}

/* Undoes om_tensor.interleaved for the `count` items of `bytes` in `raw`. False without memory. */
static bool separate_halves(om_chunk_reader *self, size_t run, size_t count, size_t bytes)
{
    if (!reserve(&self->strip, count * bytes))
        return false;
    om_scratch from = self->raw, to = self->strip;
    for (size_t i = 0; i < count; i++) {
        size_t within = i % run, place = i - within + within % 2 * (run / 2) + within / 2;
        memcpy((char *)to.data + place * bytes, (char *)from.data + i * bytes, bytes);
    }
    self->raw = to;
    self->strip = from;
    return true;
}

static omni_status not_finite(om_chunk_reader *self, const om_tensor *tensor)
{
    return om_fail(self->error, OMNI_ERROR_NUMERIC, "%s: tensor %s holds NaN or infinity",
                   self->files[tensor->file].path, tensor->name);
}

/* Points the chunk at the codes and scales of the `count` elements in `raw`. */
static omni_status unpack(om_chunk_reader *self, const om_tensor *tensor, size_t count,
                          omni_weight_chunk *chunk)
{
    const om_blocks *type = tensor->type->blocks;
    size_t blocks = count / type->elements, groups = count / type->format.group;
    if (!reserve(&self->codes, count) || !reserve(&self->scales, 2 * blocks * sizeof(uint16_t)) ||
        !reserve(&self->subs, 2 * groups))
        return om_no_memory(self->error);
    uint16_t *scales = self->scales.data;
    int8_t *subs = self->subs.data;
    om_codes codes = {self->codes.data, scales, scales + blocks, subs, subs + groups};
    type->unpack(self->raw.data, blocks, codes);
    chunk->data = codes.codes;
    chunk->scales = codes.scales;
    chunk->mins = codes.mins;
    chunk->sub_scales = codes.sub_scales;
    chunk->sub_mins = codes.sub_mins;
    return om_blocks_finite(type, codes, blocks) ? OMNI_OK : not_finite(self, tensor);
}

/* Points the chunk at its floats in the weight's format. False without memory. */
static bool convert(om_chunk_reader *self, uint32_t type, const omni_weight_desc *weight,
                    omni_weight_chunk *chunk)
{
    if (weight->format.type == type)
        return true;
    bool quantise = weight->format.type == OMNI_CODES;
    size_t blocks = (weight->columns + OM_QUANT_BLOCK - 1) / OM_QUANT_BLOCK;
    size_t padded = quantise ? blocks * OM_QUANT_BLOCK : weight->columns;
    if (type != OMNI_F32 || padded != weight->columns) {
        if (!reserve(&self->floats, chunk->rows * padded * sizeof(float)))
            return false;
        om_floats_widen(type, chunk->data, chunk->rows, weight->columns, padded, self->floats.data);
        chunk->data = self->floats.data;
    }
    if (!quantise)
        return true;
    if (!reserve(&self->codes, chunk->rows * padded) ||
        !reserve(&self->scales, chunk->rows * blocks * sizeof(uint16_t)))
        return false;
    om_quantise(weight->format.bits, chunk->data, chunk->rows * blocks, self->codes.data,
                self->scales.data);
    chunk->data = self->codes.data;
    chunk->scales = self->scales.data;
    return true;
}

static omni_status take_floats(om_chunk_reader *self, const om_source *source,
                               const omni_weight_desc *weight, omni_weight_chunk *chunk)
{
    uint32_t type = source->tensor->type->weight_type;
    self->peak = om_floats_peak(type, self->raw.data, (size_t)chunk->rows * weight->columns);
    if (isinf(self->peak))
        return not_finite(self, source->tensor);
    chunk->data = self->raw.data;
    if (!convert(self, type, weight, chunk))
        return om_no_memory(self->error);
    for (size_t i = 0; source->addend && i < weight->columns; i++)
        ((float *)chunk->data)[i] += source->addend;
    return OMNI_OK;
}

omni_status om_chunk_read(om_chunk_reader *self, const om_source *source,
                          const omni_weight_desc *weight, omni_weight_chunk *chunk)
{
    const om_tensor *tensor = source->tensor;
    size_t rows = chunk->rows, count = rows * weight->columns;
    OM_TRY(read_rows(self, source, chunk->first_row, rows, weight->columns));
    size_t item_bytes = om_element_bytes(tensor->type, weight->is_vector ? 1 : weight->columns);
    if (tensor->interleaved &&
        !separate_halves(self, tensor->interleaved, weight->is_vector ? count : rows, item_bytes))
        return om_no_memory(self->error);
    self->peak = 0;
    return tensor->type->blocks ? unpack(self, tensor, count, chunk)
                                : take_floats(self, source, weight, chunk);
}

void om_chunk_reader_free(om_chunk_reader *self)
{
    om_scratch *buffers[] = {&self->raw,   &self->strip,  &self->floats,
                             &self->codes, &self->scales, &self->subs};
    for (size_t i = 0; i < OM_COUNT(buffers); i++)
        om_free(buffers[i]->data);
}

/* Packs weights into the panels that kernels.h describes, and reads rows back for embeddings. */
#include "cpu/objects.h"

#include <string.h>

enum { QUADS = STEP / 4, PREFETCH_SLACK = 8192 };

static size_t element_bytes(const omni_format *format)
{
    return format->type == OMNI_F32 ? 4 : 2;
}

/* The bytes that each output has in a block's header for each group. */
static size_t sub_bytes(const omni_format *format)
{
    return !format->sub_bits ? 0 : format->has_min && format->sub_bits == 8 ? 2 : 1;
}

static void lay_out(const cpu_tier *tier, const omni_weight_desc *desc, cpu_matrix *matrix)
{
    const omni_format *format = &desc->format;
    *matrix = (cpu_matrix){.desc = desc, .steps = divide_up(desc->columns, STEP)};
    size_t row_bytes = (size_t)matrix->steps * STEP * element_bytes(format);
    if (format->type == OMNI_CODES) {
        size_t header = (format->has_min ? 4 : 2) + format->block / format->group * sub_bytes(format);
        matrix->form = FORM_Q8;
        matrix->header_bytes = header * tier->panel;
        row_bytes =
            divide_up(desc->columns, format->block) * (header + format->block * format->bits / 8);
    } else if (format->type == OMNI_BF16 && tier->bf16_dot) {
        matrix->form = FORM_BF16;
    }
    matrix->panel_bytes = row_bytes * tier->panel;
    matrix->matrix_bytes = desc->is_vector ? row_bytes : row_bytes * round_up(desc->rows, STEP);
}

int32_t cpu_weights_create(void *device, const omni_weight_desc *descs, uint32_t count, void **handle,
                           omni_message *why)
{
    const cpu_device *cpu = device;
    for (uint32_t i = 0; i < count; i++)
        if (!cpu->tier->supports(&descs[i].format))
            return refuse(why, OMNI_PLUGIN_FAILED, "no kernel for %d-bit codes in groups of %d",
                          descs[i].format.bits, descs[i].format.group);
    cpu_weights *weights = cpu->host->alloc(1, sizeof *weights + count * sizeof(cpu_matrix));
    if (!weights)
        return no_memory(why, "weights");
    weights->device = cpu;
    weights->bytes = PREFETCH_SLACK;
    for (uint32_t i = 0; i < count; i++) {
        lay_out(cpu->tier, &descs[i], &weights->matrices[i]);
        weights->bytes += weights->matrices[i].matrix_bytes * descs[i].stack;
    }
    uint8_t *at = weights->memory = cpu->host->map(weights->bytes);
    if (!at) {
        cpu_weights_destroy(weights);
        return no_memory(why, "weights");
    }
    for (uint32_t i = 0; i < count; i++) {
        weights->matrices[i].data = at;
        at += weights->matrices[i].matrix_bytes * descs[i].stack;
    }
    *handle = weights;
    return OMNI_PLUGIN_OK;
}

void cpu_weights_destroy(void *handle)
{
    cpu_weights *weights = handle;
    weights->device->host->unmap(weights->memory, weights->bytes);
    weights->device->host->free(weights);
}

/* ---- Packing ---- */

/* Rows of `count` units to [unit][width]. Each pass reads whole cache lines and writes within L1. */
static inline void transpose(const size_t unit, const uint8_t *from, size_t row_bytes, size_t rows,
                             size_t count, uint8_t *to, size_t width)
{
    const size_t run = 64 / unit;
    size_t first = 0;
    for (; first + run <= count; first += run)
        for (size_t r = 0; r < rows; r++)
            for (size_t i = first; i < first + run; i++)
                memcpy(to + (i * width + r) * unit, from + r * row_bytes + i * unit, unit);
    for (size_t r = 0; r < rows; r++)
        for (size_t i = first; i < count; i++)
            memcpy(to + (i * width + r) * unit, from + r * row_bytes + i * unit, unit);
}

static void pack_floats(const omni_weight_desc *desc, const omni_weight_chunk *chunk, size_t first,
                        size_t rows, uint8_t *panel, size_t width)
{
    size_t row_bytes = desc->columns * element_bytes(&desc->format), words = row_bytes / 4;
    const uint8_t *from = (const uint8_t *)chunk->data + first * row_bytes;
    if (desc->format.type == OMNI_F16) {
        transpose(2, from, row_bytes, rows, desc->columns, panel, width);
        return;
    }
    transpose(4, from, row_bytes, rows, words, panel, width);
    for (size_t r = 0; row_bytes % 4 && r < rows; r++)
        memcpy(panel + (words * width + r) * 4, from + r * row_bytes + words * 4, 2);
}

static inline void pack_plane(const uint32_t *quads, const int bits, const int place, uint32_t *words,
                              size_t width)
{
    for (int word = 0; word < bits; word++) {
        uint32_t packed = 0;
        for (int i = 0; i < 8 / bits; i++)
            packed |= (quads[word * (8 / bits) + i] >> place & ((1U << bits) - 1) * 0x01010101U)
                      << i * bits;
        words[word * width] = packed;
    }
}

static inline void pack_step(const int bits, uint32_t flip, const uint8_t *codes, size_t row_bytes,
                             size_t rows, uint32_t *words, size_t width)
{
    const int low = low_plane_bits(bits);
    for (size_t r = 0; r < rows; r++) {
        uint32_t quads[QUADS];
        memcpy(quads, codes + r * row_bytes, sizeof quads);
        for (int j = 0; bits == 8 && j < QUADS; j++)
            quads[j] ^= flip;
        pack_plane(quads, low, 0, words + r, width);
        if (bits > low)
            pack_plane(quads, bits - low, low, words + low * width + r, width);
    }
}

/* `block` counts over the whole chunk, and `header` points at output `r` of the panel's header. */
static void pack_header(const omni_format *format, const omni_weight_chunk *chunk, size_t block,
                        uint8_t *header, size_t r, size_t width)
{
    ((uint16_t *)header)[r] = chunk->scales[block];
    if (format->has_min)
        ((uint16_t *)header)[width + r] = chunk->mins[block];
    if (!format->sub_bits)
        return;
    uint8_t *subs = header + (format->has_min ? 4 : 2) * width + r;
    size_t groups = format->block / format->group, bytes = sub_bytes(format);
    for (size_t g = block * groups; g < (block + 1) * groups; g++, subs += bytes * width) {
        subs[0] = chunk->sub_scales[g];
        if (bytes == 2)
            subs[width] = chunk->sub_mins[g];
        else if (format->has_min)
            subs[0] |= chunk->sub_mins[g] << 4;
    }
}

static void pack_codes(const cpu_tier *tier, const cpu_matrix *matrix, const omni_weight_chunk *chunk,
                       size_t first, size_t rows, uint8_t *panel)
{
    const omni_format *format = &matrix->desc->format;
    size_t width = tier->panel, blocks = divide_up(matrix->desc->columns, format->block);
    size_t row_bytes = blocks * format->block;
    uint32_t flip = tier->signed_bytes ? 0x80808080 : 0;
    const uint8_t *codes = (const uint8_t *)chunk->data + first * row_bytes;
    for (size_t block = 0; block < blocks; block++) {
        for (size_t r = 0; r < rows; r++)
            pack_header(format, chunk, (first + r) * blocks + block, panel, r, width);
        panel += matrix->header_bytes;
        for (size_t at = 0; at < format->block; at += STEP, codes += STEP) {
#define CASE(bits)                                                               \
    case bits:                                                                   \
        pack_step(bits, flip, codes, row_bytes, rows, (uint32_t *)panel, width); \
        break;
            switch (format->bits) {
                CASE(2)
                CASE(3)
                CASE(4)
                CASE(5)
                CASE(6)
                CASE(8)
            }
            panel += width * 4 * format->bits;
        }
    }
}

int32_t cpu_weights_write(void *handle, uint32_t index, const omni_weight_chunk *chunk,
                          omni_message *why)
{
    (void)why;
    const cpu_weights *weights = handle;
    const cpu_tier *tier = weights->device->tier;
    const cpu_matrix *matrix = &weights->matrices[index];
    uint8_t *data = matrix->data + chunk->matrix * matrix->matrix_bytes;
    if (matrix->desc->is_vector) {
        memcpy(data, chunk->data, matrix->desc->columns * sizeof(float));
        return OMNI_PLUGIN_OK;
    }
    for (size_t first = 0; first < chunk->rows; first += tier->panel) {
        size_t rows = MIN(tier->panel, chunk->rows - first);
        uint8_t *panel = data + (chunk->first_row + first) / tier->panel * matrix->panel_bytes;
        if (matrix->form == FORM_Q8)
            pack_codes(tier, matrix, chunk, first, rows, panel);
        else
            pack_floats(matrix->desc, chunk, first, rows, panel, tier->panel);
    }
    return OMNI_PLUGIN_OK;
}

/* ---- Reading a row ---- */

static float widen(uint8_t type, const uint8_t *from)
{
    uint16_t half;
    memcpy(&half, from, sizeof half);
    uint32_t bits =
        type == OMNI_BF16 ? (uint32_t)half << 16 : (half & 0x8000U) << 16 | (half & 0x7fffU) << 13;
    float value;
    memcpy(&value, &bits, sizeof value);
    return type == OMNI_BF16 ? value : value * 0x1p112f;
}

static int plane_code(const uint8_t *words, size_t width, int bits, int column)
{
    int field = column / 4 * bits; /* its bit offset, counted over the plane's words */
    return words[(size_t)(field / 8) * width * 4 + column % 4] >> field % 8 & ((1 << bits) - 1);
}

/* Adds `factor` times the group of output `r` that starts at column `first`. */
static void add_group(const cpu_tier *tier, const cpu_matrix *matrix, const uint8_t *panel, size_t r,
                      size_t first, float factor, float *out)
{
    const omni_format *format = &matrix->desc->format;
    size_t width = tier->panel, step_bytes = width * 4 * format->bits, at = first % format->block;
    const uint8_t *header =
        panel + first / format->block * (matrix->header_bytes + format->block / STEP * step_bytes);
    float scale = widen(format->scale_type, header + 2 * r);
    float min = format->has_min ? widen(format->scale_type, header + 2 * (width + r)) : 0;
    if (format->sub_bits) {
        const uint8_t *subs =
            header + ((format->has_min ? 4 : 2) + at / format->group * sub_bytes(format)) * width + r;
        bool shared = format->sub_bits == 4;
        scale *= (float)(shared ? subs[0] & 15 : (int8_t)subs[0]);
        if (format->has_min)
            min *= (float)(shared ? subs[0] >> 4 : (int8_t)subs[width]);
    }
    const uint8_t *words = header + matrix->header_bytes + at / STEP * step_bytes + 4 * r;
    int low = low_plane_bits(format->bits), flip = low == 8 && tier->signed_bytes ? 0x80 : 0;
    for (size_t i = first; i < MIN(first + format->group, matrix->desc->columns); i++) {
        int code = plane_code(words, width, low, i % STEP) ^ flip;
        if (format->bits > low)
            code |= plane_code(words + width * 4 * low, width, format->bits - low, i % STEP) << low;
        int level = format->has_table ? format->table[code] : code - format->zero;
        out[i] += factor * (scale * (float)level - min);
    }
}

void cpu_weights_add_row(const cpu_weights *weights, int32_t index, uint32_t row, float scale,
                         float *out)
{
    const cpu_tier *tier = weights->device->tier;
    const cpu_matrix *matrix = &weights->matrices[index];
    const omni_format *format = &matrix->desc->format;
    size_t width = tier->panel, r = row % width, columns = matrix->desc->columns;
    const uint8_t *panel = matrix->data + row / width * matrix->panel_bytes;
    if (format->type == OMNI_CODES)
        for (size_t i = 0; i < columns; i += format->group)
            add_group(tier, matrix, panel, r, i, scale, out);
    else if (format->type == OMNI_F32)
        for (size_t i = 0; i < columns; i++)
            out[i] += scale * ((const float *)panel)[i * width + r];
    else if (format->type == OMNI_F16)
        for (size_t i = 0; i < columns; i++)
            out[i] += scale * widen(OMNI_F16, panel + (i * width + r) * 2);
    else
        for (size_t i = 0; i < columns; i++)
            out[i] += scale * widen(OMNI_BF16, panel + (i / 2 * width + r) * 4 + i % 2 * 2);
}

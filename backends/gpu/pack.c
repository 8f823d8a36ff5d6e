/* Packs weights into the panels of kernels/layout.h, each format at its own width. */
#include "gpu/objects.h"

#include <string.h>

_Static_assert(GPU_F32 == OMNI_F32 && GPU_F16 == OMNI_F16 && GPU_CODES == OMNI_CODES &&
                   GPU_PANEL == OMNI_CHUNK_ROWS,
               "the kernels use plugin.h's numbers");

static uint32_t element_bits(const omni_format *format)
{
    return format->type == OMNI_CODES ? format->bits : format->type == OMNI_F32 ? 32 : 16;
}

/* Words of sub-scales for one group of a quad. */
static uint32_t group_words(const omni_format *format)
{
    return !format->sub_bits ? 0 : format->has_min && format->sub_bits == 8 ? 2 : 1;
}

gpu_variant gpu_format_variant(const omni_format *format)
{
    gpu_variant variant = {.TYPE = format->type, .BITS = element_bits(format)};
    variant.GROUP = variant.BLOCK = GPU_STEP;
    if (format->type != OMNI_CODES)
        return variant;
    variant.ZERO = format->zero;
    variant.GROUP = format->group;
    variant.BLOCK = format->block;
    variant.SCALE_TYPE = format->scale_type;
    variant.SUB_WORDS = GPU_STEP / format->group * group_words(format);
    variant.SUB_BITS = format->sub_bits;
    variant.HAS_MIN = format->has_min;
    variant.HAS_TABLE = format->has_table;
    uint32_t *table[] = {&variant.TABLE0, &variant.TABLE1, &variant.TABLE2, &variant.TABLE3};
    for (size_t i = 0; format->has_table && i < 4; i++)
        memcpy(table[i], format->table + i * WORD, WORD);
    return variant;
}

size_t gpu_panel_words(const omni_weight_desc *desc)
{
    gpu_variant v = gpu_format_variant(&desc->format);
    size_t halves = v.TYPE == OMNI_CODES ? 1 + v.HAS_MIN : 0;
    return GPU_PANEL_WORDS((size_t)desc->columns, (size_t)v.BITS, (size_t)v.SUB_WORDS, v.BLOCK,
                           halves);
}

static int exponent_above(uint16_t magnitude, uint8_t type)
{
    return type == OMNI_F16 ? (magnitude >> 10) - 14 : (magnitude >> 7) - 126;
}

static uint16_t peak_of(const uint16_t *numbers, size_t count, uint16_t peak)
{
    for (size_t i = 0; i < count; i++)
        peak = MAX(peak, numbers[i] & 0x7fff);
    return peak;
}

/* `words` points at the row's place in the panel, here and below. */
static void pack_floats(const uint8_t *row, size_t bytes, uint32_t *words)
{
    for (size_t i = 0; i < bytes / WORD; i++)
        memcpy(&words[i * GPU_PANEL], row + i * WORD, WORD);
    if (bytes % WORD)
        memcpy(&words[bytes / WORD * GPU_PANEL], row + bytes - 2, 2);
}

static inline void pack_plane(const uint32_t *codes, size_t width, size_t below, uint32_t *words)
{
    for (size_t j = 0; j < 8; j++)
        words[(below + j * width / 8) * GPU_PANEL] |=
            (codes[j] >> below & ((1U << width) - 1) * 0x01010101U) << j * width % 8;
}

static void pack_codes(const uint8_t *row, size_t steps, size_t bits, uint32_t *words)
{
    for (; steps--; row += GPU_STEP, words += bits * GPU_PANEL) {
        uint32_t codes[8];
        memcpy(codes, row, sizeof codes);
        for (size_t j = 0; bits == 8 && j < 8; j++)
            words[j * GPU_PANEL] = codes[j] ^ 0x80808080U;
        if (bits & 4)
            pack_plane(codes, 4, 0, words);
        if (bits & 2)
            pack_plane(codes, 2, bits & 4, words);
        if (bits & 1)
            pack_plane(codes, 1, bits & 6, words);
    }
}

/* The scales of row `from` of the chunk become those of row `to` of the panel. */
static void pack_scales(const omni_weight_desc *desc, const omni_weight_chunk *chunk, size_t from,
                        size_t to, uint32_t *after_codes)
{
    const omni_format *format = &desc->format;
    size_t blocks = divide_up(desc->columns, format->block), kinds = 1 + format->has_min;
    uint8_t *out = (uint8_t *)after_codes;
    for (size_t block = 0; block < blocks; block++)
        for (size_t kind = 0; kind < kinds; kind++)
            memcpy(out + 2 * (((block * 8 + to / 4) * kinds + kind) * 4 + to % 4),
                   (kind ? chunk->mins : chunk->scales) + from * blocks + block, 2);
    out += 2 * blocks * kinds * GPU_PANEL;

    size_t each = GPU_STEP / format->group, words = group_words(format);
    size_t groups = words ? divide_up(desc->columns, GPU_STEP) * each : 0;
    size_t first = from * blocks * format->block / format->group;
    for (size_t g = 0; g < groups; g++) {
        uint8_t *place = out + ((g / each * 8 + to / 4) * each + g % each) * words * WORD + to % 4;
        *place = (uint8_t)chunk->sub_scales[first + g];
        if (words == 2)
            place[WORD] = (uint8_t)chunk->sub_mins[first + g];
        else if (format->has_min)
            *place |= (uint8_t)chunk->sub_mins[first + g] << 4;
    }
}

int gpu_pack_panel(const omni_weight_desc *desc, const omni_weight_chunk *chunk, uint32_t first,
                   uint32_t *panel)
{
    const omni_format *format = &desc->format;
    size_t rows = MIN(GPU_PANEL, chunk->rows - first), bits = element_bits(format);
    const uint8_t *data = chunk->data;
    if (format->type != OMNI_CODES) {
        size_t bytes = desc->columns * bits / 8;
        data += first * bytes;
        for (size_t row = 0; row < rows; row++)
            pack_floats(data + row * bytes, bytes, panel + row);
        size_t measured = format->type == OMNI_BF16 ? rows * desc->columns : 0;
        return exponent_above(peak_of((const uint16_t *)data, measured, 0), OMNI_BF16);
    }
    size_t steps = divide_up(desc->columns, GPU_STEP),
           blocks = divide_up(desc->columns, format->block);
    for (size_t row = 0; row < rows; row++) {
        pack_codes(data + (first + row) * blocks * format->block, steps, bits, panel + row);
        pack_scales(desc, chunk, first + row, row, panel + steps * bits * GPU_PANEL);
    }
    uint16_t peak = peak_of(chunk->scales + first * blocks, rows * blocks, 0);
    if (format->has_min)
        peak = peak_of(chunk->mins + first * blocks, rows * blocks, peak);
    return exponent_above(peak, format->scale_type) + format->sub_bits +
           (format->has_table ? 8 : format->bits);
}

/* Weights to f32, straight from plugin.h's definition. */
#include "reference/reference.h"

#include <math.h>
#include <string.h>

static float from_16_bits(uint16_t bits, uint8_t type)
{
    int mantissa_bits = type == OMNI_F16 ? 10 : 7, bias = type == OMNI_F16 ? 15 : 127;
    int exponent = (bits & 0x7fff) >> mantissa_bits;
    int mantissa = (bits & ((1 << mantissa_bits) - 1)) | (exponent ? 1 << mantissa_bits : 0);
    float size = ldexpf((float)mantissa, MAX(exponent, 1) - bias - mantissa_bits);
    return bits & 0x8000 ? -size : size;
}

/* Element `at` of a chunk of codes, counting the padding. */
static float from_code(const omni_format *format, const omni_weight_chunk *chunk, size_t at)
{
    uint8_t code = ((const uint8_t *)chunk->data)[at];
    size_t block = at / format->block, group = at / format->group;
    float scale = from_16_bits(chunk->scales[block], format->scale_type);
    if (format->sub_bits)
        scale *= (float)chunk->sub_scales[group];
    float value = scale * (float)(format->has_table ? format->table[code] : code - format->zero);
    if (!format->has_min)
        return value;
    float min = from_16_bits(chunk->mins[block], format->scale_type);
    return value - (format->sub_bits ? min * (float)chunk->sub_mins[group] : min);
}

void ref_decode_chunk(const omni_weight_desc *desc, const omni_weight_chunk *chunk, float *out)
{
    const omni_format *format = &desc->format;
    size_t count = (size_t)chunk->rows * desc->columns;
    if (format->type == OMNI_F32) {
        memcpy(out, chunk->data, count * sizeof *out);
    } else if (format->type == OMNI_CODES) {
        size_t padded = round_up(desc->columns, format->block);
        for (size_t row = 0; row < chunk->rows; row++)
            for (size_t column = 0; column < desc->columns; column++)
                *out++ = from_code(format, chunk, row * padded + column);
    } else {
        for (size_t i = 0; i < count; i++)
            out[i] = from_16_bits(((const uint16_t *)chunk->data)[i], format->type);
    }
}

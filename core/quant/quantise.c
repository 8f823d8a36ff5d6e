#include "quant/quantise.h"

#include "quant/floats.h"

/* Scales are chosen for LANES blocks at once, each in its own vector lane. */
enum { BLOCK = OM_QUANT_BLOCK, LANES = 16 };

#define INLINE static inline __attribute__((always_inline))

omni_format om_quant_format(uint32_t bits)
{
    return (omni_format){.type = OMNI_CODES,
                         .bits = bits,
                         .zero = 1U << (bits - 1),
                         .group = BLOCK,
                         .block = BLOCK,
                         .scale_type = OMNI_F16};
}

/* Scales are multiples of 2^-24 at best. That may be coarse for a block that is negligible beside the
 * rest of its matrix, but not for the matrix as a whole. */
bool om_quant_fits(uint32_t bits, float peak)
{
    float scale = peak / (float)(1U << (bits - 1));
    return peak == 0 || (scale >= 0x1p-20f && scale <= 0x1p15f);
}

/* Rounds away from zero, so that a coarse scale still reaches its block's greatest value. */
INLINE uint16_t half_scale(float scale)
{
    int32_t magnitude = (int32_t)(om_float_bits(scale) & INT32_MAX);
    float units = om_bits_float(OM_MIN(magnitude, 113 << 23)) * 0x1p24f;
    int32_t small = (int32_t)units + ((float)(int32_t)units != units);
    int32_t normal = (OM_MAX(magnitude, 113 << 23) - (113 << 23) + 0x1fff) >> 13;
    return OM_MIN(small + normal, 0x7bff) | (om_float_bits(scale) >> 16 & 0x8000);
}

/* 1 / x, and finite for 0. */
INLINE float inverse(float x)
{
    int32_t magnitude = (int32_t)(om_float_bits(x) & INT32_MAX);
    return 1 / om_bits_float(OM_MAX(magnitude, 32 << 23) | (om_float_bits(x) & 1U << 31));
}

/* The code nearest to `level`. Adding 1.5 * 2^23 leaves the rounded integer in the low bits. */
INLINE int32_t nearest_code(float level, int32_t zero)
{
    int32_t code = (int32_t)(om_float_bits(level + 0x1.8p23f) - om_float_bits(0x1.8p23f) + zero);
    code = OM_MAX(code, 0);
    return OM_MIN(code, 2 * zero - 1);
}

/* With 8 bits a search gains next to nothing. */
INLINE void plain_scales(const float *values, float *scales)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        int32_t peak = 0;
#pragma GCC unroll 1
        for (size_t i = 0; i < BLOCK; i++)
            peak = OM_MAX(peak, (int32_t)(om_float_bits(values[lane * BLOCK + i]) & INT32_MAX));
        scales[lane] = om_bits_float(peak) * (1.0f / 127);
    }
}

/* Tries a few levels for each block's extreme value, on the negative side, which has one level more.
 * Each trial's codes get their least-squares scale, and the least error wins. */
INLINE void searched_scales(const float *values, int32_t zero, float *scales)
{
    static const float shifts[] = {0, -0.9f, -0.45f, 0.4f, 0.8f};
    float x[BLOCK][LANES], extreme[LANES];
    uint32_t keys[LANES] = {0}; /* the magnitude, and then the sign */
    for (size_t i = 0; i < BLOCK; i++)
        for (size_t lane = 0; lane < LANES; lane++)
            x[i][lane] = values[lane * BLOCK + i];
    for (size_t i = 0; i < BLOCK; i++)
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++) {
            uint32_t bits = om_float_bits(x[i][lane]), key = bits << 1 | bits >> 31;
            keys[lane] = OM_MAX(keys[lane], key);
        }
    float best[LANES] = {0};
    for (size_t lane = 0; lane < LANES; lane++) {
        extreme[lane] = inverse(om_bits_float(keys[lane] >> 1 | keys[lane] << 31));
        scales[lane] = 0;
    }
    for (size_t trial = 0; trial < OM_COUNT(shifts); trial++) {
        float reach = -((float)zero + shifts[trial]), cross[LANES] = {0}, square[LANES] = {0};
        for (size_t i = 0; i < BLOCK; i++)
#pragma GCC unroll 1
            for (size_t lane = 0; lane < LANES; lane++) {
                float level =
                    (float)(nearest_code(x[i][lane] * (extreme[lane] * reach), zero) - zero);
                cross[lane] += level * x[i][lane];
                square[lane] += level * level;
            }
#pragma GCC unroll 1
        for (size_t lane = 0; lane < LANES; lane++) {
            float scale = cross[lane] * inverse(square[lane]), gain = scale * cross[lane];
            bool better = gain > best[lane];
            scales[lane] = better ? scale : scales[lane];
            best[lane] = better ? gain : best[lane];
        }
    }
}

INLINE void quantise_lanes(uint32_t bits, const float *restrict values, uint8_t *restrict codes,
                           uint16_t *restrict halves)
{
    int32_t zero = 1 << (bits - 1);
    float scales[LANES];
    if (bits == 8)
        plain_scales(values, scales);
    else
        searched_scales(values, zero, scales);
#pragma GCC unroll 1
    for (size_t lane = 0; lane < LANES; lane++) {
        halves[lane] = half_scale(scales[lane]);
        scales[lane] = inverse(om_half_float(halves[lane]));
    }
    for (size_t lane = 0; lane < LANES; lane++)
        for (size_t i = 0; i < BLOCK; i++)
            codes[lane * BLOCK + i] = nearest_code(values[lane * BLOCK + i] * scales[lane], zero);
}

OM_VECTORISED void om_quantise(uint32_t bits, const float *values, size_t blocks, uint8_t *codes,
                               uint16_t *scales)
{
    size_t whole = blocks / LANES * LANES, rest = blocks - whole;
    for (size_t at = 0; at < whole; at += LANES)
        quantise_lanes(bits, values + at * BLOCK, codes + at * BLOCK, scales + at);
    if (!rest)
        return;
    float last[LANES * BLOCK] = {0};
    uint8_t last_codes[LANES * BLOCK];
    uint16_t last_scales[LANES];
    memcpy(last, values + whole * BLOCK, rest * BLOCK * sizeof *last);
    quantise_lanes(bits, last, last_codes, last_scales);
    memcpy(codes + whole * BLOCK, last_codes, rest * BLOCK);
    memcpy(scales + whole, last_scales, rest * sizeof *scales);
}

uint64_t om_weight_bytes(const omni_weight_desc *weight)
{
    const omni_format *format = &weight->format;
    uint64_t rows = (uint64_t)weight->stack * weight->rows;
    if (format->type != OMNI_CODES)
        return rows * weight->columns * om_float_size(format->type);
    uint64_t scale_bits = 16 + format->block / format->group * format->sub_bits;
    uint64_t block_bits = (uint64_t)format->block * format->bits + scale_bits * (1 + format->has_min);
    return rows * ((weight->columns + format->block - 1) / format->block) * block_bits / 8;
}

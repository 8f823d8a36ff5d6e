/* The float family: OMNI_F32, OMNI_F16 and OMNI_BF16. */
#ifndef OM_QUANT_FLOATS_H
#define OM_QUANT_FLOATS_H

#include "base/base.h"

#include <string.h>

/* Compiles a function's loops once for each vector width. Every version gives the same bits. The
 * loader would run the choosing code before ThreadSanitizer has started. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define OM_VECTORISED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define OM_VECTORISED
#endif

static inline uint32_t om_float_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float om_bits_float(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For finite values. It has no branch, so that loops over it vectorise. */
static inline float om_half_float(uint16_t half)
{
    int32_t magnitude = half & 0x7fff;
    uint32_t is_small = -(uint32_t)(magnitude < 0x400);
    uint32_t small = om_float_bits((float)magnitude * 0x1p-24f);
    uint32_t normal = ((uint32_t)magnitude << 13) + (112U << 23);
    return om_bits_float((small & is_small) | (normal & ~is_small) | (half & 0x8000U) << 16);
}

static inline size_t om_float_size(uint32_t type)
{
    return type == OMNI_F32 ? 4 : 2;
}

/* The greatest magnitude; infinite if any element is infinite or NaN. */
float om_floats_peak(uint32_t type, const void *data, size_t count);
/* Converts rows of finite elements to f32, and pads each with zeros to `padded` columns. */
void om_floats_widen(uint32_t type, const void *data, size_t rows, size_t columns, size_t padded,
                     float *out);
/* out[c * out_stride + r] = data[r * columns + c] */
void om_floats_transpose(uint32_t type, const void *data, size_t rows, size_t columns, void *out,
                         size_t out_stride);

#endif

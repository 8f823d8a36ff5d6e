#include "quant/floats.h"

#include <math.h>

/* Magnitudes order as their bits do, and integer maxima vectorise. */
OM_VECTORISED float om_floats_peak(uint32_t type, const void *data, size_t count)
{
    if (type == OMNI_F32) {
        int32_t peak = 0;
        for (size_t i = 0; i < count; i++)
            peak = OM_MAX(peak, (int32_t)(om_float_bits(((const float *)data)[i]) & INT32_MAX));
        return om_bits_float(OM_MIN(peak, 0x7f800000));
    }
    int16_t peak = 0;
    for (size_t i = 0; i < count; i++) {
        int16_t magnitude = ((const int16_t *)data)[i] & INT16_MAX;
        peak = OM_MAX(peak, magnitude);
    }
    if (type == OMNI_BF16)
        return om_bits_float(OM_MIN(peak, 0x7f80) << 16);
    return peak < 0x7c00 ? om_half_float(peak) : INFINITY;
}

OM_VECTORISED void om_floats_widen(uint32_t type, const void *data, size_t rows, size_t columns,
                                   size_t padded, float *out)
{
    for (size_t row = 0; row < rows; row++, out += padded) {
        const uint16_t *halves = (const uint16_t *)data + row * columns;
        if (type == OMNI_F32)
            memcpy(out, (const float *)data + row * columns, columns * sizeof *out);
        else if (type == OMNI_BF16)
            for (size_t i = 0; i < columns; i++)
                out[i] = om_bits_float((uint32_t)halves[i] << 16);
        else
            for (size_t i = 0; i < columns; i++)
                out[i] = om_half_float(halves[i]);
        for (size_t i = columns; i < padded; i++)
            out[i] = 0;
    }
}

static inline void transpose(size_t size, const char *restrict data, size_t rows, size_t columns,
                             char *restrict out, size_t out_stride)
{
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < rows; r++)
            memcpy(out + (c * out_stride + r) * size, data + (r * columns + c) * size, size);
}

void om_floats_transpose(uint32_t type, const void *data, size_t rows, size_t columns, void *out,
                         size_t out_stride)
{
    if (type == OMNI_F32)
        transpose(4, data, rows, columns, out, out_stride);
    else
        transpose(2, data, rows, columns, out, out_stride);
}

#include "model/merge.h"

#include "quant/floats.h"

#include <math.h>

enum { TILE_ROWS = 4, TILE_COLUMNS = 16 };

/* Sums a tile of the product in registers, so that each weight takes one addition. */
static inline __attribute__((always_inline)) void add_tile(const float *left, const float *right,
                                                           size_t rank, size_t columns, size_t height,
                                                           size_t width, float *values)
{
    float sums[TILE_ROWS][TILE_COLUMNS] = {{0}};
    for (size_t k = 0; k < rank; k++)
#pragma GCC unroll 4
        for (size_t i = 0; i < height; i++)
#pragma GCC unroll 1
            for (size_t j = 0; j < width; j++)
                sums[i][j] += left[i * rank + k] * right[k * columns + j];
    for (size_t i = 0; i < height; i++)
        for (size_t j = 0; j < width; j++)
            values[i * columns + j] += sums[i][j];
}

OM_VECTORISED static void add_product(const float *left, const float *right, size_t rows, size_t rank,
                                      size_t columns, float *values)
{
    for (size_t j = 0; j < columns; j += TILE_COLUMNS)
        for (size_t i = 0; i < rows; i += TILE_ROWS) {
            size_t height = OM_MIN(TILE_ROWS, rows - i), width = OM_MIN(TILE_COLUMNS, columns - j);
            float *tile = values + i * columns + j;
            if (height == TILE_ROWS && width == TILE_COLUMNS)
                add_tile(left + i * rank, right + j, rank, columns, TILE_ROWS, TILE_COLUMNS, tile);
            else
                add_tile(left + i * rank, right + j, rank, columns, height, width, tile);
        }
}

/* To the nearest, ties to even. The values are finite, and too great a one becomes infinite. */
OM_VECTORISED static void narrow(uint32_t type, const float *values, size_t count, uint16_t *out)
{
    for (size_t i = 0; type == OMNI_BF16 && i < count; i++) {
        uint32_t bits = om_float_bits(values[i]);
        out[i] = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    for (size_t i = 0; type == OMNI_F16 && i < count; i++) {
        uint32_t bits = om_float_bits(values[i]), magnitude = bits & INT32_MAX;
        uint32_t is_small = -(uint32_t)(magnitude < 113 << 23);
        /* Beside 0.5, a float's last bit is worth the least subnormal half. */
        uint32_t small = om_float_bits(om_bits_float(magnitude) + 0.5f) - om_float_bits(0.5f);
        uint32_t normal = (magnitude - (112 << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
        out[i] = (small & is_small) | (OM_MIN(normal, 0x7c00) & ~is_small) | (bits >> 16 & 0x8000);
    }
}

bool om_merge(const om_product *product, uint32_t type, const void *data, float *values, void *out)
{
    size_t rows = product->rows, columns = product->columns, count = rows * columns;
    om_floats_widen(type, data, rows, columns, columns, values);
    add_product(product->left, product->right, rows, product->rank, columns, values);
    narrow(type, values, count, out);
    return !isinf(om_floats_peak(OMNI_F32, values, count)) &&
           !isinf(om_floats_peak(type, out, count));
}

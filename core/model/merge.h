/* Adds a low-rank product to rows of floats. */
#ifndef OM_MODEL_MERGE_H
#define OM_MODEL_MERGE_H

#include "base/base.h"

typedef struct {
    const float *left, *right; /* [rows, rank] and [rank, columns] */
    size_t rows, rank, columns;
} om_product;

/* Writes `data` + `product`, rounded to `type` as `data` is, to `out`. `values` has room for them in
 * f32, and for that type is `out` itself. False if one overflows. */
bool om_merge(const om_product *product, uint32_t type, const void *data, float *values, void *out);

#endif

/* Quantising floats to codes with one f16 scale for each block. */
#ifndef OM_QUANT_QUANTISE_H
#define OM_QUANT_QUANTISE_H

#include "base/base.h"

enum { OM_QUANT_BLOCK = 32 };

/* The format that om_quantise writes, for 4 to 6 bits or 8. */
omni_format om_quant_format(uint32_t bits);
/* Whether f16 scales can serve a matrix whose greatest magnitude is `peak`. */
bool om_quant_fits(uint32_t bits, float peak);
/* Turns whole blocks of finite values into one byte for each value and one scale for each block. */
void om_quantise(uint32_t bits, const float *values, size_t blocks, uint8_t *codes, uint16_t *scales);

/* The bytes of a weight when it is packed with no waste. */
uint64_t om_weight_bytes(const omni_weight_desc *weight);

#endif

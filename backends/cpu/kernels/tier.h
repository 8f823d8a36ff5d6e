/* What the files of one tier share. kernels.h gives the contracts. */
#ifndef CPU_TIER_H
#define CPU_TIER_H

#include "cpu/kernels/vector.h"

INLINE uint32_t tile_rows(cpu_form form)
{
    return form == FORM_Q8 ? CODE_ROWS : FLOAT_ROWS;
}

/* The tile that starts at `row`. */
INLINE uint8_t *tile_at(const cpu_value *value, cpu_form form, size_t row)
{
    return value->staged[form] + row * value->steps * form_step_bytes(form);
}

/* The L2 norm of a head in int16, and the sum of a span of attention weights. */
enum { CODE_NORM = 32760 };

/* Weights are asked for this many bytes ahead, which hides the latency of memory. */
enum { PREFETCH_BYTES = 2048 };

INLINE void prefetch(const uint8_t *at, const int bytes)
{
    UNROLL
    for (int i = 0; i < bytes; i += 64)
        __builtin_prefetch(at + PREFETCH_BYTES + i, 0, 3);
}

/* One panel times one tile. The sums go to `out`, whose rows are STEP floats apart. */
typedef void tile_kernel(const cpu_matrix *weight, const uint8_t *panel, const uint8_t *tile,
                         uint32_t rows, float *out);

tile_kernel *TIERED(float_kernel)(const omni_format *format);
tile_kernel *TIERED(code_kernel)(const omni_format *format);

bool TIERED(supports)(const omni_format *format);
void TIERED(emit)(const cpu_value *out, uint32_t row, uint32_t first, uint32_t steps,
                  const float *in);
void TIERED(norm)(const omni_op *op, uint32_t count, const float *in, const float *weight,
                  const float *bias, float *out);
void TIERED(product)(const cpu_product *product, uint32_t first_row, uint32_t rows, uint32_t column);
float TIERED(encode_head)(const omni_op *op, const cpu_head *head, const float *in,
                          const float *weight, const float *angles, float *scratch, int16_t *codes);
void TIERED(attend)(const cpu_span *span, cpu_partial *partials);
void TIERED(score)(const cpu_span *span, float *scores);
void TIERED(merge)(const cpu_head *head, cpu_partial *state, const cpu_partial *next);

#endif

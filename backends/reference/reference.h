/* The oracle: plain scalar C on f32 values, with sums in double. It shares no kernel with the others.
 */
#ifndef BACKENDS_REFERENCE_H
#define BACKENDS_REFERENCE_H

#include "common/common.h"

extern const omni_backend reference_backend;

typedef struct ref_weights {
    const omni_host *host;
    const omni_weight_desc *descs;
    uint32_t count;
    float *data[]; /* each [stack, rows, columns] */
} ref_weights;

typedef struct ref_pool {
    const omni_host *host;
    const omni_pool_desc *desc;
    float *data[OMNI_MAX_GROUPS]; /* each [page, layer, K or V, slot, kv_heads * head_size] */
} ref_pool;

typedef struct ref_program {
    const omni_host *host;
    const omni_program_desc *desc;
    const ref_weights *weights;
    const ref_pool *pool;
    float *head;  /* [head_size] */
    double *sums; /* [head_size] */
    float *values[];
} ref_program;

void ref_decode_chunk(const omni_weight_desc *desc, const omni_weight_chunk *chunk, float *out);
size_t ref_page_floats(const omni_pool_desc *pool, uint32_t group);
void ref_run_op(const ref_program *program, const omni_op *op, const omni_step *step);

#endif

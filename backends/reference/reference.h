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
    float *row; /* this and each of `sums` holds a head, or the outputs of any matrix */
    double *sums[2];
    float *values[];
} ref_program;

void ref_decode_chunk(const omni_weight_desc *desc, const omni_weight_chunk *chunk, float *out);
enum { KEYS, VALUES };
/* The KEYS or VALUES of one slot of a page. */
float *ref_slot(const ref_pool *pool, uint32_t group, uint32_t layer, size_t page, size_t which,
                size_t slot);
void ref_run_op(const ref_program *program, const omni_op *op, const omni_step *step);

#endif

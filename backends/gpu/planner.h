/* Turns ops into commands. The first failure is kept, and makes everything after it do nothing. */
#ifndef BACKENDS_GPU_PLANNER_H
#define BACKENDS_GPU_PLANNER_H

#include "gpu/program.h"

typedef struct {
    gpu_program *program;
    const gpu_pass *pass;
    const gpu_traits *traits;
    const omni_op *ops, *end;
    int32_t result;
    omni_message *why;

    size_t top, peak;     /* of the scratch; what an op takes is given back after it */
    size_t results;       /* words so far */
    double work;          /* multiplications since the last submission */
    const omni_op *store; /* a KV_STORE that its ATTENTION will do */
    /* A NORM with a residual that the next product may do, if it has rows. */
    gpu_norm sum;
    uint32_t sum_rows;
} gpu_planner;

/* ---- plan.c ---- */

uint32_t gpu_take(gpu_planner *planner, size_t words);
/* Where a value or a vector is, or GPU_NONE. */
uint32_t gpu_value(const gpu_planner *planner, int32_t value);
uint32_t gpu_vector(const gpu_planner *planner, int32_t weight);
/* Where the records of an op's rows are. */
uint32_t gpu_records(const gpu_planner *planner, const omni_op *op);

typedef struct {
    gpu_variant variant;
    const gpu_buffer *data; /* or NULL */
    size_t x, y, z;         /* workgroups; 0 stands for 1 */
    double work;
} gpu_launch;

void gpu_dispatch_bytes(gpu_planner *planner, gpu_launch launch, const void *parameters,
                        size_t bytes);
#define gpu_dispatch(planner, launch, parameters) \
    gpu_dispatch_bytes(planner, launch, parameters, sizeof *(parameters))
/* Hands the op's result, which lies at `at`, to the host. */
void gpu_give(gpu_planner *planner, const omni_op *op, uint32_t at);
/* The input of a NORM, seen through it. */
gpu_input gpu_normed(const gpu_planner *planner, const omni_op *norm);
/* Copies rows into a form of layout.h. */
void gpu_stage(gpu_planner *planner, gpu_norm norm, uint32_t rows, uint32_t form);

/* ---- flow.c: what the ops do to each other's values ---- */

/* The NORM that a product applies itself, reading that NORM's input; or NULL. */
const omni_op *gpu_fused_norm(const gpu_planner *planner, const omni_op *product);
/* Whether any op of this pass reads the NORM's result from memory. */
bool gpu_norm_needed(const gpu_planner *planner, const omni_op *norm);
/* Whether the value is written again, after `op`, before anything reads it. */
bool gpu_dead_after(const gpu_planner *planner, const omni_op *op, int32_t value);
/* The first op to use the KV cache after `store`, if its inputs last until then; or NULL. */
const omni_op *gpu_next_cache_op(const gpu_planner *planner, const omni_op *store);

/* ---- products.c ---- */

/* The workgroup for generated rows of this width: two steps or more for each thread, if it can. */
static inline uint32_t gpu_gemv_threads(uint32_t columns)
{
    return columns >= 2048 ? 256 : columns >= 1024 ? 128 : 64;
}

/* Plans a MATMUL or GATED_MATMUL, and maybe the next ones too. Returns how many ops that was. */
size_t gpu_plan_products(gpu_planner *planner, const omni_op *op, uint32_t result);
void gpu_plan_route(gpu_planner *planner, const omni_op *op);
void gpu_plan_experts(gpu_planner *planner, const omni_op *op);

/* ---- attention.c ---- */

void gpu_plan_store(gpu_planner *planner, const omni_op *op);
void gpu_plan_attention(gpu_planner *planner, const omni_op *op);
void gpu_plan_shares(gpu_planner *planner, const omni_op *op);

#endif

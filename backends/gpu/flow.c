/* Which ops read and write which values, and so what may be fused. Fusing never looks at whether an
 * op is skipped, or a row's arithmetic would depend on what else the step asks for. */
#include "gpu/planner.h"

static bool reads(const omni_op *op, int32_t value)
{
    return op->in == value || op->in2 == value || op->residual == value;
}

const omni_op *gpu_fused_norm(const gpu_planner *planner, const omni_op *product)
{
    bool experts = product->kind == OMNI_OP_EXPERTS;
    if (product->kind != OMNI_OP_MATMUL && product->kind != OMNI_OP_GATED_MATMUL && !experts)
        return NULL;
    const omni_op *norm = product;
    while (norm > planner->ops && norm->out != product->in)
        norm--;
    if (norm->kind != OMNI_OP_NORM || norm->out != product->in || norm->residual != OMNI_NONE ||
        product->residual == product->in)
        return NULL;
    /* EXPERTS has read all its input by the time that it writes. A GATHER may move its input away. */
    for (const omni_op *op = norm; op < product + !experts; op++)
        if (op->out == norm->in || op->kind == OMNI_OP_GATHER)
            return NULL;
    return norm;
}

bool gpu_norm_needed(const gpu_planner *planner, const omni_op *norm)
{
    for (const omni_op *op = norm + 1; op < planner->end; op++) {
        if (reads(op, norm->out) && gpu_pass_rows(planner->pass, op) &&
            gpu_fused_norm(planner, op) != norm)
            return true;
        if (op->out == norm->out)
            break;
    }
    return false;
}

bool gpu_dead_after(const gpu_planner *planner, const omni_op *op, int32_t value)
{
    for (op++; op < planner->end && !reads(op, value); op++)
        if (op->out == value)
            return true;
    return op == planner->end;
}

const omni_op *gpu_next_cache_op(const gpu_planner *planner, const omni_op *store)
{
    for (const omni_op *op = store + 1; op < planner->end; op++) {
        bool moved = op->kind == OMNI_OP_GATHER && reads(store, op->in);
        if (op->out == store->in || op->out == store->in2 || moved)
            break;
        if (op->kind == OMNI_OP_KV_STORE || op->kind == OMNI_OP_ATTENTION ||
            op->kind == OMNI_OP_TAP_ATTENTION)
            return op;
    }
    return NULL;
}

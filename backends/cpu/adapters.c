/* The low-rank terms that adapters add to a product. */
#include "cpu/program.h"

#include <string.h>

typedef struct {
    const cpu_program *program;
    const omni_op *op;
    int32_t weight;
    cpu_value in, out;
} job;

/* A, with B after it, or NULL. */
static const cpu_matrix *pair_of(const job *j, uint32_t row)
{
    const omni_step *step = j->program->step;
    const omni_adapter_desc *adapter = segment_of(step, step_row(j->op, step, row))->adapter;
    return adapter ? cpu_matrix_at(adapter->weights, adapter->pairs[j->weight]) : NULL;
}

static void multiply(const cpu_tier *tier, const cpu_matrix *weight, cpu_value in, cpu_value out,
                     const cpu_scratch *scratch)
{
    cpu_product product = {&cpu_linear, weight, .in = in, .out = out};
    for (uint32_t column = 0; column < out.steps; column++)
        tier->product(&product, 0, in.rows, column, scratch->product);
}

static void adapt_rows(const job *j, const cpu_matrix *pair, uint32_t first, uint32_t rows,
                       const cpu_scratch *scratch)
{
    const cpu_tier *tier = j->program->device->tier;
    cpu_value out = value_rows(&j->out, first, rows);
    if (!pair) {
        memset(out.plain, 0, rows * out.stride * sizeof(float));
        return;
    }
    cpu_value in = value_view(&scratch->adapter_in, rows, pair->desc->columns, 1 << FORM_F32);
    cpu_value inner = value_view(&scratch->adapter_inner, rows, pair->desc->rows, 1 << FORM_F32);
    for (uint32_t row = 0; row < rows; row++)
        tier->emit(&in, row, 0, in.steps, plain_row(&j->in, first + row));
    multiply(tier, &pair[0], in, inner, scratch);
    multiply(tier, &pair[1], inner, out, scratch);
}

static void adapt_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    uint32_t end = MIN(j->in.rows, (task + 1) * ROW_UNIT);
    for (uint32_t first = task * ROW_UNIT, next; first < end; first = next) {
        const cpu_matrix *pair = pair_of(j, first);
        for (next = first + 1; next < end && pair_of(j, next) == pair;)
            next++;
        adapt_rows(j, pair, first, next - first, &j->program->scratch[worker]);
    }
}

const float *cpu_adapt(const cpu_program *program, const cpu_product *product, uint32_t which)
{
    const omni_op *op = product->op;
    job j = {program, op, which ? op->weight2 : op->weight, product->in,
             value_view(&program->adapted[which], product->in.rows, op->width, NEEDS_PLAIN)};
    bool changed = false;
    for (uint32_t row = 0; j.weight != OMNI_NONE && row < j.in.rows && !changed; row++)
        changed = pair_of(&j, row) != NULL;
    if (!changed)
        return NULL;
    if (op->out == OMNI_VALUE_LOGITS)
        j.out = product->out;
    cpu_workers_run(program->device->workers, adapt_task, &j, divide_up(j.in.rows, ROW_UNIT));
    return j.out.plain;
}

/* Mixtures of experts. A pick is one row's choice of one expert. Picks are sorted by expert, so that
 * each expert's matrices are read once for all its rows. */
#include "cpu/program.h"

#include <math.h>
#include <string.h>

/* ---- Routing ---- */

void cpu_route_row(const omni_op *op, const float *in, float *out)
{
    uint32_t choices = op->choices, count = op->width - 2 * choices, best[OMNI_MAX_CHOICES] = {0};
    for (uint32_t e = 0; e < count; e++) {
        uint32_t place = MIN(e, choices);
        for (; place && in[e] > in[best[place - 1]]; place--)
            if (place < choices)
                best[place] = best[place - 1];
        if (place < choices)
            best[place] = e;
    }
    float *p = out + (size_t)2 * choices, total = 0, taken = 0;
    for (uint32_t e = 0; e < count; e++)
        total += p[e] = expf(in[e] - in[best[0]]);
    for (uint32_t i = 0; i < choices; i++)
        taken += p[best[i]];
    for (uint32_t i = 0; i < choices; i++) {
        uint32_t place = 0;
        for (uint32_t j = 0; j < choices; j++)
            place += best[j] < best[i];
        out[place] = (float)best[i];
        out[choices + place] = p[best[i]] / (op->normalised ? taken : total);
    }
    for (uint32_t e = 0; e < count; e++)
        p[e] /= total;
}

/* ---- Running the chosen experts ---- */

typedef struct {
    cpu_job common;
    cpu_value routes;
    cpu_value picked, inner, results; /* each with a row for every pick */
    cpu_product product;              /* the one that is running, over all picks */
} job;

static uint32_t chosen(const job *j, uint32_t pick)
{
    uint32_t choices = j->common.op->choices;
    return (uint32_t)plain_row(&j->routes, pick / choices)[pick % choices];
}

/* The rows of one expert, which form tiles of their own. */
static cpu_value rows_of(const job *j, const cpu_value *all, uint32_t expert)
{
    const uint32_t *starts = j->common.program->experts.starts;
    return value_rows(all, starts[expert], starts[expert + 1] - starts[expert]);
}

static void sort_picks(const job *j, uint32_t count)
{
    const cpu_experts *experts = &j->common.program->experts;
    uint32_t *starts = memset(experts->starts, 0, (count + 1) * sizeof *starts);
    for (uint32_t pick = 0; pick < j->picked.rows; pick++)
        experts->places[pick] = starts[chosen(j, pick) + 1]++;
    for (uint32_t e = 0; e < count; e++)
        starts[e + 1] += starts[e];
}

static void pick_task(const void *context, uint32_t task, uint32_t worker)
{
    (void)worker;
    const job *j = context;
    const cpu_program *program = j->common.program;
    for (uint32_t pick = task * ROW_UNIT; pick < MIN(j->picked.rows, (task + 1) * ROW_UNIT); pick++) {
        cpu_value own = rows_of(j, &j->picked, chosen(j, pick));
        program->device->tier->emit(&own, program->experts.places[pick], 0, own.steps,
                                    plain_row(&j->common.in, pick / j->common.op->choices));
    }
}

static void product_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    const cpu_program *program = j->common.program;
    cpu_product product = j->product;
    const cpu_expert_block *block = &program->experts.blocks[task / product.out.steps];
    product.matrix = block->expert;
    product.in = rows_of(j, &product.in, block->expert);
    product.out = rows_of(j, &product.out, block->expert);
    program->device->tier->product(&product, block->first_row, block->rows, task % product.out.steps,
                                   program->scratch[worker].product);
}

static void run_product(job *j, cpu_product product)
{
    const cpu_program *program = j->common.program;
    uint32_t count = 0;
    for (uint32_t e = 0; e < product.weight->desc->stack; e++) {
        cpu_value in = rows_of(j, &product.in, e);
        uint32_t height = in.rows ? cpu_block_rows(&in, product.weight->form) : 0;
        for (uint32_t row = 0; row < in.rows; row += height)
            program->experts.blocks[count++] = (cpu_expert_block){e, row, MIN(height, in.rows - row)};
    }
    j->product = product;
    cpu_workers_run(program->device->workers, product_task, j, count * product.out.steps);
}

static void combine_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    const cpu_program *program = j->common.program;
    const omni_op *op = j->common.op;
    const cpu_value *out = &j->common.out, residual = cpu_input(program, op, op->residual, op->width);
    float *restrict sum = program->scratch[worker].row;
    size_t padded = (size_t)out->steps * STEP;
    for (uint32_t row = task * ROW_UNIT; row < MIN(out->rows, (task + 1) * ROW_UNIT); row++) {
        if (residual.plain)
            memcpy(sum, plain_row(&residual, row), padded * sizeof *sum);
        else
            memset(sum, 0, padded * sizeof *sum);
        for (uint32_t i = 0, pick = row * op->choices; i < op->choices; i++, pick++) {
            cpu_value own = rows_of(j, &j->results, chosen(j, pick));
            const float *result = plain_row(&own, program->experts.places[pick]);
            float share = plain_row(&j->routes, row)[op->choices + i];
            for (size_t at = 0; at < padded; at++)
                sum[at] += share * result[at];
        }
        program->device->tier->emit(out, row, 0, out->steps, sum);
    }
}

void cpu_run_experts(const cpu_program *program, const omni_op *op)
{
    const cpu_matrix *gate = cpu_matrix_at(program->weights, op->weight);
    const cpu_matrix *up = cpu_matrix_at(program->weights, op->weight2);
    const cpu_matrix *down = cpu_matrix_at(program->weights, op->weight3);
    const cpu_experts *experts = &program->experts;
    uint32_t picks = op_rows(op, program->step) * op->choices;
    job j = {
        .common = cpu_job_for(program, op),
        .routes = cpu_input(program, op, op->in2, 2 * op->choices + gate->desc->stack),
        .picked = value_view(&experts->picked, picks, op->width, 1 << gate->form | 1 << up->form),
        .inner = value_view(&experts->inner, picks, gate->desc->rows, 1 << down->form),
        .results = value_view(&experts->results, picks, op->width, NEEDS_PLAIN),
    };
    sort_picks(&j, gate->desc->stack);
    cpu_workers_run(program->device->workers, pick_task, &j, divide_up(picks, ROW_UNIT));
    run_product(&j, (cpu_product){op, gate, up, .in = j.picked, .out = j.inner});
    run_product(&j, (cpu_product){&cpu_linear, down, .in = j.inner, .out = j.results});
    cpu_workers_run(program->device->workers, combine_task, &j,
                    divide_up(j.common.out.rows, ROW_UNIT));
}

/* Ops whose rows are independent and cheap. */
#include "cpu/program.h"

#include <string.h>

/* The op's result for one row, in the worker's scratch or elsewhere. */
static const float *compute_row(const cpu_job *job, uint32_t row, float *scratch)
{
    const cpu_program *program = job->program;
    const omni_op *op = job->op;
    const omni_step *step = program->step;
    if (op->kind == OMNI_OP_GATHER)
        return plain_row(&job->in, step->output_rows[row]);
    if (op->kind == OMNI_OP_ROUTE) {
        cpu_value in = cpu_input(program, op, op->in, op->width - 2 * op->choices);
        cpu_route_row(op, plain_row(&in, row), scratch);
        return scratch;
    }
    if (op->kind == OMNI_OP_EMBED) {
        memset(scratch, 0, sizeof *scratch * job->out.steps * STEP);
        if (step->tokens[row] == OMNI_NONE)
            memcpy(scratch, step->embeddings + (size_t)row * op->width, op->width * sizeof *scratch);
        else
            program->device->tier->add_row(cpu_matrix_at(program->weights, op->weight),
                                           step->tokens[row], op->scale, scratch);
        if (op->weight2 != OMNI_NONE)
            program->device->tier->add_row(cpu_matrix_at(program->weights, op->weight2),
                                           step->positions[row], 1, scratch);
        return scratch;
    }
    program->device->tier->norm(op, op->width, plain_row(&job->in, row),
                                cpu_vector_at(program->weights, op->weight),
                                cpu_vector_at(program->weights, op->bias), scratch);
    if (op->residual != OMNI_NONE) {
        cpu_value residual = cpu_input(program, op, op->residual, op->width);
        for (size_t i = 0; i < op->width; i++)
            scratch[i] += plain_row(&residual, row)[i];
    }
    return scratch;
}

static void rowwise_task(const void *context, uint32_t task, uint32_t worker)
{
    const cpu_job *job = context;
    const cpu_program *program = job->program;
    size_t width = job->op->width;
    for (uint32_t row = task * ROW_UNIT; row < MIN(job->out.rows, (task + 1) * ROW_UNIT); row++) {
        if (job->op->kind == OMNI_OP_TAP)
            memcpy(op_tap(job->op, program->step) + row * width, plain_row(&job->in, row),
                   width * sizeof(float));
        else
            program->device->tier->emit(&job->out, row, 0, job->out.steps,
                                        compute_row(job, row, program->scratch[worker].row));
    }
}

void cpu_run_rowwise(const cpu_program *program, const omni_op *op)
{
    cpu_job job = cpu_job_for(program, op);
    cpu_workers_run(program->device->workers, rowwise_task, &job, divide_up(job.out.rows, ROW_UNIT));
}

static void stage_task(const void *context, uint32_t task, uint32_t worker)
{
    (void)worker;
    const cpu_job *job = context;
    for (uint32_t row = task * ROW_UNIT; row < MIN(job->out.rows, (task + 1) * ROW_UNIT); row++)
        job->program->device->tier->emit(&job->out, row, 0, job->out.steps, plain_row(&job->in, row));
}

void cpu_stage(const cpu_program *program, const cpu_value *value)
{
    cpu_job job = {.program = program, .in = *value, .out = *value};
    job.out.plain = NULL;
    cpu_workers_run(program->device->workers, stage_task, &job, divide_up(value->rows, ROW_UNIT));
}

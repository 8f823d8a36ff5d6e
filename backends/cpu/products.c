/* Cuts matrix products into tasks: a block of rows that stays in L2, times STEP outputs. */
#include "cpu/program.h"

enum { BLOCK_BYTES = 256 << 10, LEAST_BLOCK_ROWS = 8 * ROW_UNIT };

const omni_op cpu_linear = {.scale = 1};

typedef struct {
    const cpu_program *program;
    cpu_product products[MAX_PRODUCTS];
    uint32_t columns; /* steps of outputs, over all the products */
    uint32_t block_rows;
} job;

static void product_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    const cpu_product *product = j->products;
    uint32_t first_row = task / j->columns * j->block_rows, column = task % j->columns;
    for (; column >= product->out.steps; product++)
        column -= product->out.steps;
    j->program->device->tier->product(product, first_row,
                                      MIN(j->block_rows, product->in.rows - first_row), column,
                                      j->program->scratch[worker].product);
}

static cpu_product product_of(const cpu_program *program, const omni_op *op)
{
    const cpu_weights *weights = program->weights;
    return (cpu_product){
        .op = op,
        .weight = cpu_matrix_at(weights, op->weight),
        .weight2 = cpu_matrix_at(weights, op->weight2),
        .bias = cpu_vector_at(weights, op->bias),
        .bias2 = cpu_vector_at(weights, op->bias2),
        .residual = cpu_input(program, op, op->residual, op->width).plain,
        .in = cpu_input(program, op, op->in, weights->matrices[op->weight].desc->columns),
        .out = cpu_output(program, op),
    };
}

/* Projections of one input, such as Q, K and V, need no barrier between them. */
static bool joins(const cpu_program *program, const omni_op *first, const omni_op *op)
{
    if (op == program->desc->ops + program->desc->op_count || op->kind != OMNI_OP_MATMUL ||
        op->in != first->in || op->out < 0 || op->residual != OMNI_NONE)
        return false;
    for (; first < op; first++)
        if (first->out == op->out || first->residual == op->out)
            return false;
    return true;
}

uint32_t cpu_block_rows(const cpu_value *in, cpu_form form)
{
    size_t fit = BLOCK_BYTES / (in->steps * form_step_bytes(form));
    size_t most = MIN(MAX(fit, LEAST_BLOCK_ROWS), MOST_BLOCK_ROWS);
    return round_up(divide_up(in->rows, divide_up(in->rows, most)), ROW_UNIT);
}

uint32_t cpu_run_products(const cpu_program *program, const omni_op *op)
{
    job j;
    j.program = program;
    j.columns = 0;
    uint32_t count = 0;
    do {
        j.products[count] = product_of(program, op + count);
        j.columns += j.products[count].out.steps;
    } while (++count < MAX_PRODUCTS && !program->adapting && joins(program, op, op + count));
    for (uint32_t which = 0; program->adapting && which < 2; which++)
        j.products[0].adapted[which] = cpu_adapt(program, j.products, which);

    const cpu_value *in = &j.products[0].in;
    j.block_rows = cpu_block_rows(in, program->weights->matrices[op->weight].form);
    cpu_workers_run(program->device->workers, product_task, &j,
                    divide_up(in->rows, j.block_rows) * j.columns);
    return count;
}

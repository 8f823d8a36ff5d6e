/* The walk over the ops, and those that work row by row. */
#include "gpu/planner.h"

#include <string.h>

enum { ALIGNMENT = 32, ROW_THREADS = 128, TOP_THREADS = 256 };

/* Multiplications in one submission: a tenth of a second on a weak GPU, far below any watchdog. */
static const double submission_work = 2e10;

_Static_assert(sizeof(gpu_parameters) <= 128, "every Vulkan device has room for the parameters");

uint32_t gpu_take(gpu_planner *planner, size_t words)
{
    size_t at = planner->top;
    planner->top += round_up(words, ALIGNMENT);
    planner->peak = MAX(planner->peak, planner->top);
    return at;
}

uint32_t gpu_value(const gpu_planner *planner, int32_t value)
{
    return value < 0 ? GPU_NONE : planner->program->value_places[value];
}

uint32_t gpu_vector(const gpu_planner *planner, int32_t weight)
{
    return weight == OMNI_NONE ? GPU_NONE : planner->program->weights->each[weight].pieces->at;
}

uint32_t gpu_records(const gpu_planner *planner, const omni_op *op)
{
    return op->outputs_only ? planner->pass->output_records : 0;
}

/* No product has taken the sum on, so it gets a dispatch, with as many threads and so the same bits.
 */
static void settle_sum(gpu_planner *planner)
{
    gpu_norm sum = planner->sum;
    gpu_variant variant = {
        .kind = gpu_kernel_norm, .THREADS = gpu_gemv_threads(sum.from.columns), .ROWS = 1};
    gpu_launch launch = {variant, .x = planner->sum_rows};
    planner->sum_rows = 0;
    gpu_dispatch(planner, launch, &sum);
}

static void add(gpu_planner *planner, gpu_command command)
{
    gpu_program *program = planner->program;
    const omni_host *host = program->device->host;
    if (planner->sum_rows)
        settle_sum(planner);
    if (planner->result)
        return;
    if (program->command_count == program->command_capacity) {
        size_t capacity = 2 * (program->command_capacity + program->desc->op_count);
        gpu_command *more = host->alloc(capacity, sizeof *more);
        if (!more) {
            planner->result = no_memory(planner->why, "a step");
            return;
        }
        if (program->commands)
            memcpy(more, program->commands, program->command_count * sizeof *more);
        host->free(program->commands);
        program->commands = more;
        program->command_capacity = capacity;
    }
    program->commands[program->command_count++] = command;
}

void gpu_dispatch_bytes(gpu_planner *planner, gpu_launch launch, const void *parameters, size_t bytes)
{
    gpu_program *program = planner->program;
    const gpu_buffer *vectors = program->weights->buffers;
    gpu_command command = {
        .buffers = {launch.data ? launch.data : vectors, vectors, &program->scratch},
        .groups = {MAX(launch.x, 1), MAX(launch.y, 1), MAX(launch.z, 1)},
        .threads = launch.variant.THREADS,
        .parameter_bytes = bytes,
    };
    memcpy(&command.parameters, parameters, bytes);
    planner->work += launch.work;
    command.submits = planner->work > submission_work;
    planner->work = command.submits ? 0 : planner->work;
    if (!planner->result)
        planner->result =
            gpu_kernel_get(program->device, &launch.variant, &command.kernel, planner->why);
    add(planner, command);
}

void gpu_give(gpu_planner *planner, const omni_op *op, uint32_t at)
{
    gpu_program *program = planner->program;
    size_t words = gpu_pass_rows(planner->pass, op) * gpu_result_stride(program, op);
    add(planner, gpu_copy(&program->results, planner->results, &program->scratch, at, words));
    planner->results += words;
}

void gpu_stage(gpu_planner *planner, gpu_norm norm, uint32_t rows, uint32_t form)
{
    gpu_variant variant = {.kind = gpu_kernel_norm, .THREADS = ROW_THREADS, .ROWS = 1, .FORM = form};
    gpu_dispatch(planner, ((gpu_launch){variant, .x = rows}), &norm);
}

static void look_up(gpu_planner *planner, const omni_op *op, int32_t table, uint32_t field,
                    float scale)
{
    const gpu_weights *weights = planner->program->weights;
    const gpu_weight *weight = &weights->each[table];
    gpu_launch launch = {gpu_format_variant(&weights->descs[table].format),
                         .x = planner->pass->shape.rows};
    launch.variant.kind = gpu_kernel_embed;
    launch.variant.THREADS = ROW_THREADS;
    for (const gpu_piece *piece = weight->pieces; piece < weight->pieces + weight->piece_count;
         piece++) {
        gpu_embed embed = {
            .result = gpu_value(planner, op->out),
            .columns = op->width,
            .field = field,
            .weights = piece->at,
            .first_row = piece->first_row,
            .rows = piece->rows,
            .given = planner->pass->embeddings,
            .scale = scale,
        };
        launch.data = piece->buffer;
        gpu_dispatch(planner, launch, &embed);
    }
}

/* A GATHER is a NORM without weights whose rows come from elsewhere. */
static void copy_rows(gpu_planner *planner, const omni_op *op)
{
    bool gather = op->kind == OMNI_OP_GATHER;
    gpu_norm norm = {
        .from = gpu_normed(planner, op),
        .result = gpu_value(planner, op->out),
        .residual = gpu_value(planner, op->residual),
        .records = gather ? planner->pass->output_records : GPU_NONE,
    };
    uint32_t rows = gpu_pass_rows(planner->pass, op);
    if (!planner->pass->shape.generated || op->residual != op->out || op->bias != OMNI_NONE) {
        gpu_stage(planner, norm, rows, GPU_AS_FLOATS);
        return;
    }
    /* Many workgroups may write the sum while others still read its terms, so the value moves. */
    if (planner->sum_rows)
        settle_sum(planner);
    uint32_t *spare = &planner->program->value_places[planner->program->desc->value_count + op->out];
    norm.result = planner->program->value_places[op->out] = *spare;
    *spare = norm.residual;
    planner->sum = norm;
    planner->sum_rows = rows;
}

gpu_input gpu_normed(const gpu_planner *planner, const omni_op *norm)
{
    return (gpu_input){
        .at = gpu_value(planner, norm->in),
        .columns = norm->width,
        .weight = gpu_vector(planner, norm->weight),
        .bias = gpu_vector(planner, norm->bias),
        .flags = norm->centred ? GPU_CENTRED : 0,
        .epsilon = norm->epsilon,
    };
}

static void gather(gpu_planner *planner, const omni_op *op)
{
    const uint32_t *widths = planner->program->desc->value_widths;
    uint32_t *places = planner->program->value_places, place = places[op->out];
    if (planner->pass->shape.outputs < planner->pass->shape.rows ||
        widths[op->in] != widths[op->out] || !gpu_dead_after(planner, op, op->in)) {
        copy_rows(planner, op);
        return;
    }
    places[op->out] = places[op->in];
    places[op->in] = place;
}

/* Each round keeps the best of every run, until one run is left. Returns where its results are. */
static uint32_t keep_best(gpu_planner *planner, const omni_op *op, uint32_t logits)
{
    size_t rows = gpu_pass_rows(planner->pass, op), count = planner->pass->shape.top_count;
    gpu_top top = {logits, GPU_STRIDE(op->width), GPU_NONE, op->width, count, 0, GPU_NONE};
    gpu_launch launch = {{.kind = gpu_kernel_top, .THREADS = TOP_THREADS}, .x = rows};
    while ((launch.y = divide_up(top.total, GPU_TOP_RUN)) > 1) {
        top.ids = gpu_take(planner, rows * launch.y * count);
        gpu_dispatch(planner, launch, &top);
        top.candidates = top.ids;
        top.total = launch.y * count;
    }
    top.values = gpu_take(planner, 2 * rows * count);
    top.ids = top.values + rows * count;
    gpu_dispatch(planner, launch, &top);
    return top.values;
}

static size_t products(gpu_planner *planner, const omni_op *op)
{
    if (op->out != OMNI_VALUE_LOGITS)
        return gpu_plan_products(planner, op, gpu_value(planner, op->out));
    uint32_t logits =
        gpu_take(planner, gpu_pass_rows(planner->pass, op) * GPU_STRIDE((size_t)op->width));
    gpu_plan_products(planner, op, logits);
    gpu_give(planner, op, planner->pass->shape.top_count ? keep_best(planner, op, logits) : logits);
    return 1;
}

/* Returns how many ops were planned. */
static size_t plan_op(gpu_planner *planner, const omni_op *op)
{
    switch (op->kind) {
    case OMNI_OP_EMBED:
        look_up(planner, op, op->weight, GPU_TOKEN, op->scale);
        if (op->weight2 != OMNI_NONE)
            look_up(planner, op, op->weight2, GPU_POSITION, 1);
        break;
    case OMNI_OP_NORM:
        if (gpu_norm_needed(planner, op))
            copy_rows(planner, op);
        break;
    case OMNI_OP_MATMUL:
    case OMNI_OP_GATED_MATMUL:
        return products(planner, op);
    case OMNI_OP_KV_STORE:
        gpu_plan_store(planner, op);
        break;
    case OMNI_OP_ATTENTION:
        gpu_plan_attention(planner, op);
        break;
    case OMNI_OP_GATHER:
        gather(planner, op);
        break;
    case OMNI_OP_TAP:
        gpu_give(planner, op, gpu_value(planner, op->in));
        break;
    case OMNI_OP_TAP_ATTENTION:
        gpu_plan_shares(planner, op);
        break;
    case OMNI_OP_ROUTE:
        gpu_plan_route(planner, op);
        break;
    case OMNI_OP_EXPERTS:
        gpu_plan_experts(planner, op);
        break;
    default:
        planner->result = refuse(planner->why, OMNI_PLUGIN_FAILED, "op %u is unknown", op->kind);
    }
    return 1;
}

int32_t gpu_plan_pass(gpu_program *program, size_t *scratch_words, size_t *result_words,
                      omni_message *why)
{
    const omni_program_desc *desc = program->desc;
    const gpu_shape *shape = &program->pass.shape;
    gpu_planner planner = {
        program,   &program->pass, &program->device->traits, desc->ops, desc->ops + desc->op_count,
        .why = why};
    program->command_count = 0;
    uint32_t inputs = gpu_take(&planner, shape->input_words);
    add(&planner, gpu_copy(&program->scratch, inputs, &program->inputs, 0, shape->input_words));
    for (uint32_t i = 0; i < desc->value_count * (shape->generated ? 2 : 1); i++)
        program->value_places[i] = gpu_take(
            &planner, shape->rows * GPU_STRIDE((size_t)desc->value_widths[i % desc->value_count]));
    size_t values_end = planner.top;
    for (const omni_op *op = planner.ops; op < planner.end; planner.top = values_end)
        op += gpu_pass_rows(planner.pass, op) ? plan_op(&planner, op) : 1;
    *scratch_words = planner.peak;
    *result_words = planner.results;
    return planner.result;
}

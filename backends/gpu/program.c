/* Runs steps: chooses each pass, finds or records its plan, and replays that. */
#include "gpu/program.h"

#include <string.h>

enum {
    PROMPT_ROWS = 1024,
    GENERATED_ROWS = 64,
    /* Rows times slots in a pass, so that one dispatch of attention stays short. */
    MOST_SCORES = 1 << 24,
    /* A pass that needs more, as for the logits of many rows, is halved. */
    SCRATCH_BYTES = 256 << 20
};

void gpu_program_destroy(void *handle)
{
    gpu_program *program = handle;
    gpu_device *device = program->device;
    for (size_t i = 0; i < GPU_PLANS; i++)
        gpu_list_release(device, program->plans[i].list);
    gpu_buffer_destroy(device, &program->scratch);
    gpu_buffer_destroy(device, &program->inputs);
    gpu_buffer_destroy(device, &program->results);
    device->host->free(program->commands);
    device->host->free(program->pass.runs);
    device->host->free(program->done);
    device->host->free(program);
}

int32_t gpu_program_create(void *device, const omni_program_desc *desc, void *weights, void *pool,
                           void **handle, omni_message *why)
{
    gpu_device *gpu = device;
    GPU_TRY(gpu_device_check(gpu, why));
    gpu_program *program = gpu->host->alloc(1, sizeof *program);
    if (!program)
        return no_memory(why, "the program");
    *program = (gpu_program){.device = gpu, .desc = desc, .weights = weights, .pool = pool};
    size_t rows = desc->max_rows;
    program->pass.runs = gpu->host->alloc(rows, sizeof *program->pass.runs);
    program->done = gpu->host->alloc(4 * rows + 2 * (size_t)desc->value_count, WORD);
    if (!program->pass.runs || !program->done) {
        gpu_program_destroy(program);
        return no_memory(why, "the program");
    }
    program->output_numbers = program->done + rows;
    program->pass.rows = program->done + 2 * rows;
    program->pass.outputs = program->done + 3 * rows;
    program->value_places = program->done + 4 * rows;
    for (const omni_op *op = desc->ops; op < desc->ops + desc->op_count; op++)
        if (op->kind == OMNI_OP_EMBED)
            program->embedding_width = op->width;
    *handle = program;
    return OMNI_PLUGIN_OK;
}

static void forget_plans(gpu_program *program)
{
    for (size_t i = 0; i < GPU_PLANS; i++)
        program->plans[i].last_use = 0;
}

/* Leaves some room over, so that a growing shape seldom costs a new buffer. */
static int32_t reserve(gpu_program *program, gpu_buffer *buffer, size_t words, omni_message *why)
{
    size_t bytes = MAX(words, 1) * WORD;
    if (bytes <= buffer->bytes)
        return OMNI_PLUGIN_OK;
    forget_plans(program);
    gpu_buffer_destroy(program->device, buffer);
    bool on_host = buffer != &program->scratch;
    bytes = round_up(bytes + bytes / 4, 1 << 16);
    return gpu_buffer_create(program->device, buffer,
                             on_host ? bytes : MIN(bytes, program->device->traits.binding), on_host,
                             "a step", why);
}

/* Leaves `*found` NULL if the pass is too large. */
static int32_t find_plan(gpu_program *program, gpu_plan **found, omni_message *why)
{
    const gpu_pass *pass = &program->pass;
    GPU_TRY(gpu_pass_reserve(program, why));
    if (program->pool_moves != program->pool->moves)
        forget_plans(program);
    program->pool_moves = program->pool->moves;
    gpu_plan *oldest = program->plans;
    for (gpu_plan *plan = program->plans; plan < program->plans + GPU_PLANS; plan++) {
        if (plan->last_use && !pass->taps &&
            memcmp(&plan->shape, &pass->shape, sizeof plan->shape) == 0) {
            *found = plan;
            return OMNI_PLUGIN_OK;
        }
        oldest = plan->last_use < oldest->last_use ? plan : oldest;
    }

    size_t scratch, results, limit = program->device->traits.binding;
    GPU_TRY(gpu_plan_pass(program, &scratch, &results, why));
    if (pass->shape.rows > 1 &&
        (scratch * WORD > MIN(limit, SCRATCH_BYTES) || results * WORD > SCRATCH_BYTES))
        return OMNI_PLUGIN_OK;
    if (scratch * WORD > limit)
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "one token's values exceed the device's buffers");
    GPU_TRY(reserve(program, &program->scratch, scratch, why));
    GPU_TRY(reserve(program, &program->inputs, pass->shape.input_words, why));
    GPU_TRY(reserve(program, &program->results, results, why));
    oldest->last_use = 0;
    oldest->shape = pass->shape;
    GPU_TRY(gpu_list_record(program->device->driver, &oldest->list, program->commands,
                            program->command_count, why));
    *found = oldest;
    return OMNI_PLUGIN_OK;
}

static int32_t run_pass(gpu_program *program, uint32_t first, omni_message *why)
{
    gpu_pass *pass = &program->pass;
    const omni_segment *segment = &pass->step->segments[first];
    bool generated = pass->step->generated[segment->first_row + program->done[first]];
    gpu_plan *plan = NULL;
    for (uint32_t most = generated ? GENERATED_ROWS : PROMPT_ROWS; !plan;
         most = power_of_two_from(pass->shape.rows) / 2) {
        gpu_pass_choose(program, first, most);
        if (pass->shape.rows == 1 || (uint64_t)pass->shape.rows * pass->shape.slots <= MOST_SCORES)
            GPU_TRY(find_plan(program, &plan, why));
    }
    plan->last_use = pass->taps ? 0 : ++program->uses;
    gpu_pass_write_inputs(program);
    GPU_TRY(gpu_run(program->device, plan->list, why));
    gpu_pass_read_results(program);
    for (const gpu_run_of_rows *run = pass->runs; run < pass->runs + pass->run_count; run++)
        program->done[run->segment - pass->step->segments] += run->rows;
    return OMNI_PLUGIN_OK;
}

int32_t gpu_program_run(void *handle, const omni_step *step, omni_message *why)
{
    gpu_program *program = handle;
    const omni_program_desc *desc = program->desc;
    GPU_TRY(gpu_device_check(program->device, why));
    program->pass.step = step;
    program->pass.taps = false;
    for (const omni_op *op = desc->ops; step->taps && op < desc->ops + desc->op_count; op++)
        if (op->kind == OMNI_OP_TAP || op->kind == OMNI_OP_TAP_ATTENTION)
            program->pass.taps |= op_tap(op, step) != NULL;
    memset(program->done, 0, step->segment_count * WORD);
    memset(program->output_numbers, 0xff, step->rows * WORD);
    for (uint32_t i = 0; i < step->output_count; i++)
        program->output_numbers[step->output_rows[i]] = i;
    for (uint32_t i = 0; i < step->segment_count; i++)
        while (program->done[i] < step->segments[i].rows)
            GPU_TRY(run_pass(program, i, why));
    return OMNI_PLUGIN_OK;
}

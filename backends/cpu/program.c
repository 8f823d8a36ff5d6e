#include "cpu/program.h"

enum {
    SPLIT_BYTES = 4 << 20 /* for the partial results of attention that is split along its keys */
};

/* ---- Planning ---- */

static bool is_product(const omni_op *op)
{
    return op->kind == OMNI_OP_MATMUL || op->kind == OMNI_OP_GATED_MATMUL;
}

/* The forms of `value` that an op reads. */
static uint8_t forms_read(const cpu_program *program, const omni_op *op, int32_t value)
{
    uint8_t forms = op->in2 == value || op->residual == value ? NEEDS_PLAIN : 0;
    if (op->in != value)
        return forms;
    if (!is_product(op))
        return NEEDS_PLAIN;
    forms |= 1 << program->weights->matrices[op->weight].form;
    if (op->weight2 != OMNI_NONE)
        forms |= 1 << program->weights->matrices[op->weight2].form;
    return forms;
}

static uint8_t forms_needed(const cpu_program *program, const omni_op *op)
{
    /* Heads that straddle steps are staged after all of them are done. */
    uint8_t forms = op->kind == OMNI_OP_ATTENTION && program->head.size % STEP ? NEEDS_PLAIN : 0;
    const omni_op *end = program->desc->ops + program->desc->op_count;
    for (const omni_op *later = op + 1; op->out >= 0 && later < end; later++) {
        forms |= forms_read(program, later, op->out);
        if (later->out == op->out)
            break;
    }
    return forms;
}

static uint32_t forms_of_value(const cpu_program *program, int32_t id)
{
    uint32_t forms = 0;
    for (uint32_t i = 0; i < program->desc->op_count; i++)
        forms |= program->desc->ops[i].out == id ? program->needs[i] : 0;
    return forms;
}

/* Hands out the program's memory, or only counts it while there is none. */
static void *carve(cpu_program *program, size_t count, size_t size)
{
    size_t at = program->bytes;
    program->bytes += round_up(count * size, 128);
    return program->memory ? program->memory + at : NULL;
}

static cpu_value carve_value(cpu_program *program, size_t rows, size_t width, uint32_t forms)
{
    cpu_value value = {0};
    if (forms & NEEDS_PLAIN)
        value.plain = carve(program, rows * stride_for(width) + STEP, sizeof(float));
    for (cpu_form form = 0; form < FORM_COUNT; form++)
        if (forms >> form & 1)
            value.staged[form] = carve(program, rows * divide_up(width, STEP), form_step_bytes(form));
    return value;
}

static void lay_out_experts(cpu_program *program)
{
    const omni_program_desc *desc = program->desc;
    const cpu_matrix *matrices = program->weights->matrices;
    size_t picks = 0, count = 0, width = 0, inner = 0;
    uint32_t forms = 0;
    for (const omni_op *op = desc->ops; op < desc->ops + desc->op_count; op++) {
        if (op->kind != OMNI_OP_EXPERTS)
            continue;
        picks = MAX(picks, (size_t)desc->max_rows * op->choices);
        count = MAX(count, matrices[op->weight].desc->stack);
        width = MAX(width, op->width);
        inner = MAX(inner, matrices[op->weight].desc->rows);
        forms |= 1 << matrices[op->weight].form | 1 << matrices[op->weight2].form |
                 1 << matrices[op->weight3].form;
    }
    cpu_experts *experts = &program->experts;
    experts->picked = carve_value(program, picks, width, forms);
    experts->inner = carve_value(program, picks, inner, forms);
    experts->results = carve_value(program, picks, width, NEEDS_PLAIN);
    experts->starts = carve(program, count + 1, sizeof(uint32_t));
    experts->places = carve(program, picks, sizeof(uint32_t));
    experts->blocks = carve(program, count + picks / ROW_UNIT, sizeof(cpu_expert_block));
}

/* What only adapters use comes last, so that without them it shares no page with the rest. */
static void lay_out_adapters(cpu_program *program)
{
    const omni_program_desc *desc = program->desc;
    size_t widest = 0;
    for (uint32_t i = 0; i < desc->value_count; i++) {
        widest = MAX(widest, desc->value_widths[i]);
        if (!(forms_of_value(program, (int32_t)i) & NEEDS_PLAIN))
            program->values[i].plain =
                carve_value(program, desc->max_rows, desc->value_widths[i], NEEDS_PLAIN).plain;
    }
    for (size_t i = 0; i < 2; i++)
        program->adapted[i] = carve_value(program, desc->max_rows, widest, NEEDS_PLAIN);
    for (cpu_scratch *each = program->scratch; each < program->scratch + program->device->threads;
         each++) {
        each->adapter_in = carve_value(program, ROW_UNIT, widest, 1 << FORM_F32);
        each->adapter_inner = carve_value(program, ROW_UNIT, OMNI_MAX_ADAPTER_RANK, 1 << FORM_F32);
    }
}

static void lay_out(cpu_program *program)
{
    const omni_program_desc *desc = program->desc;
    const cpu_head *head = &program->head;
    size_t widest = head->padded, queries = TILE_QUERIES;
    for (const omni_op *op = desc->ops; op < desc->ops + desc->op_count; op++) {
        widest = MAX(widest, is_product(op) ? 0 : round_up(op->width, STEP));
        if (op->kind == OMNI_OP_ATTENTION || op->kind == OMNI_OP_TAP_ATTENTION)
            queries = MAX(queries, op->width / head->size / program->pool->desc->kv_heads);
    }
    program->bytes = 0;
    for (uint32_t i = 0; i < desc->value_count; i++)
        program->values[i] = carve_value(program, desc->max_rows, desc->value_widths[i],
                                         forms_of_value(program, (int32_t)i));
    for (uint32_t i = 0; i < program->device->threads; i++) {
        cpu_scratch *scratch = &program->scratch[i];
        scratch->row = carve(program, widest, sizeof(float));
        scratch->product = carve(program, 1, sizeof *scratch->product);
        scratch->codes = carve(program, queries * head->padded, sizeof(int16_t));
        scratch->queries = carve(program, queries, sizeof(cpu_query));
        scratch->states = carve(program, queries, partial_bytes(head));
        scratch->partials = carve(program, queries, partial_bytes(head));
    }
    program->tiles = carve(program, desc->max_rows, sizeof(cpu_query_tile));
    program->split_capacity = SPLIT_BYTES / partial_bytes(head);
    program->split_partials = carve(program, SPLIT_BYTES, 1);
    lay_out_experts(program);
    lay_out_adapters(program);
}

int32_t cpu_program_create(void *device, const omni_program_desc *desc, void *weights, void *pool,
                           void **handle, omni_message *why)
{
    const cpu_device *cpu = device;
    cpu_program *program = cpu->host->alloc(1, sizeof *program);
    if (!program)
        return no_memory(why, "the program");
    *program = (cpu_program){.device = cpu, .desc = desc, .weights = weights, .pool = pool};
    program->head = program->pool->head;
    program->head.rope_size = desc->rope_size;
    program->needs = cpu->host->alloc(desc->op_count, sizeof *program->needs);
    program->values = cpu->host->alloc(desc->value_count, sizeof *program->values);
    program->scratch = cpu->host->alloc(cpu->threads, sizeof *program->scratch);
    if (program->needs && program->values && program->scratch) {
        for (uint32_t i = 0; i < desc->op_count; i++)
            program->needs[i] = forms_needed(program, &desc->ops[i]);
        lay_out(program);
        program->memory = cpu->host->map(program->bytes);
    }
    if (!program->memory) {
        cpu_program_destroy(program);
        return no_memory(why, "the program");
    }
    lay_out(program);
    *handle = program;
    return OMNI_PLUGIN_OK;
}

void cpu_program_destroy(void *handle)
{
    cpu_program *program = handle;
    const omni_host *host = program->device->host;
    host->unmap(program->memory, program->bytes);
    host->free(program->needs);
    host->free(program->values);
    host->free(program->scratch);
    host->free(program);
}

/* ---- Running ---- */

static cpu_value view_of(const cpu_program *program, const omni_op *op, int32_t value, uint32_t width,
                         uint32_t forms)
{
    return value_view(value >= 0 ? &program->values[value] : &(cpu_value){0},
                      op_rows(op, program->step), width, forms);
}

cpu_value cpu_input(const cpu_program *program, const omni_op *op, int32_t value, uint32_t width)
{
    return view_of(program, op, value, width, ~0U);
}

cpu_value cpu_output(const cpu_program *program, const omni_op *op)
{
    uint32_t needs = program->needs[op - program->desc->ops] | (program->adapting ? NEEDS_PLAIN : 0);
    cpu_value view = view_of(program, op, op->out, op->width, needs);
    if (op->out == OMNI_VALUE_LOGITS) {
        view.plain = program->step->logits;
        view.stride = op->width;
    }
    return view;
}

cpu_job cpu_job_for(const cpu_program *program, const omni_op *op)
{
    return (cpu_job){program, op, cpu_input(program, op, op->in, op->width), cpu_output(program, op)};
}

/* Returns how many ops it ran. */
static uint32_t run_from(const cpu_program *program, const omni_op *op)
{
    if (op_skipped(op, program->step))
        return 1;
    if (is_product(op))
        return cpu_run_products(program, op);
    if (op->kind == OMNI_OP_KV_STORE)
        cpu_run_kv_store(program, op);
    else if (op->kind == OMNI_OP_ATTENTION)
        cpu_run_attention(program, op);
    else if (op->kind == OMNI_OP_TAP_ATTENTION)
        cpu_run_attention_tap(program, op);
    else if (op->kind == OMNI_OP_EXPERTS)
        cpu_run_experts(program, op);
    else
        cpu_run_rowwise(program, op);
    return 1;
}

int32_t cpu_program_run(void *handle, const omni_step *step, omni_message *why)
{
    cpu_program *program = handle;
    if (!cpu_workers_begin(program->device->workers))
        return refuse(why, OMNI_PLUGIN_NO_MEMORY, "cannot start %u threads",
                      program->device->threads);
    program->step = step;
    program->adapting = false;
    for (uint32_t i = 0; i < step->segment_count; i++)
        program->adapting |= step->segments[i].adapter != NULL;
    for (uint32_t i = 0; i < program->desc->op_count;)
        i += run_from(program, &program->desc->ops[i]);
    cpu_workers_end(program->device->workers);
    return OMNI_PLUGIN_OK;
}

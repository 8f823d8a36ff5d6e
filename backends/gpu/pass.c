/* Cuts a step into passes, and moves a pass's inputs and results. */
#include "gpu/program.h"

#include <string.h>

enum { LEAST_TABLE_WORDS = 256 };

uint32_t gpu_pass_rows(const gpu_pass *pass, const omni_op *op)
{
    if (op_skipped(op, pass->step))
        return 0;
    return op->outputs_only ? pass->shape.outputs : pass->shape.rows;
}

/* One past the last slot of a run. */
static uint32_t end_slot(const gpu_run_of_rows *run)
{
    return slot_of(run->segment, run->first_row) + run->rows;
}

static size_t table_words(const gpu_run_of_rows *run)
{
    return divide_up(end_slot(run), GPU_PAGE);
}

static void lay_out_inputs(const gpu_program *program, gpu_pass *pass)
{
    size_t rows = pass->shape.rows, at = rows * GPU_RECORD, tables = LEAST_TABLE_WORDS;
    pass->output_records = at;
    at += (size_t)pass->shape.outputs * GPU_RECORD;
    for (size_t t = 0; t < OMNI_MAX_ROPES; t++) {
        pass->ropes[t] = at;
        at += GPU_STRIDE(rows * program->desc->rope_size);
    }
    pass->embeddings = at;
    at += pass->shape.embeddings ? rows * GPU_STRIDE((size_t)program->embedding_width) : 0;
    pass->tables = at;
    for (const gpu_run_of_rows *run = pass->runs; run < pass->runs + pass->run_count; run++) {
        tables += table_words(run) * (program->pool->desc->group_count + !!run->segment->key_mask);
        pass->shape.slots = MAX(pass->shape.slots, power_of_two_from(end_slot(run)));
    }
    pass->shape.input_words = at + power_of_two_from(tables);
}

void gpu_pass_choose(gpu_program *program, uint32_t first, uint32_t most_rows)
{
    gpu_pass *pass = &program->pass;
    const omni_step *step = pass->step;
    const omni_adapter_desc *adapter = pass->adapter = step->segments[first].adapter;
    gpu_shape *shape = &pass->shape;
    *shape = (gpu_shape){
        .adapter = adapter ? ((const gpu_weights *)adapter->weights)->serial : 0,
        .generated = step->generated[step->segments[first].first_row + program->done[first]],
        .embeddings = step->embeddings != NULL,
        .logits = step->logits != NULL,
        .top_count = step->top_count,
        .slots = GPU_ATTEND_THREADS,
        .tap_slots = pass->taps ? step->tap_slots : 0,
    };
    pass->run_count = 0;
    for (uint32_t i = first; i < step->segment_count && shape->rows < most_rows; i++) {
        const omni_segment *segment = &step->segments[i];
        uint32_t start = segment->first_row + program->done[i], row = start;
        for (; segment->adapter == adapter && row < segment->first_row + segment->rows &&
               step->generated[row] == shape->generated && shape->rows < most_rows;
             row++) {
            pass->rows[shape->rows++] = row;
            if (program->output_numbers[row] != GPU_NONE)
                pass->outputs[shape->outputs++] = program->output_numbers[row];
        }
        if (row > start)
            pass->runs[pass->run_count++] = (gpu_run_of_rows){segment, start, row - start};
    }
    shape->lone_rows = pass->run_count == shape->rows;
    lay_out_inputs(program, pass);
}

int32_t gpu_pass_reserve(const gpu_program *program, omni_message *why)
{
    const gpu_pass *pass = &program->pass;
    for (uint32_t g = 0; g < program->pool->desc->group_count; g++) {
        int32_t last = 0;
        for (const gpu_run_of_rows *run = pass->runs; run < pass->runs + pass->run_count; run++)
            for (size_t i = 0; run->segment->pages[g] && i < table_words(run); i++)
                last = MAX(last, run->segment->pages[g][i]);
        GPU_TRY(gpu_pool_reserve(program->pool, g, last + 1, why));
    }
    return OMNI_PLUGIN_OK;
}

/* Writes a run's tables from word `*at` on, and their places into the record. */
static void write_tables(const gpu_program *program, const gpu_run_of_rows *run, uint32_t *at,
                         uint32_t *record)
{
    uint32_t *words = program->inputs.mapped;
    const omni_segment *segment = run->segment;
    for (uint32_t g = 0; g < program->pool->desc->group_count; g++, *at += table_words(run)) {
        record[GPU_PAGES + g] = *at;
        if (segment->pages[g])
            memcpy(words + *at, segment->pages[g], table_words(run) * WORD);
    }
    record[GPU_MASK] = segment->key_mask ? *at : GPU_NONE;
    for (uint32_t first = 0; segment->key_mask && first < end_slot(run); first += GPU_PAGE) {
        uint32_t bits = 0;
        for (uint32_t i = 0; i < MIN(GPU_PAGE, end_slot(run) - first); i++)
            bits |= (uint32_t)(segment->key_mask[first + i] != 0) << i;
        words[(*at)++] = bits;
    }
}

static void write_row(const gpu_program *program, size_t row, size_t from)
{
    const gpu_pass *pass = &program->pass;
    const omni_step *step = pass->step;
    float *floats = program->inputs.mapped;
    size_t rope_size = program->desc->rope_size, width = program->embedding_width;
    for (size_t t = 0; t < OMNI_MAX_ROPES; t++)
        if (step->ropes[t])
            memcpy(floats + pass->ropes[t] + row * rope_size, step->ropes[t] + from * rope_size,
                   rope_size * WORD);
    if (step->tokens[from] == OMNI_NONE)
        memcpy(floats + pass->embeddings + row * GPU_STRIDE(width), step->embeddings + from * width,
               width * WORD);
}

void gpu_pass_write_inputs(const gpu_program *program)
{
    const gpu_pass *pass = &program->pass;
    uint32_t *records = program->inputs.mapped, *outputs = records + pass->output_records;
    uint32_t row = 0, output_end = 0, at = pass->tables;
    for (const gpu_run_of_rows *run = pass->runs; run < pass->runs + pass->run_count; run++) {
        uint32_t record[GPU_RECORD] = {0}, end = row + run->rows;
        write_tables(program, run, &at, record);
        for (uint32_t i = row; i < end; i++)
            output_end += program->output_numbers[pass->rows[i]] != GPU_NONE;
        for (; row < end; row++, records += GPU_RECORD) {
            uint32_t from = pass->rows[row];
            record[GPU_TOKEN] = pass->step->tokens[from];
            record[GPU_POSITION] = pass->step->positions[from];
            record[GPU_SLOT] = slot_of(run->segment, from);
            record[GPU_SOURCE] = row;
            record[GPU_RUN_END] = end;
            memcpy(records, record, sizeof record);
            write_row(program, row, from);
            if (program->output_numbers[from] == GPU_NONE)
                continue;
            record[GPU_RUN_END] = output_end;
            memcpy(outputs, record, sizeof record);
            outputs += GPU_RECORD;
        }
    }
}

/* The floats that the caller gets for each row. */
static size_t result_width(const gpu_program *program, const omni_op *op)
{
    const gpu_shape *shape = &program->pass.shape;
    if (op->kind == OMNI_OP_TAP_ATTENTION)
        return (size_t)op->width / program->pool->desc->head_size * shape->tap_slots;
    if (op->out == OMNI_VALUE_LOGITS)
        return shape->top_count ? shape->top_count : op->width;
    return op->kind == OMNI_OP_TAP ? op->width : 0;
}

static bool gives_top(const gpu_program *program, const omni_op *op)
{
    return op->out == OMNI_VALUE_LOGITS && program->pass.shape.top_count;
}

size_t gpu_result_stride(const gpu_program *program, const omni_op *op)
{
    size_t width = result_width(program, op);
    return gives_top(program, op)              ? 2 * width
           : op->kind == OMNI_OP_TAP_ATTENTION ? width
                                               : GPU_STRIDE(width);
}

void gpu_pass_read_results(const gpu_program *program)
{
    const gpu_pass *pass = &program->pass;
    const float *results = program->results.mapped;
    for (const omni_op *op = program->desc->ops; op < program->desc->ops + program->desc->op_count;
         op++) {
        size_t width = result_width(program, op), rows = width ? gpu_pass_rows(pass, op) : 0;
        size_t stride = gpu_result_stride(program, op);
        for (size_t row = 0; row < rows; row++) {
            size_t at = (op->outputs_only ? pass->outputs : pass->rows)[row] * width;
            float *to = op->out == OMNI_VALUE_LOGITS ? pass->step->logits : op_tap(op, pass->step);
            bool top = gives_top(program, op);
            /* The best logits of all rows come first, and then their ids. */
            memcpy(to + at, results + row * (top ? width : stride), width * WORD);
            if (top)
                memcpy(pass->step->top_tokens + at, results + (rows + row) * width, width * WORD);
        }
        results += rows * stride;
    }
}

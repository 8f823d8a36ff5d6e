/* Cuts attention into tasks. Each query's spans are computed apart and merged in order, so it makes
 * no difference whether one task takes them all or several share them. */
#include "cpu/program.h"

#include <math.h>
#include <string.h>

/* A head was written by a product's task, as often as not on another core. */
static void fetch_head(const cpu_head *head, const cpu_value *value, uint32_t row, size_t column)
{
    for (size_t i = 0; row < value->rows && i < head->size; i += LINE_FLOATS)
        __builtin_prefetch(plain_row(value, row) + column + i);
}

/* ---- Storing keys and values: a task is one KV head ---- */

static void store_task(const void *context, uint32_t task, uint32_t worker)
{
    const cpu_job *job = context;
    const cpu_program *program = job->program;
    const omni_op *op = job->op;
    const cpu_scratch *scratch = &program->scratch[worker];
    const cpu_head *head = &program->head;
    const cpu_tier *tier = program->device->tier;
    cpu_value values = cpu_input(program, op, op->in2, op->width);
    size_t at = (size_t)task * head->size;
    for (uint32_t row = 0; row < job->in.rows; row++) {
        const omni_segment *segment = segment_of(program->step, row);
        uint32_t slot = slot_of(segment, row);
        uint8_t *page = cpu_pool_page(program->pool, op, segment, slot, task);
        fetch_head(head, &job->in, row + 2, at);
        fetch_head(head, &values, row + 2, at);
        float scale = tier->encode_head(
            op, head, plain_row(&job->in, row) + at, cpu_vector_at(program->weights, op->weight),
            rope_angles(op, program->step, head->rope_size, row), scratch->row, scratch->codes);
        cpu_pool_put_key(program->pool, page, slot, scale, scratch->codes);
        scale = tier->encode_head(op, head, plain_row(&values, row) + at, NULL, NULL, scratch->row,
                                  scratch->codes);
        cpu_pool_put_value(program->pool, page, slot, scale, scratch->codes);
    }
}

void cpu_run_kv_store(const cpu_program *program, const omni_op *op)
{
    cpu_job job = cpu_job_for(program, op);
    cpu_workers_run(program->device->workers, store_task, &job, program->pool->desc->kv_heads);
}

/* ---- Attending: a unit is one tile of rows with the query heads of one KV head ---- */

typedef struct {
    cpu_job common;
    uint32_t group; /* query heads for each KV head */
    uint32_t tile_count;
    uint32_t most_spans, most_queries; /* of any unit */
    uint32_t pieces;                   /* tasks for each unit when it is split */
} job;

typedef struct {
    const job *job;
    const cpu_program *program;
    const cpu_scratch *scratch;
    const cpu_query_tile *tile;
    uint32_t kv_head, queries;
    cpu_partial *split; /* [span][query] */
} unit;

static unit unit_at(const job *j, uint32_t index, uint32_t worker)
{
    const cpu_program *program = j->common.program;
    const cpu_query_tile *tile = &program->tiles[index % j->tile_count];
    size_t split = j->pieces > 1 ? (size_t)index * j->most_spans * j->most_queries : 0;
    return (unit){
        .job = j,
        .program = program,
        .scratch = &program->scratch[worker],
        .tile = tile,
        .kv_head = index / j->tile_count,
        .queries = tile->rows * j->group,
        .split = partial_at(program->split_partials, &program->head, split),
    };
}

/* Where a unit's query starts in a row of the op's input and output. */
static size_t query_column(const unit *u, uint32_t query)
{
    return ((size_t)u->kv_head * u->job->group + query % u->job->group) * u->program->head.size;
}

static void encode_queries(const unit *u)
{
    const cpu_program *program = u->program;
    const omni_op *op = u->job->common.op;
    const cpu_head *head = &program->head;
    for (uint32_t q = 0; q < u->queries; q++) {
        uint32_t row = u->tile->first_row + q / u->job->group,
                 source = step_row(op, program->step, row);
        fetch_head(head, &u->job->common.in, row + 2, query_column(u, q));
        float scale = program->device->tier->encode_head(
            op, head, plain_row(&u->job->common.in, row) + query_column(u, q),
            cpu_vector_at(program->weights, op->weight),
            rope_angles(op, program->step, head->rope_size, source), u->scratch->row,
            u->scratch->codes + (size_t)q * head->padded);
        uint32_t slot = slot_of(u->tile->segment, source);
        u->scratch->queries[q] = (cpu_query){scale * op->scale, window_start(op, slot), slot};
    }
}

/* For `count` of the unit's queries, from `first`. */
static cpu_span span_at(const unit *u, uint32_t index, size_t first, uint32_t count)
{
    const omni_op *op = u->job->common.op;
    const cpu_query *queries = u->scratch->queries + first;
    cpu_span span = {
        .head = &u->program->head,
        .first_slot = index * SPAN,
        .key_mask = u->tile->segment->key_mask,
        .cap = op->cap,
        .count = count,
        .queries = queries,
        .codes = u->scratch->codes + first * u->program->head.padded,
    };
    for (uint32_t i = 0; i < 2 * SPAN_PAGES; i++) {
        uint32_t slot = MIN(MAX(span.first_slot + i * OMNI_PAGE_TOKENS, queries[0].first),
                            queries[count - 1].last);
        (i < SPAN_PAGES ? span.pages : span.next_pages)[i % SPAN_PAGES] =
            cpu_pool_page(u->program->pool, op, u->tile->segment, slot, u->kv_head);
    }
    return span;
}

static void attend_span(const unit *u, uint32_t index, cpu_partial *partials)
{
    cpu_span span = span_at(u, index, 0, u->queries);
    u->program->device->tier->attend(&span, partials);
}

static cpu_partial *split_span(const unit *u, uint32_t span)
{
    return partial_at(u->split, &u->program->head, (size_t)(span - u->tile->first_span) * u->queries);
}

static void write_results(const unit *u)
{
    const cpu_head *head = &u->program->head;
    const cpu_value *out = &u->job->common.out;
    for (uint32_t q = 0; q < u->queries; q++) {
        cpu_partial *state = partial_at(u->scratch->states, head, q);
        uint32_t row = u->tile->first_row + q / u->job->group;
        size_t column = query_column(u, q);
        float *result = head->size % STEP ? plain_row(out, row) + column : u->scratch->row;
        const float total = state->total;
        if (total == 0)
            memset(result, 0, head->size * sizeof *result);
        else
            for (size_t i = 0; i < head->size; i++)
                result[i] = state->sums[i] * (1 / total);
        if (head->size % STEP == 0)
            u->program->device->tier->emit(out, row, column / STEP, head->size / STEP, result);
    }
}

static void piece_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    unit u = unit_at(j, task / j->pieces, worker);
    uint32_t piece = task % j->pieces, spans = u.tile->end_span - u.tile->first_span;
    encode_queries(&u);
    for (uint32_t i = piece * spans / j->pieces; i < (piece + 1) * spans / j->pieces; i++)
        attend_span(&u, u.tile->first_span + i, split_span(&u, u.tile->first_span + i));
}

static void unit_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    unit u = unit_at(j, task, worker);
    const cpu_head *head = &u.program->head;
    if (j->pieces == 1)
        encode_queries(&u);
    for (uint32_t q = 0; q < u.queries; q++)
        partial_at(u.scratch->states, head, q)->total = 0;
    for (uint32_t span = u.tile->first_span; span < u.tile->end_span; span++) {
        cpu_partial *partials = j->pieces > 1 ? split_span(&u, span) : u.scratch->partials;
        if (j->pieces == 1)
            attend_span(&u, span, partials);
        for (uint32_t q = 0; q < u.queries; q++)
            u.program->device->tier->merge(head, partial_at(u.scratch->states, head, q),
                                           partial_at(partials, head, q));
    }
    write_results(&u);
}

static job cut_tiles(const cpu_program *program, const omni_op *op)
{
    job j = {.common = cpu_job_for(program, op), .pieces = 1};
    j.group = op->width / program->head.size / program->pool->desc->kv_heads;
    uint32_t most_rows = MAX(TILE_QUERIES / j.group, 1);
    cpu_query_tile *tile = NULL;
    for (uint32_t row = 0; row < j.common.out.rows; row++) {
        uint32_t source = step_row(op, program->step, row);
        const omni_segment *segment = segment_of(program->step, source);
        uint32_t slot = slot_of(segment, source);
        if (!tile || tile->segment != segment || tile->rows == most_rows) {
            tile = &program->tiles[j.tile_count++];
            *tile = (cpu_query_tile){segment, row, 0, window_start(op, slot) / SPAN, 0};
        }
        tile->rows++;
        tile->end_span = slot / SPAN + 1;
        j.most_spans = MAX(j.most_spans, tile->end_span - tile->first_span);
        j.most_queries = MAX(j.most_queries, tile->rows * j.group);
    }
    return j;
}

void cpu_run_attention(const cpu_program *program, const omni_op *op)
{
    uint32_t kv_heads = program->pool->desc->kv_heads, threads = program->device->threads;
    job j = cut_tiles(program, op);
    /* Too few units to keep every thread busy, as in decoding, are split along their keys. */
    uint32_t units = j.tile_count * kv_heads;
    bool uneven = threads > 1 && units < 4 * threads && (j.tile_count > 1 || units % threads);
    if (uneven && (size_t)units * j.most_spans * j.most_queries <= program->split_capacity)
        j.pieces = MAX(MIN(j.most_spans / 2, 2 * threads), 1);
    if (j.pieces > 1)
        cpu_workers_run(program->device->workers, piece_task, &j, units * j.pieces);
    cpu_workers_run(program->device->workers, unit_task, &j, units);
    if (program->head.size % STEP)
        cpu_stage(program, &j.common.out);
}

/* ---- Attention weights ---- */

static void write_shares(const unit *u, uint32_t q, float *shares)
{
    const cpu_query *query = &u->scratch->queries[q];
    const uint8_t *mask = u->tile->segment->key_mask;
    float scores[SPAN], most = -INFINITY, total = 0;
    memset(shares, 0, u->program->step->tap_slots * sizeof *shares);
    for (uint32_t slot = query->first; slot <= query->last; slot++) {
        if (slot == query->first || slot % SPAN == 0) {
            cpu_span span = span_at(u, slot / SPAN, q, 1);
            u->program->device->tier->score(&span, scores);
        }
        shares[slot] = mask && !mask[slot] ? -INFINITY : scores[slot % SPAN];
        most = MAX(most, shares[slot]);
    }
    for (uint32_t slot = query->first; slot <= query->last; slot++)
        total += shares[slot] = most == -INFINITY ? 0 : exp2f(shares[slot] - most);
    for (uint32_t slot = query->first; total != 0 && slot <= query->last; slot++)
        shares[slot] /= total;
}

static void tap_task(const void *context, uint32_t task, uint32_t worker)
{
    const job *j = context;
    unit u = unit_at(j, task, worker);
    const omni_step *step = u.program->step;
    encode_queries(&u);
    for (uint32_t q = 0; q < u.queries; q++) {
        size_t row = u.tile->first_row + q / j->group;
        size_t head = (row * j->common.op->width + query_column(&u, q)) / u.program->head.size;
        write_shares(&u, q, op_tap(j->common.op, step) + head * step->tap_slots);
    }
}

void cpu_run_attention_tap(const cpu_program *program, const omni_op *op)
{
    job j = cut_tiles(program, op);
    cpu_workers_run(program->device->workers, tap_task, &j,
                    j.tile_count * program->pool->desc->kv_heads);
}

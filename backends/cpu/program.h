/* A program's scratch, and the ops that run on it. Each op is one or two jobs for the workers. */
#ifndef CPU_PROGRAM_H
#define CPU_PROGRAM_H

#include "cpu/objects.h"

enum {
    NEEDS_PLAIN = 1 << FORM_COUNT, /* beside 1 << form */
    TILE_QUERIES = 48,             /* the query heads that one attention task aims for */
    MAX_PRODUCTS = 4,
    LINE_FLOATS = 16
};

/* Consecutive rows of an attention op, all of one segment. */
typedef struct {
    const omni_segment *segment;
    uint32_t first_row, rows;
    uint32_t first_span, end_span;
} cpu_query_tile;

typedef struct {
    float *row; /* as wide as any value, or head */
    cpu_product_scratch *product;
    int16_t *codes;
    cpu_query *queries;
    cpu_partial *states, *partials;
    cpu_value adapter_in, adapter_inner; /* ROW_UNIT rows */
} cpu_scratch;

typedef struct {
    uint32_t expert, first_row, rows;
} cpu_expert_block;

typedef struct {
    cpu_value picked, inner, results;
    uint32_t *starts; /* by expert: its first row in those */
    uint32_t *places; /* by pick: its row among its expert's */
    cpu_expert_block *blocks;
} cpu_experts;

typedef struct {
    const cpu_device *device;
    const omni_program_desc *desc;
    const cpu_weights *weights;
    const cpu_pool *pool;
    cpu_head head;
    const omni_step *step; /* during a run */
    bool adapting;         /* whether that has an adapter, and so keeps every value's plain form */

    uint8_t *needs;       /* for each op, the forms of its result that later ops read */
    cpu_value *values;    /* room for every form that each is ever needed in */
    cpu_scratch *scratch; /* for each worker */
    cpu_query_tile *tiles;
    cpu_partial *split_partials;
    size_t split_capacity;
    cpu_experts experts;
    cpu_value adapted[2];

    uint8_t *memory; /* all of the above */
    size_t bytes;
} cpu_program;

int32_t cpu_program_create(void *device, const omni_program_desc *desc, void *weights, void *pool,
                           void **handle, omni_message *why);
int32_t cpu_program_run(void *handle, const omni_step *step, omni_message *why);
void cpu_program_destroy(void *handle);

/* A value as an op reads it, and an op's result in the forms that it must write. */
cpu_value cpu_input(const cpu_program *program, const omni_op *op, int32_t value, uint32_t width);
cpu_value cpu_output(const cpu_program *program, const omni_op *op);

/* What a task of an op works from. */
typedef struct {
    const cpu_program *program;
    const omni_op *op;
    cpu_value in, out;
} cpu_job;

cpu_job cpu_job_for(const cpu_program *program, const omni_op *op);

static inline float *plain_row(const cpu_value *value, size_t row)
{
    return value->plain + row * value->stride;
}

/* The extra line keeps the rows of a tile out of each other's cache sets. */
static inline size_t stride_for(size_t width)
{
    return round_up(width, STEP) + LINE_FLOATS;
}

/* Some room as a value of this size, in these of its forms. */
static inline cpu_value value_view(const cpu_value *room, uint32_t rows, uint32_t width,
                                   uint32_t forms)
{
    cpu_value view = {rows,
                      divide_up(width, STEP),
                      forms & NEEDS_PLAIN ? room->plain : NULL,
                      stride_for(width),
                      {0}};
    for (cpu_form form = 0; form < FORM_COUNT; form++)
        view.staged[form] = forms >> form & 1 ? room->staged[form] : NULL;
    return view;
}

/* The room of some rows as a value of its own, whose tiles start anew. */
static inline cpu_value value_rows(const cpu_value *all, size_t first, uint32_t rows)
{
    cpu_value view = *all;
    view.rows = rows;
    if (view.plain)
        view.plain = plain_row(all, first);
    for (cpu_form form = 0; form < FORM_COUNT; form++)
        if (view.staged[form])
            view.staged[form] += first * view.steps * form_step_bytes(form);
    return view;
}

/* rowwise.c: embed, norm, route, gather and tap */
void cpu_run_rowwise(const cpu_program *program, const omni_op *op);
/* Writes the staged forms of a value from its plain one. */
void cpu_stage(const cpu_program *program, const cpu_value *value);
/* products.c: runs as many ops from `op` as can share a job, and returns how many. */
uint32_t cpu_run_products(const cpu_program *program, const omni_op *op);
/* The op of a product with nothing after it. */
extern const omni_op cpu_linear;
/* The rows of a block of this input. */
uint32_t cpu_block_rows(const cpu_value *in, cpu_form form);
/* adapters.c: B A in for `weight`, or for `weight2` if `which` is 1. NULL if no row has such a term.
 */
const float *cpu_adapt(const cpu_program *program, const cpu_product *product, uint32_t which);
/* experts.c */
void cpu_route_row(const omni_op *op, const float *in, float *out);
void cpu_run_experts(const cpu_program *program, const omni_op *op);
/* attention.c */
void cpu_run_kv_store(const cpu_program *program, const omni_op *op);
void cpu_run_attention(const cpu_program *program, const omni_op *op);
void cpu_run_attention_tap(const cpu_program *program, const omni_op *op);

#endif

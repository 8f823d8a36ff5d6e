/* A program's scratch, and the ops that run on it. Each op is one or two jobs for the workers. */
#ifndef CPU_PROGRAM_H
#define CPU_PROGRAM_H

#include "cpu/objects.h"

enum {
    NEEDS_PLAIN = 1 << FORM_COUNT, /* beside 1 << form */
    TILE_QUERIES = 48,             /* the query heads that one attention task aims for */
    MAX_PRODUCTS = 4
};

/* Consecutive rows of an attention op, all of one segment. */
typedef struct {
    const omni_segment *segment;
    uint32_t first_row, rows;
    uint32_t first_span, end_span;
} cpu_query_tile;

typedef struct {
    float *row; /* as wide as any value, or head */
    int16_t *codes;
    cpu_query *queries;
    cpu_partial *states, *partials;
} cpu_scratch;

typedef struct {
    const cpu_device *device;
    const omni_program_desc *desc;
    const cpu_weights *weights;
    const cpu_pool *pool;
    cpu_head head;
    const omni_step *step; /* during a run */

    uint8_t *needs;       /* for each op, the forms of its result that later ops read */
    cpu_value *values;    /* room for every form that each is ever needed in */
    cpu_scratch *scratch; /* for each worker */
    cpu_query_tile *tiles;
    cpu_partial *split_partials;
    size_t split_capacity;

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

/* rowwise.c: embed, norm, gather and tap */
void cpu_run_rowwise(const cpu_program *program, const omni_op *op);
/* Writes the staged forms of a value from its plain one. */
void cpu_stage(const cpu_program *program, const cpu_value *value);
/* products.c: runs as many ops from `op` as can share a job, and returns how many. */
uint32_t cpu_run_products(const cpu_program *program, const omni_op *op);
/* attention.c */
void cpu_run_kv_store(const cpu_program *program, const omni_op *op);
void cpu_run_attention(const cpu_program *program, const omni_op *op);

#endif

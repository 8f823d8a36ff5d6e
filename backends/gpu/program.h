/* A step runs as one or more passes. A pass is a whole forward pass over rows that share their
 * `generated` mark and their adapter, and a plan is the commands for passes of one shape. */
#ifndef BACKENDS_GPU_PROGRAM_H
#define BACKENDS_GPU_PROGRAM_H

#include "gpu/objects.h"

enum { GPU_PLANS = 8 };

/* All that a plan depends on, but for taps. It is compared as bytes. */
typedef struct {
    uint64_t adapter; /* its weights' serial, or 0 */
    uint32_t generated, rows, outputs;
    uint32_t lone_rows; /* no sequence has two */
    uint32_t embeddings, logits, top_count;
    uint32_t slots, input_words; /* rounded up, so that a plan serves many steps */
    uint32_t tap_slots;
} gpu_shape;

/* Rows of a segment that are in a pass. */
typedef struct {
    const omni_segment *segment;
    uint32_t first_row, rows;
} gpu_run_of_rows;

typedef struct {
    const omni_step *step;
    const omni_adapter_desc *adapter;
    gpu_shape shape;
    bool taps;
    uint32_t run_count;
    gpu_run_of_rows *runs;
    uint32_t *rows, *outputs; /* the step's number for each row, and for each output row */
    /* The inputs, at the start of the scratch: records of the rows, and then these. */
    uint32_t output_records, ropes[OMNI_MAX_ROPES], embeddings, tables;
} gpu_pass;

typedef struct {
    gpu_shape shape;
    uint64_t last_use; /* 0 if it cannot be used again */
    gpu_list *list;
} gpu_plan;

typedef struct {
    gpu_device *device;
    const omni_program_desc *desc;
    const gpu_weights *weights;
    gpu_pool *pool;
    uint32_t embedding_width;

    gpu_buffer scratch, inputs, results; /* the last two on the host */
    gpu_plan plans[GPU_PLANS];
    uint64_t uses, pool_moves;
    gpu_command *commands;
    size_t command_count, command_capacity;
    uint32_t *value_places; /* of each value, and then of a spare for each */

    gpu_pass pass;
    uint32_t *done;           /* rows, by segment */
    uint32_t *output_numbers; /* by row of the step, or GPU_NONE */
} gpu_program;

/* ---- program.c ---- */

int32_t gpu_program_create(void *device, const omni_program_desc *desc, void *weights, void *pool,
                           void **handle, omni_message *why);
int32_t gpu_program_run(void *handle, const omni_step *step, omni_message *why);
void gpu_program_destroy(void *handle);

/* ---- pass.c ---- */

/* Fills `program->pass` with at most `most_rows` of the rows that are not done, from segment `first`
 * on, which has some. */
void gpu_pass_choose(gpu_program *program, uint32_t first, uint32_t most_rows);
/* Makes room in the pool for the pages of the pass. */
int32_t gpu_pass_reserve(const gpu_program *program, omni_message *why);
void gpu_pass_write_inputs(const gpu_program *program);
void gpu_pass_read_results(const gpu_program *program);

/* The rows that an op has in the pass; 0 if it is skipped. */
uint32_t gpu_pass_rows(const gpu_pass *pass, const omni_op *op);
/* The words of each row that an op leaves in `results`, after those of the ops before it. */
size_t gpu_result_stride(const gpu_program *program, const omni_op *op);

/* ---- plan.c ---- */

/* Fills `program->commands` for the pass, and says how large the buffers must be. */
int32_t gpu_plan_pass(gpu_program *program, size_t *scratch_words, size_t *result_words,
                      omni_message *why);

#endif

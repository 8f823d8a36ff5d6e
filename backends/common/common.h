/* Small things that every backend needs. No arithmetic lives here. */
#ifndef BACKENDS_COMMON_H
#define BACKENDS_COMMON_H

#include <omni/plugin.h>

#include <stdbool.h>
#include <stdio.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Writes the reason and yields `result`. */
#define refuse(why, result, ...) (snprintf((why)->text, sizeof(why)->text, __VA_ARGS__), (result))
#define no_memory(why, what) refuse(why, OMNI_PLUGIN_NO_MEMORY, "out of memory for %s", what)

static inline size_t divide_up(size_t value, size_t unit)
{
    return (value + unit - 1) / unit;
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

/* The rows that an op works on. */
static inline uint32_t op_rows(const omni_op *op, const omni_step *step)
{
    return op->outputs_only ? step->output_count : step->rows;
}

/* Where a TAP op writes, or NULL. */
static inline float *op_tap(const omni_op *op, const omni_step *step)
{
    return step->taps ? step->taps[op->tap] : NULL;
}

/* Whether the step has no rows for an op, or no use for its result. */
static inline bool op_skipped(const omni_op *op, const omni_step *step)
{
    bool taps = op->kind == OMNI_OP_TAP || op->kind == OMNI_OP_TAP_ATTENTION;
    return !op_rows(op, step) ||
           (taps ? !op_tap(op, step) : op->out == OMNI_VALUE_LOGITS && !step->logits);
}

/* The step's row behind an op's row. */
static inline uint32_t step_row(const omni_op *op, const omni_step *step, uint32_t row)
{
    return op->outputs_only ? step->output_rows[row] : row;
}

static inline const omni_segment *segment_of(const omni_step *step, uint32_t row)
{
    uint32_t low = 0, high = step->segment_count;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (step->segments[middle].first_row <= row)
            low = middle;
        else
            high = middle;
    }
    return &step->segments[low];
}

static inline uint32_t slot_of(const omni_segment *segment, uint32_t row)
{
    return segment->first_slot + (row - segment->first_row);
}

/* The first slot that a query in `slot` sees. */
static inline uint32_t window_start(const omni_op *op, uint32_t slot)
{
    return op->window && slot >= op->window ? slot + 1 - op->window : 0;
}

/* A row's cosines and sines, or NULL for a layer without RoPE. */
static inline const float *rope_angles(const omni_op *op, const omni_step *step, uint32_t rope_size,
                                       uint32_t row)
{
    return op->rope == OMNI_NONE ? NULL : step->ropes[op->rope] + (size_t)row * rope_size;
}

#endif

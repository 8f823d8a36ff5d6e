/* Runs a small program straight through a backend's vtable, to compare it with `reference`. */
#ifndef TESTS_BACKENDS_RIG_H
#define TESTS_BACKENDS_RIG_H

#include "targets.h"

enum { RIG_WEIGHTS = 16, RIG_OPS = 16, RIG_VALUES = 12, RIG_FORMATS = 18 };

/* f32, f16, bf16, and then codes from 8 bits down. */
extern const omni_format rig_formats[RIG_FORMATS];

typedef struct {
    uint64_t seed;
    omni_weight_desc descs[RIG_WEIGHTS];
    omni_weight_chunk chunks[RIG_WEIGHTS]; /* each with all its rows, over the whole stack */
    uint32_t weight_count;
    omni_op ops[RIG_OPS];
    uint32_t widths[RIG_VALUES];
    omni_program_desc program;
    omni_pool_desc pool;
    /* An adapter, which the steps' segments may point to. Its matrices are among the same weights. */
    omni_adapter_desc *adapter;
    float *keys, *values; /* if not NULL: where the last step's first page of layer 1 is read to */
} rig;

void rig_init(rig *r, uint64_t seed);
void rig_free(rig *r);
uint32_t rig_pick(rig *r, uint32_t low, uint32_t high);

/* Random weights of about unit size. With `extreme`, codes are all at one end of their range or the
 * other. */
int32_t rig_matrix(rig *r, omni_format format, uint32_t stack, uint32_t rows, uint32_t columns,
                   bool extreme);
int32_t rig_vector(rig *r, uint32_t count);
/* Adds an op that writes a new value, or none if it is a store or a tap. */
omni_op *rig_op(rig *r, uint32_t kind, int32_t in, uint32_t width);
/* A new value whose row t is row t of `*data`, which the caller may change. */
int32_t rig_input(rig *r, uint32_t rows, uint32_t width, float **data);
/* A number of columns that the format can have. */
uint32_t rig_columns(rig *r, const omni_format *format);
/* Inputs that bf16 and int8 both hold exactly, so that any fault shows above f32's rounding. */
int32_t rig_exact_input(rig *r, uint32_t rows, uint32_t columns, float unit, bool extreme);
omni_op *rig_matmul(rig *r, omni_format format, int32_t in, uint32_t outputs, bool extreme);

/* Runs the steps in order, on `reference` if `target` is NULL. */
void rig_run(const rig *r, const rig_target *target, uint32_t threads, const omni_step *steps,
             size_t count);
/* One segment of `rows` rows, in which token and position are the row's number plus `first`. */
omni_step rig_step(uint32_t first, uint32_t rows, omni_segment *segment, float *const *tap);
/* Taps the last op's result for `rows` rows, and returns the worst row's relative error on `target`.
 */
double rig_compare(rig *r, const rig_target *target, uint32_t rows);

#endif

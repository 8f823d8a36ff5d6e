/* Matrix products in every format, at odd sizes and extreme values. */
#include "conformance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

START_TEST(products_of_every_height)
{
    for (uint32_t rows = 1; rows < 200; rows += rows < 13 ? 1 : rows < 26 ? 13 : 117) {
        rig r;
        rig_init(&r, _i * 100 + rows);
        bool extreme = rows % 2 == 0;
        float unit = rows % 3 == 0 ? 0x1p40f : rows % 3 == 1 ? 0x1p-40f : 1;
        int32_t in = rig_exact_input(&r, rows, rig_columns(&r, &FORMAT), unit, extreme);
        rig_matmul(&r, FORMAT, in, rig_pick(&r, 9, 140), extreme);
        ck_assert_double_lt(rig_compare(&r, TARGET, rows), TARGET->rounding);
    }
}

/* Int8 rounds to the nearest 1/127 of a step's largest input, which here is 1. What does not round to
 * int8 keeps the input as closely as bf16 does for bf16 weights, and as f16 does for the others. */
START_TEST(products_round_their_inputs_to_nearest)
{
    rig r;
    rig_init(&r, _i);
    float wanted[300], got[OM_COUNT(wanted)];
    const omni_op *op =
        rig_matmul(&r, FORMAT, rig_exact_input(&r, 1, 256, 1, false), OM_COUNT(got), false);
    rig_op(&r, OMNI_OP_TAP, op->out, op->width);
    omni_segment segment = {0};
    omni_step step = rig_step(0, 1, &segment, &(float *){wanted});
    rig_run(&r, NULL, 1, &step, 1);
    float *input = (float *)r.chunks[0].data;
    for (size_t i = 0; i < 256; i++)
        input[i] += fabsf(input[i]) < 127 ? 0.49f * test_uniform(&r.seed) : 0;
    step.taps = &(float *){got};
    rig_run(&r, TARGET, 1, &step, 1);
    if (FORMAT.type != OMNI_CODES ||
        test_relative_error(got, wanted, OM_COUNT(got)) >= TARGET->rounding) {
        step.taps = &(float *){wanted};
        rig_run(&r, NULL, 1, &step, 1);
        ck_assert_double_lt(test_relative_error(got, wanted, OM_COUNT(got)),
                            FORMAT.type == OMNI_F32    ? TARGET->rounding
                            : FORMAT.type == OMNI_BF16 ? 1.0 / 256
                                                       : 1.0 / 2048);
    }
    rig_free(&r);
}

/* The cpu backend holds f16 and bf16 to 15 bits of their row's largest, which the subnormals show. */
START_TEST(what_follows_a_product)
{
    for (uint32_t i = 0; i < 40; i++) {
        rig r;
        rig_init(&r, i);
        uint32_t rows = rig_pick(&r, 1, 30), outputs = rig_pick(&r, 20, 100);
        /* The larger inputs drive every activation far into both its tails. */
        int32_t in =
            rig_exact_input(&r, rows, rig_pick(&r, 20, 90), i < 20 ? 0x1p-7f : 0x1p4f, false);
        int32_t residual = rig_input(&r, rows, outputs, NULL);
        omni_op *op = rig_matmul(&r, rig_formats[rig_pick(&r, 0, 3)], in, outputs, false);
        op->activation = i % 5;
        op->bias = i / 5 % 2 ? rig_vector(&r, outputs) : OMNI_NONE;
        if (i / 10 % 2) {
            op->kind = OMNI_OP_GATED_MATMUL;
            op->weight2 =
                rig_matrix(&r, rig_formats[rig_pick(&r, 0, 3)], 1, outputs, r.widths[in], false);
            op->bias2 = i % 2 ? rig_vector(&r, outputs) : OMNI_NONE;
        } else {
            op->residual = residual;
            op->scale = 0.3f;
            op->cap = i % 2 && i < 20 ? 2 : 0;
        }
        ck_assert_double_lt(rig_compare(&r, TARGET, rows), TARGET->rounding);
    }
}

START_TEST(nan_survives_staging)
{
    rig r;
    rig_init(&r, _i);
    float *data, out[40];
    int32_t in = rig_input(&r, 1, 256, &data);
    data[37] = NAN;
    rig_op(&r, OMNI_OP_TAP, rig_matmul(&r, FORMAT, in, OM_COUNT(out), false)->out, OM_COUNT(out));
    omni_step step = rig_step(0, 1, &(omni_segment){0}, &(float *){out});
    rig_run(&r, TARGET, 1, &step, 1);
    for (size_t i = 0; i < OM_COUNT(out); i++)
        ck_assert_float_nan(out[i]);
    rig_free(&r);
}

/* Rows 0 to 4 and from 20 on have the adapter. */
START_TEST(adapters)
{
    enum { ROWS = 31, COLUMNS = 70, OUTPUTS = 45 };
    rig r;
    rig_init(&r, _i);
    int32_t pairs[RIG_WEIGHTS], in = rig_exact_input(&r, ROWS, COLUMNS, 0x1p-7f, false);
    omni_op *op = rig_matmul(&r, rig_formats[CASE_NUMBER % 4], in, OUTPUTS, false);
    op->activation = OMNI_SILU;
    bool gated = CASE_NUMBER >= 4;
    if (gated) {
        op->kind = OMNI_OP_GATED_MATMUL;
        op->weight2 = rig_matrix(&r, rig_formats[0], 1, OUTPUTS, COLUMNS, false);
        rig_op(&r, OMNI_OP_TAP, op->out, OUTPUTS);
    } else {
        op->out = OMNI_VALUE_LOGITS;
    }
    for (int32_t weight = op->weight; weight <= op->weight + gated; weight++) {
        uint32_t rank = rig_pick(&r, 1, 40);
        pairs[weight] = rig_matrix(&r, rig_formats[0], 1, rank, COLUMNS, false);
        rig_matrix(&r, rig_formats[0], 1, OUTPUTS, rank, false);
    }
    r.adapter = &(omni_adapter_desc){.pairs = pairs};
    float wanted[ROWS][OUTPUTS], got[ROWS][OUTPUTS];
    omni_step step = rig_step(0, ROWS, &(omni_segment){0}, &step.logits);
    step.segments = (const omni_segment[]){
        {0, 5, .adapter = r.adapter}, {5, 15, .adapter = NULL}, {20, 11, .adapter = r.adapter}};
    step.segment_count = 3;
    step.logits = wanted[0];
    rig_run(&r, NULL, 1, &step, 1);
    step.logits = got[0];
    rig_run(&r, TARGET, 2, &step, 1);
    for (size_t row = 0; row < ROWS; row++)
        ck_assert_double_lt(test_relative_error(got[row], wanted[row], OUTPUTS), TARGET->rounding);
    rig_free(&r);
}

/* Weights of every size that bf16 has, down to those that round to nothing. */
START_TEST(packing_bf16_changes_no_bit)
{
    enum { ROWS = 19, COLUMNS = 300, OUTPUTS = 70 };
    rig r;
    rig_init(&r, _i);
    const omni_op *op =
        rig_matmul(&r, rig_formats[2], rig_input(&r, ROWS, COLUMNS, NULL), OUTPUTS, false);
    uint16_t *weights = (uint16_t *)r.chunks[op->weight].data;
    for (size_t i = 0; i < (size_t)OUTPUTS * COLUMNS; i++)
        weights[i] = (weights[i] & 0x807f) | rig_pick(&r, 108, 126) << 7;
    rig_op(&r, OMNI_OP_TAP, op->out, OUTPUTS);
    float out[2][ROWS * OUTPUTS];
    for (size_t i = 0; i < 2; i++) {
        r.descs[op->weight].format.bits = 12 * i;
        omni_step step = rig_step(0, ROWS, &(omni_segment){0}, &(float *){out[i]});
        rig_run(&r, TARGET, 1, &step, 1);
    }
    ck_assert_mem_eq(out[0], out[1], sizeof *out);
    rig_free(&r);
}

/* Wide enough that a GPU takes its largest workgroups, and several turns over the input. */
START_TEST(wide_products_of_a_norm)
{
    enum { COLUMNS = 9001 };
    rig r;
    rig_init(&r, _i);
    uint32_t rows = CASE_NUMBER % 2 ? 6 : 1;
    float *data;
    omni_op *norm = rig_op(&r, OMNI_OP_NORM, rig_input(&r, rows, COLUMNS, &data), COLUMNS);
    norm->weight = rig_vector(&r, COLUMNS);
    /* Their products are all of one size, which every rounding keeps. */
    for (size_t i = 0; i < (size_t)rows * COLUMNS; i++) {
        size_t row = i / COLUMNS;
        data[i] = copysignf((float)(1 + row) * 1e4f, data[i]);
        ((float *)r.chunks[norm->weight].data)[i % COLUMNS] = i % COLUMNS % 3 ? 2 : -2;
    }
    omni_op *op = rig_matmul(&r, rig_formats[CASE_NUMBER < 2 ? 1 : 9], norm->out, 41, false);
    op->kind = OMNI_OP_GATED_MATMUL;
    op->weight2 = rig_matrix(&r, r.descs[op->weight].format, 1, op->width, COLUMNS, false);
    ck_assert_double_lt(rig_compare(&r, TARGET, rows), TARGET->rounding);
}

void add_product_tests(TCase *tests)
{
    ADD(products_of_every_height, RIG_FORMATS, BY_FORMAT);
    ADD(products_round_their_inputs_to_nearest, RIG_FORMATS, BY_FORMAT);
    ADD(nan_survives_staging, RIG_FORMATS, BY_FORMAT);
    ADD(what_follows_a_product, 1, ALL_TARGETS);
    ADD(wide_products_of_a_norm, 4, ALL_TARGETS);
    ADD(packing_bf16_changes_no_bit, 1, ALL_TARGETS);
    ADD(adapters, 8, ALL_TARGETS);
}

/* The ops that work on each row alone. */
#include "conformance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

START_TEST(embeddings)
{
    rig r;
    rig_init(&r, _i);
    omni_op *op = rig_op(&r, OMNI_OP_EMBED, OMNI_NONE, rig_columns(&r, &FORMAT));
    op->weight = rig_matrix(&r, FORMAT, 1, 77, op->width, false);
    op->weight2 = _i % 3 ? OMNI_NONE : rig_matrix(&r, rig_formats[0], 1, 77, op->width, false);
    op->scale = 3.5f;
    ck_assert_double_lt(rig_compare(&r, TARGET, 77), FORMAT.type == OMNI_F16 ? 0x1p-15 : 1e-6);
}

START_TEST(given_embeddings)
{
    enum { WIDTH = 50 };
    rig r;
    rig_init(&r, _i);
    float *table, given[3 * WIDTH], out[3 * WIDTH];
    rig_op(&r, OMNI_OP_TAP, rig_input(&r, 3, WIDTH, &table), WIDTH);
    r.ops[0].scale = 2;
    for (size_t i = 0; i < OM_COUNT(given); i++)
        given[i] = test_uniform(&r.seed);
    omni_step step = rig_step(0, 3, &(omni_segment){0}, &(float *){out});
    step.tokens = (const int32_t[]){OMNI_NONE, 1, OMNI_NONE};
    step.embeddings = given;
    rig_run(&r, TARGET, 1, &step, 1);
    for (size_t i = 0; i < OM_COUNT(out); i++)
        ck_assert_float_eq(out[i], i / WIDTH == 1 ? 2 * table[i] : given[i]);
    rig_free(&r);
}

START_TEST(norms)
{
    static const float sizes[] = {1, 1e15f, 1e-15f, 0};
    for (uint32_t i = 0; i < 32; i++) {
        rig r;
        rig_init(&r, i);
        uint32_t rows = rig_pick(&r, 1, 30), width = rig_pick(&r, 3, 300);
        float *data;
        int32_t in = rig_input(&r, rows, width, &data), residual = rig_input(&r, rows, width, NULL);
        for (size_t j = 0; j < (size_t)rows * width; j++)
            data[j] = (data[j] + 2) * sizes[i % 4];
        omni_op *op = rig_op(&r, OMNI_OP_NORM, in, width);
        op->weight = rig_vector(&r, width);
        op->centred = i / 4 % 2;
        op->bias = i / 8 % 2 ? rig_vector(&r, width) : OMNI_NONE;
        op->residual = i / 16 ? residual : OMNI_NONE;
        ck_assert_double_lt(rig_compare(&r, TARGET, rows), 1e-5);
    }
}

static int best_first(const void *left, const void *right, void *logits)
{
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    float x = ((float *)logits)[a], y = ((float *)logits)[b];
    int order = isnan(x) || isnan(y) ? !isnan(x) - !isnan(y) : (x < y) - (x > y);
    return order ? order : a - b;
}

/* The logits are the matrix's one column, times 1, -1 and NaN. */
START_TEST(the_best_logits)
{
    enum { ROWS = 3, MOST = 256 };
    static const uint32_t cases[][2] = {{1, 1},       {70, 70},     {1024, 1},
                                        {1025, MOST}, {9000, MOST}, {70000, 50}};
    size_t vocabulary = cases[CASE_NUMBER][0], count = cases[CASE_NUMBER][1];
    rig r;
    rig_init(&r, _i);
    float *input, best[ROWS * MOST], *all = test_keep(calloc(ROWS * vocabulary, sizeof *all));
    omni_op *op = rig_matmul(&r, rig_formats[0], rig_input(&r, ROWS, 1, &input), vocabulary, false);
    op->out = OMNI_VALUE_LOGITS;
    memcpy(input, (float[]){1, -1, NAN}, ROWS * sizeof *input);
    float *column = (float *)r.chunks[op->weight].data;
    for (size_t i = 0; i < vocabulary; i++)
        column[i] = i % 997 == 5 ? NAN : i % 991 == 7 ? INFINITY : roundf(column[i] * 300);

    int32_t tokens[ROWS * MOST], *ids = test_keep(calloc(vocabulary, sizeof *ids));
    omni_step steps[2];
    steps[0] = steps[1] = rig_step(0, ROWS, &(omni_segment){0}, NULL);
    steps[0].logits = all;
    steps[1].logits = best;
    steps[1].top_count = count;
    steps[1].top_tokens = tokens;
    rig_run(&r, TARGET, 1, steps, 2);
    for (size_t row = 0; row < ROWS; row++, all += vocabulary) {
        for (size_t i = 0; i < vocabulary; i++)
            ids[i] = (int32_t)i;
        qsort_r(ids, vocabulary, sizeof *ids, best_first, all);
        ck_assert_mem_eq(tokens + row * count, ids, count * sizeof *ids);
        for (size_t i = 0; i < count; i++)
            ck_assert_mem_eq(&best[row * count + i], &all[ids[i]], sizeof(float));
    }
    rig_free(&r);
}

void add_row_tests(TCase *tests)
{
    ADD(embeddings, RIG_FORMATS, BASIC_TARGETS);
    ADD(given_embeddings, 1, BASIC_TARGETS);
    ADD(norms, 1, BASIC_TARGETS);
    if (rig_targets->on_device)
        ADD(the_best_logits, 6, BASIC_TARGETS);
}

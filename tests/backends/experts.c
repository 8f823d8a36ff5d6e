/* Routing, and the experts that it chooses. */
#include "conformance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Scores from a few values, so that there are ties. */
static omni_op *add_route(rig *r, uint32_t rows, uint32_t count)
{
    float *scores;
    int32_t in = rig_input(r, rows, count, &scores);
    for (size_t i = 0; i < (size_t)rows * count; i++)
        scores[i] = roundf(scores[i] * 4);
    uint32_t choices = rig_pick(r, 1, OM_MIN(count, 8));
    omni_op *op = rig_op(r, OMNI_OP_ROUTE, in, 2 * choices + count);
    op->choices = choices;
    op->normalised = rig_pick(r, 0, 1);
    return op;
}

START_TEST(routes)
{
    for (uint32_t i = 0; i < 20; i++) {
        rig r;
        rig_init(&r, i);
        uint32_t rows = rig_pick(&r, 1, 30);
        add_route(&r, rows, i < 10 ? i + 1 : rig_pick(&r, 11, 260));
        ck_assert_double_lt(rig_compare(&r, TARGET, rows), 1e-6);
    }
}

/* The last product's input is not rounded for f32 weights. For codes it has one column, which int8
 * holds exactly and int16 to 14 bits; matrix units round every product alike, so they take many. */
START_TEST(experts)
{
    for (uint32_t i = 0; i < 4; i++) {
        rig r;
        rig_init(&r, _i * 4 + i);
        uint32_t rows = i ? rig_pick(&r, 2, i == 1 ? 200 : 60) : 1, count = rig_pick(&r, 1, 9);
        uint32_t width = OM_MAX(rig_columns(&r, &FORMAT), 20),
                 inner = i == 3 && !TARGET->in_halves ? 1 : rig_pick(&r, 20, 100);
        int32_t in = rig_exact_input(&r, rows, width, i == 3 ? 0x1p-10f : 0x1p-7f, false),
                residual = rig_input(&r, rows, width, NULL);
        const omni_op *route = add_route(&r, rows, count);
        omni_op *op = rig_op(&r, OMNI_OP_EXPERTS, in, width);
        op->in2 = route->out;
        op->choices = route->choices;
        op->residual = i % 2 ? residual : OMNI_NONE;
        op->activation = OMNI_SILU;
        op->weight = rig_matrix(&r, FORMAT, count, inner, width, false);
        op->weight2 = rig_matrix(&r, i == 2 ? rig_formats[2] : FORMAT, count, inner, width, false);
        op->weight3 = rig_matrix(&r, i == 3 && FORMAT.type == OMNI_CODES ? FORMAT : rig_formats[0],
                                 count, width, inner, false);
        /* An expert is three products, whose roundings add up. */
        double bound = TARGET->in_halves ? 3 * TARGET->rounding : i == 3 ? 0x1p-14 : 1e-5;
        ck_assert_double_lt(rig_compare(&r, TARGET, rows), bound);
    }
}

START_TEST(nan_still_gives_valid_routes)
{
    enum { EXPERTS = 9, CHOICES = 3 };
    rig r;
    rig_init(&r, _i);
    float *scores, out[2 * CHOICES + EXPERTS];
    omni_op *op = rig_op(&r, OMNI_OP_ROUTE, rig_input(&r, 1, EXPERTS, &scores), OM_COUNT(out));
    op->choices = CHOICES;
    for (size_t i = 0; i < EXPERTS; i += 1 + CASE_NUMBER)
        scores[i] = NAN;
    rig_op(&r, OMNI_OP_TAP, op->out, op->width);
    omni_step step = rig_step(0, 1, &(omni_segment){0}, &(float *){out});
    rig_run(&r, TARGET, 1, &step, 1);
    ck_assert(0 <= out[0] && out[0] < out[1] && out[1] < out[2] && out[2] < EXPERTS);
    rig_free(&r);
}

void add_expert_tests(TCase *tests)
{
    ADD(routes, 1, BASIC_TARGETS);
    ADD(nan_still_gives_valid_routes, 2, BASIC_TARGETS);
    ADD(experts, RIG_FORMATS, BY_FORMAT);
}

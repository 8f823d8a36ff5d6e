/* Each kernel of each tier against `reference`, at odd sizes and extreme values. */
#include "rig.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CODES(bits, zero, group, block, sub_bits, has_min) \
    OMNI_CODES, bits, zero, group, block, OMNI_F16, sub_bits, has_min
#define TABLE                                                                  \
    1,                                                                         \
    {                                                                          \
        -128, -99, -80, -61, -45, -31, -19, -8, 1, 12, 26, 40, 55, 73, 95, 127 \
    }

static const omni_format formats[] = {
    {.type = OMNI_F32},
    {.type = OMNI_F16},
    {.type = OMNI_BF16},
    {CODES(8, 128, 32, 32, 0, 0), 0, {0}},
    {CODES(6, 32, 32, 32, 0, 0), 0, {0}},
    {CODES(6, 32, 16, 256, 8, 0), 0, {0}},
    {CODES(5, 16, 32, 32, 0, 0), 0, {0}},
    {CODES(5, 0, 32, 32, 0, 1), 0, {0}},
    {CODES(5, 0, 32, 256, 8, 1), 0, {0}},
    {CODES(4, 8, 32, 32, 0, 0), 0, {0}},
    {CODES(4, 0, 32, 32, 0, 1), 0, {0}},
    {CODES(4, 0, 32, 256, 8, 1), 0, {0}},
    {CODES(4, 0, 32, 32, 0, 0), TABLE},
    {CODES(4, 0, 32, 256, 8, 0), TABLE},
    {OMNI_CODES, 4, 0, 32, 32, OMNI_BF16, 0, 0, TABLE},
    {CODES(3, 4, 16, 256, 8, 0), 0, {0}},
    {CODES(2, 0, 16, 256, 4, 1), 0, {0}},
    {.type = OMNI_BF16, .bits = 12},
};
enum { FORMATS = OM_COUNT(formats) };
#define CASES (FORMATS * RIG_TIERS)

/* The tier and format of a loop test. */
#define TIER test_tier(_i % RIG_TIERS)
#define FORMAT formats[_i / RIG_TIERS]

static uint32_t pick_columns(rig *r, const omni_format *format)
{
    return format->block == 256 ? 256 * rig_pick(r, 1, 2) : rig_pick(r, 1, 200);
}

/* Inputs that bf16 and int8 both hold exactly, so that any fault shows above f32's rounding. */
static int32_t exact_input(rig *r, uint32_t rows, uint32_t columns, float unit, bool extreme)
{
    float *data;
    int32_t value = rig_input(r, rows, columns, &data);
    for (size_t i = 0; i < (size_t)rows * columns; i++) {
        bool first = i % columns % 32 == 0;
        if (first)
            data[i] = unit * (rig_pick(r, 0, 1) ? 127.0f : -127.0f);
        else
            data[i] = extreme ? data[i - 1] : unit * ((float)rig_pick(r, 0, 254) - 127);
    }
    return value;
}

static omni_op *add_matmul(rig *r, omni_format format, int32_t in, uint32_t outputs, bool extreme)
{
    omni_op *op = rig_op(r, OMNI_OP_MATMUL, in, outputs);
    op->weight = rig_matrix(r, format, 1, outputs, r->widths[in], extreme);
    return op;
}

START_TEST(products_of_every_height)
{
    for (uint32_t rows = 1; rows <= 26; rows += rows < 13 ? 1 : 13) {
        rig r;
        rig_init(&r, _i * 100 + rows);
        bool extreme = rows % 2 == 0;
        float unit = rows % 3 == 0 ? 0x1p40f : rows % 3 == 1 ? 0x1p-40f : 1;
        int32_t in = exact_input(&r, rows, pick_columns(&r, &FORMAT), unit, extreme);
        add_matmul(&r, FORMAT, in, rig_pick(&r, 9, 140), extreme);
        ck_assert_double_lt(rig_compare(&r, TIER, rows), 1e-5);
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
        add_matmul(&r, FORMAT, exact_input(&r, 1, 256, 1, false), OM_COUNT(got), false);
    rig_op(&r, OMNI_OP_TAP, op->out, op->width);
    omni_segment segment = {0};
    omni_step step = rig_step(0, 1, &segment, &(float *){wanted});
    rig_run(&r, NULL, 1, &step, 1);
    float *input = (float *)r.chunks[0].data;
    for (size_t i = 0; i < 256; i++)
        input[i] += fabsf(input[i]) < 127 ? 0.49f * test_uniform(&r.seed) : 0;
    step.taps = &(float *){got};
    rig_run(&r, TIER, 1, &step, 1);
    if (FORMAT.type != OMNI_CODES || test_relative_error(got, wanted, OM_COUNT(got)) >= 1e-5) {
        step.taps = &(float *){wanted};
        rig_run(&r, NULL, 1, &step, 1);
        ck_assert_double_lt(test_relative_error(got, wanted, OM_COUNT(got)),
                            FORMAT.type == OMNI_F32    ? 1e-5
                            : FORMAT.type == OMNI_BF16 ? 1.0 / 256
                                                       : 1.0 / 2048);
    }
    rig_free(&r);
}

/* The cpu backend holds f16 and bf16 to 15 bits of their row's largest, which the subnormals show. */
START_TEST(embeddings)
{
    rig r;
    rig_init(&r, _i);
    omni_op *op = rig_op(&r, OMNI_OP_EMBED, OMNI_NONE, pick_columns(&r, &FORMAT));
    op->weight = rig_matrix(&r, FORMAT, 1, 77, op->width, false);
    op->weight2 = _i % 3 ? OMNI_NONE : rig_matrix(&r, formats[0], 1, 77, op->width, false);
    op->scale = 3.5f;
    ck_assert_double_lt(rig_compare(&r, TIER, 77), FORMAT.type == OMNI_F16 ? 0x1p-15 : 1e-6);
}

START_TEST(what_follows_a_product)
{
    for (uint32_t i = 0; i < 40; i++) {
        rig r;
        rig_init(&r, i);
        uint32_t rows = rig_pick(&r, 1, 30), outputs = rig_pick(&r, 20, 100);
        /* The larger inputs drive every activation far into both its tails. */
        int32_t in = exact_input(&r, rows, rig_pick(&r, 20, 90), i < 20 ? 0x1p-7f : 0x1p4f, false);
        int32_t residual = rig_input(&r, rows, outputs, NULL);
        omni_op *op = add_matmul(&r, formats[rig_pick(&r, 0, 3)], in, outputs, false);
        op->activation = i % 5;
        op->bias = i / 5 % 2 ? rig_vector(&r, outputs) : OMNI_NONE;
        if (i / 10 % 2) {
            op->kind = OMNI_OP_GATED_MATMUL;
            op->weight2 =
                rig_matrix(&r, formats[rig_pick(&r, 0, 3)], 1, outputs, r.widths[in], false);
            op->bias2 = i % 2 ? rig_vector(&r, outputs) : OMNI_NONE;
        } else {
            op->residual = residual;
            op->scale = 0.3f;
            op->cap = i % 2 && i < 20 ? 2 : 0;
        }
        ck_assert_double_lt(rig_compare(&r, TIER, rows), 1e-5);
    }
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
        ck_assert_double_lt(rig_compare(&r, TIER, rows), 1e-5);
    }
}

START_TEST(nan_survives_staging)
{
    rig r;
    rig_init(&r, _i);
    float *data, out[40];
    int32_t in = rig_input(&r, 1, 256, &data);
    data[37] = NAN;
    rig_op(&r, OMNI_OP_TAP, add_matmul(&r, FORMAT, in, OM_COUNT(out), false)->out, OM_COUNT(out));
    omni_step step = rig_step(0, 1, &(omni_segment){0}, &(float *){out});
    rig_run(&r, TIER, 1, &step, 1);
    for (size_t i = 0; i < OM_COUNT(out); i++)
        ck_assert_float_nan(out[i]);
    rig_free(&r);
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
    rig_run(&r, TIER, 1, &step, 1);
    for (size_t i = 0; i < OM_COUNT(out); i++)
        ck_assert_float_eq(out[i], i / WIDTH == 1 ? 2 * table[i] : given[i]);
    rig_free(&r);
}

/* Rows 0 to 4 and from 20 on have the adapter. */
START_TEST(adapters)
{
    enum { ROWS = 31, COLUMNS = 70, OUTPUTS = 45 };
    rig r;
    rig_init(&r, _i);
    int32_t pairs[RIG_WEIGHTS], in = exact_input(&r, ROWS, COLUMNS, 0x1p-7f, false);
    omni_op *op = add_matmul(&r, formats[_i / RIG_TIERS % 4], in, OUTPUTS, false);
    op->activation = OMNI_SILU;
    bool gated = _i / RIG_TIERS >= 4;
    if (gated) {
        op->kind = OMNI_OP_GATED_MATMUL;
        op->weight2 = rig_matrix(&r, formats[0], 1, OUTPUTS, COLUMNS, false);
        rig_op(&r, OMNI_OP_TAP, op->out, OUTPUTS);
    } else {
        op->out = OMNI_VALUE_LOGITS;
    }
    for (int32_t weight = op->weight; weight <= op->weight + gated; weight++) {
        uint32_t rank = rig_pick(&r, 1, 40);
        pairs[weight] = rig_matrix(&r, formats[0], 1, rank, COLUMNS, false);
        rig_matrix(&r, formats[0], 1, OUTPUTS, rank, false);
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
    rig_run(&r, TIER, 2, &step, 1);
    for (size_t row = 0; row < ROWS; row++)
        ck_assert_double_lt(test_relative_error(got[row], wanted[row], OUTPUTS), 1e-5);
    rig_free(&r);
}

/* ---- Experts ---- */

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
        ck_assert_double_lt(rig_compare(&r, TIER, rows), 1e-6);
    }
}

/* The last product's input is not rounded for f32 weights. For codes it has one column, which int8
 * holds exactly and int16 to 14 bits. */
START_TEST(experts)
{
    for (uint32_t i = 0; i < 4; i++) {
        rig r;
        rig_init(&r, _i * 4 + i);
        uint32_t rows = i ? rig_pick(&r, 2, 60) : 1, count = rig_pick(&r, 1, 9);
        uint32_t width = OM_MAX(pick_columns(&r, &FORMAT), 20),
                 inner = i == 3 ? 1 : rig_pick(&r, 20, 100);
        int32_t in = exact_input(&r, rows, width, i == 3 ? 0x1p-10f : 0x1p-7f, false),
                residual = rig_input(&r, rows, width, NULL);
        const omni_op *route = add_route(&r, rows, count);
        omni_op *op = rig_op(&r, OMNI_OP_EXPERTS, in, width);
        op->in2 = route->out;
        op->choices = route->choices;
        op->residual = i % 2 ? residual : OMNI_NONE;
        op->activation = OMNI_SILU;
        op->weight = rig_matrix(&r, FORMAT, count, inner, width, false);
        op->weight2 = rig_matrix(&r, i == 2 ? formats[2] : FORMAT, count, inner, width, false);
        op->weight3 = rig_matrix(&r, i == 3 && FORMAT.type == OMNI_CODES ? FORMAT : formats[0], count,
                                 width, inner, false);
        ck_assert_double_lt(rig_compare(&r, TIER, rows), i == 3 ? 0x1p-14 : 1e-5);
    }
}

/* ---- Attention ---- */

typedef struct {
    uint32_t heads, kv_heads, head_size, rope_size, tokens, window;
    float cap;
    bool head_norms, masked;
    float key_size, value_size;
} attention_case;

static const attention_case attention_cases[] = {
    {4, 2, 64, 64, 300, 0, 0, true, false, 1, 1},
    {3, 3, 50, 50, 140, 0, 0, false, true, 1, 1},
    {2, 1, 100, 40, 70, 0, 5, false, false, 1, 1},
    {7, 1, 7, 0, 700, 0, 0, false, false, 1, 1},
    {3, 3, 32, 32, 900, 600, 0, true, false, 1, 1},
    {2, 2, 16, 16, 200, 5, 0, false, true, 1, 1},
    {64, 1, 8, 8, 40, 0, 0, false, false, 1, 1},
    {2, 1, 288, 288, 35, 0, 0, true, false, 1, 1},
    /* far outside f16's range, both ways */
    {2, 1, 128, 128, 130, 0, 0, false, false, 1e9f, 1e-9f},
    {2, 1, 128, 128, 130, 0, 0, false, false, 1e-9f, 1e9f},
};

enum { MOST_TOKENS = 1024, PAGES = MOST_TOKENS / OMNI_PAGE_TOKENS };

static int32_t scaled_input(rig *r, uint32_t rows, uint32_t width, float size)
{
    float *data;
    int32_t value = rig_input(r, rows, width, &data);
    for (size_t i = 0; i < (size_t)rows * width; i++)
        data[i] *= size;
    return value;
}

static void build_attention(rig *r, const attention_case *c)
{
    uint32_t width = c->heads * c->head_size, kv_width = c->kv_heads * c->head_size;
    r->pool = (omni_pool_desc){c->kv_heads, c->head_size, 2, {{1, 1}, {3, PAGES}}, 0};
    r->program.rope_size = c->rope_size;
    int32_t q = scaled_input(r, c->tokens, width, 3 / c->key_size);
    int32_t k = scaled_input(r, c->tokens, kv_width, 3 * c->key_size);
    int32_t v = scaled_input(r, c->tokens, kv_width, c->value_size);
    omni_op *store = rig_op(r, OMNI_OP_KV_STORE, k, kv_width);
    omni_op *attend = rig_op(r, OMNI_OP_ATTENTION, q, width);
    store->in2 = v;
    attend->scale = 1 / sqrtf((float)c->head_size);
    attend->cap = c->cap;
    for (omni_op *op = store; op <= attend; op++) {
        op->group = op->layer = 1;
        op->window = c->window;
        op->rope = c->rope_size ? 0 : OMNI_NONE;
        op->weight = c->head_norms ? rig_vector(r, c->head_size) : OMNI_NONE;
    }
    rig_op(r, OMNI_OP_TAP, attend->out, width);
}

/* Feeds the tokens in steps of `chunk`, through scattered pages. */
static float *run_attention(const rig *r, const attention_case *c, const char *tier, uint32_t threads,
                            uint32_t chunk)
{
    static int32_t pages[PAGES];
    static uint8_t mask[MOST_TOKENS];
    static omni_segment segments[MOST_TOKENS];
    static omni_step steps[MOST_TOKENS];
    static float *taps[MOST_TOKENS];
    bool weights = r->ops[r->program.op_count - 1].kind == OMNI_OP_TAP_ATTENTION;
    size_t width = (size_t)c->heads * (weights ? c->tokens : c->head_size), half = c->rope_size / 2,
           count = 0;
    float *out = calloc(c->tokens * width, sizeof *out);
    float *angles = calloc(c->tokens * half * 2 + 1, sizeof *angles);
    for (int i = 0; i < PAGES; i++)
        pages[i] = i * 7 % PAGES;
    for (size_t t = 0; t < c->tokens; t++) {
        mask[t] = t > 2 && t % 7 != 3;
        for (size_t i = 0; i < half; i++)
            sincosf((float)t / (float)(1 + i * i), &angles[(2 * t + 1) * half + i],
                    &angles[2 * t * half + i]);
    }
    for (uint32_t t = 0; t < c->tokens; t += chunk, count++) {
        segments[count] = (omni_segment){.pages = {NULL, pages}, .key_mask = c->masked ? mask : NULL};
        taps[count] = out + t * width;
        steps[count] = rig_step(t, OM_MIN(chunk, c->tokens - t), &segments[count], &taps[count]);
        steps[count].tap_slots = c->tokens;
        steps[count].ropes[0] = angles + 2 * half * t;
    }
    rig_run(r, tier, threads, steps, count);
    free(angles);
    return out;
}

START_TEST(attention)
{
    const attention_case *c = &attention_cases[_i / RIG_TIERS];
    size_t width = (size_t)c->heads * c->head_size;
    rig r;
    rig_init(&r, _i);
    build_attention(&r, c);
    float *wanted = run_attention(&r, c, NULL, 1, MOST_TOKENS);
    float *whole = run_attention(&r, c, TIER, 1, MOST_TOKENS);
    /* The bound is bf16's rounding of one number; a 16-bit cache should do no worse. */
    for (size_t t = 0; t < c->tokens; t++)
        ck_assert_double_lt(test_relative_error(whole + t * width, wanted + t * width, width),
                            1.0 / 512);
    for (uint32_t chunk = 1; chunk < 50; chunk += 18) {
        float *cut = run_attention(&r, c, TIER, 2, chunk);
        ck_assert_int_eq(memcmp(cut, whole, c->tokens * width * sizeof *cut), 0);
        free(cut);
    }
    free(whole);
    free(wanted);
    rig_free(&r);
}

START_TEST(attention_weights_and_stored_pages)
{
    const attention_case *c = &attention_cases[_i / RIG_TIERS];
    size_t rows = (size_t)c->tokens * c->heads,
           page = (size_t)OMNI_PAGE_TOKENS * c->kv_heads * c->head_size;
    rig r;
    rig_init(&r, _i);
    build_attention(&r, c);
    omni_op *tap = &r.ops[--r.program.op_count - 1];
    tap->kind = OMNI_OP_TAP_ATTENTION;
    tap->out = OMNI_NONE;
    float *stored = calloc(4 * page, sizeof *stored), *shares[2];
    for (size_t i = 0; i < 2; i++) {
        r.keys = stored + i * page;
        r.values = stored + (2 + i) * page;
        shares[i] = run_attention(&r, c, i ? TIER : NULL, 2, i ? 37 : MOST_TOKENS);
    }
    for (size_t at = 0; at < rows * c->tokens; at += c->tokens)
        ck_assert_double_lt(test_relative_error(shares[1] + at, shares[0] + at, c->tokens),
                            1.0 / 512);
    for (size_t at = 0; at < 4 * page; at += 2 * page)
        ck_assert_double_lt(test_relative_error(stored + at + page, stored + at, page), 1.0 / 2048);
    free(shares[0]);
    free(shares[1]);
    free(stored);
    rig_free(&r);
}

/* Rounding keys and values to 1/254 of each head's largest moves a result by a few times that. */
START_TEST(attention_over_a_cache_of_bytes)
{
    const attention_case *c = &attention_cases[_i / RIG_TIERS];
    size_t count = (size_t)c->tokens * c->heads * c->head_size,
           page = (size_t)OMNI_PAGE_TOKENS * c->kv_heads * c->head_size;
    rig r;
    rig_init(&r, _i);
    build_attention(&r, c);
    float *stored = calloc(4 * page, sizeof *stored), *out[3];
    for (size_t i = 0; i < 3; i++) {
        r.pool.bits = i ? 8 : 0;
        r.keys = stored + (i ? 2 * page : 0);
        r.values = r.keys + page;
        out[i] = run_attention(&r, c, i ? TIER : NULL, 2, i == 2 ? 7 : MOST_TOKENS);
    }
    ck_assert_double_lt(test_relative_error(out[1], out[0], count), 4.0 / 254);
    ck_assert_int_eq(memcmp(out[1], out[2], count * sizeof(float)), 0);
    for (size_t at = 0; at < 2 * page; at += page)
        ck_assert_double_lt(test_relative_error(stored + 2 * page + at, stored + at, page),
                            2.0 / 254);
    for (size_t i = 0; i < 3; i++)
        free(out[i]);
    free(stored);
    rig_free(&r);
}

/* Weights of every size that bf16 has, down to those that round to nothing. */
START_TEST(packing_bf16_changes_no_bit)
{
    enum { ROWS = 19, COLUMNS = 300, OUTPUTS = 70 };
    rig r;
    rig_init(&r, _i);
    const omni_op *op =
        add_matmul(&r, formats[2], rig_input(&r, ROWS, COLUMNS, NULL), OUTPUTS, false);
    uint16_t *weights = (uint16_t *)r.chunks[op->weight].data;
    for (size_t i = 0; i < (size_t)OUTPUTS * COLUMNS; i++)
        weights[i] = (weights[i] & 0x807f) | rig_pick(&r, 108, 126) << 7;
    rig_op(&r, OMNI_OP_TAP, op->out, OUTPUTS);
    float out[2][ROWS * OUTPUTS];
    for (size_t i = 0; i < 2; i++) {
        r.descs[op->weight].format.bits = 12 * i;
        omni_step step = rig_step(0, ROWS, &(omni_segment){0}, &(float *){out[i]});
        rig_run(&r, TIER, 1, &step, 1);
    }
    ck_assert_mem_eq(out[0], out[1], sizeof *out);
    rig_free(&r);
}

START_TEST(nan_survives_the_cache)
{
    const attention_case c = {1, 1, 32, 32, 200, 0, 0, false, false, 1, 1};
    for (int input = 1; input <= 2; input++) {
        rig r;
        rig_init(&r, _i);
        build_attention(&r, &c);
        ((float *)r.chunks[input].data)[5 * 32 + 9] = NAN;
        float *out = run_attention(&r, &c, TIER, 1, 64);
        for (size_t t = 0; t < c.tokens; t++)
            ck_assert_int_eq(isnan(out[t * 32]) != 0, t >= 5);
        free(out);
        rig_free(&r);
    }
}

/* A tier that this CPU lacks runs as the best one below it. */
static void report_missing_tiers(void)
{
    for (int i = 0; i < RIG_TIERS; i++) {
        omni_runtime *runtime = NULL;
        const om_device *device;
        setenv("OMNI_CPU_TIER", test_tier(i), 1);
        if (!omni_runtime_create(NULL, &runtime, NULL) &&
            !om_runtime_device(runtime, "cpu", &device, NULL) &&
            strcmp(device->info.name.text, test_tier(i)) != 0)
            printf("SKIP: this CPU lacks the tier %s\n", test_tier(i));
        omni_runtime_release(runtime);
    }
}

void add_tests(TCase *tests)
{
    report_missing_tiers();
    tcase_add_loop_test(tests, products_of_every_height, 0, CASES);
    tcase_add_loop_test(tests, products_round_their_inputs_to_nearest, 0, CASES);
    tcase_add_loop_test(tests, embeddings, 0, CASES);
    tcase_add_loop_test(tests, nan_survives_staging, 0, CASES);
    tcase_add_loop_test(tests, what_follows_a_product, 0, RIG_TIERS);
    tcase_add_loop_test(tests, norms, 0, RIG_TIERS);
    tcase_add_loop_test(tests, attention, 0, (int)OM_COUNT(attention_cases) * RIG_TIERS);
    tcase_add_loop_test(tests, attention_weights_and_stored_pages, 0,
                        (int)OM_COUNT(attention_cases) * RIG_TIERS);
    tcase_add_loop_test(tests, attention_over_a_cache_of_bytes, 0,
                        (int)OM_COUNT(attention_cases) * RIG_TIERS);
    tcase_add_loop_test(tests, packing_bf16_changes_no_bit, 0, RIG_TIERS);
    tcase_add_loop_test(tests, given_embeddings, 0, RIG_TIERS);
    tcase_add_loop_test(tests, adapters, 0, 8 * RIG_TIERS);
    tcase_add_loop_test(tests, routes, 0, RIG_TIERS);
    tcase_add_loop_test(tests, experts, 0, CASES);
    tcase_add_loop_test(tests, nan_survives_the_cache, 0, RIG_TIERS);
}

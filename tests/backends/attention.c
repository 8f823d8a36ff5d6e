/* The KV cache and attention, with masks, windows and odd heads. */
#include "conformance.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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
    {2, 1, 256, 256, 40, 0, 0, false, false, 1, 1},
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
static float *run_attention(const rig *r, const attention_case *c, const rig_target *target,
                            uint32_t threads, uint32_t chunk)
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
    rig_run(r, target, threads, steps, count);
    free(angles);
    return out;
}

START_TEST(attention)
{
    const attention_case *c = &attention_cases[CASE_NUMBER];
    size_t width = (size_t)c->heads * c->head_size;
    rig r;
    rig_init(&r, _i);
    build_attention(&r, c);
    float *wanted = run_attention(&r, c, NULL, 1, MOST_TOKENS);
    float *whole = run_attention(&r, c, TARGET, 1, MOST_TOKENS);
    /* The bound is bf16's rounding of one number; a 16-bit cache should do no worse. */
    for (size_t t = 0; t < c->tokens; t++)
        ck_assert_double_lt(test_relative_error(whole + t * width, wanted + t * width, width),
                            1.0 / 512);
    /* A software device takes one way of cutting, for time's sake. */
    uint32_t first = TARGET->emulated && c->tokens > 200 ? 19 : 1;
    for (uint32_t chunk = first; chunk <= (TARGET->emulated ? first : 37); chunk += 18) {
        float *cut = run_attention(&r, c, TARGET, 2, chunk);
        ck_assert_int_eq(memcmp(cut, whole, c->tokens * width * sizeof *cut), 0);
        free(cut);
    }
    free(whole);
    free(wanted);
    rig_free(&r);
}

START_TEST(attention_weights_and_stored_pages)
{
    const attention_case *c = &attention_cases[CASE_NUMBER];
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
        shares[i] = run_attention(&r, c, i ? TARGET : NULL, 2, i ? 37 : MOST_TOKENS);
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
    const attention_case *c = &attention_cases[CASE_NUMBER];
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
        out[i] = run_attention(&r, c, i ? TARGET : NULL, 2, i == 2 ? 7 : MOST_TOKENS);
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

START_TEST(nan_survives_the_cache)
{
    const attention_case c = {1, 1, 32, 32, 200, 0, 0, false, false, 1, 1};
    for (int input = 1; input <= 2; input++) {
        rig r;
        rig_init(&r, _i);
        build_attention(&r, &c);
        ((float *)r.chunks[input].data)[5 * 32 + 9] = NAN;
        float *out = run_attention(&r, &c, TARGET, 1, 64);
        for (size_t t = 0; t < c.tokens; t++)
            ck_assert_int_eq(isnan(out[t * 32]) != 0, t >= 5);
        free(out);
        rig_free(&r);
    }
}

/* Enough slots that a GPU's splits grow past one tile, read by the last rows alone. */
START_TEST(a_long_context)
{
    enum {
        SIZE = 16,
        CHUNK = 1500,
        STEPS = 3,
        LAST = 3,
        LONG_PAGES = STEPS * CHUNK / OMNI_PAGE_TOKENS + 1
    };
    rig r;
    rig_init(&r, _i);
    build_attention(&r, &(attention_case){2, 1, SIZE, 0, STEPS * CHUNK, 0, 0, false, false, 1, 1});
    r.pool.groups[1].pages = LONG_PAGES;
    r.ops[r.program.op_count - 2].outputs_only = r.ops[r.program.op_count - 1].outputs_only = 1;
    int32_t pages[LONG_PAGES], tokens[STEPS * CHUNK];
    for (int32_t i = 0; i < STEPS * CHUNK; i++) {
        tokens[i] = i;
        pages[i / OMNI_PAGE_TOKENS] = i / OMNI_PAGE_TOKENS;
    }
    float out[2][LAST * 2 * SIZE], *tap;
    omni_segment segments[STEPS + 1];
    omni_step steps[STEPS + 1];
    for (size_t i = 0; i <= STEPS; i++) {
        bool last = i == STEPS;
        segments[i] = (omni_segment){.pages = {NULL, pages}};
        steps[i] = rig_step(0, last ? LAST : CHUNK, &segments[i], &tap);
        segments[i].first_slot = last ? STEPS * CHUNK - LAST : i * CHUNK;
        steps[i].tokens = tokens + segments[i].first_slot;
        steps[i].output_count = last ? LAST : 0;
    }
    for (size_t i = 0; i < 2; i++) {
        tap = out[i];
        rig_run(&r, i ? TARGET : NULL, 2, steps, STEPS + 1);
    }
    ck_assert_double_lt(test_relative_error(out[1], out[0], OM_COUNT(out[0])), 1.0 / 512);
    rig_free(&r);
}

void add_attention_tests(TCase *tests)
{
    ADD(attention, OM_COUNT(attention_cases), BASIC_TARGETS);
    ADD(attention_weights_and_stored_pages, OM_COUNT(attention_cases), BASIC_TARGETS);
    if (!rig_targets->on_device)
        ADD(attention_over_a_cache_of_bytes, OM_COUNT(attention_cases), BASIC_TARGETS);
    ADD(nan_survives_the_cache, 1, BASIC_TARGETS);
    ADD(a_long_context, 1, BASIC_TARGETS);
}

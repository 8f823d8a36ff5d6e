#include "model.h"

#include <stdio.h>
#include <stdlib.h>

enum { WARM_UP_STEPS = 8, PAGE_ALLOWANCE = 256, MAX_TOKENS = 1 << 24 };

typedef struct {
    size_t prompt, generate, depth, session_count, repeat;
    size_t vocab_size;
    omni_cache *cache;
    omni_session **sessions;
    unsigned short random[3];
} bench;

/* The seconds that `steps` appends take, each of `width` random ids to every session. */
static double time_steps(bench *b, size_t steps, size_t width)
{
    size_t step_tokens = width * b->session_count;
    OWNED int32_t *tokens = must(reallocarray(NULL, steps * step_tokens, sizeof *tokens));
    OWNED size_t *counts = must(calloc(b->session_count, sizeof *counts));
    for (size_t i = 0; i < steps * step_tokens; i++)
        tokens[i] = (int32_t)((size_t)nrand48(b->random) % b->vocab_size);
    for (size_t s = 0; s < b->session_count; s++)
        counts[s] = width;

    double started = seconds_now();
    for (size_t step = 0; step < steps; step++) {
        CHECK(omni_cache_append(b->cache, b->sessions, counts, b->session_count,
                                tokens + step * step_tokens, NULL, &error));
        const float *logits;
        for (size_t s = 0; s < b->session_count; s++)
            CHECK(omni_session_logits(b->sessions[s], &logits, &error));
    }
    return seconds_now() - started;
}

/* Tokens per second, leaving the sessions at their depth again. */
static double one_run(bench *b, size_t steps, size_t width)
{
    double seconds = time_steps(b, steps, width);
    for (size_t s = 0; s < b->session_count; s++)
        CHECK(omni_session_rewind(b->sessions[s], b->depth, &error));
    return (double)(steps * width * b->session_count) / seconds;
}

static int compare(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The median rate as a JSON number, or null if there is nothing to time. */
static json_object *measure(bench *b, const char *label, size_t steps, size_t width)
{
    if (!steps || !width)
        return NULL;
    OWNED double *rates = must(calloc(b->repeat, sizeof *rates));
    progress(label, 0, b->repeat + 1);
    one_run(b, steps < WARM_UP_STEPS ? steps : WARM_UP_STEPS, width);
    for (size_t i = 0; i < b->repeat; i++) {
        progress(label, i + 1, b->repeat + 1);
        rates[i] = one_run(b, steps, width);
    }
    qsort(rates, b->repeat, sizeof *rates, compare);
    progress_clear();
    if (b->repeat > 1)
        note("%s: %zu runs, from %.2f to %.2f tokens/s", label, b->repeat, rates[0],
             rates[b->repeat - 1]);
    double median = (rates[(b->repeat - 1) / 2] + rates[b->repeat / 2]) / 2;
    OWNED char *text = format("%.3f", median);
    return must(json_object_new_double_s(median, text));
}

static void open_sessions(bench *b, const args *line, omni_model *model)
{
    /* Each session rounds up to whole pages, which take no memory until they are used. */
    size_t longest = b->depth + (b->prompt > b->generate ? b->prompt : b->generate);
    if (!args_text(line, "cache_tokens"))
        CHECK(omni_options_set_int(line->options, "cache_tokens",
                                   (int64_t)(b->session_count * (longest + PAGE_ALLOWANCE)), &error));
    CHECK(omni_cache_create(model, line->options, &b->cache, &error));
    b->vocab_size = omni_model_vocab_size(model);
    b->sessions = must(calloc(b->session_count, sizeof(omni_session *)));
    for (size_t s = 0; s < b->session_count; s++)
        CHECK(omni_session_create(b->cache, line->options, &b->sessions[s], &error));
    if (b->depth)
        time_steps(b, 1, b->depth);
}

static void print_results(const bench *b, const args *line, const omni_model *model,
                          json_object *prompt_rate, json_object *generate_rate)
{
    json_object *description = model_description(model), *out = must(json_object_new_object());
    json_object_object_add(out, "model", json_object_new_string(line->model));
    for (const char *const *key = (const char *[]){"backend", "device", "threads", NULL}; *key; key++)
        json_object_object_add(out, *key, json_object_get(json_object_object_get(description, *key)));
    json_object_object_add(out, "prompt", json_object_new_uint64(b->prompt));
    json_object_object_add(out, "generate", json_object_new_uint64(b->generate));
    json_object_object_add(out, "depth", json_object_new_uint64(b->depth));
    json_object_object_add(out, "sessions", json_object_new_uint64(b->session_count));
    json_object_object_add(out, "repeat", json_object_new_uint64(b->repeat));
    json_object_object_add(out, "prompt_tokens_per_second", prompt_rate);
    json_object_object_add(out, "generate_tokens_per_second", generate_rate);
    print_object(out, args_text(line, "json"));
    json_object_put(out);
    json_object_put(description);
}

static int run_bench(const args *line)
{
    bench b = {
        .prompt = (size_t)args_int(line, "prompt", 512, 0, MAX_TOKENS),
        .generate = (size_t)args_int(line, "generate", 128, 0, MAX_TOKENS),
        .depth = (size_t)args_int(line, "depth", 0, 0, MAX_TOKENS),
        .session_count = (size_t)args_int(line, "sessions", 1, 1, 4096),
        .repeat = (size_t)args_int(line, "repeat", 3, 1, 100000),
        .random = {1, 2, 3},
    };
    if (!b.prompt && !b.generate)
        args_refuse(line, "--prompt 0 with --generate 0 leaves nothing to time");
    omni_model *model = model_load(line);
    open_sessions(&b, line, model);
    json_object *prompt_rate = measure(&b, "prompt", 1, b.prompt);
    json_object *generate_rate = measure(&b, "generate", b.generate, 1);
    print_results(&b, line, model, prompt_rate, generate_rate);

    for (size_t s = 0; s < b.session_count; s++)
        omni_session_release(b.sessions[s]);
    free(b.sessions);
    omni_cache_release(b.cache);
    omni_model_release(model);
    return EXIT_SUCCESS;
}

const command bench_command = {
    .name = "bench",
    .usage = "MODEL [--prompt N] [--generate N] [OPTIONS]",
    .summary = "Measure prompt and generation speed on random token ids",
    .model = REQUIRED_MODEL,
    .flags =
        (const flag[]){
            {"prompt", 'p', "N", "Tokens in the prompt; 0 skips that half (default 512)"},
            {"generate", 'n', "N", "Tokens to add one at a time; 0 skips that half (default 128)"},
            {"depth", 'd', "N", "Tokens in each session before either half starts (default 0)"},
            {"sessions", 0, "N", "Sessions that run together; the rates are their sum (default 1)"},
            {"repeat", 'r', "N", "Runs after the warm-up, of which the median counts (default 3)"},
            {"json", 0, NULL, "Print one JSON object"},
            {0},
        },
    .options = "runtime model cache",
    .run = run_bench,
};

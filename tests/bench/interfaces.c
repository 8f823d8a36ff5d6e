/* The C side of scripts/bench/interfaces.py. Usage: interfaces MODEL [KEY=VALUE...]
 * Each line of stdin is FEATURE, COPIES, INPUT and any KEY=VALUE, between tabs. The answer to it is a
 * line with the seconds that the feature takes. */
#include "require.h"

#include <omni/omni.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
    omni_runtime *runtime;
    omni_model *model;
    omni_generator *generator;
    omni_cache *cache;
    const char *path; /* of a saved session */

    const char *input;
    size_t length;
    long copies;
    omni_options *options;
    omni_buffer *tokens; /* of the input */
    omni_session *session;
} bench;

static void load(bench *b)
{
    omni_model *model;
    CHECK(omni_model_load(b->runtime, b->input, b->options, &model, &error));
    omni_model_release(model);
}

static void tokenize(bench *b)
{
    omni_buffer_release(b->tokens);
    CHECK(omni_tokenizer_encode(omni_model_tokenizer(b->model), b->input, b->length, NULL, &b->tokens,
                                &error));
}

static void detokenize(bench *b)
{
    omni_buffer *text;
    CHECK(omni_tokenizer_decode(omni_model_tokenizer(b->model), omni_buffer_data(b->tokens),
                                omni_buffer_length(b->tokens), NULL, &text, &error));
    omni_buffer_release(text);
}

static void render(bench *b)
{
    omni_buffer *tokens;
    CHECK(omni_tokenizer_chat(omni_model_tokenizer(b->model), b->input, b->length, NULL, &tokens,
                              NULL, &error));
    omni_buffer_release(tokens);
}

static void drain(bench *b)
{
    const omni_event *event;
    do
        CHECK(omni_generator_next(b->generator, &event, &error));
    while (event);
}

static void complete(bench *b)
{
    for (long i = 0; i < b->copies; i++)
        CHECK(
            omni_generator_submit_text(b->generator, b->input, b->length, b->options, NULL, &error));
    drain(b);
}

static void chat(bench *b)
{
    CHECK(omni_generator_submit_chat(b->generator, b->input, b->length, b->options, NULL, &error));
    drain(b);
}

static void forward(bench *b)
{
    omni_tensors *results;
    CHECK(omni_cache_evaluate(b->cache, NULL, 1, omni_buffer_data(b->tokens), NULL,
                              omni_buffer_length(b->tokens), NULL, &results, &error));
    omni_tensors_release(results);
}

static void start_session(bench *b)
{
    tokenize(b);
    omni_session_release(b->session);
    CHECK(omni_session_create(b->cache, NULL, &b->session, &error));
    CHECK(omni_session_append(b->session, omni_buffer_data(b->tokens), omni_buffer_length(b->tokens),
                              NULL, &error));
}

static void save(bench *b)
{
    CHECK(omni_session_save_file(b->session, NULL, NULL, b->path, &error));
}

/* Reads what the last save wrote. */
static void restore(bench *b)
{
    omni_session *session;
    CHECK(omni_session_restore_file(b->cache, b->path, NULL, &session, NULL, NULL, &error));
    omni_session_release(session);
}

static const struct {
    const char *name;
    void (*timed)(bench *), (*prepare)(bench *);
} features[] = {
    {"load", load, NULL},
    {"tokenize", tokenize, NULL},
    {"detokenize", detokenize, tokenize},
    {"template", render, NULL},
    {"complete", complete, NULL},
    {"chat", chat, NULL},
    {"forward", forward, tokenize},
    {"save", save, start_session},
    {"restore", restore, NULL},
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static double measure(bench *b, const char *name)
{
    size_t i = 0;
    while (strcmp(features[i].name, name) != 0)
        if (++i == sizeof features / sizeof *features)
            errx(2, "no feature %s", name);
    if (features[i].prepare)
        features[i].prepare(b);
    double start = now(), calls = 0;
    do {
        features[i].timed(b);
        calls++;
    } while (now() - start < 0.02);
    return (now() - start) / calls;
}

static void set(omni_options *options, char *pair)
{
    const char *key = strsep(&pair, "=");
    CHECK(omni_options_set(options, key, pair, &error));
}

int main(int argc, char **argv)
{
    if (argc < 2)
        errx(2, "usage: interfaces MODEL [KEY=VALUE...]");
    bench b = {.path = "c.session"};
    omni_options *shared;
    CHECK(omni_options_create(&shared, &error));
    for (int i = 2; i < argc; i++)
        set(shared, argv[i]);
    CHECK(omni_runtime_create(shared, &b.runtime, &error));
    CHECK(omni_model_load(b.runtime, argv[1], shared, &b.model, &error));
    CHECK(omni_generator_create(b.model, shared, &b.generator, &error));
    CHECK(omni_cache_create(b.model, shared, &b.cache, &error));

    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        char *rest = line;
        const char *name = strsep(&rest, "\t"), *copies = strsep(&rest, "\t");
        b.input = strsep(&rest, "\t\n");
        if (!copies || !b.input)
            errx(2, "a line needs FEATURE, COPIES and INPUT");
        b.copies = strtol(copies, NULL, 10);
        b.length = strlen(b.input);
        CHECK(omni_options_copy(shared, &b.options, &error));
        while (rest && *rest)
            set(b.options, strsep(&rest, "\t\n"));
        printf("%g\n", measure(&b, name));
        fflush(stdout);
        omni_options_release(b.options);
    }
    free(line);
    return 0;
}

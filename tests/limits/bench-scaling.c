/* Prints the CPU time and the growth of peak memory for jobs at a usual size and at ten times that.
 * Arguments: a model with a tokenizer and a chat template, and a tiny model, whose arithmetic does
 * not hide the cost of the bookkeeping. */
#include "../bench/require.h"
#include "base/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { SKIPPED = 77, TINY_VOCAB = 41 };

/* Each job runs in a process of its own, and frees nothing. */
// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static const char *real_model, *tiny_model;
static struct usage {
    double milliseconds, mebibytes;
} started;

static struct usage usage(void)
{
    struct timespec now;
    struct rusage used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    getrusage(RUSAGE_SELF, &used);
    return (struct usage){(double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6,
                          (double)used.ru_maxrss / 1024};
}

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(state >> 33);
}

static void add_words(om_bytes *text, size_t count)
{
    static const char *const words[] = {"The",    "river", "rises",
                                        "north,", "1874",  "gr\u00f6\u00dfe."};
    while (count--)
        om_bytes_printf(text, "%s ", words[next_random() % OM_COUNT(words)]);
}

static void encode(size_t words)
{
    omni_tokenizer *tokenizer;
    omni_buffer *ids;
    om_bytes text = {0};
    CHECK(omni_tokenizer_load(real_model, &tokenizer, &error));
    add_words(&text, words);
    started = usage();
    CHECK(omni_tokenizer_encode(tokenizer, text.data, text.length, NULL, &ids, &error));
}

static void chat(size_t messages)
{
    omni_tokenizer *tokenizer;
    omni_buffer *ids;
    om_bytes json = {0};
    CHECK(omni_tokenizer_load(real_model, &tokenizer, &error));
    for (size_t i = 0; i < messages; i++) {
        om_bytes_printf(&json, "%c{\"role\": \"%s\", \"content\": \"", i ? ',' : '[',
                        i % 2 ? "assistant" : "user");
        add_words(&json, 100);
        om_bytes_add_text(&json, i + 1 < messages ? "\"}" : "\"}]");
    }
    started = usage();
    CHECK(omni_tokenizer_chat(tokenizer, json.data, json.length, NULL, &ids, NULL, &error));
}

/* With a sliding window, attention is linear too. */
static void generate(size_t requests, size_t prompt, size_t answer)
{
    omni_options *options;
    omni_runtime *runtime;
    omni_model *model;
    omni_generator *generator;
    CHECK(omni_options_create(&options, &error));
    static const char *const pairs[][2] = {{"threads", "1"},
                                           {"backend", "cpu"},
                                           {"context", "131072"},
                                           {"ignore_eos", "true"},
                                           {"draft_copy", "off"},
                                           {"seed", "1"},
                                           {"repetition_penalty", "1.1"}};
    for (size_t i = 0; i < OM_COUNT(pairs); i++)
        CHECK(omni_options_set(options, pairs[i][0], pairs[i][1], &error));
    CHECK(omni_options_set_int(options, "max_tokens", (int64_t)answer, &error));
    CHECK(omni_runtime_create(options, &runtime, &error));
    CHECK(omni_model_load(runtime, tiny_model, options, &model, &error));
    CHECK(omni_generator_create(model, options, &generator, &error));
    int32_t *tokens = om_alloc(prompt, sizeof *tokens);
    CHECK(!tokens);
    started = usage();
    while (requests--) {
        for (size_t i = 0; i < prompt; i++)
            tokens[i] = (int32_t)(next_random() % TINY_VOCAB);
        CHECK(omni_generator_submit(generator, tokens, prompt, options, NULL, &error));
    }
    const omni_event *event;
    do
        CHECK(omni_generator_next(generator, &event, &error));
    while (event);
}

static void long_prompt(size_t tokens)
{
    generate(1, tokens, 1);
}

static void long_answer(size_t tokens)
{
    generate(1, 16, tokens);
}

static void many_requests(size_t requests)
{
    generate(requests, 64, 32);
}

/* Token i spells i in letters, and is its prefix merged with its last letter. */
static void add_spelling(om_bytes *text, size_t id)
{
    char letters[16], *start = letters + sizeof letters;
    for (id++; id; id = (id - 1) / 26)
        *--start = (char)('a' + (id - 1) % 26);
    om_bytes_add(text, start, (size_t)(letters + sizeof letters - start));
}

static void load_vocabulary(size_t size)
{
    char path[] = "/tmp/omni-scaling-XXXXXX.json";
    FILE *file = fdopen(mkstemps(path, strlen(".json")), "w");
    CHECK(!file);
    om_bytes text = {0};
    fputs("{\"model\": {\"vocab\": {", file);
    for (size_t id = 0; id < size; id++, text.length = 0) {
        add_spelling(&text, id);
        fprintf(file, "%s\"%s\": %zu", id ? "," : "", text.data, id);
    }
    fputs("}, \"merges\": [", file);
    for (size_t id = 26; id < size; id++, text.length = 0) {
        add_spelling(&text, id / 26 - 1);
        fprintf(file, "%s\"%s %c\"", id > 26 ? "," : "", text.data, (char)('a' + id % 26));
    }
    fputs("]}}", file);
    fclose(file);
    omni_tokenizer *tokenizer;
    started = usage();
    CHECK(omni_tokenizer_load(path, &tokenizer, &error));
    unlink(path);
}

static void sample(size_t size)
{
    float *logits = om_alloc(size, sizeof *logits);
    CHECK(!logits);
    for (size_t i = 0; i < size; i++)
        logits[i] = (float)next_random() * 0x1p-27F;
    omni_sampler *sampler;
    started = usage();
    CHECK(omni_sampler_create(NULL, NULL, &sampler, &error));
    int32_t tokens[100];
    for (size_t i = 0; i < OM_COUNT(tokens); i++)
        CHECK(omni_sampler_sample(sampler, logits, size, tokens, i, 0, &tokens[i], &error));
}
// NOLINTEND(clang-analyzer-unix.Malloc)

static const struct {
    const char *name;
    void (*run)(size_t size);
    size_t usual;
} jobs[] = {
    {"Encode a text, words", encode, 20000},
    {"Render and encode a history, messages", chat, 200},
    {"Run a prompt, tokens", long_prompt, 8000},
    {"Generate an answer, tokens", long_answer, 2000},
    {"Serve requests at once", many_requests, 100},
    {"Load a vocabulary, tokens", load_vocabulary, 150000},
    {"Sample 100 times, logits", sample, 150000},
};

int main(int argc, char **argv)
{
    if (argc != 3) {
        puts("usage: bench-scaling MODEL tests/fixtures/tiny-mistral");
        return SKIPPED;
    }
    real_model = argv[1];
    tiny_model = argv[2];
    for (size_t i = 0; i < 2 * OM_COUNT(jobs); i++) {
        size_t size = jobs[i / 2].usual * (i % 2 ? 10 : 1);
        if (!fork()) {
            jobs[i / 2].run(size);
            struct usage ended = usage();
            printf("%9.1f ms %7.1f MiB  %s: %zu\n", ended.milliseconds - started.milliseconds,
                   ended.mebibytes - started.mebibytes, jobs[i / 2].name, size);
            return EXIT_SUCCESS;
        }
        int status;
        if (wait(&status) < 0 || status)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

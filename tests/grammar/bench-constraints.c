/* Prints the CPU time that a constraint adds to each token of a fixed answer, with a new sampler for
 * each answer. The argument names a tokenizer; the figures in the manual are
 * for SmolLM2's. */
#include "../bench/require.h"
#include "model/model.h"
#include "text/tokenizer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ANSWERS = 15, LONGEST = 256, SKIPPED = 77 };

#define PROSE                                                                                       \
    "The river rises in the hills north of the town and reaches the sea after a long and slow run " \
    "through fields and marshes where many birds spend the winter"
#define RECORD                                                                                  \
    "{\"name\": \"Lower Weir\", \"year\": 1874, \"height\": 12.5, \"opened\": \"1875-05-01\", " \
    "\"tags\": [\"stone\", \"listed\", \"open to visitors\"], \"notes\": \"" PROSE "\"}"
#define SCHEMA(text)                                                                                 \
    "{\"properties\": {\"name\": {" text "}, \"year\": {\"type\": \"integer\", \"maximum\": 2100},"  \
    "\"height\": {\"minimum\": 0}, \"opened\": {\"format\": \"date\"}, \"tags\": {\"items\": {" text \
    "}}, \"notes\": {" text "}}, \"required\": [\"name\", \"notes\"]}"

static const char *const cases[][4] = {
    {"schema", "json_schema", SCHEMA("\"type\": \"string\""), RECORD},
    {"schema, maxLength", "json_schema", SCHEMA("\"maxLength\": 170"), RECORD},
    {"schema, pattern and maxLength", "json_schema",
     SCHEMA("\"pattern\": \"^[A-Za-z ]+$\", \"maxLength\": 170"), RECORD},
    {"any JSON", "json_schema", "{}", RECORD},
    {"regex", "regex", "[A-Za-z ]{1,200}", PROSE},
    {"regex, counted words", "regex", "([A-Za-z]+ ){1,50}[a-z]+", PROSE},
    {"schema, words and maxLength", "json_schema",
     SCHEMA("\"pattern\": \"^[A-Za-z]+( [A-Za-z]+)*$\", \"maxLength\": 170"), RECORD},
    {"GBNF, text and then JSON", "grammar", "root ::= @without(\"<call>\") \"<call>\" @json({})",
     PROSE "<call>" RECORD},
};

static double microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int rising(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double sample(omni_sampler *sampler, const float *logits, size_t size, const int32_t *tokens,
                     size_t count)
{
    int32_t token;
    double start = microseconds();
    CHECK(omni_sampler_sample(sampler, logits, size, tokens, count, 0, &token, &error));
    return microseconds() - start;
}

static void measure(const omni_model *model, const float *logits, const char *const *row)
{
    omni_options *options;
    omni_sampler *plain, *sampler;
    om_bytes ids = {0};
    CHECK(
        om_tokenizer_encode(model->tokenizer, row[3], strlen(row[3]), NULL, 0, false, &ids, &error));
    CHECK(omni_options_create(&options, &error));
    CHECK(omni_options_set(options, row[1], row[2], &error));
    CHECK(omni_sampler_create(NULL, NULL, &plain, &error));
    const int32_t *tokens = (const int32_t *)ids.data;
    size_t count = OM_MIN(ids.length / sizeof *tokens, LONGEST), size = model->description.vocab_size;
    double added[ANSWERS * LONGEST], creating[ANSWERS], total = 0;
    for (size_t answer = 0; answer < ANSWERS; answer++) {
        double start = microseconds();
        CHECK(omni_sampler_create(model, options, &sampler, &error));
        creating[answer] = microseconds() - start;
        for (size_t i = 0; i < count; i++) {
            double without = sample(plain, logits, size, tokens, i);
            total += added[answer * count + i] = sample(sampler, logits, size, tokens, i) - without;
        }
        omni_sampler_release(sampler);
    }
    if (row == cases[0])
        printf("%zu tokens; the first sampler, with the trie, took %.0f us\n"
               "  create   median     mean      99%% (us)\n",
               size, creating[0]);
    count *= ANSWERS;
    qsort(added, count, sizeof *added, rising);
    qsort(creating, ANSWERS, sizeof *creating, rising);
    printf("%8.0f %8.0f %8.0f %8.0f  %s\n", creating[ANSWERS / 2], added[count / 2],
           total / (double)count, added[count * 99 / 100], row[0]);
    omni_sampler_release(plain);
    omni_options_release(options);
    om_bytes_free(&ids);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        puts("usage: bench-constraints TOKENIZER");
        return SKIPPED;
    }
    omni_model model = {0};
    CHECK(omni_tokenizer_load(argv[1], &model.tokenizer, &error));
    size_t size = model.description.vocab_size = om_tokenizer_size(model.tokenizer);
    CHECK(omni_options_create(&model.defaults, &error));
    CHECK(omni_options_set_ints(model.defaults, "stop_tokens", &(int32_t){(int32_t)size - 1}, 1,
                                &error));
    float *logits = om_alloc(size, sizeof *logits);
    CHECK(!logits);
    /* Zipf's law, with the ranks scattered over the ids. */
    for (size_t rank = 0; rank < size; rank++)
        logits[rank * 92707 % size] = 15 - 1.2F * logf((float)rank + 1);
    for (size_t i = 0; i < OM_COUNT(cases); i++)
        measure(&model, logits, cases[i]);
    om_free(logits);
    omni_options_release(model.defaults);
    omni_tokenizer_release(model.tokenizer);
    return EXIT_SUCCESS;
}

/* Runs generators, and checks the rules that the events of every request obey. */
#ifndef TESTS_GENERATE_HARNESS_H
#define TESTS_GENERATE_HARNESS_H

#include "support/support.h"

enum { VOCABULARY = 131, MOST_TOKENS = 160 }; /* of the omni fixtures; of an answer */

typedef struct {
    int32_t tokens[MOST_TOKENS];
    float logprobs[MOST_TOKENS]; /* where they were asked for */
    char text[1024];
    size_t count, length;
    int64_t stop, prompt_tokens, prompt_events, reused;
} answer;

/* On `reference` unless the options name a backend. Only the generator holds the model. */
omni_generator *open_generator(const char *path, const char *options);
int64_t submit(omni_generator *generator, const int32_t *tokens, size_t count, const char *options);
const omni_event *pull(omni_generator *generator);
void record(answer *to, const omni_event *event);
/* Pulls to the end of the one request that is there. */
answer finish(omni_generator *generator);
answer run(omni_generator *generator, const int32_t *tokens, size_t count, const char *options);
void check_same(const answer *got, const answer *wanted);

void random_tokens(uint64_t *state, int32_t *tokens, size_t count);
/* A folder with omni-dense's config and weights, to which a test adds files. */
const char *dense_folder(void);
void write_text(const char *folder, const char *name, const char *text);

#endif

/* Runs generators, and checks the rules that the events of every request obey. */
#ifndef TESTS_GENERATE_HARNESS_H
#define TESTS_GENERATE_HARNESS_H

#include "support/support.h"

/* Of the omni fixtures; of any fixture; of an answer. */
enum { VOCABULARY = 131, LEAST_VOCABULARY = 41, MOST_TOKENS = 160 };

typedef struct {
    int32_t tokens[MOST_TOKENS];
    float logprobs[MOST_TOKENS]; /* where they were asked for */
    char text[1024];
    size_t count, length;
    int64_t stop, prompt_tokens, prompt_events, reused;
} answer;

/* On `reference` unless the options name a backend. */
omni_model *open_model(const char *path, const char *options);
omni_generator *make_generator(omni_model *model, const char *options);
/* Only the generator holds the model. */
omni_generator *open_generator(const char *path, const char *options);
int64_t submit(omni_generator *generator, const int32_t *tokens, size_t count, const char *options);
const omni_event *pull(omni_generator *generator);
void record(answer *to, const omni_event *event);
/* Pulls to the end of the one request that is there. */
answer finish(omni_generator *generator);
answer run(omni_generator *generator, const int32_t *tokens, size_t count, const char *options);
void check_same(const answer *got, const answer *wanted);
/* A member of omni_generator_describe. */
int64_t statistic(omni_generator *generator, const char *key);

/* The answer of a plain session and sampler, with no generator. */
answer by_hand(omni_model *model, const int32_t *prompt, size_t count, const omni_options *options,
               size_t answer_count);
void continue_by_hand(omni_session *session, omni_sampler *sampler, size_t vocab_size,
                      size_t prompt_count, size_t answer_count, answer *to);

void random_tokens(uint64_t *state, int32_t *tokens, size_t count);
/* A folder with omni-dense's config and weights, to which a test adds files. */
const char *dense_folder(void);
/* The same with a tokenizer. Its first ids are <end>, which ends an answer, [TOOL_CALLS], [ARGS],
 * [THINK], [/THINK] and <|python_tag|>, and the others are ASCII bytes. */
const char *chat_folder(void);
void write_text(const char *folder, const char *name, const char *text);

#endif

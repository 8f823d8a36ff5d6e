/* Running a model on each backend, and comparing its rows with a fixture's. */
#ifndef TESTS_MODEL_ANSWERS_H
#define TESTS_MODEL_ANSWERS_H

#include "folders.h"
#include "support/expected.h"

/* The first computes in f32 throughout, and the others round to 16 bits. */
static const char *const answer_backends[] = {"backend=reference", "backend=cpu"};
enum { BACKENDS = OM_COUNT(answer_backends) };

typedef struct answer_errors {
    double worst, median;
} answer_errors;

/* An empty session in a cache of its own. */
omni_session *answer_session(const char *path, const omni_options *options);
/* Appends, and gives a copy of one output that lives until the test ends. */
test_tensor answer_evaluate(omni_session *session, const int32_t *tokens, size_t count,
                            const char *output);
/* The relative errors of the rows of `got`, against as many of `wanted` from row `first` on. */
answer_errors answer_compare(test_tensor got, test_tensor wanted, size_t first);
/* The same for a whole output of the model at `path`, on the fixture's input. */
answer_errors answer_run(const char *path, const char *fixture, const omni_options *options,
                         const char *output);
/* Fails unless the errors suit the backend. Rounding may flip an expert, so it spares the worst row
 * of a `routed` model. */
void answer_check(answer_errors errors, size_t backend, bool routed);

#define MATCHES_WITH(path, fixture, options) \
    answer_check(answer_run(path, fixture, options, "logits"), 0, false)
#define MATCHES(path, fixture) MATCHES_WITH(path, fixture, test_options(answer_backends[0]))

#endif

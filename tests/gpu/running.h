/* A model with a cache and a session, in a runtime of its own. */
#ifndef TESTS_GPU_RUNNING_H
#define TESTS_GPU_RUNNING_H

#include "spy.h"
#include "support/support.h"

typedef struct {
    omni_runtime *runtime;
    omni_model *model;
    omni_cache *cache;
    omni_session *session;
    size_t vocabulary;
} running;

/* The options go on top of the spied backend. Errors go to test_error. */
omni_status running_try(running *self, const char *path, const char *pairs);
running running_start(const char *path, const char *pairs);
void running_stop(running *self);
/* Appends `count` seeded tokens. */
omni_status running_append(const running *self, size_t count);
/* A copy of the logits, which lives until the test ends. */
const float *running_logits(const running *self);
/* What omni_model_describe says. */
const char *running_description(const running *self);

void add_step_tests(TCase *tests);
void add_failure_tests(TCase *tests);
void add_choice_tests(TCase *tests);

#endif

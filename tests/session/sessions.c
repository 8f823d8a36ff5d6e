/* Sessions and caches through omni.h. The oracle for every way of cutting the work is one plain
 * append. */
#include "support/support.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { VOCAB = 131, TOKENS = 600 };

static const char *const backends[] = {"backend=reference", "backend=cpu", "backend=cpu weights=q8",
                                       "backend=cpu weights=q4 kv=q8"};
static int32_t text[TOKENS];

typedef struct {
    float values[VOCAB];
} logits_row;

/* The cache keeps the model and the runtime alive. */
static omni_cache *open_fixture(const char *fixture, const char *pairs)
{
    const omni_options *options = test_options(pairs);
    omni_runtime *runtime;
    omni_model *model;
    omni_cache *cache;
    OK(omni_runtime_create(options, &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture(fixture), options, &model, &test_error));
    omni_runtime_release(runtime);
    OK(omni_cache_create(model, options, &cache, &test_error));
    omni_model_release(model);
    return cache;
}

static omni_cache *open_cache(const char *pairs)
{
    return open_fixture("omni-dense", pairs);
}

static omni_session *session_with(omni_cache *cache, const int32_t *tokens, size_t count)
{
    omni_session *session;
    OK(omni_session_create(cache, NULL, &session, &test_error));
    OK(omni_session_append(session, tokens, count, NULL, &test_error));
    return session;
}

static logits_row logits_of(omni_session *session)
{
    const float *logits;
    OK(omni_session_logits(session, &logits, &test_error));
    return *(const logits_row *)logits;
}

static void assert_logits(omni_session *session, logits_row wanted)
{
    logits_row got = logits_of(session);
    ck_assert_mem_eq(&got, &wanted, sizeof got);
}

/* The session equals a fresh one that is given its tokens at once. */
static void assert_as_fresh(omni_session *session, omni_cache *other)
{
    size_t count;
    const int32_t *tokens = omni_session_tokens(session, &count);
    omni_session *fresh = session_with(other, tokens, count);
    assert_logits(session, logits_of(fresh));
    omni_session_release(fresh);
}

static size_t length_of(const omni_session *session)
{
    size_t count;
    omni_session_tokens(session, &count);
    return count;
}

static omni_tensors *evaluate_text(const char *fixture, const char *pairs)
{
    omni_cache *cache = open_fixture(fixture, pairs);
    omni_session *session = session_with(cache, NULL, 0);
    omni_tensors *results;
    OK(omni_session_evaluate(session, text, TOKENS, NULL, &results, &test_error));
    omni_cache_release(cache);
    omni_session_release(session);
    return results;
}

static const char *const fixtures[] = {"omni-dense", "tiny-llama", "tiny-qwen2", "tiny-qwen3"};

START_TEST(same_bits_for_any_chunk_and_threads)
{
    setenv("OMNI_CPU_TIER", test_tier(_i % test_tier_count()), 1);
    const char *backend = test_format("%s context=1024", backends[1 + _i / test_tier_count() % 3]);
    const char *fixture = fixtures[_i / test_tier_count() / 3];
    omni_tensors *wanted = evaluate_text(fixture, test_format("%s threads=1 chunk=1024", backend));
    static const char *const cuts[] = {"threads=2 chunk=1", "threads=3 chunk=7",
                                       "threads=2 chunk=130"};
    for (size_t i = 0; i < OM_COUNT(cuts); i++) {
        omni_tensors *got = evaluate_text(fixture, test_format("%s %s", backend, cuts[i]));
        const void *a = omni_tensors_get(got, "logits", NULL, NULL);
        const void *b = omni_tensors_get(wanted, "logits", NULL, NULL);
        ck_assert_int_eq(memcmp(a, b, TOKENS * sizeof(logits_row)), 0);
        omni_tensors_release(got);
    }
    omni_tensors_release(wanted);
}

START_TEST(random_batches_rewinds_and_forks)
{
    enum { SESSIONS = 5 };
    omni_cache *cache = open_cache(test_format("%s chunk=50 threads=2", backends[_i]));
    omni_cache *other = open_cache(test_format("%s threads=1", backends[_i]));
    omni_session *sessions[SESSIONS];
    for (size_t i = 0; i < SESSIONS; i++)
        sessions[i] = session_with(cache, text + i, 1);
    uint64_t seed = _i;
    for (int round = 0; round < 30; round++) {
        size_t counts[SESSIONS], a = test_random(&seed) % SESSIONS, b = test_random(&seed) % SESSIONS;
        for (size_t i = 0; i < SESSIONS; i++)
            counts[i] = test_random(&seed) % (test_random(&seed) % 4 ? 3 : 70);
        OK(omni_cache_append(cache, sessions, counts, SESSIONS, text + round, NULL, &test_error));
        omni_session *copy;
        OK(omni_session_fork(sessions[a], &copy, &test_error));
        omni_session_release(sessions[b]);
        sessions[b] = copy;
        if (round % 2)
            OK(omni_session_rewind(copy, 1 + test_random(&seed) % length_of(copy), &test_error));
        for (size_t i = 0; round % 3 == 0 && i < SESSIONS; i++)
            assert_as_fresh(sessions[i], other);
    }
    for (size_t i = 0; i < SESSIONS; i++)
        omni_session_release(sessions[i]);
    omni_cache_release(cache);
    omni_cache_release(other);
}

START_TEST(refusals_leave_the_session_usable)
{
    omni_cache *cache = open_cache("cache_tokens=96 context=200"), *other = open_cache("");
    omni_session *session = session_with(cache, text, 40), *stranger = session_with(other, text, 0);
    logits_row before = logits_of(session);
    FAILS(omni_session_append(session, (int32_t[]){1, VOCAB}, 2, NULL, &test_error),
          OMNI_ERROR_ARGUMENT, "token id 131 at index 1");
    FAILS(omni_session_append(session, (int32_t[]){-1}, 1, NULL, &test_error), OMNI_ERROR_ARGUMENT,
          "token id -1");
    FAILS(omni_session_append(session, text, 57, NULL, &test_error), OMNI_ERROR_CACHE_FULL,
          "KV cache is full");
    FAILS(omni_session_append(session, text, 161, NULL, &test_error), OMNI_ERROR_CONTEXT_FULL, "200");
    FAILS(omni_session_rewind(session, 41, &test_error), OMNI_ERROR_ARGUMENT, "41");
    size_t counts[] = {1, 1};
    FAILS(omni_cache_append(cache, (omni_session *[]){session, session}, counts, 2, text, NULL,
                            &test_error),
          OMNI_ERROR_ARGUMENT, "twice");
    FAILS(omni_cache_append(cache, (omni_session *[]){session, stranger}, counts, 2, text, NULL,
                            &test_error),
          OMNI_ERROR_ARGUMENT, "not of this cache");
    FAILS(omni_session_logits(stranger, &(const float *){0}, &test_error), OMNI_ERROR_ARGUMENT,
          "empty");
    ck_assert_uint_eq(length_of(session), 40);
    assert_logits(session, before);
    OK(omni_session_append(session, text, 56, NULL, &test_error));
    assert_as_fresh(session, other);
    omni_session_release(session);
    omni_session_release(stranger);
    omni_cache_release(cache);
    omni_cache_release(other);
}

START_TEST(forks_share_pages_and_releases_return_them)
{
    omni_cache *cache = open_cache("cache_tokens=128");
    omni_session *sessions[3] = {session_with(cache, text, 70)};
    OK(omni_session_fork(sessions[0], &sessions[1], &test_error));
    OK(omni_session_fork(sessions[0], &sessions[2], &test_error));
    /* Three writers to the shared third page need two copies, and one page is free. */
    size_t counts[] = {1, 1, 1};
    FAILS(omni_cache_append(cache, sessions, counts, 3, text, NULL, &test_error),
          OMNI_ERROR_CACHE_FULL, "2 more pages");
    omni_session_release(sessions[2]);
    OK(omni_cache_append(cache, sessions, counts, 2, text, NULL, &test_error));
    omni_session_release(sessions[0]);
    omni_session_release(sessions[1]);
    omni_session_release(session_with(cache, text, 128));
    omni_cache_release(cache);
}

START_TEST(a_session_can_append_its_own_tokens)
{
    omni_cache *cache = open_cache("");
    omni_session *session = session_with(cache, text, 250);
    OK(omni_session_append(session, omni_session_tokens(session, NULL), 250, NULL, &test_error));
    ck_assert_mem_eq(omni_session_tokens(session, NULL) + 250, text, 250 * sizeof *text);
    omni_session_release(session);
    omni_cache_release(cache);
}

typedef struct {
    omni_session *session, *doomed;
    uint64_t done, stop_at;
} watcher;

static int32_t watch(void *user, uint64_t done, uint64_t total)
{
    watcher *w = user;
    ck_assert(done > w->done && done <= total && total == 100);
    w->done = done;
    FAILS(omni_session_rewind(w->session, 0, &test_error), OMNI_ERROR_BUSY, "in use");
    omni_session_release(w->doomed);
    w->doomed = NULL;
    return done >= w->stop_at;
}

START_TEST(progress_cancels_and_overlaps_are_busy)
{
    omni_cache *cache = open_cache("chunk=16 cache_tokens=160"), *other = open_cache("");
    watcher w = {session_with(cache, text, 10), session_with(cache, text, 10), 0, 40};
    omni_options *options = test_options("");
    omni_options_set_progress(options, watch, &w);
    FAILS(omni_session_append(w.session, text, 100, options, &test_error), OMNI_ERROR_CANCELLED, "");
    ck_assert_uint_eq(w.done, 48);
    ck_assert_uint_eq(length_of(w.session), 10);
    assert_as_fresh(w.session, other);
    w = (watcher){w.session, NULL, 0, 101};
    OK(omni_session_append(w.session, text, 100, options, &test_error));
    ck_assert_uint_eq(w.done, 100);
    OK(omni_session_append(w.session, text, 50, NULL, &test_error));
    assert_as_fresh(w.session, other);
    omni_session_release(w.session);
    omni_cache_release(cache);
    omni_cache_release(other);
}

START_TEST(a_warm_decode_step_allocates_nothing)
{
    omni_cache *cache = open_cache(backends[_i]);
    omni_session *session = session_with(cache, text, 5);
    test_fail_call(0);
    for (size_t i = 0; i < 100; i++) {
        OK(omni_session_append(session, text + i, 1, NULL, &test_error));
        logits_of(session);
    }
    ck_assert_int_eq(test_call_count(), 0);
    omni_session_release(session);
    omni_cache_release(cache);
}

/* Repeats a call that the planted fault has hit. */
#define RETRIED(call)                                                                       \
    do {                                                                                    \
        omni_status status = (call);                                                        \
        ck_assert(status == OMNI_OK || (status == OMNI_ERROR_MEMORY && (call) == OMNI_OK)); \
    } while (0)

START_TEST(each_failed_allocation_can_be_retried)
{
    const omni_options *options = test_options(test_format("%s threads=3 chunk=20", backends[_i]));
    omni_cache *other = open_cache(backends[_i]);
    for (long n = 1, calls = 1; n <= calls; n++) {
        omni_runtime *runtime;
        omni_model *model;
        omni_cache *cache;
        omni_session *pair[2];
        omni_tensors *results;
        OK(omni_runtime_create(options, &runtime, &test_error));
        OK(omni_model_load(runtime, test_fixture("omni-dense"), options, &model, &test_error));
        test_fail_call(n);
        RETRIED(omni_cache_create(model, options, &cache, NULL));
        RETRIED(omni_session_create(cache, NULL, &pair[0], NULL));
        RETRIED(omni_session_evaluate(pair[0], text, 33, NULL, &results, NULL));
        RETRIED(omni_session_fork(pair[0], &pair[1], NULL));
        RETRIED(omni_cache_append(cache, pair, (size_t[]){3, 4}, 2, text, NULL, NULL));
        calls = test_call_count();
        test_fail_call(0);
        ck_assert_uint_eq(length_of(pair[1]), 37);
        assert_as_fresh(pair[1], other);
        omni_runtime_release(runtime);
        omni_model_release(model);
        omni_cache_release(cache);
        omni_session_release(pair[0]);
        omni_session_release(pair[1]);
        omni_tensors_release(results);
    }
    omni_cache_release(other);
}

START_TEST(runs_in_the_child_of_a_fork)
{
    omni_cache *cache = open_cache("threads=3");
    omni_session *session = session_with(cache, text, 100);
    logits_row wanted = logits_of(session);
    OK(omni_session_rewind(session, 50, &test_error));
    pid_t child = fork();
    if (child == 0) {
        const float *got;
        bool failed = omni_session_append(session, text + 50, 50, NULL, NULL) ||
                      omni_session_logits(session, &got, NULL) ||
                      test_relative_error(got, wanted.values, VOCAB) != 0;
        omni_session_release(session);
        omni_cache_release(cache);
        _exit(failed);
    }
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    omni_session_release(session);
    omni_cache_release(cache);
}

typedef struct {
    omni_model *model;
    logits_row logits;
} caller;

static void *call_from_thread(void *argument)
{
    caller *self = argument;
    omni_cache *cache = NULL;
    omni_session *session = NULL;
    const float *logits;
    omni_cache_create(self->model, NULL, &cache, NULL);
    omni_session_create(cache, NULL, &session, NULL);
    for (size_t i = 0; i < 60; i++)
        omni_session_append(session, text + i, 1, NULL, NULL);
    if (!omni_session_logits(session, &logits, NULL))
        self->logits = *(const logits_row *)logits;
    omni_cache_release(cache);
    omni_session_release(session);
    return NULL;
}

START_TEST(separate_caches_run_from_many_threads)
{
    omni_runtime *runtime;
    omni_model *model;
    OK(omni_runtime_create(test_options("threads=2"), &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture("omni-dense"), NULL, &model, &test_error));
    omni_cache *other = open_cache("");
    omni_session *wanted = session_with(other, text, 60);
    caller callers[4];
    pthread_t threads[4];
    for (size_t i = 0; i < 4; i++) {
        callers[i] = (caller){.model = model};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, call_from_thread, &callers[i]), 0);
    }
    for (size_t i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
        assert_logits(wanted, callers[i].logits);
    }
    omni_session_release(wanted);
    omni_cache_release(other);
    omni_model_release(model);
    omni_runtime_release(runtime);
}

START_TEST(leaves_the_callers_affinity_and_rounding_alone)
{
    cpu_set_t before, after;
    ck_assert_int_eq(sched_getaffinity(0, sizeof before, &before), 0);
    omni_cache *cache = open_cache("");
    fesetround(FE_UPWARD);
    omni_session_release(session_with(cache, text, 100));
    ck_assert_int_eq(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    ck_assert_int_eq(sched_getaffinity(0, sizeof after, &after), 0);
    ck_assert(CPU_EQUAL(&before, &after));
    omni_cache_release(cache);
}

void add_tests(TCase *tests)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < TOKENS; i++)
        text[i] = (int32_t)(test_random(&seed) % VOCAB);
    tcase_add_loop_test(tests, same_bits_for_any_chunk_and_threads, 0,
                        3 * test_tier_count() * OM_COUNT(fixtures));
    tcase_add_loop_test(tests, random_batches_rewinds_and_forks, 0, 4);
    tcase_add_test(tests, refusals_leave_the_session_usable);
    tcase_add_test(tests, forks_share_pages_and_releases_return_them);
    tcase_add_test(tests, a_session_can_append_its_own_tokens);
    tcase_add_test(tests, progress_cancels_and_overlaps_are_busy);
    tcase_add_loop_test(tests, a_warm_decode_step_allocates_nothing, 0, 3);
    tcase_add_loop_test(tests, each_failed_allocation_can_be_retried, 0, 2);
    tcase_add_test(tests, runs_in_the_child_of_a_fork);
    tcase_add_test(tests, separate_caches_run_from_many_threads);
    tcase_add_test(tests, leaves_the_callers_affinity_and_rounding_alone);
}

/* Many requests at a time: whatever else goes on, each gives what it gives alone. */
#include "harness.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

enum { JOBS = 64, LONGEST_PROMPT = 70 };

typedef struct {
    int32_t prompt[LONGEST_PROMPT];
    size_t count;
    omni_options *options;
    answer alone;
} job;

static job jobs[JOBS];
static answer answers[JOBS + 1]; /* by request id */

static omni_generator *open_dense(const char *options)
{
    return open_generator(test_fixture("omni-dense"), options);
}

static omni_status start(omni_generator *generator, const job *work, int64_t *id)
{
    return omni_generator_submit(generator, work->prompt, work->count, work->options, id, NULL);
}

/* Prompts of mixed length, half of which begin as the one before, and their answers when alone. */
static void make_jobs_for(omni_model *model, size_t count, uint64_t state)
{
    for (size_t i = 0; i < count; i++) {
        job *work = &jobs[i];
        work->count = 1 + test_random(&state) % LONGEST_PROMPT;
        random_tokens(&state, work->prompt, LONGEST_PROMPT);
        if (i % 2)
            memcpy(work->prompt, work[-1].prompt, 40 * sizeof *work->prompt);
        unsigned length = 1 + test_random(&state) % 80;
        work->options = test_options(test_format(
            "seed=%zu max_tokens=%u ignore_eos=1 temperature=2 repetition_penalty=1.2 logprobs=0", i,
            length));
        work->alone = by_hand(model, work->prompt, work->count, work->options, length);
    }
}

static void make_jobs(size_t count, uint64_t state)
{
    omni_model *model = open_model(test_fixture("omni-dense"), "");
    make_jobs_for(model, count, state);
    omni_model_release(model);
}

static answer *file_event(const omni_event *event)
{
    int64_t id = omni_event_get(event, OMNI_FIELD_REQUEST);
    ck_assert(id >= 1 && id <= JOBS);
    record(&answers[id], event);
    return &answers[id];
}

START_TEST(crowded_requests_give_what_they_give_alone)
{
    static const struct {
        const char *fixture, *options;
    } crowds[] = {
        {"omni-dense", "backend=reference cache_tokens=256 chunk=16"},
        {"omni-dense", "cache_tokens=160 chunk=2"},
        {"omni-dense", "cache_tokens=224 shortcuts=0"},
        {"ndl-ntk", "context=160 cache_tokens=256 chunk=3"},
        {"tiny-rope-longrope", "cache_tokens=192 chunk=24"},
        {"tiny-gemma3", "cache_tokens=256 chunk=16"},
        {"tiny-mistral", "cache_tokens=160 chunk=40 reuse_bytes=0"},
    };
    uint64_t state = 100 + _i;
    omni_model *model = open_model(test_fixture(crowds[_i].fixture),
                                   test_format("backend=cpu %s", crowds[_i].options));
    make_jobs_for(model, JOBS, _i);
    /* Drafts of a length that timing chose would change which requests the seed cancels. */
    omni_generator *generator =
        make_generator(model, test_format("draft_tokens=2 %s", crowds[_i].options));
    omni_model_release(model);
    size_t started = 0, cancelled = 0;
    bool asked[JOBS + 1] = {0};
    for (const omni_event *event; (event = pull(generator)) || started < JOBS;) {
        int64_t id = omni_event_get(event, OMNI_FIELD_REQUEST);
        if (event) {
            const answer *got = file_event(event);
            cancelled += got->stop == OMNI_STOP_CANCELLED;
            ck_assert(asked[id] ? got->stop : got->stop != OMNI_STOP_CANCELLED);
        }
        if (started < JOBS && test_random(&state) % 8 == 0)
            ck_assert(!start(generator, &jobs[started++], NULL));
        if (started && test_random(&state) % 100 == 0) {
            id = event && test_random(&state) % 2 ? id : 1 + test_random(&state) % (int64_t)started;
            asked[id] = true;
            omni_generator_cancel(generator, id);
        }
    }
    for (size_t i = 0; i < JOBS; i++)
        check_same(&answers[i + 1], &jobs[i].alone);
    ck_assert(statistic(generator, "preempted") && cancelled && cancelled < JOBS / 2);
    ck_assert_int_eq(statistic(generator, "ended"), JOBS);
    ck_assert_int_eq(statistic(generator, "pages_in_use"), 0);
    omni_generator_release(generator);
}
END_TEST

START_TEST(a_long_prompt_does_not_hold_up_a_running_request)
{
    static const int32_t zeros[70];
    omni_generator *generator = open_dense("chunk=8");
    int64_t running = submit(generator, (int32_t[]){1}, 1, "ignore_eos=1");
    while (omni_event_get(pull(generator), OMNI_FIELD_KIND) != OMNI_EVENT_TOKEN)
        ;
    submit(generator, zeros, 70, "");
    for (int64_t step = 1; step <= 10; step++) {
        const omni_event *event = pull(generator);
        ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_REQUEST), running);
        ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_GENERATED_TOKENS), 1 + step);
        ck_assert_int_eq(omni_event_get(pull(generator), OMNI_FIELD_PROMPT_DONE), 7 * step);
    }
    submit(generator, zeros, 1, "");
    omni_generator_release(generator); /* with requests in every state */
}
END_TEST

/* ---- Threads ---- */

enum { THREADS = 4, EACH = 6 };
static omni_generator *common;
static atomic_size_t next_job;
static int64_t ids[JOBS];

static void *submit_some(void *unused)
{
    for (int i = 0; i < EACH; i++) {
        size_t index = next_job++;
        if (!start(common, &jobs[index], &ids[index]) && index % 5 == 0)
            omni_generator_cancel(common, ids[index]);
        omni_buffer *json = NULL;
        omni_generator_describe(common, &json, NULL);
        omni_buffer_release(json);
        sched_yield();
    }
    return unused;
}

START_TEST(other_threads_submit_and_cancel)
{
    const size_t count = (size_t)THREADS * EACH;
    make_jobs(count, 7);
    common = open_dense("cache_tokens=256 chunk=32");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        ck_assert(!pthread_create(&threads[i], NULL, submit_some, NULL));
    for (size_t ended = 0; ended < count;) {
        const omni_event *event = pull(common);
        ended += event && file_event(event)->stop;
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (size_t i = 0; i < count; i++)
        check_same(&answers[ids[i]], &jobs[i].alone);
    omni_generator_release(common);
}
END_TEST

static void *pull_all(void *events)
{
    for (;;) {
        const omni_event *event = NULL;
        omni_status status = omni_generator_next(common, &event, NULL);
        if (status != OMNI_ERROR_BUSY && !event)
            return NULL;
        *(int *)events += !status;
    }
}

START_TEST(overlapping_pulls_lose_no_event)
{
    common = open_dense("");
    submit(common, (int32_t[]){1}, 1, "ignore_eos=1 max_tokens=200");
    int events[2] = {0};
    pthread_t thread;
    ck_assert(!pthread_create(&thread, NULL, pull_all, &events[0]));
    pull_all(&events[1]);
    pthread_join(thread, NULL);
    ck_assert_int_eq(events[0] + events[1], 202);
    omni_generator_release(common);
}
END_TEST

/* ---- Failures and memory ---- */

START_TEST(one_requests_failure_leaves_the_others)
{
    make_jobs(1, 3);
    omni_generator *generator = open_dense("");
    const char *biases = "logit_bias=";
    for (int id = 0; id < VOCABULARY; id++)
        biases = test_format("%s%d:-inf,", biases, id);
    submit(generator, jobs[0].prompt, 1, biases);
    ck_assert(!start(generator, &jobs[0], NULL));
    file_event(pull(generator));
    const omni_event *event;
    FAILS(omni_generator_next(generator, &event, &test_error), OMNI_ERROR_NUMERIC, "no token");
    while ((event = pull(generator)))
        file_event(event);
    ck_assert_int_eq(answers[1].stop, OMNI_STOP_ERROR);
    ck_assert_int_eq(answers[2].stop, jobs[0].alone.stop);
    check_same(&answers[2], &jobs[0].alone);
    omni_generator_release(generator);
}
END_TEST

/* Runs two requests together and then one that reuses a prefix. Returns how many calls failed. */
static int run_three(omni_generator *generator, int64_t *request_ids)
{
    int failures = 0;
    for (int i = 0; i < 3; i++) {
        failures += start(generator, &jobs[i], &request_ids[i]) != OMNI_OK;
        for (const omni_event *event = NULL; i;) {
            omni_status status = omni_generator_next(generator, &event, NULL);
            ck_assert(!status || status == OMNI_ERROR_MEMORY);
            if (status)
                failures++;
            else if (event)
                file_event(event);
            else
                break;
        }
    }
    return failures;
}

START_TEST(survives_each_failed_allocation)
{
    omni_options *options = test_options("backend=reference cache_tokens=64");
    omni_runtime *runtime;
    omni_model *model;
    omni_generator *generator;
    OK(omni_runtime_create(NULL, &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture("omni-dense"), options, &model, &test_error));
    OK(omni_generator_create(model, options, &generator, &test_error));
    for (size_t i = 0; i < 3; i++) {
        jobs[i] = (job){.prompt = {5, 6, 7, 8},
                        .count = 2 + i,
                        .options = test_options("seed=1 max_tokens=16 logprobs=1")};
        ck_assert(!start(generator, &jobs[i], NULL));
        jobs[i].alone = finish(generator);
    }
    omni_generator_release(generator);

    for (long failing = 1, calls = 1; failing <= calls + 1; failing++) {
        int64_t request_ids[3] = {0};
        memset(answers, 0, sizeof answers);
        generator = NULL;
        test_fail_call(failing);
        omni_status status = omni_generator_create(model, options, &generator, NULL);
        ck_assert(generator ? !status : status == OMNI_ERROR_MEMORY);
        int failures = generator ? run_three(generator, request_ids) : 1;
        calls = test_call_count();
        ck_assert_int_eq(failures, failing <= calls);
        for (size_t i = 0; i < 3; i++)
            if (request_ids[i])
                check_same(&answers[request_ids[i]], &jobs[i].alone);
        omni_generator_release(generator);
    }
    omni_model_release(model);
    omni_runtime_release(runtime);
}
END_TEST

START_TEST(warm_steps_allocate_nothing)
{
    static const int32_t zeros[70];
    omni_generator *generator = open_dense("");
    for (int i = 0; i < 2; i++)
        submit(generator, zeros, 70, "ignore_eos=1 repetition_penalty=1.1 logprobs=3");
    while (omni_event_get(pull(generator), OMNI_FIELD_GENERATED_TOKENS) < 3)
        ;
    test_fail_call(0);
    while (omni_event_get(pull(generator), OMNI_FIELD_GENERATED_TOKENS) < 50)
        ;
    ck_assert_int_le(test_call_count(), 2); /* each request's tokens may double once */
    omni_generator_release(generator);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, crowded_requests_give_what_they_give_alone, 0, 7);
    tcase_add_test(tests, a_long_prompt_does_not_hold_up_a_running_request);
    tcase_add_test(tests, other_threads_submit_and_cancel);
    tcase_add_test(tests, overlapping_pulls_lose_no_event);
    tcase_add_test(tests, one_requests_failure_leaves_the_others);
    tcase_add_test(tests, survives_each_failed_allocation);
    tcase_add_test(tests, warm_steps_allocate_nothing);
}

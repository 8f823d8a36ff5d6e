/* What a host may do while it uses the library: set a locale, run threads, fork and exit. */
#include "generate/harness.h"
#include "model/folders.h"
#include "model/model.h"
#include "uses.h"

#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ON_CPU "backend=cpu threads=2"

START_TEST(a_decimal_comma_changes_no_result)
{
    use *self = use_open(_i, ON_CPU);
    ck_assert_ptr_nonnull(setlocale(LC_ALL, TEST_COMMA_LOCALE));
    use_run(self);
    ck_assert_str_eq(test_format("%.1f", 1.5), "1,5");
    use_close(self);
}

START_TEST(nothing_is_printed)
{
    int capture = open(test_format("%s/printed", test_folder()), O_CREAT | O_WRONLY, 0600);
    int out = dup(STDOUT_FILENO), errors = dup(STDERR_FILENO);
    ck_assert(dup2(capture, STDOUT_FILENO) >= 0 && dup2(capture, STDERR_FILENO) >= 0);
    for (int kind = 0; kind < USES; kind++) {
        use *self = use_open(kind, ON_CPU);
        self->persistent = true;
        for (self->failing = 1; self->failing < 200; self->failing += 20) {
            test_fail_from(self->failing);
            use_run(self);
        }
        test_fail_call(0);
        use_close(self);
    }
    fflush(NULL);
    ck_assert(dup2(out, STDOUT_FILENO) >= 0 && dup2(errors, STDERR_FILENO) >= 0);
    ck_assert_int_eq(lseek(capture, 0, SEEK_END), 0);
}

/* ---- Threads ---- */

static void *run_thrice(void *self)
{
    for (int i = 0; i < 3; i++)
        use_run(self);
    return NULL;
}

/* The model is a new one, so the threads also meet over what it builds when first asked. */
START_TEST(threads_share_one_model)
{
    enum { THREADS = 4 };
    use *first = use_open(_i, ON_CPU), *copies = om_alloc(THREADS, sizeof *copies);
    omni_model_release(first->model);
    first->model = open_model(first->path, ON_CPU " draft_copy=load");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        copies[i] = *first;
        copies[i].scratch = test_format("%s/saved", test_folder());
    }
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, run_thrice, &copies[i]))
            ck_abort();
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    om_free(copies);
    use_close(first);
}

/* ---- While the library's own threads run ---- */

/* tiny-gpt2 with 40 MB of positions, which earn it a copy in the background and cost no step time. */
static omni_model *open_large(void)
{
    const char *name = "transformer.wpe.weight";
    om_checkpoint old = {0};
    OK(om_checkpoint_open(test_fixture("tiny-gpt2"), NULL, &old, &test_error));
    const om_tensor *positions = om_checkpoint_find(&old, name);
    size_t rows = (40 << 20) / (positions->bytes / positions->shape[0]);
    om_checkpoint_close(&old);
    const char *folder = folder_from("tiny-gpt2", test_format("'n_positions': %zu", rows));
    folder_add_rows(folder, name, rows);
    omni_model *model = open_model(folder, ON_CPU);
    ck_assert_ptr_nonnull(model->copy);
    return model;
}

enum { ANSWER = 12 };
static const int32_t prompt[] = {1, 2, 3};
static const char request[] = "seed=1 ignore_eos=1 max_tokens=12",
                  drafting[] = "context=64 draft_tokens=2";

/* Pulls to the next token, or to the end. False unless it is the wanted one. */
static bool advances(omni_generator *generator, const answer *wanted, size_t index)
{
    const omni_event *event;
    do
        if (omni_generator_next(generator, &event, NULL) || !event)
            return false;
    while (omni_event_get(event, OMNI_FIELD_KIND) == OMNI_EVENT_PROMPT);
    return omni_event_get(event, OMNI_FIELD_TOKEN) == wanted->tokens[index];
}

static atomic_bool stepping;

/* Keeps the device's threads, and their lock, in use. */
static void *keep_stepping(void *session)
{
    while (stepping && !omni_session_append(session, prompt, OM_COUNT(prompt), NULL, NULL))
        omni_session_rewind(session, 0, NULL);
    return NULL;
}

static omni_session *start_stepping(omni_model *model, pthread_t *thread)
{
    omni_cache *cache;
    omni_session *session;
    OK(omni_cache_create(model, test_options("context=32"), &cache, &test_error));
    OK(omni_session_create(cache, NULL, &session, &test_error));
    omni_cache_release(cache);
    stepping = true;
    ck_assert(!pthread_create(thread, NULL, keep_stepping, session));
    return session;
}

static void expect_success(pid_t child)
{
    int status;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

/* In the second run another thread is in steps of its own, whose handles the child leaves alone. */
START_TEST(a_generator_goes_on_in_the_child_of_a_fork)
{
    omni_model *model = open_large();
    answer wanted = by_hand(model, prompt, OM_COUNT(prompt), test_options(request), ANSWER);
    omni_generator *generator = make_generator(model, drafting);
    pthread_t thread;
    omni_session *other = _i ? start_stepping(model, &thread) : NULL;
    omni_model_release(model);
    submit(generator, prompt, OM_COUNT(prompt), request);
    for (size_t done = 0; done < ANSWER; done++) {
        pid_t child = fork();
        if (child == 0) {
            while (done < ANSWER && advances(generator, &wanted, done))
                done++;
            omni_generator_release(generator);
            _exit(done < ANSWER);
        }
        ck_assert(advances(generator, &wanted, done));
        expect_success(child);
    }
    stepping = false;
    if (other)
        pthread_join(thread, NULL);
    omni_session_release(other);
    omni_generator_release(generator);
}

START_TEST(a_model_is_released_while_its_copy_is_made)
{
    omni_model *model = open_large();
    omni_generator *generator = make_generator(model, drafting);
    omni_model_release(model);
    ck_assert_uint_eq(run(generator, prompt, OM_COUNT(prompt), request).count, ANSWER);
    omni_generator_release(generator);
}

START_TEST(the_host_exits_with_live_handles)
{
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        omni_model *model = open_large();
        omni_generator *generator = test_keep(make_generator(model, drafting));
        test_keep(start_stepping(model, &thread));
        submit(generator, prompt, OM_COUNT(prompt), request);
        for (int i = 0; i < 4; i++)
            pull(generator);
        exit(0);
    }
    expect_success(child);
}

void add_tests(TCase *tests)
{
    if (test_has_comma_locale())
        tcase_add_loop_test(tests, a_decimal_comma_changes_no_result, 0, USES);
    tcase_add_test(tests, nothing_is_printed);
    tcase_add_loop_test(tests, threads_share_one_model, USE_ADAPTER, USE_SESSIONS + 1);
    tcase_add_loop_test(tests, a_generator_goes_on_in_the_child_of_a_fork, 0, 2);
    tcase_add_test(tests, a_model_is_released_while_its_copy_is_made);
    tcase_add_test(tests, the_host_exits_with_live_handles);
}

/* Each call that can fail does so in turn, once and persistently, through each use. */
#include "allocator.h"
#include "uses.h"

#include <libgen.h>
#include <stdio.h>

/* Threads cost time in each run, so only these start any. */
static const char *options_for(int kind)
{
    bool threaded = kind == USE_FOLDER || kind == USE_EXPORT;
    return test_format("backend=cpu threads=%d", 1 + threaded);
}

static void sweep(use *self, void (*arm)(long n))
{
    long held = test_live_count(), noticed = 0;
    int descriptors = count_entries("/proc/self/fd");
    const char *scratch_folder = dirname((char *)test_format("%s", self->scratch));
    int files = count_entries(scratch_folder);
    allocator_join(&self->checking);
    test_fail_call(0);
    use_run(self);
    long calls = test_call_count();
    for (self->failing = 1; self->failing <= calls; self->failing++) {
        arm(self->failing);
        use_run(self);
        test_fail_call(0);
        noticed += self->errors > 0;
        if (test_live_count() != held)
            ck_abort_msg("call %ld: %ld leaked", self->failing, test_live_count() - held);
    }
    allocator_join(NULL);
    printf("use %d: %ld calls, of which %ld gave an error\n", self->kind, calls, noticed);
    fflush(stdout);
    ck_assert_int_gt(noticed, calls / 2);
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_int_eq(count_entries(scratch_folder), files);
    use_close(self);
}

START_TEST(each_call_fails_once)
{
    sweep(use_open(_i, options_for(_i)), test_fail_call);
}

START_TEST(all_calls_fail_from_each_on)
{
    use *self = use_open(_i, options_for(_i));
    self->persistent = true;
    sweep(self, test_fail_from);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_call_fails_once, 0, USES);
    tcase_add_loop_test(tests, all_calls_fail_from_each_on, 0, USES);
}

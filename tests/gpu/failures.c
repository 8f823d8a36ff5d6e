/* Each way in which a GPU can fail is an error with its reason, and the process goes on. */
#include "running.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TINY test_fixture("tiny-qwen3")

static void cpu_still_works(void)
{
    running self = running_start(TINY, "backend=cpu");
    OK(running_append(&self, 3));
    running_stop(&self);
}

START_TEST(no_driver)
{
    spy_hide_drivers(test_folder());
    running self;
    FAILS(running_try(&self, TINY, ""), OMNI_ERROR_BACKEND, "driver is installed");
    omni_buffer *json;
    OK(omni_runtime_describe(self.runtime, &json, &test_error));
    ck_assert_ptr_nonnull(strstr(omni_buffer_data(json), "driver is installed"));
    omni_buffer_release(json);
    running_stop(&self);
    cpu_still_works();
}

START_TEST(no_such_device_or_setting)
{
    running self;
    FAILS(running_try(&self, TINY, test_format("backend=%s:15", spy_backend)), OMNI_ERROR_BACKEND,
          "no device \"15\"");
    running_stop(&self);
    setenv("OMNI_GPU", "dot=1,speed=11", 1);
    FAILS(running_try(&self, TINY, ""), OMNI_ERROR_BACKEND, "OMNI_GPU: \"speed=11\"");
    running_stop(&self);
}

START_TEST(too_little_memory_for_the_weights)
{
    running self;
    setenv("OMNI_GPU", "memory=10000", 1);
    FAILS(running_try(&self, TINY, ""), OMNI_ERROR_MEMORY,
          "out of device memory for the weights: 1 MiB are needed");
    ck_assert_int_eq(spy.allocations, 0);
    running_stop(&self);
}

START_TEST(a_step_without_memory_can_be_tried_again)
{
    running self = running_start(TINY, "context=2048"), other = running_start(TINY, "context=2048");
    for (size_t i = 0; i < 2; i++) {
        spy.refuse_memory = true;
        FAILS(running_append(&self, 500), OMNI_ERROR_MEMORY, "out of device memory");
        spy.refuse_memory = false;
        OK(running_append(&self, 500));
        OK(running_append(&other, 500));
    }
    ck_assert_mem_eq(running_logits(&self), running_logits(&other), self.vocabulary * sizeof(float));
    running_stop(&self);
    running_stop(&other);
}

START_TEST(a_lost_device)
{
    running self = running_start(TINY, "");
    OK(running_append(&self, 1));
    spy.lose_device = true;
    FAILS(running_append(&self, 1), OMNI_ERROR_BACKEND, "the device was lost");
    spy.lose_device = false;
    FAILS(running_append(&self, 1), OMNI_ERROR_BACKEND, "the device was lost");
    running_stop(&self);
    cpu_still_works();
    self = running_start(TINY, "");
    OK(running_append(&self, 1));
    running_stop(&self);
}

START_TEST(a_handle_after_fork)
{
    running self = running_start(TINY, "");
    OK(running_append(&self, 1));
    pid_t child = fork();
    if (!child) {
        omni_cache *cache;
        FAILS(running_append(&self, 1), OMNI_ERROR_BACKEND, "fork");
        FAILS(omni_cache_create(self.model, NULL, &cache, &test_error), OMNI_ERROR_BACKEND, "fork");
        running_stop(&self);
        if (strcmp(spy_backend, "opencl") == 0)
            FAILS(running_try(&self, TINY, ""), OMNI_ERROR_BACKEND, "fork");
        cpu_still_works();
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    OK(running_append(&self, 1));
    running_stop(&self);
}

static omni_status load_and_run(omni_runtime *runtime, const omni_options *options)
{
    running self = {.vocabulary = 2};
    omni_status status = omni_model_load(runtime, TINY, options, &self.model, &test_error);
    status = status ? status : omni_cache_create(self.model, NULL, &self.cache, &test_error);
    status = status ? status : omni_session_create(self.cache, NULL, &self.session, &test_error);
    status = status ? status : running_append(&self, 1);
    running_stop(&self);
    omni_error_release(test_error);
    test_error = NULL;
    return status;
}

/* The device and its kernels stay once they are made, which shifts the count, so this goes round
 * twice. */
START_TEST(each_host_allocation_can_fail)
{
    omni_options *options = test_options(test_format("backend=%s threads=1", spy_backend));
    omni_runtime *runtime;
    OK(omni_runtime_create(options, &runtime, &test_error));
    long failures = 0;
    for (int round = 0; round < 2; round++)
        for (long n = 1, made = n; made >= n - 1; n++) {
            test_fail_call(n);
            omni_status status = load_and_run(runtime, options);
            made = test_call_count();
            ck_assert(status == OMNI_OK || status == OMNI_ERROR_MEMORY || status == OMNI_ERROR_IO);
            failures += status != OMNI_OK;
        }
    test_fail_call(0);
    ck_assert_int_gt(failures, 50);
    ck_assert_int_eq(load_and_run(runtime, options), OMNI_OK);
    omni_runtime_release(runtime);
}

void add_failure_tests(TCase *tests)
{
    tcase_add_test(tests, no_driver);
    tcase_add_test(tests, no_such_device_or_setting);
    tcase_add_test(tests, too_little_memory_for_the_weights);
    tcase_add_test(tests, a_step_without_memory_can_be_tried_again);
    tcase_add_test(tests, a_lost_device);
    tcase_add_test(tests, a_handle_after_fork);
    tcase_add_test(tests, each_host_allocation_can_fail);
}

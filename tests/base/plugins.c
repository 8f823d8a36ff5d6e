/* Finding, refusing and describing plugins. */
#include "support/support.h"

#include "loader/runtime.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static omni_status open_device(const char *pairs, const char *backend)
{
    omni_runtime *runtime;
    const om_device *device;
    OK(omni_runtime_create(test_options(pairs), &runtime, &test_error));
    omni_status status = om_runtime_device(runtime, backend, 0, &device, &test_error);
    omni_runtime_release(runtime);
    return status;
}

START_TEST(a_named_backend_works_or_says_why)
{
    OK(open_device("", "auto"));
    OK(open_device("", "reference:0"));
    OK(open_device("", "reference:Scalar"));
    FAILS(open_device("", "reference:1"), OMNI_ERROR_BACKEND, "no device \"1\"");
    FAILS(open_device("", "reference:radeon"), OMNI_ERROR_BACKEND, "no device \"radeon\"");
    FAILS(open_device("", "abacus"), OMNI_ERROR_BACKEND, "no omni-abacus.so in");
    FAILS(open_device("", "../cpu"), OMNI_ERROR_ARGUMENT, "not a path");
    setenv("OMNI_CPU_TIER", "mmx", 1);
    FAILS(open_device("", "cpu"), OMNI_ERROR_BACKEND, "OMNI_CPU_TIER");
}

START_TEST(a_broken_plugin_is_reported_and_the_others_work)
{
    const char *folder = test_folder(), *pairs = test_format("plugin_dir=%s", folder);
    test_write(folder, "omni-cpu.so", "not a library", 13);
    FAILS(open_device(pairs, "cpu"), OMNI_ERROR_BACKEND, folder);
    OK(open_device(pairs, "reference"));

    omni_runtime *runtime;
    omni_buffer *json;
    OK(omni_runtime_create(test_options(pairs), &runtime, &test_error));
    OK(omni_runtime_describe(runtime, &json, &test_error));
    ck_assert_ptr_nonnull(strstr(omni_buffer_data(json), "\"name\": \"cpu\", \"devices\": [], "));
    ck_assert_ptr_nonnull(strstr(omni_buffer_data(json), "\"error\": \"backend cpu: "));
    ck_assert_ptr_nonnull(strstr(omni_buffer_data(json), "scalar f32"));
    omni_buffer_release(json);
    omni_runtime_release(runtime);
}

START_TEST(the_current_folder_is_never_searched)
{
    const char *plugins = getenv("OMNI_PLUGIN_PATH");
    ck_assert(plugins && chdir(plugins) == 0);
    setenv("OMNI_PLUGIN_PATH", ":", 1);
    FAILS(open_device("plugin_dir=", "cpu"), OMNI_ERROR_BACKEND, "no omni-cpu.so");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_named_backend_works_or_says_why);
    tcase_add_test(tests, a_broken_plugin_is_reported_and_the_others_work);
    tcase_add_test(tests, the_current_folder_is_never_searched);
}

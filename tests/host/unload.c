/* A host that loads the shared library, uses it and unloads it, again and again. */
#include "generate/harness.h"
#include "uses.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

#define LOADED(name) ((__typeof__(name) *)dlsym(library, #name))

/* Returns the last token. */
static int64_t cycle(const char *folder)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    ck_assert_msg(library, "%s", dlerror());
    omni_options *options = NULL;
    omni_runtime *runtime = NULL;
    omni_model *model = NULL;
    omni_generator *generator = NULL;
    omni_status status = LOADED(omni_options_create)(&options, NULL);
    static const char *const pairs[][2] = {{"backend", "cpu"},
                                           {"threads", "3"},
                                           {"context", "32"},
                                           {"seed", "1"},
                                           {"regex", "[a-z]{4}"}};
    for (size_t i = 0; i < OM_COUNT(pairs); i++)
        status |= LOADED(omni_options_set)(options, pairs[i][0], pairs[i][1], NULL);
    status |= LOADED(omni_runtime_create)(options, &runtime, NULL);
    status |= LOADED(omni_model_load)(runtime, folder, options, &model, NULL);
    status |= LOADED(omni_generator_create)(model, options, &generator, NULL);
    status |= LOADED(omni_generator_submit_text)(generator, "a b", 3, options, NULL, NULL);
    const omni_event *event = NULL;
    for (int i = 0; i < 5; i++)
        status |= LOADED(omni_generator_next)(generator, &event, NULL);
    ck_assert(!status && event);
    int64_t token = LOADED(omni_event_get)(event, OMNI_FIELD_TOKEN);
    LOADED(omni_options_release)(options);
    LOADED(omni_runtime_release)(runtime);
    LOADED(omni_model_release)(model);
    LOADED(omni_generator_release)(generator);
    ck_assert_int_eq(dlclose(library), 0);
    return token;
}

static bool is_loaded(const char *path)
{
    return dlopen(path, RTLD_NOW | RTLD_NOLOAD);
}

START_TEST(a_hundred_cycles_leave_nothing_behind)
{
    const char *folder = chat_folder();
    const char *plugin = test_format("%s/omni-cpu.so", getenv("OMNI_PLUGIN_PATH"));
    int descriptors = count_entries("/proc/self/fd");
    int64_t first = cycle(folder);
    ck_assert(first >= 'a' && first <= 'z');
    size_t heap = 0;
    for (int i = 1; i < 100; i++) {
        ck_assert_int_eq(cycle(folder), first);
        ck_assert(!is_loaded(LIBRARY) && !is_loaded(plugin));
        if (i == 49) /* by when malloc's own caches are full */
            heap = mallinfo2().uordblks;
    }
    ck_assert_uint_le(mallinfo2().uordblks, heap + (32 << 10));
    ck_assert_int_eq(count_entries("/proc/self/fd"), descriptors);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_hundred_cycles_leave_nothing_behind);
}

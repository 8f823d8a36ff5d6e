#include "support.h"

#include "base/file.h"
#include "loader/runtime.h"

#include <fnmatch.h>
#include <ftw.h>
#include <locale.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

omni_error *test_error;
static char scratch[] = "/tmp/omni-test-XXXXXX";

void *test_keep(void *memory)
{
    static void **kept;
    static size_t count;
    void **grown = reallocarray(kept, count + 1, sizeof *kept);
    if (!grown)
        abort();
    kept = grown;
    return kept[count++] = memory;
}

void test_expect(omni_status got, omni_status wanted, const char *part, const char *call,
                 const char *file, int line)
{
    const char *message = omni_error_message(test_error);
    if (got != wanted || !strstr(message, part))
        ck_abort_msg("%s:%d: %s gave %d \"%s\", not %d \"%s\"", file, line, call, got, message,
                     wanted, part);
    omni_error_release(test_error);
    test_error = NULL;
}

const char *test_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    return test_keep(text);
}

const char *test_fixture(const char *name)
{
    const char *folder = getenv("OMNI_FIXTURES");
    return test_format("%s/%s", folder ? folder : "tests/fixtures", name);
}

const char *test_outside(const char *variable, const char *name)
{
    const char *folder = getenv(variable);
    const char *path = folder ? test_format("%s/%s", folder, name) : NULL;
    if (path && om_path_exists(path))
        return path;
    printf("SKIP: no %s under $%s\n", name, variable);
    return NULL;
}

bool test_has_comma_locale(void)
{
    if (setlocale(LC_ALL, TEST_COMMA_LOCALE) && setlocale(LC_ALL, "C"))
        return true;
    printf("SKIP: no locale " TEST_COMMA_LOCALE "\n");
    return false;
}

const char *test_folder(void)
{
    const char *path = mkdtemp((char *)test_format("%s/XXXXXX", scratch));
    ck_assert_ptr_nonnull(path);
    return path;
}

void test_write(const char *folder, const char *name, const void *data, size_t bytes)
{
    FILE *file = fopen(test_format("%s/%s", folder, name), "wb");
    ck_assert_ptr_nonnull(file);
    ck_assert_uint_eq(fwrite(data, 1, bytes, file), bytes);
    ck_assert_int_eq(fclose(file), 0);
}

omni_options *test_options(const char *pairs)
{
    omni_options *options;
    OK(omni_options_create(&options, &test_error));
    char *rest = (char *)test_format("%s", pairs);
    for (char *pair; (pair = strtok_r(rest, " ", &rest));) {
        const char *key = strsep(&pair, "=");
        OK(omni_options_set(options, key, pair, &test_error));
    }
    return test_keep(options);
}

uint32_t test_random(uint64_t *state)
{
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    uint64_t mixed = (*state ^ *state >> 29) * 0xbf58476d1ce4e5b9U;
    return (uint32_t)(mixed >> 32);
}

float test_uniform(uint64_t *state)
{
    return (float)(test_random(state) >> 8) * 0x1p-23f - 1;
}

double test_relative_error(const float *got, const float *wanted, size_t count)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        difference += pow((double)got[i] - wanted[i], 2);
        size += pow(wanted[i], 2);
    }
    return difference == 0 ? 0 : sqrt(difference / size);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info, (void)kind, (void)where;
    return remove(path);
}

static const char *const tiers[] = {TIERS};
static const char *only_tier;

size_t test_tier_count(void)
{
    return only_tier ? 1 : OM_COUNT(tiers);
}

const char *test_tier(size_t index)
{
    return only_tier ? only_tier : tiers[index];
}

static bool cpu_chooses(const char *tier)
{
    omni_runtime *runtime = NULL;
    const om_device *device;
    bool found = !omni_runtime_create(NULL, &runtime, NULL) &&
                 !om_runtime_device(runtime, "cpu", 0, &device, NULL) &&
                 strcmp(device->info.name.text, tier) == 0;
    omni_runtime_release(runtime);
    return found;
}

/* Check selects only whole suites and cases, so its calls come through here. */
// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
__typeof__(_tcase_add_test) __real__tcase_add_test, __wrap__tcase_add_test;

/* The cases of the last test, which a suite may add in several calls. */
static struct {
    const TTest *test;
    int signal, status, *cases;
    size_t count;
} pending;

static void add_pending(TCase *tests)
{
    const char *limit = getenv("OMNI_TEST_CASES");
    size_t count = pending.count, most = limit ? OM_MIN(strtoul(limit, NULL, 10), count) : count;
    /* From each equal share of the cases, and not at one place in each, as loops nest. */
    for (size_t i = 0; i < most; i++) {
        int chosen = pending.cases[i * count / most + i % (count / most)];
        __real__tcase_add_test(tests, pending.test, pending.signal, pending.status, chosen,
                               chosen + 1);
    }
    pending.count = 0;
}

void __wrap__tcase_add_test(TCase *tests, const TTest *test, int signal, int status, int first,
                            int end)
{
    const char *pattern = getenv("OMNI_TEST_ONLY");
    if (pattern && fnmatch(pattern, test->name, FNM_EXTMATCH) != 0)
        return;
    if (test != pending.test)
        add_pending(tests);
    pending.test = test;
    pending.signal = signal;
    pending.status = status;
    for (int i = first; i < end; i++) {
        pending.cases = reallocarray(pending.cases, pending.count + 1, sizeof i);
        if (!pending.cases)
            abort();
        pending.cases[pending.count++] = i;
    }
}
// NOLINTEND(bugprone-reserved-identifier)

int main(int argc, char **argv)
{
    (void)argc;
    only_tier = getenv("OMNI_TEST_TIER");
    if (only_tier && !cpu_chooses(only_tier)) {
        printf("The cpu backend did not choose the tier %s.\n", only_tier);
        return EXIT_FAILURE;
    }
    if (!mkdtemp(scratch))
        return EXIT_FAILURE;
    Suite *suite = suite_create(basename(argv[0]));
    TCase *tests = tcase_create("all");
    tcase_set_timeout(tests, 300);
    add_tests(tests);
    add_pending(tests);
    fflush(stdout);
    suite_add_tcase(suite, tests);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int run = srunner_ntests_run(runner), failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    enum { SKIPPED = 77 };
    return failed ? EXIT_FAILURE : run ? EXIT_SUCCESS : SKIPPED;
}

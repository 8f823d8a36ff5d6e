/* What steps cost, and models that strain the device's limits. */
#include "running.h"
#include "shapes.h"

#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRAINED "SmolLM2-135M-Instruct"

static long layers_of(const running *self)
{
    return strtol(strstr(running_description(self), "\"layers\": ") + strlen("\"layers\": "), NULL,
                  10);
}

/* The contexts of 300 tokens are split across workgroups. */
static const struct {
    const char *model, *options;
    size_t context;
} warm_cases[] = {
    {"tiny-qwen3", "context=512", 5},
    {"tiny-qwen3", "context=512 weights=q4", 300},
    {"tiny-gpt2", "", 5},
    {"tiny-gemma3-text", "context=512", 5},
    {"tiny-gemma2", "context=512", 300},
};

START_TEST(a_warm_decode_step)
{
    /* Two tables to look up and the head. The last layer finds its queries apart from its keys. */
    enum { OUTSIDE_LAYERS = 3, EACH_LAYER = 7 };
    running self = running_start(test_fixture(warm_cases[_i].model), warm_cases[_i].options);
    OK(running_append(&self, warm_cases[_i].context));
    spy = (spy_state){0};
    OK(running_append(&self, 1));
    long recorded = spy.dispatches;
    ck_assert_int_le(recorded, OUTSIDE_LAYERS + EACH_LAYER * layers_of(&self));
    ck_assert_int_gt(recorded, 4 * layers_of(&self));

    spy = (spy_state){0};
    test_fail_call(0);
    OK(running_append(&self, 1));
    ck_assert_int_eq(test_call_count(), 0);
    ck_assert_int_eq(spy.allocations, 0);
    ck_assert_int_eq(spy.submissions, 1);
    ck_assert_int_eq(spy.waits, 1);
    ck_assert_int_eq(spy.dispatches, spy_replays ? 0 : recorded);
    running_stop(&self);
}

/* A prompt long enough that the KV cache grows, and then a token. */
static const float *logits_after(const char *path, const char *pairs, size_t prompt,
                                 size_t *vocabulary)
{
    running self = running_start(path, pairs);
    OK(running_append(&self, prompt));
    OK(running_append(&self, 1));
    const float *logits = running_logits(&self);
    *vocabulary = self.vocabulary;
    running_stop(&self);
    return logits;
}

START_TEST(a_growing_cache_keeps_its_pages)
{
    size_t count;
    const char *path = test_fixture("tiny-qwen3");
    const float *got = logits_after(path, "context=2048 chunk=200", 1024, &count);
    ck_assert_double_lt(
        test_relative_error(got, logits_after(path, "context=2048 backend=reference", 1024, &count),
                            count),
        1e-2);
}

/* Buffers so small that matrices go in pieces, layers in banks of heads, and steps in short passes.
 */
START_TEST(small_buffers_change_no_bit)
{
    static const char *const models[] = {"tiny-qwen3", "tiny-gpt2", "tiny-qwen3-moe", "omni-dense"};
    size_t count;
    const char *path = test_fixture(models[_i]);
    setenv("OMNI_GPU", "matrix=0", 1);
    const float *wanted = logits_after(path, "cache_tokens=256", 40, &count);
    long allocations = spy.allocations;
    setenv("OMNI_GPU", "matrix=0,binding=20000", 1);
    const float *got = logits_after(path, "cache_tokens=256", 40, &count);
    ck_assert_mem_eq(got, wanted, count * sizeof *got);
    ck_assert_int_gt(spy.allocations, 2 * allocations);
}

/* Its table of tokens alone is 158 MiB. Both backends round a product's inputs to int8, in each of 28
 * layers of random weights. */
START_TEST(a_tensor_larger_than_a_binding)
{
    size_t count;
    const char *path = test_format("%s/model.gguf", test_folder());
    ck_assert(shape_write("qwen3-0.6b", "Q8_0", path));
    setenv("OMNI_GPU", "binding=134217728,matrix=0", 1);
    const float *got = logits_after(path, "", 1, &count);
    const float *wanted = logits_after(path, "backend=cpu", 1, &count);
    unlink(path);
    ck_assert_double_lt(test_relative_error(got, wanted, count), 0.1);
}

static double log_sum(const float *logits, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp((double)logits[i]);
    return log(sum);
}

static double divergence(const float *wanted, const float *got, size_t count)
{
    double own = log_sum(wanted, count), other = log_sum(got, count), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += exp(wanted[i] - own) * (wanted[i] - own - got[i] + other);
    return sum;
}

START_TEST(the_default_model_agrees_with_reference)
{
    enum { SINGLES = 4 };
    static const char text[] =
        "The sky is blue because air scatters short waves of sunlight more than long ones.";
    const char *path = test_outside("OMNI_TEST_DOWNLOADS", TRAINED);
    running both[] = {running_start(path, "backend=reference"), running_start(path, "")};
    omni_buffer *ids;
    OK(omni_tokenizer_encode(omni_model_tokenizer(both->model), text, strlen(text), NULL, &ids,
                             &test_error));
    const int32_t *tokens = omni_buffer_data(ids);
    size_t count = omni_buffer_length(ids), vocabulary = both->vocabulary;
    double sum = 0;
    for (size_t at = 0, rows = count - SINGLES; at < count; at += rows, rows = 1) {
        omni_tensors *results[2];
        for (size_t i = 0; i < 2; i++)
            OK(omni_session_evaluate(both[i].session, tokens + at, rows, NULL, &results[i],
                                     &test_error));
        for (size_t row = 0; row < rows; row++)
            sum += divergence(omni_tensors_get(results[0], "logits", NULL, NULL) + row * vocabulary,
                              omni_tensors_get(results[1], "logits", NULL, NULL) + row * vocabulary,
                              vocabulary);
        omni_tensors_release(results[0]);
        omni_tensors_release(results[1]);
    }
    printf("mean KL divergence over %zu tokens: %.2g\n", count, sum / (double)count);
    fflush(stdout);
    ck_assert_double_lt(sum / (double)count, 1e-3);
    omni_buffer_release(ids);
    running_stop(&both[0]);
    running_stop(&both[1]);
}

/* The kernels that one token compiles, in a new runtime. */
static long compilations(void)
{
    running self = running_start(test_fixture("tiny-qwen3"), "");
    spy.compilations = 0;
    OK(running_append(&self, 1));
    running_stop(&self);
    return spy.compilations;
}

START_TEST(kernels_are_cached_and_a_damaged_cache_is_rebuilt)
{
    /* The driver's own cache stays where it was when the driver started. */
    compilations();
    const char *home = test_folder();
    setenv("XDG_CACHE_HOME", home, 1);
    long all = compilations();
    ck_assert_int_ge(all, 3);
    ck_assert_int_eq(compilations(), 0);
    glob_t files;
    ck_assert_int_eq(glob(test_format("%s/omni/%s/*", home, spy_backend), 0, NULL, &files), 0);
    ck_assert_int_eq(files.gl_pathc, all);
    FILE *file = fopen(files.gl_pathv[0], "r+b");
    ck_assert(file && !fseek(file, 20, SEEK_SET) && fputs("damage", file) >= 0 && !fclose(file));
    ck_assert(!truncate(files.gl_pathv[1], 0) && !truncate(files.gl_pathv[2], 30));
    globfree(&files);
    ck_assert_int_eq(compilations(), 3);
    ck_assert_int_eq(compilations(), 0);
    /* A cache that cannot be written only costs time. */
    setenv("XDG_CACHE_HOME", home = test_folder(), 1);
    test_write(home, "omni", "", 0);
    ck_assert_int_eq(compilations(), all);
}

void add_step_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_warm_decode_step, 0, OM_COUNT(warm_cases));
    tcase_add_test(tests, a_growing_cache_keeps_its_pages);
    tcase_add_loop_test(tests, small_buffers_change_no_bit, 0, 4);
    tcase_add_test(tests, a_tensor_larger_than_a_binding);
    tcase_add_test(tests, kernels_are_cached_and_a_damaged_cache_is_rebuilt);
    if (test_outside("OMNI_TEST_DOWNLOADS", TRAINED))
        tcase_add_test(tests, the_default_model_agrees_with_reference);
}

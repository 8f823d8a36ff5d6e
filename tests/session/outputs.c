/* Every tensor that the models' authors computed, on every backend. */
#include "support/expected.h"

#include <stdlib.h>
#include <string.h>

static const char *const backends[] = {"reference", "cpu"};
static const struct {
    const char *name;
    bool omni, moe;
} cases[] = {
    {"omni-dense", true, false}, {"omni-yarn", true, false},  {"omni-moe", true, true},
    {"omni-pth", true, true},    {"ndl-dense", false, false}, {"ndl-moe", false, true},
    {"ndl-ntk", false, false}, /* the only one with neither mask nor positions */
};
#define CASE cases[_i / OM_COUNT(backends)]
#define BACKEND backends[_i % OM_COUNT(backends)]

static omni_model *load(const char *name, const char *backend)
{
    omni_runtime *runtime;
    omni_model *model;
    OK(omni_runtime_create(NULL, &runtime, &test_error));
    OK(omni_model_load(runtime, test_fixture(name), test_options(test_format("backend=%s", backend)),
                       &model, &test_error));
    omni_runtime_release(runtime);
    return model;
}

static test_tensor expected(const char *name, const char *tensor)
{
    return test_expected(test_fixture(name), tensor);
}

/* `from` names a tensor that is given as the option `key`. */
static omni_tensors *evaluate(const char *name, const char *backend, const char *key,
                              const char *from)
{
    omni_options *options = test_options("chunk=17 outputs=logits,hidden,aux_loss,attentions");
    test_tensor ids = expected(name, "input_ids");
    OK(omni_options_set_ints(options, key, expected(name, from).ints, ids.count, &test_error));
    omni_model *model = load(name, backend);
    omni_cache *cache;
    omni_tensors *results;
    OK(omni_cache_create(model, options, &cache, &test_error));
    OK(omni_cache_evaluate(cache, NULL, 1, ids.ints, NULL, ids.count, options, &results,
                           &test_error));
    omni_cache_release(cache);
    omni_model_release(model);
    return results;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Rounding can flip a near-tied expert, so off `reference` only a dense model bounds every row. */
static void compare(const omni_tensors *results, const char *tensor, test_tensor wanted,
                    const char *backend, bool moe)
{
    const float *got = omni_tensors_get(results, tensor, NULL, NULL);
    ck_assert_ptr_nonnull(got);
    double *errors = calloc(wanted.rows, sizeof *errors);
    for (size_t row = 0, at = 0; row < wanted.rows; row++, at += wanted.columns)
        errors[row] = test_relative_error(got + at, wanted.floats + at, wanted.columns);
    qsort(errors, wanted.rows, sizeof *errors, by_size);
    double median = errors[wanted.rows / 2], worst = errors[wanted.rows - 1];
    free(errors);
    bool close =
        strcmp(backend, "reference") == 0 ? worst < 1e-4 : median < 2e-2 && (moe || worst < 5e-2);
    ck_assert_msg(close, "%s on %s: median row %g, worst %g", tensor, backend, median, worst);
}

START_TEST(forward_outputs)
{
    const char *names[] = {
        "logits",
        "hidden",
        "loss",
        CASE.moe ? "aux_loss" : NULL,
        CASE.omni ? NULL : "attentions"
    };
    omni_tensors *results = evaluate(CASE.name, BACKEND, "labels", "labels");
    for (size_t i = 0; i < OM_COUNT(names); i++)
        if (names[i])
            compare(results, names[i], expected(CASE.name, names[i]), BACKEND, CASE.moe);
    ck_assert_int_eq(omni_tensors_get(results, "aux_loss", NULL, NULL) != NULL, CASE.moe);
    omni_tensors_release(results);
}

START_TEST(masks_and_positions)
{
    omni_tensors *results = CASE
    .omni ? evaluate(CASE.name, BACKEND, "mask", "attention_mask")
          : evaluate(CASE.name, BACKEND, "positions", "position_ids");
    compare(results, "logits", expected(CASE.name, CASE.omni ? "logits_masked" : "logits_positioned"),
            BACKEND, CASE.moe);
    omni_tensors_release(results);
}

START_TEST(greedy_tokens)
{
    const char *name = cases[_i / 2].name;
    test_tensor wanted = expected(name, _i % 2 ? "greedy_penalty_1_3" : "greedy");
    omni_model *model = load(name, "reference");
    omni_generator *generator;
    OK(omni_generator_create(model, NULL, &generator, &test_error));
    const char *pairs = test_format(
        "temperature=0 max_tokens=16 ignore_eos=true repetition_penalty=%s", _i % 2 ? "1.3" : "1");
    OK(omni_generator_submit(generator, expected(name, "input_ids").ints, 8, test_options(pairs),
                             NULL, &test_error));
    size_t count = 0;
    for (const omni_event *event; !omni_generator_next(generator, &event, NULL) && event;)
        if (omni_event_get(event, OMNI_FIELD_KIND) == OMNI_EVENT_TOKEN)
            ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_TOKEN), wanted.ints[count++]);
    ck_assert_int_eq(count, wanted.count);
    omni_generator_release(generator);
    omni_model_release(model);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, forward_outputs, 0, OM_COUNT(cases) * OM_COUNT(backends));
    tcase_add_loop_test(tests, masks_and_positions, 0, (OM_COUNT(cases) - 1) * OM_COUNT(backends));
    tcase_add_loop_test(tests, greedy_tokens, 0, 8);
}

#include "answers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

omni_session *answer_session(const char *path, const omni_options *options)
{
    omni_model *model;
    omni_cache *cache;
    omni_session *session;
    OK(folder_load(path, options, &model));
    OK(omni_cache_create(model, options, &cache, &test_error));
    OK(omni_session_create(cache, NULL, &session, &test_error));
    omni_cache_release(cache);
    omni_model_release(model);
    return session;
}

test_tensor answer_evaluate(omni_session *session, const int32_t *tokens, size_t count,
                            const char *output)
{
    omni_tensors *results;
    OK(omni_session_evaluate(session, tokens, count, NULL, &results, &test_error));
    const int64_t *shape;
    size_t rank;
    const float *values = omni_tensors_get(results, output, &shape, &rank);
    ck_assert_ptr_nonnull(values);
    size_t rows = rank == 2 ? shape[0] : 1, columns = rank ? shape[rank - 1] : 1;
    float *copy = test_keep(calloc(rows * columns, sizeof *copy));
    memcpy(copy, values, rows * columns * sizeof *copy);
    omni_tensors_release(results);
    return (test_tensor){copy, NULL, rows * columns, rows, columns};
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

answer_errors answer_compare(test_tensor got, test_tensor wanted, size_t first)
{
    ck_assert(got.columns == wanted.columns && first + got.rows <= wanted.rows);
    double *rows = test_keep(calloc(got.rows, sizeof *rows));
    for (size_t i = 0; i < got.rows; i++) {
        rows[i] = test_relative_error(got.floats + i * got.columns,
                                      wanted.floats + (first + i) * got.columns, got.columns);
        ck_assert(!isnan(rows[i]));
    }
    qsort(rows, got.rows, sizeof *rows, ascending);
    return (answer_errors){rows[got.rows - 1], rows[got.rows / 2]};
}

answer_errors answer_run(const char *path, const char *fixture, const omni_options *options,
                         const char *output)
{
    test_tensor ids = test_expected(test_fixture(fixture), "input_ids");
    test_tensor wanted = test_expected(test_fixture(fixture), output);
    omni_session *session = answer_session(path, options);
    test_tensor got = answer_evaluate(session, ids.ints, ids.count, output);
    omni_session_release(session);
    ck_assert_uint_eq(got.rows, wanted.rows);
    return answer_compare(got, wanted, 0);
}

void answer_check(answer_errors errors, size_t backend, bool routed)
{
    bool close =
        backend ? errors.median < 2e-2 && (routed || errors.worst < 5e-2) : errors.worst < 1e-4;
    ck_assert_msg(close, "%s: the worst row is off by %g, and the median by %g",
                  answer_backends[backend], errors.worst, errors.median);
}

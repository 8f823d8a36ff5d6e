/* Reference answers, from the expected.safetensors of a model's folder. */
#ifndef TESTS_EXPECTED_H
#define TESTS_EXPECTED_H

#include "support.h"

typedef struct test_tensor {
    const float *floats;         /* NULL unless it is F32 */
    const int32_t *ints;         /* NULL unless it is I32 */
    size_t count, rows, columns; /* `columns` is the last dimension */
} test_tensor;

/* The named tensor, which lives until the test ends. */
test_tensor test_expected(const char *folder, const char *name);
/* The greatest test_relative_error of any row. */
double test_worst_row(const float *got, test_tensor wanted);

#endif

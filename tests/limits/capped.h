/* Inputs at and past the limits of docs/limits.md. Each test runs under a cap on memory and time. */
#ifndef TESTS_LIMITS_CAPPED_H
#define TESTS_LIMITS_CAPPED_H

#include "support/support.h"

/* Text that lives until the test ends. In `pattern`, `N*text` stands for N times that text, in which
 * # is the number of the turn. A single quote stands for a double one. */
const char *expanded(const char *pattern);

/* OMNI_ERROR_LIMIT with `limit` in its message, or success if that is NULL. */
#define MEETS(call, limit) FAILS(call, (limit) ? OMNI_ERROR_LIMIT : OMNI_OK, (limit) ? (limit) : "")

void add_file_tests(TCase *tests);
void add_request_tests(TCase *tests);

#endif

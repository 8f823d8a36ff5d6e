/* What every suite shares. A suite is one program that defines add_tests. With OMNI_TEST_ONLY, a
 * shell pattern, it runs just the tests whose names match, and with OMNI_TEST_CASES only so many of
 * each test's cases. */
#ifndef TESTS_SUPPORT_H
#define TESTS_SUPPORT_H

#include "base/base.h"

#include <check.h>

void add_tests(TCase *tests);

/* The calls inside these macros pass `&test_error` as their error. */
extern omni_error *test_error;
#define OK(call) test_expect(call, OMNI_OK, "", #call, __FILE__, __LINE__)
/* The call fails with `status`, and a message that holds `part`. */
#define FAILS(call, status, part) test_expect(call, status, part, #call, __FILE__, __LINE__)
void test_expect(omni_status got, omni_status wanted, const char *part, const char *call,
                 const char *file, int line);

/* Keeps memory reachable until the test's process ends, so that LeakSanitizer passes over it. */
void *test_keep(void *memory);
/* Text that lives until the test ends. */
const char *test_format(const char *format, ...) OM_PRINTF(1);
/* A path under tests/fixtures. */
const char *test_fixture(const char *name);
/* A path under the folder that `variable` names (OMNI_TEST_DATA, OMNI_TEST_DOWNLOADS). Without it,
 * this reports a skip and gives NULL. Call it in add_tests, to decide which tests to add. */
const char *test_outside(const char *variable, const char *name);
/* Whether there is a locale with a decimal comma; if not, this reports a skip. For add_tests. */
bool test_has_comma_locale(void);
#define TEST_COMMA_LOCALE "de_DE.UTF-8"
/* A new empty folder, removed when the suite ends. */
const char *test_folder(void);
void test_write(const char *folder, const char *name, const void *data, size_t bytes);
/* Options from "key=value" pairs between spaces. They live until the test ends. */
omni_options *test_options(const char *pairs);

/* The cpu backend's tiers, of which this CPU may lack some. If OMNI_TEST_TIER names one, that is the
 * only one, and the suite fails unless the backend chooses it. */
size_t test_tier_count(void);
const char *test_tier(size_t index);

/* Seeded pseudo-random numbers: 32 bits, and uniform in [-1, 1). */
uint32_t test_random(uint64_t *state);
float test_uniform(uint64_t *state);
/* |got - wanted| / |wanted| in the L2 norm. */
double test_relative_error(const float *got, const float *wanted, size_t count);

/* Makes the n-th allocation, mapping, read or thread start from now fail (from 1); 0 fails none. */
void test_fail_call(long n);
/* The same for the n-th and all that follow it. */
void test_fail_from(long n);
/* How many such calls were made since either of these. */
long test_call_count(void);
/* Counts one more such call, for a suite that stands in for other functions. True if it is to fail.
 */
bool test_call_fails(void);
/* How many allocations, mappings and threads the library holds. */
long test_live_count(void);

#endif

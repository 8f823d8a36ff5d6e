#include "capped.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { MEMORY_CAP = 1 << 30, SECONDS_CAP = 30 };

const char *expanded(const char *pattern)
{
    om_bytes text = {0};
    om_bytes_add(&text, "", 0);
    while (*pattern) {
        char *body = (char *)pattern;
        bool repeats = *pattern == '`';
        size_t count = repeats ? strtoul(pattern + 1, &body, 10) : 1;
        body += repeats;
        size_t length = strcspn(body, "`"), mark = repeats ? strcspn(body, "#`") : length;
        for (size_t turn = 0; turn < count; turn++) {
            om_bytes_add(&text, body, mark);
            if (mark < length)
                om_bytes_printf(&text, "%zu%.*s", turn, (int)(length - mark - 1), body + mark + 1);
        }
        pattern = body + length + repeats;
    }
    ck_assert(!text.failed);
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';
    return test_keep(text.data);
}

static void lower(int resource, rlim_t most)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(resource, &limit), 0);
    limit.rlim_cur = OM_MIN(limit.rlim_max, most);
    ck_assert_int_eq(setrlimit(resource, &limit), 0);
}

/* Check runs this in each test's own process. A sanitizer reserves terabytes of addresses. */
static void cap(void)
{
    lower(RLIMIT_CPU, SECONDS_CAP);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    lower(RLIMIT_AS, MEMORY_CAP);
#endif
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, cap, NULL);
    add_file_tests(tests);
    add_request_tests(tests);
}

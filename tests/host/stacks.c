/* How much of a caller's stack the library takes. docs/limits.md promises these sizes. */
#include "generate/harness.h"
#include "uses.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { USUAL = 64 << 10, MOST = 512 << 10 };

/* Runs on a larger stack, which a sanitizer needs, and sees how far down that has been written. */
static void expect_within(size_t limit, void *(*body)(void *), void *argument)
{
    enum { SIZE = 8 << 20 };
    char *stack = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert(!pthread_attr_setstack(&attributes, stack, SIZE));
    ck_assert(!pthread_create(&thread, &attributes, body, argument));
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    size_t untouched = 0;
    while (!((uint64_t *)stack)[untouched / 8])
        untouched += 8;
    printf("%zu of %zu KiB of stack\n", (SIZE - untouched) >> 10, limit >> 10);
    fflush(stdout);
    ck_assert_uint_le(SIZE - untouched, limit);
    munmap(stack, SIZE);
}

static void *run_use(void *self)
{
    use_run(self);
    return NULL;
}

START_TEST(usual_input)
{
    use *self = use_open(_i, "backend=cpu threads=2");
    expect_within(USUAL, run_use, self);
    use_close(self);
}

/* ---- Input that nests until it is refused ---- */

static const struct {
    const char *key, *before, *opening, *middle, *closing, *after;
} nestings[] = {
    {"json_schema", "", "{\"items\": ", "{}", "}", ""},
    {"json_schema", "", "{\"anyOf\": [", "{}", "]}", ""},
    {"regex", "", "(a|", "b", ")*", ""},
    {"regex", "", "a?", "", "", ""},
    {"grammar", "root ::= ", "(\"a\" ", "\"b\"", ")?", ""},
    {"chat_template", "{{ ", "[(", "1", ")]", " | tojson }}"},
    {"chat_template", "", "{% for m in messages %}", "a", "{% endfor %}", ""},
    {"chat_template", "{% macro f(n) %}{{ f(n[1:]) if n }}{% endmacro %}a{{ f('", "a", "", "",
     "') }}"},
};

static char *nested(size_t index, size_t depth)
{
    om_bytes text = {0};
    om_bytes_add_text(&text, nestings[index].before);
    for (size_t i = 0; i <= 2 * depth; i++)
        om_bytes_add_text(&text, i < depth    ? nestings[index].opening
                                 : i == depth ? nestings[index].middle
                                              : nestings[index].closing);
    om_bytes_add_text(&text, nestings[index].after);
    return text.data;
}

static omni_generator *generator;

static void *nest_deeper(void *index)
{
    size_t which = *(size_t *)index, answered = 0;
    omni_options *options = test_options("max_tokens=3 seed=1");
    for (size_t depth = 1; depth < 3000; depth += 1 + depth / 8) {
        char *text = nested(which, depth);
        OK(omni_options_set(options, nestings[which].key, text, &test_error));
        om_free(text);
        const omni_event *event = NULL;
        omni_status status = omni_generator_submit_text(generator, "a", 1, options, NULL, NULL);
        answered += !status;
        while (omni_generator_next(generator, &event, NULL) || event)
            ;
    }
    ck_assert_uint_gt(answered, 8);
    return NULL;
}

START_TEST(deepest_input)
{
    generator = open_generator(chat_folder(), "backend=cpu threads=1 context=512");
    expect_within(MOST, nest_deeper, &(size_t){_i});
    omni_generator_release(generator);
}

/* The tokenizer and its template are read on one of the library's threads. */
START_TEST(the_librarys_threads_ignore_a_small_default)
{
    const char *folder = chat_folder();
    write_text(folder, "chat_template.jinja", test_keep(nested(5, 20)));
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    ck_assert(!pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN));
    ck_assert(!pthread_setattr_default_np(&attributes));
    generator = open_generator(folder, "backend=cpu threads=3 context=512");
    static const int32_t zeros[300];
    ck_assert_uint_eq(run(generator, zeros, OM_COUNT(zeros), "max_tokens=2 ignore_eos=1").count, 2);
    omni_generator_release(generator);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, usual_input, 0, USES);
    tcase_add_loop_test(tests, deepest_input, 0, OM_COUNT(nestings));
    tcase_add_test(tests, the_librarys_threads_ignore_a_small_default);
}

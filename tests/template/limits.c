/* Every render is bounded, and a long history costs in proportion. */
#include "render.h"

#include "text/jinja/jinja.h"

#include <pthread.h>

static const char *repeated(const char *text, size_t count)
{
    om_bytes all = {0};
    while (count--)
        om_bytes_add_text(&all, text);
    const char *kept = test_format("%s", all.data);
    om_bytes_free(&all);
    return kept;
}

START_TEST(each_refusal_names_its_limit)
{
    static const char *const cases[][2] = {
        {"{{ 'a' * 10 ** 12 }}", "limit of 32 MiB of output"},
        {"{% set s = 'a' * 4000 %}{% for i in range(9999) %}{{ s }}{% endfor %}",
         "limit of 32 MiB of output"},
        {"{{ range(100001) }}", "limit of 100000 items"},
        {"{{ dict(*range(9999)) }}", "limit of 2048 arguments"},
        {"{{ 2 ** 63 }}", "limit of 64 bits"},
        {"{{ (-9223372036854775807 - 1) // -1 }}", "limit of 64 bits"},
        {"{{ 1e19 | int }}", "limit of 64 bits"},
        {"{{ ('a' * 30000000) | list }}", "limit of 512 MiB of memory"},
        {"{% set s = 'a' * 9999999 %}{% for i in range(9999) if 'b' in s %}{% endfor %}",
         "limit of 200000000 steps"},
    };
    for (size_t i = 0; i < OM_COUNT(cases); i++)
        FAILS(render(cases[i][0], HELLO, ""), OMNI_ERROR_LIMIT, cases[i][1]);
    FAILS(render(repeated("12345678", 600000), HELLO, ""), OMNI_ERROR_LIMIT, "4 MiB of source");
    FAILS(render("", "[{\"n\": 18446744073709551616}]", ""), OMNI_ERROR_LIMIT, "limit of 64 bits");
}

static value prepare(jinja *j, void *user, const char **source)
{
    *source = user;
    return jinja_new_dict(j);
}

static omni_status render_within(const char *source, size_t steps, size_t memory)
{
    om_bytes text = {0}, quoted = {0};
    jinja_job job = {{steps, memory, JINJA_LIMITS.text}, prepare, (void *)source};
    omni_status status = jinja_render(&job, &text, &quoted, &test_error);
    om_bytes_free(&text);
    om_bytes_free(&quoted);
    return status;
}

START_TEST(endless_work_runs_out_of_steps)
{
    static const char *const sources[] = {
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n }}{% endmacro %}{{ m(30) }}",
        ("{% set ns = namespace(a=1, b=1) %}{% for i in range(60) %}{% set ns.a = [ns.a, ns.a] %}"
         "{% set ns.b = [ns.b, ns.b] %}{% endfor %}{{ ns.a == ns.b }}"),
        "{% for a in range(99999) %}{{ -1 in range(99999) }}{% endfor %}",
    };
    for (size_t i = 0; i < OM_COUNT(sources); i++)
        FAILS(render_within(sources[i], 1000000, 64 << 20), OMNI_ERROR_LIMIT,
              "limit of 1000000 steps");
}

/* Copying the whole at each of these 50,000 turns would take thousands of times the allowance. */
START_TEST(repeated_concatenation_is_linear)
{
    static const char *const turns[] = {
        "{% set ns.s = ns.s + 'é turn' + '\n' %}",
        "{% set ns.s = ns.s ~ 'é turn' %}{{ ns.s[-1] }}{{ ns.s.endswith('n') }}",
        "{% set ns.s = 'é turn' + ns.s %}",
        "{% set ns.s = '(' + ns.s + ')' %}",
        "{% set ns.l = ns.l + [i] %}{{ ns.l[1:] | length }}",
        "{% set ns.l = [i] + ns.l %}",
    };
    for (size_t i = 0; i < OM_COUNT(turns); i++)
        OK(render_within(test_format("{%% set ns = namespace(s='', l=[]) %%}"
                                     "{%% for i in range(50000) %%}%s{%% endfor %%}{{ ns.s }}",
                                     turns[i]),
                         10000000, 32 << 20));
}

START_TEST(a_long_history_renders)
{
    const char *history = repeated("{\"role\": \"user\", \"content\": \"hi\"},", 50000);
    size_t length =
        strlen(rendered(NULL, test_format("[%s{\"role\": \"\", \"content\": \"\"}]", history)));
    ck_assert_uint_eq(length, 50000 * strlen("<|user|>\nhi<|end|>") +
                                  strlen("<s><||>\n<|end|><|assistant|>"));
}

static void *nest_deeply(void *unused)
{
    const char *deep_list = "{% set ns = namespace(a=[]) %}{% for i in range(50000) %}"
                            "{% set ns.a = [ns.a] %}{% endfor %}";
    const char *sources[] = {
        test_format("{{ %s", repeated("(", 50000)),
        test_format("{{ %s", repeated("[{1:", 50000)),
        test_format("{{ %s1 }}", repeated("not ", 50000)),
        test_format("{{ %s1 }}", repeated("- ", 50000)),
        test_format("{{ 1%s }}", repeated("|abs", 50000)),
        test_format("{{ 1%s }}", repeated(" if 0 else 1", 50000)),
        test_format("{%% set %s", repeated("(", 50000)),
        repeated("{% if 1 %}", 50000),
        "{% macro m() %}{{ '%.999f' % 1e308 }}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}",
        "{% set ns = namespace() %}{% set ns.a = ns %}{{ ns }}",
        test_format("%s{{ ns.a | tojson }}", deep_list),
        test_format("%s{{ ns.a < ns.a[0] }}", deep_list),
    };
    for (size_t i = 0; i < OM_COUNT(sources); i++)
        FAILS(render(sources[i], HELLO, ""), OMNI_ERROR_LIMIT, "limit of 128 KiB of stack");
    /* What is only long is not deep. */
    ck_assert_str_eq(rendered(test_format("{{ 0%s }}", repeated(" + 1", 20000)), HELLO), "20000");
    ck_assert_str_eq(rendered(test_format("{%% if 0 %%}%s{%% else %%}a{%% endif %%}",
                                          repeated("{% elif 0 %}", 20000)),
                              HELLO),
                     "a");
    const char *request = test_format("[{\"a\": %s%s}]", repeated("[", 100), repeated("]", 100));
    ck_assert_str_eq(rendered("{{ messages | tojson }}", request), request);
    return unused;
}

START_TEST(nesting_is_safe_on_a_small_stack)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    ck_assert(!pthread_attr_setstacksize(&attributes, 256 << 10));
    ck_assert(!pthread_create(&thread, &attributes, nest_deeply, NULL));
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_refusal_names_its_limit);
    tcase_add_test(tests, endless_work_runs_out_of_steps);
    tcase_add_test(tests, repeated_concatenation_is_linear);
    tcase_add_test(tests, a_long_history_renders);
    tcase_add_test(tests, nesting_is_safe_on_a_small_stack);
}

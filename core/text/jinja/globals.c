/* The functions that every template can call by name. */
#include "text/jinja/eval.h"

#include <locale.h>
#include <time.h>

enum { MAX_RANGE = 100000 };

value jinja_dict_of(jinja *j, const arguments *given)
{
    if (given->plain_count > 1)
        jinja_fail(j, "a dict is made from one value at most, and named arguments");
    value made = jinja_new_dict(j), from = given->plain_count ? given->plain[0] : EMPTY_LIST;
    value pairs = from.kind == V_DICT ? jinja_view(j, from.dict, V_ITEMS) : jinja_iterate(j, from);
    jinja_spend(j, pairs.length);
    for (size_t i = 0; i < pairs.length; i++) {
        value pair = jinja_iterate(j, jinja_at(pairs, i));
        if (pair.length != 2)
            jinja_fail(j, "a dict is made from pairs");
        jinja_set(j, made.dict, jinja_at(pair, 0), jinja_at(pair, 1));
    }
    for (size_t i = 0; i < given->named_count; i++)
        jinja_set(j, made.dict, given->named[2 * i], given->named[2 * i + 1]);
    return made;
}

static value global_dict(jinja *j, const call *c)
{
    value made = jinja_dict_of(j, c->all);
    made.kind = c->variant;
    for (size_t i = 0; made.kind == V_NAMESPACE && i < made.dict->count; i++)
        jinja_need_public(j, made.dict->pairs[2 * i]);
    return made;
}

static value global_range(jinja *j, const call *c)
{
    bool from_zero = c->arg[1].kind == V_ABSENT;
    int64_t start = from_zero ? 0 : jinja_need_integer(j, c->arg[0]), span;
    int64_t stop = jinja_need_integer(j, c->arg[!from_zero]),
            step = jinja_integer_or(j, c->arg[2], 1);
    if (!step)
        jinja_fail(j, "a range's step cannot be zero");
    if (__builtin_sub_overflow(stop, start, &span))
        jinja_overflow(j);
    int64_t last = !span || (span < 0) != (step < 0) ? -1 : (span + (span < 0 ? 1 : -1)) / step;
    if (last >= MAX_RANGE)
        jinja_raise(j, OMNI_ERROR_LIMIT, "a range is past the limit of %d items", MAX_RANGE);
    return (value){.kind = V_RANGE, .length = last + 1, .integer = start, .step = step};
}

static value global_raise(jinja *j, const call *c)
{
    value message = jinja_str(j, c->arg[0]);
    jinja_fail(j, "%.*s", (int)jinja_char_offset(j, message, 1000), message.text);
}

/* Local time, with the English names of the C locale. */
static value global_strftime(jinja *j, const call *c)
{
    value format = jinja_need_text(j, c->arg[0]);
    struct timespec now;
    struct tm parts = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    localtime_r(&now.tv_sec, &parts);
    /* Python fills in microseconds itself, and its time has no zone. */
    value known = TEXT("");
    for (size_t at = 0; at < format.length;) {
        size_t start = at;
        int32_t letter = jinja_next_char(format, &at) == '%' && at < format.length
                             ? jinja_next_char(format, &at)
                             : 0;
        if (letter == 'f')
            jinja_append(j, &known, jinja_printf(j, "%06ld", (long)now.tv_nsec / 1000));
        else if (letter != 'z' && letter != 'Z')
            jinja_append(j, &known, jinja_part(format, start, at));
    }
    const char *pattern = jinja_printf(j, "%.*s", (int)known.length, known.text).text;
    size_t size = 256 + 16 * (size_t)known.length;
    char *text = jinja_alloc(j, size, 1);
    /* glibc and musl return a static object for this locale, so it cannot fail. */
    locale_t locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    size = strftime_l(text, size, pattern, &parts, locale);
    freelocale(locale);
    return jinja_text(text, size, jinja_any_quoted(j, format));
}

const builtin *jinja_global(value name)
{
    static const builtin table[] = {
        {"dict", global_dict, "*", V_DICT},
        {"namespace", global_dict, "*", V_NAMESPACE},
        {"raise_exception", global_raise, "message", 0},
        {"range", global_range, "start stop? step?", 0},
        {"strftime_now", global_strftime, "format", 0},
        {0},
    };
    return jinja_builtin(table, name);
}

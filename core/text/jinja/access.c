/* Attributes, items and slices. */
#include "text/jinja/eval.h"

static value loop_attribute(const loop *l, value name)
{
    size_t i = l->index, count = l->items.length;
    const struct {
        const char *name;
        size_t number;
    } numbers[] = {{"index0", i},           {"index", i + 1},
                   {"length", count},       {"revindex0", count - i - 1},
                   {"revindex", count - i}, {"depth0", l->depth},
                   {"depth", l->depth + 1}};
    for (size_t k = 0; k < OM_COUNT(numbers); k++)
        if (is_text(name, numbers[k].name))
            return INTEGER(numbers[k].number);
    if (is_text(name, "first"))
        return BOOLEAN(i == 0);
    if (is_text(name, "last"))
        return BOOLEAN(i + 1 == count);
    if (is_text(name, "previtem") && i > 0)
        return jinja_at(l->items, i - 1);
    return is_text(name, "nextitem") && i + 1 < count ? jinja_at(l->items, i + 1) : ABSENT;
}

/* Jinja's sandbox hides these methods, and with them any key of the same name. */
static bool is_mutator(value v, value name)
{
    static const char *const of_dict[] = {"clear", "pop", "popitem", "setdefault", "update", NULL};
    static const char *const of_list[] = {"append", "clear",   "extend", "insert", "pop",
                                          "remove", "reverse", "sort",   NULL};
    if (v.kind != V_DICT && v.kind != V_LIST)
        return false;
    const char *const *names = v.kind == V_DICT ? of_dict : of_list;
    while (*names && !is_text(name, *names))
        names++;
    return *names;
}

static value method(jinja *j, value v, value name)
{
    if (is_mutator(v, name))
        return (value){
            .kind = V_UNDEFINED, .form = FORM_MUTATOR, .length = name.length, .text = name.text};
    const builtin *function = jinja_method(v, name);
    if (!function)
        return ABSENT;
    value *self = jinja_alloc(j, 1, sizeof *self);
    *self = v;
    return (value){.kind = V_BUILTIN, .builtin = function, .self = self};
}

static value character(jinja *j, value text, int64_t index)
{
    size_t start = jinja_char_offset(j, text, index), end = start;
    if (start == text.length || (!start && index < -(int64_t)jinja_char_count(j, text)))
        return ABSENT;
    jinja_next_char(text, &end);
    return jinja_part(text, start, end);
}

static value member(jinja *j, value v, value key)
{
    if (v.kind == V_UNDEFINED)
        jinja_refuse(j, "look into", v);
    if (v.kind == V_DICT || v.kind == V_NAMESPACE)
        return jinja_get(j, v.dict, key);
    if (v.kind == V_LOOP)
        return loop_attribute(v.loop, key);
    if (!is_integer(key) || v.kind < V_STRING || v.kind > V_RANGE)
        return ABSENT;
    int64_t index = jinja_need_integer(j, key);
    if (v.kind == V_STRING)
        return character(j, v, index);
    index += index < 0 ? v.length : 0;
    return index >= 0 && index < v.length ? jinja_at(v, index) : ABSENT;
}

value jinja_attribute(jinja *j, value v, value name)
{
    value found = method(j, v, name);
    if (found.kind == V_ABSENT)
        found = member(j, v, name);
    return found.kind == V_ABSENT ? jinja_undefined(name) : found;
}

value jinja_item(jinja *j, value v, value key)
{
    value found = member(j, v, key);
    if (found.kind == V_ABSENT)
        found = method(j, v, key);
    return found.kind == V_ABSENT ? jinja_undefined(key) : found;
}

/* A bound within [low, low + length]. `low` is -1 when the slice runs backwards. */
static int64_t clamp(int64_t bound, int64_t length, int64_t low)
{
    bound += bound < 0 ? length : 0;
    return OM_MIN(OM_MAX(bound, low), low + length);
}

value jinja_slice(jinja *j, value v, value start, value stop, value step)
{
    if (v.kind < V_STRING || v.kind > V_RANGE)
        jinja_refuse(j, "slice", v);
    int64_t by = jinja_integer_or(j, step, 1);
    if (!by)
        jinja_fail(j, "a slice's step cannot be zero");
    by = OM_MIN(OM_MAX(by, -INT32_MAX), INT32_MAX);
    int64_t from = jinja_integer_or(j, start, by > 0 ? 0 : INT64_MAX);
    int64_t to = jinja_integer_or(j, stop, by > 0 ? INT64_MAX : INT64_MIN);
    if (v.kind == V_STRING && by == 1) {
        size_t first = jinja_char_offset(j, v, from), last = jinja_char_offset(j, v, to);
        return jinja_part(v, first, OM_MAX(first, last));
    }
    value items = jinja_iterate(j, v);
    from = clamp(from, items.length, by > 0 ? 0 : -1);
    to = clamp(to, items.length, by > 0 ? 0 : -1);
    if (v.kind != V_RANGE && by == 1)
        return jinja_part(v, from, OM_MAX(from, to));
    value out = v.kind == V_RANGE ? EMPTY_LIST : jinja_part(v, 0, 0);
    for (int64_t i = from; by > 0 ? i < to : i > to; i += by)
        (v.kind == V_STRING ? jinja_append : jinja_push)(j, &out, jinja_at(items, i));
    return out;
}

/* Filters on anything that a loop can run over. */
#include "text/jinja/eval.h"

enum { SELECT_REJECTS = 1, SELECT_BY_ATTRIBUTE = 2 };

/* Follows a path such as "function.name" or "calls.0"; a missing path leaves the item. */
static value follow(jinja *j, value item, value path)
{
    if (path.kind != V_STRING)
        return is_missing(path) ? item : jinja_item(j, item, path);
    for (size_t start = 0; start <= path.length;) {
        ptrdiff_t dot = jinja_find(j, path, TEXT("."), start);
        value key = jinja_part(path, start, dot < 0 ? path.length : (size_t)dot);
        start += key.length + 1;
        size_t digits = 0, index = 0;
        while (digits < key.length && digits < 9 && key.text[digits] >= '0' &&
               key.text[digits] <= '9')
            index = index * 10 + (key.text[digits++] - '0');
        item = jinja_item(j, item, digits && digits == key.length ? INTEGER(index) : key);
    }
    return item;
}

/* What each item is compared by. */
static value keys_of(jinja *j, value items, value path, value case_sensitive)
{
    value keys = EMPTY_LIST;
    for (size_t i = 0; i < items.length; i++) {
        value key = follow(j, jinja_at(items, i), path);
        bool fold = key.kind == V_STRING && !jinja_truth(case_sensitive);
        jinja_push(j, &keys, fold ? jinja_recase(j, key, CASE_LOWER) : key);
    }
    return keys;
}

static value filter_length(jinja *j, const call *c)
{
    return INTEGER(jinja_length(j, c->self));
}

static value filter_list(jinja *j, const call *c)
{
    return jinja_slice(j, jinja_iterate(j, c->self), ABSENT, ABSENT, ABSENT);
}

static value filter_first(jinja *j, const call *c)
{
    value items = c->self.kind == V_STRING ? c->self : jinja_iterate(j, c->self);
    if (c->self.kind == V_GENERATOR && items.length)
        *c->self.taken -= items.length - 1;
    return jinja_item(j, items, INTEGER(0));
}

static value filter_last(jinja *j, const call *c)
{
    if (c->self.kind == V_GENERATOR)
        jinja_refuse(j, "take the last of", c->self);
    return jinja_item(j, c->self.kind == V_STRING ? c->self : jinja_iterate(j, c->self), INTEGER(-1));
}

static value filter_reverse(jinja *j, const call *c)
{
    value items = c->self.kind == V_STRING ? c->self : jinja_iterate(j, c->self);
    items = jinja_slice(j, items, ABSENT, ABSENT, INTEGER(-1));
    return c->self.kind == V_STRING || c->self.kind == V_GENERATOR ? items
                                                                   : jinja_generator(j, items);
}

static value filter_join(jinja *j, const call *c)
{
    value between = c->arg[0].kind == V_ABSENT ? TEXT("") : jinja_str(j, c->arg[0]);
    value items = jinja_iterate(j, c->self), out = TEXT("");
    jinja_spend(j, items.length);
    for (size_t i = 0; i < items.length; i++) {
        if (i)
            jinja_append(j, &out, between);
        jinja_append(j, &out, jinja_str(j, follow(j, jinja_at(items, i), c->arg[1])));
    }
    return out;
}

static value filter_sort(jinja *j, const call *c)
{
    value items = jinja_iterate(j, c->self), paths = c->arg[2];
    /* "a,b" sorts by a and then b, which stable sorts give when run from the last to the first. */
    for (ptrdiff_t comma = 0; comma >= 0;) {
        comma = paths.kind == V_STRING ? jinja_find_last(j, paths, TEXT(",")) : -1;
        value path = comma < 0 ? paths : jinja_part(paths, comma + 1, paths.length);
        value keys = keys_of(j, items, path, c->arg[1]), wrapped = EMPTY_LIST;
        /* Inside lists, equal keys need no order. */
        for (size_t i = 0; i < keys.length; i++)
            jinja_push(j, &wrapped, jinja_part(keys, i, i + 1));
        items = jinja_sort(j, items, wrapped, jinja_truth(c->arg[0]));
        if (comma >= 0)
            paths = jinja_part(paths, 0, comma);
    }
    return items;
}

static value filter_dictsort(jinja *j, const call *c)
{
    if (c->self.kind != V_DICT)
        jinja_refuse(j, "take the items of", c->self);
    bool by_value = is_text(c->arg[1], "value");
    if (!by_value && c->arg[1].kind != V_ABSENT && !is_text(c->arg[1], "key"))
        jinja_fail(j, "'dictsort' sorts by key or by value");
    value items = jinja_view(j, c->self.dict, V_ITEMS);
    return jinja_sort(j, items, keys_of(j, items, INTEGER(by_value), c->arg[0]),
                      jinja_truth(c->arg[2]));
}

static value filter_unique(jinja *j, const call *c)
{
    value items = jinja_iterate(j, c->self), keys = keys_of(j, items, c->arg[1], c->arg[0]);
    dict seen = {0};
    for (size_t i = 0; i < items.length; i++)
        if (jinja_get(j, &seen, keys.items[i]).kind == V_ABSENT)
            jinja_set(j, &seen, keys.items[i], jinja_at(items, i));
    return jinja_generator(j, jinja_view(j, &seen, V_VALUES));
}

static value filter_extreme(jinja *j, const call *c)
{
    value items = jinja_iterate(j, c->self), keys = keys_of(j, items, c->arg[1], c->arg[0]);
    size_t best = 0;
    for (size_t i = 1; i < items.length; i++)
        if (jinja_compare(j, keys.items[i], keys.items[best]) == c->variant)
            best = i;
    return jinja_item(j, items, INTEGER(best));
}

static value filter_sum(jinja *j, const call *c)
{
    value items = jinja_iterate(j, c->self),
          sum = c->arg[1].kind == V_ABSENT ? INTEGER(0) : c->arg[1];
    jinja_spend(j, items.length);
    for (size_t i = 0; i < items.length; i++)
        sum = jinja_operate(j, OP_ADD, sum, follow(j, jinja_at(items, i), c->arg[0]));
    return sum;
}

static value filter_batch(jinja *j, const call *c)
{
    value items = filter_list(j, c), batches = EMPTY_LIST;
    int64_t size = jinja_need_integer(j, c->arg[0]);
    if (size < 1)
        jinja_fail(j, "'batch' needs a size above zero");
    for (int64_t start = 0; start < items.length; start += size) {
        value batch = jinja_part(items, start, start + OM_MIN(size, items.length - start));
        while (!is_missing(c->arg[1]) && batch.length < size)
            jinja_push(j, &batch, c->arg[1]);
        jinja_push(j, &batches, batch);
    }
    return jinja_generator(j, batches);
}

/* The first argument, which is taken off. */
static value shift(jinja *j, arguments *given)
{
    if (!given->plain_count)
        jinja_fail(j, "the filter lacks an argument");
    given->plain_count--;
    return *given->plain++;
}

/* For map and select, anything false has no items. */
static value items_or_none(jinja *j, value v)
{
    return jinja_truth(v) ? jinja_iterate(j, v) : EMPTY_LIST;
}

static value filter_map(jinja *j, const call *c)
{
    arguments rest = *c->all;
    value path = rest.plain_count ? ABSENT : jinja_named(j, &rest, TEXT("attribute"));
    value name = path.kind == V_ABSENT ? jinja_need_text(j, shift(j, &rest)) : ABSENT;
    value fallback = jinja_named(j, &rest, TEXT("default"));
    value items = items_or_none(j, c->self), out = EMPTY_LIST;
    const builtin *filter = jinja_filter(name);
    for (size_t i = 0; i < items.length; i++) {
        value item = follow(j, jinja_at(items, i), path);
        if (name.kind != V_ABSENT)
            item = jinja_apply(j, filter, name, item, &rest);
        else if (item.kind == V_UNDEFINED && !is_missing(fallback))
            item = fallback;
        jinja_push(j, &out, item);
    }
    return jinja_generator(j, out);
}

static value filter_select(jinja *j, const call *c)
{
    arguments rest = *c->all;
    value path = c->variant & SELECT_BY_ATTRIBUTE ? shift(j, &rest) : ABSENT;
    value name = rest.plain_count ? jinja_need_text(j, shift(j, &rest)) : ABSENT;
    value items = items_or_none(j, c->self), out = EMPTY_LIST;
    const builtin *test = jinja_test(name);
    jinja_spend(j, items.length);
    for (size_t i = 0; i < items.length; i++) {
        value verdict = follow(j, jinja_at(items, i), path);
        if (name.kind != V_ABSENT)
            verdict = jinja_apply(j, test, name, verdict, &rest);
        if (jinja_truth(verdict) == !(c->variant & SELECT_REJECTS))
            jinja_push(j, &out, jinja_at(items, i));
    }
    return jinja_generator(j, out);
}

const builtin *jinja_list_filter(value name)
{
    static const builtin table[] = {
        {"batch", filter_batch, "linecount fill_with?", 0},
        {"count", filter_length, "", 0},
        {"dictsort", filter_dictsort, "case_sensitive? by? reverse?", 0},
        {"first", filter_first, "", 0},
        {"join", filter_join, "d? attribute?", 0},
        {"last", filter_last, "", 0},
        {"length", filter_length, "", 0},
        {"list", filter_list, "", 0},
        {"map", filter_map, "*", 0},
        {"max", filter_extreme, "case_sensitive? attribute?", 1},
        {"min", filter_extreme, "case_sensitive? attribute?", -1},
        {"reject", filter_select, "*", SELECT_REJECTS},
        {"rejectattr", filter_select, "*", SELECT_REJECTS | SELECT_BY_ATTRIBUTE},
        {"reverse", filter_reverse, "", 0},
        {"select", filter_select, "*", 0},
        {"selectattr", filter_select, "*", SELECT_BY_ATTRIBUTE},
        {"sort", filter_sort, "reverse? case_sensitive? attribute?", 0},
        {"sum", filter_sum, "attribute? start?", 0},
        {"unique", filter_unique, "case_sensitive? attribute?", 0},
        {0},
    };
    return jinja_builtin(table, name);
}

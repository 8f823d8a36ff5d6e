/* Truth, comparison, iteration and dicts. */
#include "text/jinja/eval.h"

#include <xxhash.h>

enum { SMALL_DICT = 8 };

const char *jinja_kind_name(value v)
{
    static const char *const names[] = {"nothing",        "an undefined value",
                                        "none",           "a boolean",
                                        "an integer",     "a float",
                                        "a string",       "a list",
                                        "a tuple",        "a range",
                                        "a dict's keys",  "a dict's values",
                                        "a dict's items", "a generator",
                                        "a dict",         "a namespace",
                                        "a loop",         "a macro",
                                        "a function"};
    return names[v.kind];
}

value jinja_undefined(value name)
{
    if (name.kind != V_STRING)
        name = TEXT("the item");
    return (value){.kind = V_UNDEFINED, .length = name.length, .text = name.text};
}

value jinja_need_text(jinja *j, value v)
{
    if (v.form == FORM_SPELLED)
        return *v.spelling;
    if (v.kind != V_STRING)
        jinja_refuse(j, "use as a string", v);
    return v;
}

int64_t jinja_need_integer(jinja *j, value v)
{
    if (!is_integer(v))
        jinja_refuse(j, "use as an integer", v);
    if (v.form == FORM_UNSIGNED)
        jinja_overflow(j);
    return v.integer;
}

double jinja_need_real(jinja *j, value v)
{
    if (!is_number(v))
        jinja_refuse(j, "use as a number", v);
    if (v.kind == V_FLOAT)
        return v.real;
    return v.form == FORM_UNSIGNED ? (double)(uint64_t)v.integer : (double)v.integer;
}

int64_t jinja_integer_or(jinja *j, value v, int64_t missing)
{
    return is_missing(v) ? missing : jinja_need_integer(j, v);
}

bool jinja_truth(value v)
{
    if (is_number(v))
        return v.kind == V_FLOAT ? v.real != 0 : v.integer != 0;
    if (v.kind == V_STRING || is_listed(v))
        return v.length;
    return v.kind == V_DICT ? v.dict->count > 0 : v.kind > V_NONE;
}

static int compare_numbers(jinja *j, value a, value b)
{
    if (is_integer(a) && is_integer(b) && a.form == b.form)
        return (a.integer > b.integer) - (a.integer < b.integer);
    double x = jinja_need_real(j, a), y = jinja_need_real(j, b);
    return x < y ? -1 : x > y ? 1 : x == y ? 0 : 2;
}

/* The index of the first items that differ, or the shorter length. */
static size_t mismatch(jinja *j, value a, value b)
{
    size_t i = 0;
    while (i < a.length && i < b.length && jinja_equal(j, jinja_at(a, i), jinja_at(b, i)))
        i++;
    return i;
}

static bool equal_dicts(jinja *j, const dict *a, const dict *b)
{
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++)
        equal = jinja_equal(j, a->pairs[2 * i + 1], jinja_get(j, b, a->pairs[2 * i]));
    return equal;
}

bool jinja_equal(jinja *j, value a, value b)
{
    if (is_number(a) && is_number(b))
        return compare_numbers(j, a, b) == 0;
    if (a.kind != b.kind || a.kind <= V_NONE)
        return a.kind == b.kind;
    if (a.length != b.length)
        return false;
    if (a.kind == V_STRING) {
        jinja_spend(j, 1 + a.length / 16);
        return !memcmp(a.text, b.text, a.length);
    }
    jinja_descend(j);
    if (is_listed(a)) {
        jinja_spend(j, a.length);
        return mismatch(j, a, b) == a.length;
    }
    return a.dict == b.dict || (a.kind == V_DICT && equal_dicts(j, a.dict, b.dict));
}

int jinja_compare(jinja *j, value a, value b)
{
    jinja_descend(j);
    if (is_number(a) && is_number(b))
        return compare_numbers(j, a, b);
    if (a.kind != b.kind || a.kind < V_STRING || a.kind > V_TUPLE)
        jinja_mismatch(j, "compare", a, b);
    size_t shorter = OM_MIN(a.length, b.length);
    jinja_spend(j, a.kind == V_STRING ? shorter / 16 : shorter);
    if (a.kind == V_STRING) {
        int order = memcmp(a.text, b.text, shorter);
        if (order)
            return order < 0 ? -1 : 1;
    } else {
        size_t i = mismatch(j, a, b);
        if (i < shorter)
            return jinja_compare(j, a.items[i], b.items[i]);
    }
    return (a.length > b.length) - (a.length < b.length);
}

size_t jinja_length(jinja *j, value v)
{
    if (v.kind == V_STRING)
        return jinja_char_count(j, v);
    if (v.kind == V_DICT)
        return v.dict->count;
    if (v.kind == V_LOOP)
        return v.loop->items.length;
    if (!is_listed(v) && v.kind != V_UNDEFINED)
        jinja_refuse(j, "take the length of", v);
    return is_listed(v) ? v.length : 0;
}

value jinja_iterate(jinja *j, value v)
{
    value list = EMPTY_LIST;
    if (v.kind == V_RANGE)
        return v;
    if (v.kind == V_DICT)
        v = jinja_view(j, v.dict, V_KEYS);
    if (v.kind == V_STRING) {
        value *chars = jinja_alloc(j, jinja_char_count(j, v), sizeof *chars);
        v.form = FORM_PLAIN;
        for (size_t at = 0; at < v.length;) {
            size_t start = at;
            jinja_next_char(v, &at);
            chars[list.length++] = jinja_part(v, start, at);
        }
        list.items = chars;
    } else if (is_listed(v) || v.kind == V_GENERATOR) {
        list.items = v.items;
        list.length = v.length;
    } else if (v.kind != V_UNDEFINED)
        jinja_refuse(j, "loop over", v);
    if (v.kind == V_GENERATOR) {
        list = jinja_part(list, *v.taken, v.length);
        *v.taken = v.length;
    }
    return list;
}

value jinja_generator(jinja *j, value list)
{
    return (value){.kind = V_GENERATOR,
                   .length = list.length,
                   .items = list.items,
                   .taken = jinja_alloc(j, 1, sizeof(uint32_t))};
}

/* A merge sort of indices. A failed comparison could not jump out of qsort without a leak. */
value jinja_sort(jinja *j, value items, value keys, bool reverse)
{
    size_t count = items.length;
    uint32_t *from = jinja_alloc(j, count, sizeof *from), *to = jinja_alloc(j, count, sizeof *to);
    for (size_t i = 0; i < count; i++)
        from[i] = i;
    for (size_t run = 1; run < count; run *= 2) {
        for (size_t start = 0; start < count; start += 2 * run) {
            size_t middle = OM_MIN(start + run, count), end = OM_MIN(middle + run, count);
            for (size_t i = start, a = start, b = middle; i < end; i++) {
                bool second = a == middle || (b < end && jinja_compare(j, jinja_at(keys, from[b]),
                                                                       jinja_at(keys, from[a])) ==
                                                             (reverse ? 1 : -1));
                to[i] = from[second ? b++ : a++];
            }
        }
        uint32_t *merged = to;
        to = from;
        from = merged;
    }
    value sorted = EMPTY_LIST;
    for (size_t i = 0; i < count; i++)
        jinja_push(j, &sorted, jinja_at(items, from[i]));
    return sorted;
}

value jinja_new_dict(jinja *j)
{
    return (value){.kind = V_DICT, .dict = jinja_alloc(j, 1, sizeof(dict))};
}

static uint64_t hash(jinja *j, value key)
{
    if (key.kind == V_STRING) {
        jinja_spend(j, key.length / 16);
        return XXH3_64bits(key.text, key.length);
    }
    /* Equal numbers hash alike, and adding zero turns -0.0 into 0.0. */
    double number = is_number(key) ? jinja_need_real(j, key) + 0.0 : key.kind;
    return XXH3_64bits(&number, sizeof number);
}

/* The slot that holds the key's index plus one, or the empty slot where it would go. */
static uint32_t *probe(jinja *j, const dict *d, value key)
{
    for (uint64_t at = hash(j, key);; at++) {
        uint32_t *slot = &d->slots[at & (2 * d->capacity - 1)];
        jinja_spend(j, 1);
        if (!*slot || jinja_equal(j, d->pairs[2 * (size_t)*slot - 2], key))
            return slot;
    }
}

static value *find(jinja *j, const dict *d, value key)
{
    if (d->slots) {
        size_t slot = *probe(j, d, key);
        return slot ? &d->pairs[2 * slot - 1] : NULL;
    }
    for (size_t i = 0; i < d->count; i++)
        if (d->pairs[2 * i].length == key.length && jinja_equal(j, d->pairs[2 * i], key))
            return &d->pairs[2 * i + 1];
    return NULL;
}

value jinja_get(jinja *j, const dict *d, value key)
{
    const value *found = find(j, d, key);
    return found ? *found : ABSENT;
}

void jinja_need_hashable(jinja *j, value key)
{
    if (key.kind == V_LIST || key.kind == V_DICT)
        jinja_refuse(j, "use as a key", key);
}

static void grow(jinja *j, dict *d)
{
    d->capacity = d->capacity ? 2 * d->capacity : 2;
    value *pairs = jinja_alloc(j, 2 * d->capacity, sizeof *pairs);
    if (d->pairs)
        memcpy(pairs, d->pairs, 2 * d->count * sizeof *pairs);
    d->pairs = pairs;
    if (d->capacity <= SMALL_DICT)
        return;
    d->slots = jinja_alloc(j, 2 * d->capacity, sizeof *d->slots);
    for (size_t i = 0; i < d->count; i++)
        *probe(j, d, pairs[2 * i]) = i + 1;
}

void jinja_set(jinja *j, dict *d, value key, value item)
{
    jinja_need_hashable(j, key);
    value *found = find(j, d, key);
    if (!found) {
        if (!d->pairs || d->count == d->capacity)
            grow(j, d);
        if (d->slots)
            *probe(j, d, key) = d->count + 1;
        d->pairs[2 * d->count] = key;
        found = &d->pairs[2 * d->count++ + 1];
    }
    *found = item;
}

void jinja_clear(jinja *j, dict *d)
{
    jinja_spend(j, 1 + d->capacity / 2);
    d->count = 0;
    if (d->slots)
        memset(d->slots, 0, 2 * d->capacity * sizeof *d->slots);
}

value jinja_view(jinja *j, const dict *d, value_kind kind)
{
    value *items = jinja_alloc(j, d->count, sizeof *items);
    for (size_t i = 0; i < d->count; i++)
        items[i] = kind == V_ITEMS ? (value){.kind = V_TUPLE, .length = 2, .items = &d->pairs[2 * i]}
                                   : d->pairs[2 * i + (kind == V_VALUES)];
    return (value){.kind = kind, .length = d->count, .items = items};
}

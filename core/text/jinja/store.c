/* Strings and lists are windows on stores that have room at their ends. A value that touches the used
 * edge of its store grows there without being copied, and those that share the store see no change.
 * That keeps `text = text + more` in a loop linear. */
#include "text/jinja/run.h"

/* [begin, end) is the room, and [low, high) is in use. For strings a second plane of the same size
 * follows, with 1 for each quoted byte. */
typedef struct store {
    char *begin, *low, *high, *end;
} store;

static size_t unit(value v)
{
    return v.kind == V_STRING ? 1 : sizeof(value);
}

static const char *marks(value text)
{
    return text.text + (text.store->end - text.store->begin);
}

static void put(jinja *j, const store *s, char *to, value v)
{
    if (!v.length)
        return;
    jinja_spend(j, 1 + v.length * unit(v) / 16);
    memcpy(to, v.text, v.length * unit(v));
    if (v.kind != V_STRING)
        return;
    if (v.store)
        memcpy(to + (s->end - s->begin), marks(v), v.length);
    else
        memset(to + (s->end - s->begin), v.quoted, v.length);
}

value jinja_join(jinja *j, value a, value b)
{
    size_t size = unit(a), length = (size_t)a.length + b.length;
    if (a.kind == V_STRING && length > j->limits.text)
        jinja_raise(j, OMNI_ERROR_LIMIT, "text is past the limit of %zu MiB of output",
                    j->limits.text >> 20);
    size_t left = a.length * size, right = b.length * size;
    store *s = a.form == FORM_SPELLED ? NULL : a.store, *t = b.form == FORM_SPELLED ? NULL : b.store;
    value joined = {.kind = a.kind, .ascii = a.ascii && b.ascii, .length = length};
    if (s && a.text + left == s->high && right <= (size_t)(s->end - s->high)) {
        put(j, s, s->high, b);
        s->high += right;
        joined.text = a.text;
    } else if (t && b.text == t->low && left <= (size_t)(t->low - t->begin)) {
        s = t;
        put(j, s, s->low -= left, a);
        joined.text = s->low;
    } else {
        size_t after = length / 2 + (size == 1 ? 24 : 1), before = left && right > left ? after : 0;
        size_t room = before + length + after;
        s = jinja_alloc(j, 1, sizeof *s);
        s->begin = jinja_alloc(j, room, size == 1 ? 2 : size);
        s->end = s->begin + room * size;
        joined.text = s->low = s->begin + before * size;
        s->high = s->low + left + right;
        put(j, s, s->low, a);
        put(j, s, s->low + left, b);
    }
    joined.store = s;
    return joined;
}

void jinja_append(jinja *j, value *text, value more)
{
    if (more.length)
        *text = jinja_join(j, *text, more);
}

void jinja_push(jinja *j, value *list, value item)
{
    *list = jinja_join(j, *list, (value){.kind = V_LIST, .length = 1, .items = &item});
}

value jinja_part(value whole, size_t start, size_t end)
{
    if (whole.form == FORM_SPELLED) {
        whole.form = FORM_PLAIN;
        whole.store = NULL;
    }
    if (start)
        whole.text += start * unit(whole);
    whole.length = end - start;
    return whole;
}

bool jinja_quoted_at(value text, size_t at)
{
    return text.store ? marks(text)[at] : text.quoted;
}

bool jinja_any_quoted(jinja *j, value text)
{
    jinja_spend(j, text.length / 16);
    return text.store ? memchr(marks(text), 1, text.length) != NULL : text.quoted;
}

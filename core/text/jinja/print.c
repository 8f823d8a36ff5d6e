/* Values as text: Python's str and repr, and its json.dumps. */
#include "text/jinja/value.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

typedef struct printer {
    jinja *j;
    const json_style *json; /* NULL for repr */
    value out;
} printer;

static void put(printer *p, const char *text, bool quoted)
{
    jinja_append(p->j, &p->out, jinja_text(text, strlen(text), quoted));
}

/* The fewest digits that read back as the same number. */
static const char *spell_real(jinja *j, double real, bool json)
{
    if (isnan(real))
        return json ? "NaN" : "nan";
    if (isinf(real))
        return &(json ? "-Infinity" : "-inf")[real > 0];
    int decimals = 0;
    const char *text;
    while (om_parse_double(text = jinja_printf(j, "%.*e", decimals, real).text, NULL) != real)
        decimals++;
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent < -4 || exponent >= 16)
        return text;
    return jinja_printf(j, "%.*f", OM_MAX(decimals - exponent, 1), real).text;
}

static bool needs_escape(const printer *p, int32_t c, char quote)
{
    if (c < 0x7F)
        return c < ' ' || c == '\\' || c == quote;
    if (p->json)
        return p->json->ascii;
    utf8proc_category_t category = utf8proc_category(c);
    return category == UTF8PROC_CATEGORY_CN || category >= UTF8PROC_CATEGORY_ZS;
}

static const char *spell_escape(const printer *p, int32_t c)
{
    static const char *const brief[] = {
        ['\t'] = "\\t", ['\n'] = "\\n",  ['\r'] = "\\r", ['\b'] = "\\b",
        ['\f'] = "\\f", ['\\'] = "\\\\", ['"'] = "\\\"", ['\''] = "\\'"};
    if (c < (int32_t)OM_COUNT(brief) && brief[c] && (p->json || (c != '\b' && c != '\f')))
        return brief[c];
    if (c > 0xFFFF && p->json)
        return jinja_printf(p->j, "\\u%04x\\u%04x", 0xD7C0 + (c >> 10), 0xDC00 + (c & 0x3FF)).text;
    if (c > 0xFFFF)
        return jinja_printf(p->j, "\\U%08x", c).text;
    return jinja_printf(p->j, c > 0xFF || p->json ? "\\u%04x" : "\\x%02x", c).text;
}

static void print_string(printer *p, value text)
{
    jinja_spend(p->j, text.length / 2);
    bool doubled =
        p->json || (memchr(text.text, '\'', text.length) && !memchr(text.text, '"', text.length));
    const char *quote = doubled ? "\"" : "'";
    put(p, quote, text.quoted);
    size_t done = 0;
    for (size_t at = 0; at < text.length;) {
        size_t start = at;
        int32_t c = jinja_next_char(text, &at);
        if (!needs_escape(p, c, *quote))
            continue;
        jinja_append(p->j, &p->out, jinja_part(text, done, start));
        put(p, spell_escape(p, c), jinja_quoted_at(text, start));
        done = at;
    }
    jinja_append(p->j, &p->out, jinja_part(text, done, text.length));
    put(p, quote, text.quoted);
}

static void print(printer *p, value v, size_t depth);

static void new_line(printer *p, size_t depth)
{
    if (!p->json || p->json->indent.kind == V_ABSENT)
        return;
    put(p, "\n", false);
    jinja_spend(p->j, depth);
    while (depth--)
        jinja_append(p->j, &p->out, p->json->indent);
}

static void print_key(printer *p, value key, size_t depth)
{
    bool wrap = p->json && key.kind != V_STRING;
    if (wrap && !is_number(key) && key.kind != V_NONE)
        jinja_refuse(p->j, "write as a JSON key", key);
    put(p, wrap ? "\"" : "", false);
    print(p, key, depth);
    put(p, wrap ? "\"" : "", false);
    jinja_append(p->j, &p->out, p->json ? p->json->colon : TEXT(": "));
}

static void print_items(printer *p, value v, const char *open, const char *close, size_t depth)
{
    bool keyed = v.kind == V_DICT || v.kind == V_NAMESPACE;
    value items = keyed ? jinja_view(p->j, v.dict, V_ITEMS) : v;
    if (keyed && p->json && p->json->sorted)
        items = jinja_sort(p->j, items, items, false);
    put(p, open, v.quoted);
    for (size_t i = 0; i < items.length; i++) {
        if (i)
            jinja_append(p->j, &p->out, p->json ? p->json->comma : TEXT(", "));
        new_line(p, depth + 1);
        if (keyed)
            print_key(p, items.items[i].items[0], depth);
        print(p, keyed ? items.items[i].items[1] : items.items[i], depth + 1);
    }
    if (items.length)
        new_line(p, depth);
    put(p, close, v.quoted);
}

static void print_python_only(printer *p, value v)
{
    static const char *const views[] = {"dict_keys([", "dict_values([", "dict_items(["};
    if (v.kind == V_UNDEFINED)
        put(p, "Undefined", false);
    else if (v.kind == V_TUPLE)
        print_items(p, v, "(", v.length == 1 ? ",)" : ")", 0);
    else if (v.kind >= V_KEYS && v.kind <= V_ITEMS)
        print_items(p, v, views[v.kind - V_KEYS], "])", 0);
    else if (v.kind == V_NAMESPACE)
        print_items(p, v, "<Namespace {", "}>", 0);
    else
        jinja_refuse(p->j, "print", v);
}

static void print(printer *p, value v, size_t depth)
{
    static const char *const words[2][3] = {{"False", "True", "None"}, {"false", "true", "null"}};
    jinja_descend(p->j);
    if (v.kind == V_NONE || v.kind == V_BOOL)
        put(p, words[p->json != NULL][v.kind == V_NONE ? 2 : v.integer], v.quoted);
    else if (v.kind == V_INT && v.form == FORM_UNSIGNED)
        put(p, jinja_printf(p->j, "%" PRIu64, (uint64_t)v.integer).text, v.quoted);
    else if (v.kind == V_INT)
        put(p, jinja_printf(p->j, "%" PRId64, v.integer).text, v.quoted);
    else if (v.kind == V_FLOAT)
        put(p, spell_real(p->j, v.real, p->json), v.quoted);
    else if (v.kind == V_STRING)
        print_string(p, v);
    else if (v.kind == V_LIST || (v.kind == V_TUPLE && p->json))
        print_items(p, v, "[", "]", depth);
    else if (v.kind == V_DICT)
        print_items(p, v, "{", "}", depth);
    else if (p->json)
        jinja_refuse(p->j, "write as JSON", v);
    else
        print_python_only(p, v);
}

value jinja_to_json(jinja *j, value v, const json_style *style)
{
    printer p = {j, style, TEXT("")};
    print(&p, v, 0);
    return p.out;
}

value jinja_repr(jinja *j, value v)
{
    return jinja_to_json(j, v, NULL);
}

value jinja_str(jinja *j, value v)
{
    if (v.kind == V_STRING || v.form == FORM_SPELLED)
        return jinja_need_text(j, v);
    return v.kind == V_UNDEFINED ? TEXT("") : jinja_repr(j, v);
}

/* Filters on strings, numbers and dicts. */
#include "text/jinja/eval.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static value filter_default(jinja *j, const call *c)
{
    (void)j;
    if (c->self.kind != V_UNDEFINED && (!jinja_truth(c->arg[1]) || jinja_truth(c->self)))
        return c->self;
    return c->arg[0].kind == V_ABSENT ? TEXT("") : c->arg[0];
}

static value filter_string(jinja *j, const call *c)
{
    value text = jinja_str(j, c->self);
    if (c->variant)
        text.form = c->variant;
    return text;
}

static value filter_escape(jinja *j, const call *c)
{
    return jinja_escape(j, c->self);
}

static value filter_case(jinja *j, const call *c)
{
    return jinja_recase(j, jinja_str(j, c->self), c->variant);
}

static value filter_trim(jinja *j, const call *c)
{
    return jinja_strip(j, jinja_str(j, c->self), c->arg[0], SIDE_BOTH);
}

static value filter_replace(jinja *j, const call *c)
{
    value text = jinja_replace(j, jinja_str(j, c->self), jinja_str(j, c->arg[0]),
                               jinja_str(j, c->arg[1]), jinja_integer_or(j, c->arg[2], -1));
    text.form = FORM_PLAIN;
    return text;
}

static value filter_center(jinja *j, const call *c)
{
    return jinja_pad(j, jinja_str(j, c->self), jinja_integer_or(j, c->arg[0], 80), TEXT(" "),
                     SIDE_BOTH);
}

/* A string as it is, or that many spaces. */
static value indentation(jinja *j, value width)
{
    return width.kind == V_STRING ? width : jinja_operate(j, OP_MULTIPLY, TEXT(" "), width);
}

static value filter_indent(jinja *j, const call *c)
{
    value indent = indentation(j, c->arg[0].kind == V_ABSENT ? INTEGER(4) : c->arg[0]);
    value lines = jinja_lines(j, jinja_join(j, jinja_need_text(j, c->self), TEXT("\n")), false);
    value out = TEXT("");
    for (size_t i = 0; i < lines.length; i++) {
        if (i)
            jinja_append(j, &out, TEXT("\n"));
        if (i ? lines.items[i].length || jinja_truth(c->arg[2]) : jinja_truth(c->arg[1]))
            jinja_append(j, &out, indent);
        jinja_append(j, &out, lines.items[i]);
    }
    return out;
}

static value filter_truncate(jinja *j, const call *c)
{
    value text = jinja_need_text(j, c->self);
    value end = c->arg[2].kind == V_ABSENT ? TEXT("...") : jinja_need_text(j, c->arg[2]);
    int64_t length = jinja_integer_or(j, c->arg[0], 255), leeway = jinja_integer_or(j, c->arg[3], 5);
    int64_t end_length = jinja_char_count(j, end);
    if (length < end_length || leeway < 0)
        jinja_fail(j, "'truncate' has too small a length or leeway");
    if ((int64_t)jinja_char_count(j, text) - leeway <= length)
        return text;
    text = jinja_part(text, 0, jinja_char_offset(j, text, length - end_length));
    ptrdiff_t space = jinja_truth(c->arg[1]) ? -1 : jinja_find_last(j, text, TEXT(" "));
    return jinja_join(j, space < 0 ? text : jinja_part(text, 0, space), end);
}

static value filter_format(jinja *j, const call *c)
{
    const arguments *given = c->all;
    if (given->plain_count && given->named_count)
        jinja_fail(j, "'format' takes arguments with names or without, not both");
    value tuple = {.kind = V_TUPLE, .length = given->plain_count, .items = given->plain};
    return jinja_percent(j, jinja_str(j, c->self),
                         given->named_count ? jinja_dict_of(j, given) : tuple);
}

static value filter_tojson(jinja *j, const call *c)
{
    json_style style = {.comma = TEXT(", "),
                        .colon = TEXT(": "),
                        .ascii = jinja_truth(c->arg[0]),
                        .sorted = jinja_truth(c->arg[3])};
    if (!is_missing(c->arg[1])) {
        style.indent = indentation(j, c->arg[1]);
        style.comma = TEXT(",");
    }
    if (!is_missing(c->arg[2])) {
        value pair = jinja_iterate(j, c->arg[2]);
        if (pair.length != 2)
            jinja_fail(j, "'tojson' needs two separators");
        style.comma = jinja_need_text(j, jinja_at(pair, 0));
        style.colon = jinja_need_text(j, jinja_at(pair, 1));
    }
    return jinja_to_json(j, c->self, &style);
}

/* The number that a string spells, an integer if it is one in `base`; else absent. */
static value read_number(jinja *j, value text, int base)
{
    text = jinja_strip(j, text, ABSENT, SIDE_BOTH);
    const char *digits = jinja_printf(j, "%.*s", (int)text.length, text.text).text;
    char *end;
    errno = 0;
    value number = base ? INTEGER(strtoll(digits, &end, base)) : ABSENT;
    if (!base || end != digits + text.length)
        number = strpbrk(digits, "xX(") ? ABSENT : REAL(om_parse_double(digits, &end));
    else if (errno)
        jinja_overflow(j);
    number.quoted = jinja_any_quoted(j, text);
    return text.length && number.kind != V_ABSENT && end == digits + text.length ? number : ABSENT;
}

static value filter_number(jinja *j, const call *c)
{
    bool whole = c->variant == V_INT;
    int64_t base = jinja_integer_or(j, c->arg[1], 10);
    if (c->self.kind == V_UNDEFINED)
        jinja_refuse(j, "use as a number", c->self);
    value v = c->self;
    if (v.kind == V_STRING)
        v = read_number(j, v, whole && base >= 2 && base <= 36 ? (int)base : 0);
    if (!is_number(v) || (whole && v.kind == V_FLOAT && !isfinite(v.real)))
        return c->arg[0].kind != V_ABSENT ? c->arg[0] : whole ? INTEGER(0) : REAL(0);
    if (!whole) {
        v.real = jinja_need_real(j, v);
        v.form = FORM_PLAIN;
    } else if (v.kind == V_FLOAT) {
        if (fabs(v.real) >= 0x1p63)
            jinja_overflow(j);
        v.integer = (int64_t)v.real;
    }
    v.kind = c->variant;
    return v;
}

static value filter_abs(jinja *j, const call *c)
{
    return jinja_operate(j, OP_MULTIPLY, c->self,
                         INTEGER(signbit(jinja_need_real(j, c->self)) ? -1 : 1));
}

static value filter_round(jinja *j, const call *c)
{
    int64_t digits = jinja_integer_or(j, c->arg[0], 0);
    if (digits < 0 || digits > 99)
        jinja_fail(j, "'round' supports a precision from 0 to 99");
    double real = jinja_need_real(j, c->self), scale = pow(10, (double)digits);
    if (is_text(c->arg[1], "ceil"))
        real = ceil(real * scale) / scale + 0.0;
    else if (is_text(c->arg[1], "floor"))
        real = floor(real * scale) / scale;
    else if (c->arg[1].kind != V_ABSENT && !is_text(c->arg[1], "common"))
        jinja_fail(j, "'round' has the methods common, ceil and floor");
    else if (is_integer(c->self))
        return c->self;
    else
        real = om_parse_double(jinja_printf(j, "%.*f", (int)digits, real).text, NULL);
    return (value){.kind = V_FLOAT, .quoted = c->self.quoted, .real = real};
}

static value filter_items(jinja *j, const call *c)
{
    if (c->self.kind != V_DICT && c->self.kind != V_UNDEFINED)
        jinja_refuse(j, "take the items of", c->self);
    return jinja_generator(j, c->self.kind == V_DICT ? jinja_view(j, c->self.dict, V_ITEMS)
                                                     : EMPTY_LIST);
}

static value filter_attr(jinja *j, const call *c)
{
    value name = jinja_need_text(j, c->arg[0]);
    /* This filter never falls back on a dict's items. */
    if (c->self.kind == V_DICT && !jinja_method(c->self, name))
        return jinja_undefined(name);
    return jinja_attribute(j, c->self, name);
}

const builtin *jinja_filter(value name)
{
    static const builtin table[] = {
        {"abs", filter_abs, "", 0},
        {"attr", filter_attr, "name", 0},
        {"capitalize", filter_case, "", CASE_CAPITALIZE},
        {"center", filter_center, "width?", 0},
        {"d", filter_default, "default_value? boolean?", 0},
        {"default", filter_default, "default_value? boolean?", 0},
        {"e", filter_escape, "", 0},
        {"escape", filter_escape, "", 0},
        {"float", filter_number, "default?", V_FLOAT},
        {"format", filter_format, "*", 0},
        {"indent", filter_indent, "width? first? blank?", 0},
        {"int", filter_number, "default? base?", V_INT},
        {"items", filter_items, "", 0},
        {"lower", filter_case, "", CASE_LOWER},
        {"replace", filter_replace, "old new count?", 0},
        {"round", filter_round, "precision? method?", 0},
        {"safe", filter_string, "", FORM_MARKUP},
        {"string", filter_string, "", 0},
        {"title", filter_case, "", CASE_TITLE_FILTER},
        {"tojson", filter_tojson, "ensure_ascii? indent? separators? sort_keys?", 0},
        {"trim", filter_trim, "chars?", 0},
        {"truncate", filter_truncate, "length? killwords? end? leeway?", 0},
        {"upper", filter_case, "", CASE_UPPER},
        {0},
    };
    const builtin *found = jinja_builtin(table, name);
    return found ? found : jinja_list_filter(name);
}

/* Python's two ways to format: the % operator and str.format. */
#include "text/jinja/eval.h"

#include <inttypes.h>

typedef struct field {
    value fill;
    char align; /* '<', '>', '^', '=' for a fill after the sign, or 0 for the value's own */
    char sign;  /* '+', ' ' or 0 */
    char type;
    int width, precision; /* -1 if not given */
} field;

typedef struct reader {
    jinja *j;
    value text;
    size_t at;
} reader;

/* Takes the next byte if it is one of `set`; else 0. */
static char take(reader *r, const char *set)
{
    if (r->at == r->text.length || !r->text.text[r->at] || !strchr(set, r->text.text[r->at]))
        return 0;
    jinja_spend(r->j, 1);
    return r->text.text[r->at++];
}

static value take_until(reader *r, const char *set)
{
    size_t start = r->at;
    while (r->at < r->text.length && !(r->text.text[r->at] && strchr(set, r->text.text[r->at])))
        r->at++;
    jinja_spend(r->j, 1 + r->at - start);
    return jinja_part(r->text, start, r->at);
}

static _Noreturn void unsupported(const reader *r)
{
    jinja_fail(r->j, "the format is wrong or not supported, at its byte %zu", r->at);
}

/* -1 if no digit comes next. */
static int take_number(reader *r)
{
    int number = -1;
    for (char digit; (digit = take(r, "0123456789"));) {
        number = OM_MAX(number, 0) * 10 + digit - '0';
        if (number > 999)
            unsupported(r);
    }
    return number;
}

static void take_sizes(reader *r, field *f)
{
    f->width = take_number(r);
    f->precision = take(r, ".") ? take_number(r) : -1;
}

static value spell_number(jinja *j, value v, const field *f)
{
    if (!f->type)
        return jinja_str(j, v);
    if (strchr("efgEFG", f->type)) {
        char format[] = {'%', '.', '*', f->type, 0};
        return jinja_printf(j, format, f->precision, jinja_need_real(j, v));
    }
    int64_t number = jinja_need_integer(j, v);
    const char *format = f->type == 'x'   ? "%s%.*" PRIx64
                         : f->type == 'X' ? "%s%.*" PRIX64
                         : f->type == 'o' ? "%s%.*" PRIo64
                                          : "%s%.*" PRIu64;
    return jinja_printf(j, format, number < 0 ? "-" : "", OM_MAX(f->precision, 1),
                        number < 0 ? -(uint64_t)number : (uint64_t)number);
}

static void write_field(reader *r, value *out, value v, const field *f)
{
    jinja *j = r->j;
    bool number = f->type ? f->type != 's' : is_number(v);
    if (number && !f->type && f->precision >= 0)
        unsupported(r);
    value text = number ? spell_number(j, v, f) : jinja_str(j, v), sign = TEXT("");
    if (number) {
        text = jinja_text(text.text, text.length, v.quoted || jinja_any_quoted(j, r->text));
        sign =
            *text.text == '-' ? jinja_part(text, 0, 1) : jinja_text(&f->sign, !!f->sign, text.quoted);
        text = jinja_part(text, *text.text == '-', text.length);
    } else if (f->precision >= 0)
        text = jinja_part(text, 0, jinja_char_offset(j, text, f->precision));
    int64_t gap = f->width - (int64_t)(sign.length + jinja_char_count(j, text));
    int64_t before = f->align == '^' ? gap / 2 : f->align == '<' || (!f->align && !number) ? 0 : gap;
    jinja_append(j, out, f->align == '=' ? sign : TEXT(""));
    for (int64_t i = 0; i < before; i++)
        jinja_append(j, out, f->fill);
    jinja_append(j, out, f->align == '=' ? TEXT("") : sign);
    jinja_append(j, out, text);
    for (int64_t i = before; i < gap; i++)
        jinja_append(j, out, f->fill);
}

static field take_percent_field(reader *r)
{
    field f = {.fill = TEXT(" "), .align = '>'};
    for (char flag; (flag = take(r, "-0+ "));) {
        if (flag == '-' || (flag == '0' && f.align != '<'))
            f.align = flag == '-' ? '<' : '=';
        else if (flag != '0' && f.sign != '+')
            f.sign = flag;
    }
    take_sizes(r, &f);
    f.type = take(r, "srdixXoefgEFG");
    if (!f.type)
        unsupported(r);
    if (f.align == '=' && f.type != 's' && f.type != 'r')
        f.fill = jinja_text("0", 1, jinja_any_quoted(r->j, r->text));
    return f;
}

value jinja_percent(jinja *j, value format, value operand)
{
    value items = operand.kind == V_TUPLE ? operand : (value){.length = 1, .items = &operand};
    value out = TEXT("");
    reader r = {j, format, 0};
    size_t used = 0;
    while (jinja_append(j, &out, take_until(&r, "%")), take(&r, "%")) {
        if (take(&r, "%")) {
            jinja_append(j, &out, jinja_part(format, r.at - 1, r.at));
            continue;
        }
        value v = ABSENT;
        if (operand.kind == V_DICT && take(&r, "(")) {
            v = jinja_get(j, operand.dict, take_until(&r, ")"));
            take(&r, ")");
        } else if (used < items.length)
            v = items.items[used++];
        if (v.kind == V_ABSENT)
            jinja_fail(j, "the format lacks an argument");
        field f = take_percent_field(&r);
        if (f.type == 'r') {
            v = jinja_repr(j, v);
            f.type = 's';
        } else if (v.kind == V_FLOAT && (f.type == 'd' || f.type == 'i'))
            v = jinja_invoke(j, jinja_filter(TEXT("int")), v, &(arguments){0});
        write_field(&r, &out, v, &f);
    }
    if (used < items.length && operand.kind != V_DICT && operand.kind != V_LIST)
        jinja_fail(j, "the format has an argument too many");
    return out;
}

static field take_brace_field(reader *r)
{
    field f = {.fill = TEXT(" "), .width = -1, .precision = -1};
    if (!take(r, ":"))
        return f;
    size_t start = r->at;
    if (start < r->text.length && r->text.text[start] != '}')
        jinja_next_char(r->text, &r->at);
    if ((f.align = take(r, "<>^=")))
        f.fill = jinja_part(r->text, start, r->at - 1);
    else {
        r->at = start;
        f.align = take(r, "<>^=");
    }
    f.sign = take(r, "+ ");
    if (take(r, "0")) {
        f.fill = jinja_part(r->text, r->at - 1, r->at);
        f.align = f.align ? f.align : '=';
    }
    take_sizes(r, &f);
    f.type = take(r, "sdxXoefgEFG");
    return f;
}

value jinja_format(jinja *j, value format, const arguments *given)
{
    value out = TEXT("");
    reader r = {j, format, 0};
    size_t used = 0;
    for (char brace; jinja_append(j, &out, take_until(&r, "{}")), (brace = take(&r, "{}"));) {
        if (take(&r, brace == '{' ? "{" : "}")) {
            jinja_append(j, &out, jinja_part(format, r.at - 1, r.at));
            continue;
        }
        int number = take_number(&r);
        value name = take_until(&r, "!:}.["), v = jinja_named(j, given, name);
        if (brace == '}' || (number >= 0 && name.length))
            unsupported(&r);
        if (!name.length) {
            size_t index = number < 0 ? used++ : (size_t)number;
            v = index < given->plain_count ? given->plain[index] : ABSENT;
        }
        if (v.kind == V_ABSENT)
            jinja_fail(j, "the format lacks an argument");
        if (take(&r, "!"))
            v = take(&r, "rs") == 'r' ? jinja_repr(j, v) : jinja_str(j, v);
        field f = take_brace_field(&r);
        if (!take(&r, "}"))
            unsupported(&r);
        write_field(&r, &out, v, &f);
    }
    return out;
}

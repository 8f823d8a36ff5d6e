/* The methods of Python's str. */
#include "text/jinja/eval.h"

#include <utf8proc.h>

enum { FIND_LAST = 1, FIND_OR_FAIL = 2 };
enum { CLASS_ALPHA = 1, CLASS_DIGIT = 2, CLASS_SPACE = 4, CLASS_LOWER = 8, CLASS_UPPER = 16 };

static value method_case(jinja *j, const call *c)
{
    return jinja_recase(j, c->self, c->variant);
}

static value method_strip(jinja *j, const call *c)
{
    return jinja_strip(j, c->self, c->arg[0], c->variant);
}

static value method_replace(jinja *j, const call *c)
{
    return jinja_replace(j, c->self, jinja_need_text(j, c->arg[0]), jinja_need_text(j, c->arg[1]),
                         jinja_integer_or(j, c->arg[2], -1));
}

static value method_format(jinja *j, const call *c)
{
    return jinja_format(j, c->self, c->all);
}

static value method_lines(jinja *j, const call *c)
{
    return jinja_lines(j, c->self, jinja_truth(c->arg[0]));
}

static value method_pad(jinja *j, const call *c)
{
    value fill = c->arg[1].kind == V_ABSENT ? TEXT(" ") : jinja_need_text(j, c->arg[1]);
    return jinja_pad(j, c->self, jinja_need_integer(j, c->arg[0]), fill, c->variant);
}

static value method_zfill(jinja *j, const call *c)
{
    int sign = c->self.length && (*c->self.text == '-' || *c->self.text == '+');
    int64_t width = jinja_need_integer(j, c->arg[0]);
    value digits = jinja_part(c->self, sign, c->self.length);
    return jinja_join(j, jinja_part(c->self, 0, sign),
                      jinja_pad(j, digits, OM_MAX(width, 0) - sign, TEXT("0"), SIDE_LEFT));
}

static value method_join(jinja *j, const call *c)
{
    value items = jinja_iterate(j, c->arg[0]), out = TEXT("");
    jinja_spend(j, items.length);
    for (size_t i = 0; i < items.length; i++) {
        if (i)
            jinja_append(j, &out, c->self);
        jinja_append(j, &out, jinja_need_text(j, jinja_at(items, i)));
    }
    return out;
}

static bool has_affix(jinja *j, value text, value affix, int side)
{
    if (affix.length > text.length)
        return false;
    size_t start = side == SIDE_LEFT ? 0 : text.length - affix.length;
    return jinja_equal(j, jinja_part(text, start, start + affix.length), affix);
}

/* The part between the arguments "start" and "end". */
static value window(jinja *j, const call *c)
{
    return jinja_slice(j, c->self, c->arg[1], c->arg[2], ABSENT);
}

static value method_affix(jinja *j, const call *c)
{
    value text = window(j, c);
    value choices = c->arg[0].kind == V_TUPLE ? c->arg[0] : (value){.length = 1, .items = c->arg};
    jinja_spend(j, choices.length);
    for (size_t i = 0; i < choices.length; i++)
        if (has_affix(j, text, jinja_need_text(j, choices.items[i]), c->variant))
            return BOOLEAN(true);
    return BOOLEAN(false);
}

static value method_remove(jinja *j, const call *c)
{
    value text = c->self, affix = jinja_need_text(j, c->arg[0]);
    if (!has_affix(j, text, affix, c->variant))
        return text;
    size_t start = c->variant == SIDE_LEFT ? affix.length : 0;
    return jinja_part(text, start, start + text.length - affix.length);
}

static value method_find(jinja *j, const call *c)
{
    value text = window(j, c), part = jinja_need_text(j, c->arg[0]);
    ptrdiff_t at =
        c->variant & FIND_LAST ? jinja_find_last(j, text, part) : jinja_find(j, text, part, 0);
    if (at < 0 && c->variant & FIND_OR_FAIL)
        jinja_fail(j, "the string does not hold that text");
    if (at < 0)
        return INTEGER(-1);
    return INTEGER(jinja_char_count(j, jinja_part(c->self, 0, text.text - c->self.text + at)));
}

static value method_count(jinja *j, const call *c)
{
    value text = window(j, c), part = jinja_need_text(j, c->arg[0]);
    if (!part.length)
        return INTEGER(jinja_char_count(j, text) + 1);
    size_t count = 0;
    for (ptrdiff_t at = 0; (at = jinja_find(j, text, part, at)) >= 0; at += part.length)
        count++;
    return INTEGER(count);
}

/* Takes the piece at one side of `rest` up to the separator, or white space if that is missing. */
static value cut(jinja *j, value *rest, value separator, int side)
{
    value text = *rest;
    ptrdiff_t start = -1;
    size_t end = 0;
    if (!is_missing(separator)) {
        if (!separator.length)
            jinja_fail(j, "the separator is empty");
        start = side == SIDE_LEFT ? jinja_find(j, text, separator, 0)
                                  : jinja_find_last(j, text, separator);
        end = start + separator.length;
    }
    for (size_t i = 0; is_missing(separator) && start < 0 && i < text.length; i++) {
        size_t at = end = side == SIDE_LEFT ? i : text.length - 1 - i;
        jinja_spend(j, 1);
        if ((text.text[at] & 0xC0) != 0x80 && jinja_is_space(jinja_next_char(text, &end)))
            start = at;
    }
    if (start < 0)
        return ABSENT;
    value before = jinja_part(text, 0, start), after = jinja_part(text, end, text.length);
    *rest = side == SIDE_LEFT ? after : before;
    return side == SIDE_LEFT ? before : after;
}

static value method_split(jinja *j, const call *c)
{
    bool spaces = is_missing(c->arg[0]);
    value separator = spaces ? ABSENT : jinja_need_text(j, c->arg[0]);
    value rest = c->self, pieces = EMPTY_LIST;
    for (int64_t most = jinja_integer_or(j, c->arg[1], -1);;) {
        if (spaces)
            rest = jinja_strip(j, rest, ABSENT, c->variant);
        value piece = pieces.length == most ? ABSENT : cut(j, &rest, separator, c->variant);
        if (piece.kind == V_ABSENT)
            break;
        jinja_push(j, &pieces, piece);
    }
    if (rest.length || !spaces)
        jinja_push(j, &pieces, rest);
    return c->variant == SIDE_LEFT ? pieces : jinja_slice(j, pieces, ABSENT, ABSENT, INTEGER(-1));
}

static value method_partition(jinja *j, const call *c)
{
    value separator = jinja_need_text(j, c->arg[0]), rest = c->self;
    value piece = cut(j, &rest, separator, c->variant), *three = jinja_alloc(j, 3, sizeof *three);
    if (piece.kind == V_ABSENT) {
        piece = rest;
        separator = rest = TEXT("");
    }
    three[0] = c->variant == SIDE_LEFT ? piece : rest;
    three[1] = jinja_part(c->self, three[0].length, three[0].length + separator.length);
    three[2] = c->variant == SIDE_LEFT ? rest : piece;
    return (value){.kind = V_TUPLE, .length = 3, .items = three};
}

static int classify(int32_t c)
{
    switch (utf8proc_category(c)) {
    case UTF8PROC_CATEGORY_LL:
        return CLASS_ALPHA | CLASS_LOWER;
    case UTF8PROC_CATEGORY_LU:
        return CLASS_ALPHA | CLASS_UPPER;
    case UTF8PROC_CATEGORY_LT:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_LO:
        return CLASS_ALPHA;
    case UTF8PROC_CATEGORY_ND:
        return CLASS_DIGIT;
    default:
        return jinja_is_space(c) ? CLASS_SPACE : 0;
    }
}

static value method_class(jinja *j, const call *c)
{
    jinja_spend(j, c->self.length);
    bool all = c->self.length;
    int seen = 0;
    for (size_t at = 0; at < c->self.length;) {
        int classes = classify(jinja_next_char(c->self, &at));
        all = all && classes & c->variant;
        seen |= classes;
    }
    return BOOLEAN(c->variant < CLASS_LOWER ? all
                                            : (seen & (CLASS_LOWER | CLASS_UPPER)) == c->variant);
}

const builtin *jinja_string_method(value name)
{
    static const builtin table[] = {
        {"capitalize", method_case, "", CASE_CAPITALIZE},
        {"center", method_pad, "width fillchar?", SIDE_BOTH},
        {"count", method_count, "sub start? end?", 0},
        {"endswith", method_affix, "suffix start? end?", SIDE_RIGHT},
        {"find", method_find, "sub start? end?", 0},
        {"format", method_format, "*", 0},
        {"index", method_find, "sub start? end?", FIND_OR_FAIL},
        {"isalnum", method_class, "", CLASS_ALPHA | CLASS_DIGIT},
        {"isalpha", method_class, "", CLASS_ALPHA},
        {"isdecimal", method_class, "", CLASS_DIGIT},
        {"isdigit", method_class, "", CLASS_DIGIT},
        {"islower", method_class, "", CLASS_LOWER},
        {"isspace", method_class, "", CLASS_SPACE},
        {"isupper", method_class, "", CLASS_UPPER},
        {"join", method_join, "iterable", 0},
        {"ljust", method_pad, "width fillchar?", SIDE_RIGHT},
        {"lower", method_case, "", CASE_LOWER},
        {"lstrip", method_strip, "chars?", SIDE_LEFT},
        {"partition", method_partition, "sep", SIDE_LEFT},
        {"removeprefix", method_remove, "prefix", SIDE_LEFT},
        {"removesuffix", method_remove, "suffix", SIDE_RIGHT},
        {"replace", method_replace, "old new count?", 0},
        {"rfind", method_find, "sub start? end?", FIND_LAST},
        {"rindex", method_find, "sub start? end?", FIND_LAST | FIND_OR_FAIL},
        {"rjust", method_pad, "width fillchar?", SIDE_LEFT},
        {"rpartition", method_partition, "sep", SIDE_RIGHT},
        {"rsplit", method_split, "sep? maxsplit?", SIDE_RIGHT},
        {"rstrip", method_strip, "chars?", SIDE_RIGHT},
        {"split", method_split, "sep? maxsplit?", SIDE_LEFT},
        {"splitlines", method_lines, "keepends?", 0},
        {"startswith", method_affix, "prefix start? end?", SIDE_LEFT},
        {"strip", method_strip, "chars?", SIDE_BOTH},
        {"title", method_case, "", CASE_TITLE},
        {"upper", method_case, "", CASE_UPPER},
        {"zfill", method_zfill, "width", 0},
        {0},
    };
    return jinja_builtin(table, name);
}

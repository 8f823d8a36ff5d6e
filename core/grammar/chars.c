#include "grammar/chars.h"

#include "base/json.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

void om_chars_add(om_grammar *g, int32_t low, int32_t high)
{
    if (low <= high && om_grow(g, &g->stack, &g->stack_capacity, g->top + 2, sizeof low)) {
        om_push(g, low);
        om_push(g, high);
    }
}

static int by_start(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

void om_chars_invert(om_grammar *g, size_t mark)
{
    if (g->top > mark)
        qsort(g->stack + mark, (g->top - mark) / 2, 2 * sizeof *g->stack, by_start);
    size_t end = g->top;
    int32_t next = 0;
    g->top = mark; /* there is at most one gap before each range, so this overwrites what was read */
    for (size_t i = mark; i < end; i += 2) {
        int32_t low = g->stack[i], high = g->stack[i + 1];
        om_chars_add(g, next, low - 1);
        next = OM_MAX(next, high + 1);
    }
    om_chars_add(g, next, OM_LAST_CHAR);
}

/* Pushes the UTF-8 of a range, cut until each byte of a piece ranges freely. */
static void push_utf8(om_grammar *g, int32_t low, int32_t high)
{
    static const int32_t ends[] = {0x7f, 0x7ff, 0xd7ff, 0xdfff, 0xffff};
    if (low > high || (low >= 0xd800 && high <= 0xdfff))
        return;
    int32_t cut = -1;
    for (size_t i = 0; i < OM_COUNT(ends); i++)
        if (low <= ends[i] && ends[i] < high)
            cut = ends[i];
    for (int32_t rest = 0x3f; cut < 0 && low > 0x7f && (low | rest) < high; rest = rest << 6 | 0x3f) {
        if (low & rest)
            cut = low | rest;
        else if (~high & rest)
            cut = (high & ~rest) - 1;
    }
    if (cut >= 0) {
        push_utf8(g, low, cut);
        push_utf8(g, cut + 1, high);
        return;
    }
    uint8_t from[4], to[4];
    utf8proc_encode_char(high, to);
    om_expr e = OM_EMPTY;
    for (ptrdiff_t i = utf8proc_encode_char(low, from); i--;)
        e = om_then(g, om_byte_range(g, from[i], to[i]), e);
    om_push(g, e);
}

static void push_json(om_grammar *g, int32_t low, int32_t high)
{
    om_bytes escape = {0};
    for (int32_t code = low; code <= OM_MIN(high, '\\'); code++) {
        if (code >= ' ' && code != '"' && code != '\\')
            continue;
        push_utf8(g, low, code - 1);
        low = code + 1;
        escape.length = 0;
        om_json_quote(&escape, &(char){(char)code}, 1);
        om_push(g, escape.failed ? om_refuse_memory(g)
                                 : om_literal(g, escape.data + 1, escape.length - 2));
    }
    push_utf8(g, low, high);
    om_bytes_free(&escape);
}

om_expr om_chars(om_grammar *g, size_t mark, om_spelling spelling)
{
    size_t end = g->top;
    for (size_t i = mark; i < end; i += 2)
        (spelling == OM_AS_JSON ? push_json : push_utf8)(g, g->stack[i], g->stack[i + 1]);
    om_expr e = om_choice(g, end);
    g->top = mark;
    return e;
}

om_expr om_char_range(om_grammar *g, int32_t low, int32_t high, om_spelling spelling)
{
    size_t mark = g->top;
    om_chars_add(g, low, high);
    return om_chars(g, mark, spelling);
}

int32_t om_read_hex(const char **at, int digits)
{
    char text[9] = {0};
    memcpy(text, *at, strnlen(*at, digits));
    if (strspn(text, "0123456789abcdefABCDEF") != (size_t)digits)
        return -1;
    *at += digits;
    unsigned long code = strtoul(text, NULL, 16);
    return code > OM_LAST_CHAR ? -1 : (int32_t)code;
}

static int32_t read_count(const char **at, int32_t absent)
{
    int64_t count = -1;
    for (; **at >= '0' && **at <= '9'; ++*at)
        count = OM_MIN(OM_MAX(count, 0) * 10 + (**at - '0'), OM_UNBOUNDED);
    return count < 0 ? absent : (int32_t)count;
}

bool om_read_counts(const char **at, int32_t *min, int32_t *max)
{
    const char *text = *at;
    if (*text == '*' || *text == '+' || *text == '?') {
        *min = *text == '+';
        *max = *text == '?' ? 1 : OM_UNBOUNDED;
        ++*at;
        return true;
    }
    if (*text++ != '{' || *text == '}')
        return false;
    *min = *max = read_count(&text, 0);
    if (*text == ',') {
        text += 1 + strspn(text + 1, " ");
        *max = read_count(&text, OM_UNBOUNDED);
    }
    if (*text == '}')
        *at = text + 1;
    return *text == '}';
}

/* Regular expressions, in the syntax that ECMAScript and Python share. */
#include "grammar/compile.h"
#include "text/affix.h"
#include "text/utf8.h"

#include <string.h>
#include <utf8proc.h>

/* Anchors and lookaheads depend on what surrounds them, so the parts that hold one stay a tree until
 * all is read. Every other part is PLAIN at once. */
typedef enum { PLAIN, START, END, AHEAD, NOT_AHEAD, SEQUENCE, CHOICE } part_kind;

typedef struct {
    part_kind kind;
    om_expr plain;
    int32_t last, previous; /* child and sibling, or -1 */
} part;

typedef struct {
    om_grammar *g;
    const char *source, *at;
    om_spelling spelling;
    om_expr anything;
    part *parts;
    size_t count, capacity;
} parser;

enum { A_SET = -1 };

static void refuse(parser *p, omni_status status, const char *what)
{
    (void)om_refuse(p->g, status, "%s at byte %td of the pattern \"%.80s\"", what, p->at - p->source,
                    p->source);
}

static bool take(parser *p, const char *text)
{
    return om_take_start(&p->at, text);
}

/* ---- Characters ---- */

/* Adds the characters whose general category starts with `name`. False if there are none. */
static bool add_category(om_grammar *g, const char *name, size_t length)
{
    uint32_t wanted = 0;
    size_t mark = g->top;
    om_spend(g, OM_MAX_WORK / 128);
    for (int32_t code = 0, start = 0, seen = 0; code <= OM_LAST_CHAR && !g->status; code++) {
        int category = utf8proc_category(code);
        if (!(seen >> category & 1))
            wanted |= (uint32_t)(strncmp(utf8proc_category_string(code), name, length) == 0)
                      << category;
        seen |= 1 << category;
        if (wanted >> category & 1)
            continue;
        om_chars_add(g, start, code - 1);
        start = code + 1;
    }
    return g->top > mark;
}

/* \d, \s or \w. Engines disagree outside ASCII, so such a character is matched neither by the class
 * nor by its opposite: `wide` is for a set that will be inverted. */
static void add_class(om_grammar *g, char letter, bool wide)
{
    static const int32_t spaces[][2] = {
        {0x1c, 0x1f},     {0x85, 0x85},     {0xa0, 0xa0},     {0x1680, 0x1680}, {0x2000, 0x200a},
        {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
    const char *ranges = letter == 'd' ? "09" : letter == 'w' ? "09AZ__az" : "\t\r  ";
    for (; *ranges; ranges += 2)
        om_chars_add(g, ranges[0], ranges[1]);
    for (size_t i = 0; wide && letter == 's' && i < OM_COUNT(spaces); i++)
        om_chars_add(g, spaces[i][0], spaces[i][1]);
    if (wide && letter != 's')
        add_category(g, "Nd", letter == 'd' ? 2 : 1);
    if (wide && letter == 'w')
        add_category(g, "L", 1);
}

static void read_property(parser *p)
{
    size_t length = take(p, "{") ? strcspn(p->at, "}") : 0;
    if (length && p->at[length] && add_category(p->g, p->at, length))
        p->at += length + 1;
    else
        refuse(p, OMNI_ERROR_UNSUPPORTED, "a property other than a general category such as {Lu}");
}

static int32_t read_code(parser *p, int digits)
{
    bool braced = take(p, "{");
    int32_t code = om_read_hex(&p->at, braced ? (int)OM_MIN(strcspn(p->at, "}"), 6) : digits);
    if (code >> 10 == 0xd800 >> 10 && take(p, "\\u")) {
        int32_t low = om_read_hex(&p->at, 4);
        code = low >> 10 == 0xdc00 >> 10 ? 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff)) : -1;
    }
    if (code < 0 || (braced && !take(p, "}")))
        refuse(p, OMNI_ERROR_ARGUMENT, "a bad character code");
    return code;
}

/* Gives a character, or adds a class to the set, which will be `inverted`, and gives A_SET. */
static int32_t read_char(parser *p, bool inverted)
{
    static const char names[] = "afnrtv0", named[] = "\a\f\n\r\t\v";
    bool escaped = take(p, "\\");
    int32_t code = om_utf8_code(p->at);
    if (!code) {
        refuse(p, OMNI_ERROR_ARGUMENT, "an early end");
        return A_SET;
    }
    p->at += om_utf8_size(*p->at);
    bool letter = (code | 0x20) >= 'a' && (code | 0x20) <= 'z', digit = code >= '0' && code <= '9';
    if (!escaped || (!letter && !digit))
        return code;
    if (strchr(names, code) && (letter || *p->at < '0' || *p->at > '7'))
        return named[strchr(names, code) - names];
    if (strchr("xuU", code))
        return read_code(p, code == 'x' ? 2 : code == 'u' ? 4 : 8);
    size_t mark = p->g->top;
    if (strchr("pP", code))
        read_property(p);
    else if (strchr("dswDSW", code))
        add_class(p->g, (char)(code | 0x20), (code < 'a') != inverted);
    else
        refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported escape, such as \\b or a back reference,");
    if (code < 'a')
        om_chars_invert(p->g, mark);
    return A_SET;
}

static void read_brackets(parser *p)
{
    size_t mark = p->g->top;
    bool inverted = take(p, "^");
    do {
        if (take(p, "[:"))
            refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported POSIX class");
        int32_t low = read_char(p, inverted), high = low;
        if (low != A_SET && p->at[0] == '-' && p->at[1] != ']' && take(p, "-"))
            high = read_char(p, inverted);
        if (high < low)
            refuse(p, OMNI_ERROR_ARGUMENT, "a bad range");
        if (low != A_SET)
            om_chars_add(p->g, low, high);
    } while (!p->g->status && !take(p, "]"));
    if (inverted)
        om_chars_invert(p->g, mark);
}

static om_expr read_set(parser *p)
{
    size_t mark = p->g->top;
    if (take(p, "[")) {
        read_brackets(p);
    } else if (take(p, ".")) {
        om_chars_add(p->g, '\n', '\n');
        om_chars_add(p->g, '\r', '\r');
        om_chars_add(p->g, 0x2028, 0x2029);
        om_chars_invert(p->g, mark);
    } else {
        int32_t code = read_char(p, false);
        if (code != A_SET)
            om_chars_add(p->g, code, code);
    }
    return om_chars(p->g, mark, p->spelling);
}

/* ---- Structure ---- */

/* Makes `child` the last of `parent`. */
static void adopt(parser *p, part *parent, part child)
{
    if (!om_grow(p->g, &p->parts, &p->capacity, p->count + 1, sizeof child))
        return;
    child.previous = parent->last;
    parent->last = (int32_t)p->count;
    p->parts[p->count++] = child;
}

/* A sequence or choice, as one PLAIN part if all its children are. */
static part simplify(parser *p, part whole)
{
    for (int32_t i = whole.last; i >= 0; i = p->parts[i].previous)
        if (p->parts[i].kind != PLAIN)
            return whole;
    size_t mark = p->g->top;
    om_expr e = OM_EMPTY;
    for (int32_t i = whole.last; i >= 0; i = p->parts[i].previous) {
        if (whole.kind == SEQUENCE)
            e = om_then(p->g, p->parts[i].plain, e);
        else
            om_push(p->g, p->parts[i].plain);
    }
    return (part){.plain = whole.kind == SEQUENCE ? e : om_choice(p->g, mark)};
}

static part read_choice(parser *p);

static part read_group(parser *p)
{
    part look = {.kind = take(p, "?=") ? AHEAD : take(p, "?!") ? NOT_AHEAD : PLAIN, .last = -1};
    if (take(p, "?<=") || take(p, "?<!")) {
        refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported lookbehind");
    } else if (take(p, "?P<") || take(p, "?<")) {
        p->at += strcspn(p->at, ">");
        take(p, ">");
    } else if (!take(p, "?:") && *p->at == '?') {
        refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported flag or kind of group");
    }
    if (p->g->depth > OM_MAX_NESTING)
        refuse(p, OMNI_ERROR_LIMIT, OM_NESTED_TOO_DEEP);
    part inside = read_choice(p);
    if (!take(p, ")"))
        refuse(p, OMNI_ERROR_ARGUMENT, "a missing )");
    if (look.kind == PLAIN)
        return inside;
    adopt(p, &look, inside);
    return look;
}

static part read_item(parser *p)
{
    int32_t min, max;
    if (om_read_counts(&p->at, &min, &max))
        refuse(p, OMNI_ERROR_ARGUMENT, "nothing to repeat");
    if (take(p, "^") || take(p, "\\A"))
        return (part){.kind = START};
    if (take(p, "$") || take(p, "\\Z") || take(p, "\\z"))
        return (part){.kind = END};
    part item = take(p, "(") ? read_group(p) : (part){.plain = read_set(p)};
    if (!om_read_counts(&p->at, &min, &max))
        return item;
    take(p, "?"); /* a lazy repetition matches the same texts */
    if (min > max)
        refuse(p, OMNI_ERROR_ARGUMENT, "a bad count");
    if (item.kind != PLAIN)
        refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported repetition of an anchor or lookahead");
    return (part){.plain = om_repeat(p->g, item.plain, min, max)};
}

static part read_choice(parser *p)
{
    part choice = {.kind = CHOICE, .last = -1};
    do {
        part sequence = {.kind = SEQUENCE, .last = -1};
        while (*p->at && *p->at != '|' && *p->at != ')' && om_descend(p->g)) {
            adopt(p, &sequence, read_item(p));
            p->g->depth--;
        }
        adopt(p, &choice, simplify(p, sequence));
    } while (take(p, "|"));
    return simplify(p, choice);
}

/* What stands before a part. */
typedef enum { NO_TEXT, SOME_TEXT, UNKNOWN_TEXT } history;

static bool is_assertion(part_kind kind)
{
    return kind >= START && kind <= NOT_AHEAD;
}

/* The part and then `rest`, which runs to the end of the text. */
static om_expr build(parser *p, part item, history before, om_expr rest)
{
    om_grammar *g = p->g;
    switch (item.kind) {
    case PLAIN:
        return om_then(g, item.plain, rest);
    case START:
        if (before == UNKNOWN_TEXT)
            refuse(p, OMNI_ERROR_UNSUPPORTED, "an unsupported ^ after other items,");
        return before == NO_TEXT ? rest : OM_NOTHING;
    case END:
        return g->nodes[rest].nullable ? OM_EMPTY : OM_NOTHING;
    case AHEAD:
        return om_both(g, rest, build(p, p->parts[item.last], before, p->anything));
    case NOT_AHEAD:
        return om_except(g, rest, build(p, p->parts[item.last], before, p->anything));
    case SEQUENCE: {
        int32_t leader = INT32_MAX; /* the first child that can take text */
        for (int32_t i = item.last; i >= 0; i = p->parts[i].previous)
            leader = is_assertion(p->parts[i].kind) ? leader : i;
        for (int32_t i = item.last; i >= 0; i = p->parts[i].previous)
            rest = build(p, p->parts[i], i <= leader ? before : UNKNOWN_TEXT, rest);
        return rest;
    }
    default: {
        size_t mark = g->top;
        for (int32_t i = item.last; i >= 0; i = p->parts[i].previous)
            om_push(g, build(p, p->parts[i], before, rest));
        return om_choice(g, mark);
    }
    }
}

om_expr om_compile_regex(om_grammar *g, const char *source, om_spelling spelling, bool search)
{
    om_expr any = om_char_range(g, 0, OM_LAST_CHAR, spelling), e = OM_NOTHING;
    parser p = {.g = g, .source = source, .at = source, .spelling = spelling};
    p.anything = om_repeat(g, any, 0, OM_UNBOUNDED);
    om_spend(g, strlen(source) / OM_STEP_BYTES);
    part whole = read_choice(&p);
    if (*p.at)
        refuse(&p, OMNI_ERROR_ARGUMENT, "an unmatched )");
    if (!g->status)
        e = build(&p, whole, NO_TEXT, search ? p.anything : OM_EMPTY);
    if (!g->status && search) {
        om_expr later = build(&p, whole, SOME_TEXT, p.anything);
        e = om_either(g, e, om_then(g, om_repeat(g, any, 1, OM_UNBOUNDED), later));
    }
    om_free(p.parts);
    return e;
}

/* GBNF, with the terms @json, @mark, @without and @given. */
#include "grammar/compile.h"
#include "text/affix.h"
#include "text/parts.h"
#include "text/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>
#include <xxhash.h>

typedef struct {
    om_grammar *g;
    const omni_tokenizer *tokenizer;
    const om_expr *given;
    const char *source, *at;
    om_pairs names; /* from a name's hash to its rule, and whether that is defined */
    om_bytes text;  /* of the last literal */
} parser;

static om_expr refuse(parser *p, omni_status status, const char *what)
{
    if (p->g->status)
        return OM_NOTHING;
    size_t line = 1;
    for (const char *at = p->source; at < p->at; at++)
        line += *at == '\n';
    size_t shown = om_utf8_valid(p->at, OM_MIN(strcspn(p->at, "\r\n"), 30));
    return om_refuse(p->g, status, "line %zu: %s at \"%.*s\"", line, what, (int)shown, p->at);
}

static bool take(parser *p, const char *text)
{
    return om_take_start(&p->at, text);
}

static const char *past_space(const char *at)
{
    while (at += strspn(at, " \t\r\n"), *at == '#')
        at += strcspn(at, "\r\n");
    return at;
}

static void expect(parser *p, const char *text, const char *complaint)
{
    p->at = past_space(p->at);
    if (!take(p, text))
        refuse(p, OMNI_ERROR_ARGUMENT, complaint);
}

static size_t name_length(const char *at)
{
    return strspn(at, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
}

/* The entry of the rule with this name, which is added if it is new. NULL after a failure. */
static om_pair *find_rule(parser *p, const char *name, size_t length)
{
    uint64_t hash = XXH64(name, length, 0);
    om_pair *entry = om_pairs_add(&p->names, (int32_t)(hash >> 33), (int32_t)hash);
    if (!entry)
        (void)om_refuse_memory(p->g);
    else if (!entry->result)
        entry->result = om_rule_add(p->g, name, length);
    return p->g->status ? NULL : entry;
}

/* ---- Terminals ---- */

static int32_t read_char(parser *p)
{
    static const char names[] = "bfnrt\\\"[]-^/'", named[] = "\b\f\n\r\t\\\"[]-^/'";
    if (!*p->at)
        return refuse(p, OMNI_ERROR_ARGUMENT, "a quote or bracket is not closed");
    int32_t code = om_utf8_code(p->at);
    p->at += om_utf8_size(*p->at);
    if (code != '\\')
        return code;
    if (*p->at && strchr(names, *p->at))
        return named[strchr(names, *p->at++) - names];
    int digits = take(p, "x") ? 2 : take(p, "u") ? 4 : take(p, "U") ? 8 : 0;
    code = digits ? om_read_hex(&p->at, digits) : -1;
    return code < 0 ? refuse(p, OMNI_ERROR_ARGUMENT, "a bad escape") : code;
}

/* Reads a quoted text, which also stays in `text`. */
static om_expr read_literal(parser *p)
{
    expect(p, "\"", "expected a quoted text");
    p->text.length = 0;
    om_bytes_add(&p->text, "", 0);
    while (!p->g->status && !take(p, "\"")) {
        uint8_t bytes[4];
        int32_t code = read_char(p);
        if (!utf8proc_codepoint_valid(code))
            refuse(p, OMNI_ERROR_ARGUMENT, "a surrogate is no character");
        om_bytes_add(&p->text, bytes, utf8proc_encode_char(code, bytes));
    }
    return p->text.failed ? om_refuse_memory(p->g) : om_literal(p->g, p->text.data, p->text.length);
}

static om_expr read_brackets(parser *p)
{
    size_t mark = p->g->top;
    bool inverted = take(p, "^");
    while (!p->g->status && !take(p, "]")) {
        int32_t low = read_char(p), high = low;
        if (p->at[0] == '-' && p->at[1] != ']' && take(p, "-"))
            high = read_char(p);
        if (high < low)
            refuse(p, OMNI_ERROR_ARGUMENT, "a bad range");
        om_chars_add(p->g, low, high);
    }
    if (inverted)
        om_chars_invert(p->g, mark);
    return om_chars(p->g, mark, OM_AS_UTF8);
}

/* The token that `text` spells, or -1. */
static int32_t find_token(parser *p)
{
    if (p->text.failed)
        (void)om_refuse_memory(p->g);
    return p->g->status ? -1 : om_vocab_search(&p->tokenizer->vocab, p->text.data);
}

static om_expr read_token(parser *p)
{
    bool inverted = take(p, "!");
    size_t length = strcspn(p->at, ">\n");
    if (*p->at != '<' || p->at[length++] != '>')
        return refuse(p, OMNI_ERROR_ARGUMENT, "expected a token");
    long id;
    size_t digits = p->at[1] == '[' ? strspn(p->at + 2, "0123456789") : 0;
    if (digits && digits + 4 == length && p->at[length - 2] == ']') {
        id = strtol(p->at + 2, NULL, 10);
    } else {
        p->text.length = 0;
        om_bytes_add(&p->text, p->at, length);
        id = find_token(p);
    }
    if (id < 0 || (size_t)id >= p->tokenizer->vocab.size)
        return refuse(p, OMNI_ERROR_ARGUMENT, "the tokenizer has no such token");
    p->at += length;
    return om_node_of(p->g, OM_NODE_TOKEN, (int32_t)id, inverted, 0);
}

static om_expr read_mark(parser *p)
{
    om_expr literal = read_literal(p);
    int32_t id = find_token(p);
    return id >= 0 && p->tokenizer->vocab.tokens[id].flags & OM_TOKEN_CONTROL
               ? om_node_of(p->g, OM_NODE_TOKEN, id, false, 0)
               : literal;
}

static om_expr read_without(parser *p)
{
    om_grammar *g = p->g;
    size_t mark = g->top;
    do
        om_push(g, read_literal(p));
    while (!g->status && *past_space(p->at) == '"');
    om_expr unwanted = om_choice(g, mark);
    om_expr bytes = om_repeat(g, om_byte_range(g, 0, 255), 0, OM_UNBOUNDED);
    om_expr text = om_repeat(g, om_char_range(g, 0, OM_LAST_CHAR, OM_AS_UTF8), 0, OM_UNBOUNDED);
    return om_except(g, text, OM_THEN(g, bytes, unwanted, bytes));
}

/* JSON has no parenthesis outside its strings. */
static om_expr read_json(parser *p)
{
    const char *start = p->at;
    for (bool quoted = false; *p->at && (quoted || *p->at != ')'); p->at++) {
        quoted ^= *p->at == '"';
        p->at += p->at[0] == '\\' && p->at[1];
    }
    return om_compile_schema(p->g, start, p->at - start);
}

/* ---- Structure ---- */

static om_expr read_choice(parser *p);

static om_expr read_term(parser *p)
{
    size_t length = name_length(p->at);
    if (length) {
        const om_pair *entry = find_rule(p, p->at, length);
        p->at += length;
        return entry ? entry->result : OM_NOTHING;
    }
    if (*p->at == '"')
        return read_literal(p);
    if (*p->at == '<' || *p->at == '!')
        return read_token(p);
    if (p->given && take(p, "@given"))
        return *p->given;
    if (take(p, "["))
        return read_brackets(p);
    if (take(p, "."))
        return om_char_range(p->g, 0, OM_LAST_CHAR, OM_AS_UTF8);
    if (p->g->depth >= OM_MAX_NESTING)
        return refuse(p, OMNI_ERROR_LIMIT, OM_NESTED_TOO_DEEP);
    p->g->depth++;
    om_expr e = take(p, "(")           ? read_choice(p)
                : take(p, "@json(")    ? read_json(p)
                : take(p, "@mark(")    ? read_mark(p)
                : take(p, "@without(") ? read_without(p)
                                       : refuse(p, OMNI_ERROR_ARGUMENT, "expected a term");
    p->g->depth--;
    expect(p, ")", "expected )");
    return e;
}

/* A rule runs until the next one starts, wherever its lines break. */
static bool at_sequence_end(parser *p)
{
    p->at = past_space(p->at);
    return p->g->status || !*p->at || *p->at == '|' || *p->at == ')' ||
           strncmp(past_space(p->at + name_length(p->at)), "::=", 3) == 0;
}

static om_expr read_choice(parser *p)
{
    om_grammar *g = p->g;
    size_t choices = g->top;
    do {
        size_t terms = g->top;
        while (!at_sequence_end(p)) {
            om_expr e = read_term(p);
            for (int32_t min, max; p->at = past_space(p->at), om_read_counts(&p->at, &min, &max);)
                e = min > max ? refuse(p, OMNI_ERROR_ARGUMENT, "a bad count ends")
                              : om_repeat(g, e, min, max);
            om_push(g, e);
        }
        om_push(g, om_sequence(g, terms));
    } while (take(p, "|"));
    return om_choice(g, choices);
}

static void read_rule(parser *p)
{
    size_t length = name_length(p->at);
    om_pair *entry = length ? find_rule(p, p->at, length) : NULL;
    if (!entry || entry->detail) {
        refuse(p, OMNI_ERROR_ARGUMENT, entry ? "a rule is defined twice" : "expected a rule's name");
        return;
    }
    entry->detail = true;
    om_expr rule = entry->result;
    p->at += length;
    expect(p, "::=", "expected ::=");
    om_rule_define(p->g, rule, read_choice(p));
}

om_expr om_compile_gbnf(om_grammar *g, const char *source, const omni_tokenizer *tokenizer,
                        const om_expr *given)
{
    parser p = {
        .g = g, .tokenizer = tokenizer, .given = given, .source = source, .at = past_space(source)};
    const om_pair *entry = find_rule(&p, "root", strlen("root"));
    om_expr root = entry ? entry->result : OM_NOTHING;
    while (*p.at && !g->status)
        read_rule(&p);
    for (size_t i = 0; !g->status && i < p.names.capacity; i++) {
        entry = &p.names.slots[i];
        if (entry->key && !entry->detail)
            root = om_refuse(g, OMNI_ERROR_ARGUMENT, "the rule \"%.80s\" is not defined",
                             g->rules[g->nodes[entry->result].a].name);
    }
    om_pairs_free(&p.names);
    om_bytes_free(&p.text);
    return root;
}

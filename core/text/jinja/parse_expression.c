/* Expressions, with Jinja's precedence. */
#include "text/jinja/eval.h"

enum { LEVEL_OR, LEVEL_AND, LEVEL_COMPARE, LEVEL_SUM, LEVEL_TILDE, LEVEL_PRODUCT, LEVEL_POWER };

static const struct {
    const char *word;
    int level;
} operators[] = {
    [OP_OR] = {"or", LEVEL_OR},
    [OP_AND] = {"and", LEVEL_AND},
    [OP_EQUAL] = {"==", LEVEL_COMPARE},
    [OP_UNEQUAL] = {"!=", LEVEL_COMPARE},
    [OP_LESS] = {"<", LEVEL_COMPARE},
    [OP_AT_MOST] = {"<=", LEVEL_COMPARE},
    [OP_MORE] = {">", LEVEL_COMPARE},
    [OP_AT_LEAST] = {">=", LEVEL_COMPARE},
    [OP_IN] = {"in", LEVEL_COMPARE},
    [OP_NOT_IN] = {"not", LEVEL_COMPARE},
    [OP_ADD] = {"+", LEVEL_SUM},
    [OP_SUBTRACT] = {"-", LEVEL_SUM},
    [OP_CONCATENATE] = {"~", LEVEL_TILDE},
    [OP_MULTIPLY] = {"*", LEVEL_PRODUCT},
    [OP_DIVIDE] = {"/", LEVEL_PRODUCT},
    [OP_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
    [OP_MODULO] = {"%", LEVEL_PRODUCT},
    [OP_POWER] = {"**", LEVEL_POWER},
};

node *parser_node(parser *p, node_kind kind, node *subject)
{
    p->j->at = p->token->at;
    jinja_descend(p->j);
    node *made = jinja_alloc(p->j, 1, sizeof *made);
    made->kind = kind;
    made->at = p->token->at;
    made->subject = subject;
    return made;
}

bool parser_sees(const parser *p, const char *word)
{
    return p->token->kind >= T_NAME && is_text(p->token->value, word);
}

bool parser_accept(parser *p, const char *word)
{
    if (!parser_sees(p, word))
        return false;
    p->token = p->token->next;
    return true;
}

void parser_expected(parser *p, const char *what)
{
    const token *t = p->token;
    p->j->at = t->at;
    if (t->kind >= T_NAME)
        jinja_fail(p->j, "expected %s, found '%.*s'", what, (int)t->value.length, t->value.text);
    jinja_fail(p->j, "expected %s, found %s", what,
               t->kind == T_END ? "the end" : jinja_kind_name(t->value));
}

void parser_expect(parser *p, const char *word)
{
    if (!parser_accept(p, word))
        parser_expected(p, jinja_printf(p->j, "'%s'", word).text);
}

value parser_name(parser *p)
{
    if (p->token->kind != T_NAME)
        parser_expected(p, "a name");
    value name = p->token->value;
    p->token = p->token->next;
    return name;
}

static node *constant(parser *p, value v)
{
    node *made = parser_node(p, N_CONSTANT, NULL);
    made->value = v;
    return made;
}

/* A list of constants is built once, so that a loop that tests `x in [...]` allocates nothing. */
static node *fold(parser *p, node *list)
{
    for (const node *item = list->list; item; item = item->next)
        if (item->kind != N_CONSTANT)
            return list;
    list->value = jinja_eval(p->j, NULL, list);
    list->kind = N_CONSTANT;
    return list;
}

/* Whether another item comes before `close`, taking the comma or the bracket. */
static bool more_items(parser *p, const node *first, const char *close)
{
    if (first && !parser_accept(p, ",")) {
        parser_expect(p, close);
        return false;
    }
    return !parser_accept(p, close);
}

static node *parse_collection(parser *p, node_kind kind, const char *close)
{
    node *made = parser_node(p, kind, NULL);
    for (node **tail = &made->list; more_items(p, made->list, close); tail = &(*tail)->next) {
        *tail = parse_expression(p);
        if (kind == N_DICT) {
            parser_expect(p, ":");
            tail = &(*tail)->next;
            *tail = parse_expression(p);
        }
    }
    return kind == N_DICT ? made : fold(p, made);
}

static node *parse_word(parser *p)
{
    node *made = constant(p, NONE);
    value name = parser_name(p);
    if (is_text(name, "true") || is_text(name, "True"))
        made->value = BOOLEAN(true);
    else if (is_text(name, "false") || is_text(name, "False"))
        made->value = BOOLEAN(false);
    else if (!is_text(name, "none") && !is_text(name, "None")) {
        made->kind = N_NAME;
        made->value = name;
        p->uses |= (is_text(name, "varargs") ? USES_VARARGS : 0) |
                   (is_text(name, "kwargs") ? USES_KWARGS : 0) |
                   (is_text(name, "caller") ? USES_CALLER : 0);
    }
    return made;
}

static node *parse_constant(parser *p)
{
    node *made = constant(p, p->token->value);
    p->token = p->token->next;
    while (made->value.kind == V_STRING && p->token->kind == T_CONSTANT &&
           p->token->value.kind == V_STRING) {
        jinja_append(p->j, &made->value, p->token->value);
        p->token = p->token->next;
    }
    return made;
}

static node *parse_primary(parser *p)
{
    if (p->token->kind == T_NAME)
        return parse_word(p);
    if (p->token->kind == T_CONSTANT)
        return parse_constant(p);
    if (parser_accept(p, "["))
        return parse_collection(p, N_LIST, "]");
    if (parser_accept(p, "{"))
        return parse_collection(p, N_DICT, "}");
    if (!parser_accept(p, "("))
        parser_expected(p, "an expression");
    node *inner = parser_sees(p, ")") ? parser_node(p, N_TUPLE, NULL) : parse_tuple(p, true);
    parser_expect(p, ")");
    return inner;
}

static node *parse_argument(parser *p)
{
    node *made;
    if (parser_sees(p, "*") || parser_sees(p, "**")) {
        made = parser_node(p, N_SPREAD, NULL);
        made->flags = parser_sees(p, "**");
    } else if (p->token->kind == T_NAME && p->token->next->kind == T_SYMBOL &&
               is_text(p->token->next->value, "=")) {
        made = parser_node(p, N_NAMED, NULL);
        made->value = parser_name(p);
    } else
        return parse_expression(p);
    p->token = p->token->next;
    made->subject = parse_expression(p);
    return made;
}

/* The arguments in brackets, if any come next. */
static node *parse_arguments(parser *p, node *callee)
{
    if (!parser_accept(p, "("))
        return callee;
    bool named = false;
    for (node **tail = &callee->list; more_items(p, callee->list, ")"); tail = &(*tail)->next) {
        *tail = parse_argument(p);
        bool has_name = (*tail)->kind == N_NAMED || ((*tail)->kind == N_SPREAD && (*tail)->flags);
        if (named && !has_name)
            jinja_fail(p->j, "an argument without a name follows one with a name");
        named = has_name;
    }
    return callee;
}

static node *parse_bound(parser *p)
{
    return parser_sees(p, ":") || parser_sees(p, "]") ? constant(p, NONE) : parse_expression(p);
}

static node *parse_subscript(parser *p, node *subject)
{
    node *made = parser_node(p, N_ITEM, subject);
    made->list = parser_sees(p, ":") ? constant(p, NONE) : parse_expression(p);
    if (parser_accept(p, ":")) {
        made->kind = N_SLICE;
        made->list->next = parse_bound(p);
        made->list->next->next = parser_accept(p, ":") ? parse_bound(p) : constant(p, NONE);
    }
    parser_expect(p, "]");
    return made;
}

static node *parse_member(parser *p, node *subject)
{
    bool index = p->token->kind == T_CONSTANT && p->token->value.kind == V_INT;
    node *made = parser_node(p, index ? N_ITEM : N_ATTRIBUTE, subject);
    if (index)
        made->list = parse_constant(p);
    else
        made->value = parser_name(p);
    return made;
}

static node *parse_postfix(parser *p, node *subject)
{
    for (;;) {
        if (parser_accept(p, "."))
            subject = parse_member(p, subject);
        else if (parser_accept(p, "["))
            subject = parse_subscript(p, subject);
        else if (parser_sees(p, "("))
            subject = parse_arguments(p, parser_node(p, N_CALL, subject));
        else
            return subject;
    }
}

node *parse_filter(parser *p, node *subject)
{
    node *made = parser_node(p, N_FILTER, subject);
    made->value = parser_name(p);
    made->builtin = jinja_filter(made->value);
    return parse_arguments(p, made);
}

static node *parse_test(parser *p, node *subject)
{
    bool negated = parser_accept(p, "not");
    node *made = parser_node(p, N_TEST, subject);
    made->value = parser_name(p);
    made->builtin = jinja_test(made->value);
    bool bare = p->token->kind == T_CONSTANT || parser_sees(p, "[") || parser_sees(p, "{") ||
                (p->token->kind == T_NAME && !parser_sees(p, "else") && !parser_sees(p, "or") &&
                 !parser_sees(p, "and"));
    if (bare)
        made->list = parse_postfix(p, parse_primary(p));
    else
        parse_arguments(p, made);
    return negated ? parser_node(p, N_NOT, made) : made;
}

static node *parse_signed(parser *p)
{
    if (!parser_sees(p, "-") && !parser_sees(p, "+"))
        return parse_postfix(p, parse_primary(p));
    node *made = parser_node(p, N_SIGN, NULL);
    made->flags = parser_sees(p, "-") ? OP_SUBTRACT : OP_ADD;
    p->token = p->token->next;
    made->subject = parse_signed(p);
    return made;
}

static node *parse_filtered(parser *p)
{
    for (node *subject = parse_signed(p);;) {
        if (parser_accept(p, "|"))
            subject = parse_filter(p, subject);
        else if (parser_accept(p, "is"))
            subject = parse_test(p, subject);
        else if (parser_sees(p, "("))
            subject = parse_arguments(p, parser_node(p, N_CALL, subject));
        else
            return subject;
    }
}

static int next_operation(const parser *p)
{
    for (int op = 0; op < (int)OM_COUNT(operators); op++)
        if (parser_sees(p, operators[op].word))
            return op;
    return -1;
}

/* Operators of `least` precedence or more. Those of one level form a flat chain, so that a long sum
 * needs no deep stack. */
static node *parse_operators(parser *p, int least)
{
    p->j->at = p->token->at;
    jinja_descend(p->j);
    node *left = least <= LEVEL_COMPARE && parser_accept(p, "not")
                     ? parser_node(p, N_NOT, parse_operators(p, LEVEL_COMPARE))
                     : parse_filtered(p);
    for (int op = next_operation(p); op >= 0 && operators[op].level >= least;) {
        int level = operators[op].level;
        left = parser_node(p, N_CHAIN, left);
        for (node **tail = &left->list; op >= 0 && operators[op].level == level;) {
            *tail = parser_node(p, N_OPERAND, NULL);
            (*tail)->flags = op;
            p->token = p->token->next;
            if (op == OP_NOT_IN)
                parser_expect(p, "in");
            (*tail)->subject = parse_operators(p, level + 1);
            tail = &(*tail)->next;
            op = next_operation(p);
        }
    }
    return left;
}

node *parse_expression(parser *p)
{
    node *made = parse_operators(p, LEVEL_OR);
    while (parser_accept(p, "if")) {
        node *choice = parser_node(p, N_CHOICE, NULL);
        choice->body = made;
        choice->subject = parse_operators(p, LEVEL_OR);
        choice->other = parser_accept(p, "else") ? parse_expression(p) : NULL;
        made = choice;
    }
    return made;
}

node *parse_tuple(parser *p, bool choices)
{
    node *first = choices ? parse_expression(p) : parse_operators(p, LEVEL_OR);
    if (!parser_sees(p, ","))
        return first;
    node *tuple = parser_node(p, N_TUPLE, NULL);
    tuple->list = first;
    for (node *last = first; parser_accept(p, ","); last = last->next) {
        if (parser_sees(p, ")") || parser_sees(p, "}}") || parser_sees(p, "%}"))
            break;
        last->next = choices ? parse_expression(p) : parse_operators(p, LEVEL_OR);
    }
    return fold(p, tuple);
}

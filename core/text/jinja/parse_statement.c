/* Tags and the text between them. Each parse_TAG starts after the tag's name and stops before the
 * "%}" of its last tag. */
#include "text/jinja/syntax.h"

static node *parse_statements(parser *p);

/* The rest of an opening tag, and what follows up to the name of the tag that ends or divides it. */
static node *parse_body(parser *p)
{
    parser_accept(p, ":");
    parser_expect(p, "%}");
    node *body = parse_statements(p);
    parser_accept(p, "{%");
    return body;
}

/* A body that break and continue cannot leave. */
static node *parse_closed_body(parser *p, const char *end)
{
    bool in_loop = p->in_loop;
    p->in_loop = false;
    node *body = parse_body(p);
    p->in_loop = in_loop;
    parser_expect(p, end);
    return body;
}

static node *parse_target(parser *p);

static node *parse_one_target(parser *p)
{
    node *made = parser_node(p, N_NAME, NULL);
    if (parser_accept(p, "(")) {
        made = parse_target(p);
        parser_expect(p, ")");
        return made;
    }
    made->value = parser_name(p);
    if (parser_accept(p, ".")) {
        made = parser_node(p, N_ATTRIBUTE, made);
        made->value = parser_name(p);
    }
    return made;
}

static node *parse_target(parser *p)
{
    node *first = parse_one_target(p);
    if (!parser_sees(p, ","))
        return first;
    node *tuple = parser_node(p, N_TUPLE, NULL);
    tuple->list = first;
    for (node *last = first; parser_accept(p, ",") && !parser_sees(p, ")"); last = last->next)
        last->next = parse_one_target(p);
    return tuple;
}

static node *parse_if(parser *p)
{
    node *first = NULL, **tail = &first;
    do {
        node *branch = *tail = parser_node(p, N_IF, NULL);
        branch->subject = parse_tuple(p, false);
        branch->body = parse_body(p);
        tail = &branch->other;
    } while (parser_accept(p, "elif"));
    if (parser_accept(p, "else"))
        *tail = parse_body(p);
    parser_expect(p, "endif");
    return first;
}

static node *parse_for(parser *p)
{
    node *made = parser_node(p, N_FOR, NULL);
    made->target = parse_target(p);
    parser_expect(p, "in");
    made->subject = parse_tuple(p, false);
    made->list = parser_accept(p, "if") ? parse_expression(p) : NULL;
    made->flags = parser_accept(p, "recursive");
    bool in_loop = p->in_loop;
    p->in_loop = true;
    made->body = parse_body(p);
    p->in_loop = in_loop;
    made->other = parser_accept(p, "else") ? parse_body(p) : NULL;
    parser_expect(p, "endfor");
    return made;
}

/* A body's text, through the filters that the opening tag names. */
static node *parse_capture(parser *p, bool filtered, const char *end)
{
    node *capture = parser_node(p, N_CAPTURE, NULL), *result = capture;
    for (; filtered; filtered = parser_accept(p, "|"))
        result = parse_filter(p, result);
    capture->body = parse_closed_body(p, end);
    return result;
}

static node *parse_set(parser *p)
{
    node *made = parser_node(p, N_SET, NULL);
    made->target = parse_target(p);
    made->subject = parser_accept(p, "=") ? parse_tuple(p, true)
                                          : parse_capture(p, parser_accept(p, "|"), "endset");
    return made;
}

static node *parse_filter_block(parser *p)
{
    return parser_node(p, N_PRINT, parse_capture(p, true, "endfilter"));
}

/* It marks the assistant's text for training, and changes nothing in the output. */
static node *parse_generation(parser *p)
{
    return parser_node(p, N_PRINT, parse_capture(p, false, "endgeneration"));
}

static node *parse_with(parser *p)
{
    node *made = parser_node(p, N_WITH, NULL);
    for (node **tail = &made->list; !parser_sees(p, "%}"); tail = &(*tail)->next) {
        if (made->list)
            parser_expect(p, ",");
        *tail = parser_node(p, N_SET, NULL);
        (*tail)->target = parse_target(p);
        parser_expect(p, "=");
        (*tail)->subject = parse_expression(p);
    }
    made->body = parse_body(p);
    parser_expect(p, "endwith");
    return made;
}

static void parse_parameters(parser *p, node *macro)
{
    parser_expect(p, "(");
    for (node **tail = &macro->list; !parser_accept(p, ")"); tail = &(*tail)->next) {
        if (macro->list)
            parser_expect(p, ",");
        *tail = parser_node(p, N_NAMED, NULL);
        (*tail)->value = parser_name(p);
        (*tail)->subject = parser_accept(p, "=") ? parse_expression(p) : NULL;
    }
}

static void parse_macro_body(parser *p, node *macro, const char *end)
{
    int outer = p->uses;
    p->uses = 0;
    macro->body = parse_closed_body(p, end);
    macro->flags = p->uses;
    p->uses |= outer;
}

static node *parse_macro(parser *p)
{
    node *macro = parser_node(p, N_MACRO, NULL), *set = parser_node(p, N_SET, macro);
    set->target = parser_node(p, N_NAME, NULL);
    set->target->value = macro->value = parser_name(p);
    parse_parameters(p, macro);
    parse_macro_body(p, macro, "endmacro");
    return set;
}

/* The body becomes a macro, passed as the argument "caller". */
static node *parse_call(parser *p)
{
    node *macro = parser_node(p, N_MACRO, NULL), *argument = parser_node(p, N_NAMED, macro);
    argument->value = macro->value = TEXT("caller");
    if (parser_sees(p, "("))
        parse_parameters(p, macro);
    node *call = parse_expression(p), **tail = &call->list;
    if (call->kind != N_CALL)
        parser_expected(p, "a call");
    while (*tail)
        tail = &(*tail)->next;
    *tail = argument;
    parse_macro_body(p, macro, "endcall");
    return parser_node(p, N_PRINT, call);
}

static node *parse_tag(parser *p)
{
    static const struct {
        const char *name;
        node *(*parse)(parser *p);
    } tags[] = {{"if", parse_if},       {"for", parse_for},
                {"set", parse_set},     {"with", parse_with},
                {"macro", parse_macro}, {"filter", parse_filter_block},
                {"call", parse_call},   {"generation", parse_generation}};
    for (size_t i = 0; i < OM_COUNT(tags); i++)
        if (parser_accept(p, tags[i].name))
            return tags[i].parse(p);
    node *jump = parser_node(p, parser_sees(p, "break") ? N_BREAK : N_CONTINUE, NULL);
    value name = parser_name(p);
    if (!is_text(name, "break") && !is_text(name, "continue"))
        jinja_fail(p->j, "the tag '%.*s' is not supported", (int)name.length, name.text);
    if (!p->in_loop)
        jinja_fail(p->j, "'%.*s' is outside a loop", (int)name.length, name.text);
    return jump;
}

static bool sees_end(const parser *p)
{
    const token *name = p->token->next;
    if (!parser_sees(p, "{%") || name->kind != T_NAME)
        return p->token->kind == T_END;
    return is_text(name->value, "else") || is_text(name->value, "elif") ||
           is_text(jinja_part(name->value, 0, OM_MIN(name->value.length, 3)), "end");
}

static node *parse_statements(parser *p)
{
    node *first = NULL;
    for (node **tail = &first; !sees_end(p); tail = &(*tail)->next) {
        if (parser_accept(p, "{%")) {
            *tail = parse_tag(p);
            parser_expect(p, "%}");
        } else if (parser_accept(p, "{{")) {
            *tail = parser_node(p, N_PRINT, NULL);
            (*tail)->subject = parse_tuple(p, true);
            parser_expect(p, "}}");
        } else {
            *tail = parser_node(p, N_PRINT, parser_node(p, N_CONSTANT, NULL));
            (*tail)->subject->value = p->token->value;
            p->token = p->token->next;
        }
    }
    return first;
}

node *jinja_parse(jinja *j, const token *tokens)
{
    parser p = {.j = j, .token = tokens};
    node *body = parse_statements(&p);
    if (parser_accept(&p, "{%"))
        parser_expected(&p, "a tag that opens a block");
    return body;
}

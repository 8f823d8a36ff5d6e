/* Derivatives, and the intersections and differences whose emptiness only derivatives can show. */
#include "grammar/expr.h"

#include <string.h>

/* BOTH or EXCEPT, which may turn out to match nothing. */
static om_expr combine(om_grammar *g, om_node_kind kind, om_expr a, om_expr b)
{
    bool both = kind == OM_NODE_BOTH;
    bool nullable = g->nodes[a].nullable && g->nodes[b].nullable == both;
    if (a == b)
        return both ? a : OM_NOTHING;
    if (b == OM_NOTHING)
        return both ? OM_NOTHING : a;
    if (a <= OM_EMPTY || (both && b == OM_EMPTY))
        return nullable ? OM_EMPTY : OM_NOTHING;
    size_t count = g->count;
    om_expr e = om_node_of(g, kind, a, b, 0);
    om_node *node = &g->nodes[e];
    if (g->count > count) {
        node->nullable = node->proven = nullable;
        for (int i = 0; i < 4; i++)
            node->first[i] = g->nodes[a].first[i] & (both ? g->nodes[b].first[i] : UINT64_MAX);
    }
    return om_is_live(node) ? e : OM_NOTHING;
}

static om_expr derive_sides(om_grammar *g, om_expr e, int32_t symbol)
{
    om_expr a = om_derive(g, g->nodes[e].a, symbol);
    return a ? combine(g, g->nodes[e].kind, a, om_derive(g, g->nodes[e].b, symbol)) : OM_NOTHING;
}

static bool is_proven(const om_node *node)
{
    return node->proven || (node->kind != OM_NODE_BOTH && node->kind != OM_NODE_EXCEPT);
}

/* Queues what follows the entry at `at`, each with that place. True if one is known to match. */
static bool explore(om_grammar *g, size_t at, uint32_t visit)
{
    om_expr e = g->stack[at];
    for (int byte = 0; byte < 256; byte++) {
        if (!g->edges[byte] || !om_starts_with(&g->nodes[e], byte))
            continue;
        om_spend(g, 1);
        om_expr next = derive_sides(g, e, byte);
        if (next == OM_NOTHING || g->nodes[next].visit == visit)
            continue;
        if (is_proven(&g->nodes[next]))
            return true;
        g->nodes[next].visit = visit;
        om_push(g, next);
        om_push(g, (int32_t)at);
    }
    return false;
}

/* Gives `e` if a breadth-first search finds a text that it matches, so that output has no dead end.
 */
static om_expr settle(om_grammar *g, om_expr e)
{
    if (is_proven(&g->nodes[e]))
        return e;
    size_t mark = g->top, at = mark;
    uint32_t visit = g->nodes[e].visit = ++g->visit;
    om_push(g, e);
    om_push(g, -1);
    bool found = false;
    for (; !found && at < g->top && om_descend(g); g->depth--) {
        found = explore(g, at, visit);
        at += found ? 0 : 2;
    }
    for (int32_t i = (int32_t)at; found && !g->status && i >= 0; i = g->stack[i + 1])
        g->nodes[g->stack[i]].proven = true;
    for (size_t i = mark; !found && !g->status && i < g->top; i += 2)
        memset(g->nodes[g->stack[i]].first, 0, sizeof g->nodes->first);
    g->top = mark;
    return found && !g->status ? e : OM_NOTHING;
}

om_expr om_both(om_grammar *g, om_expr a, om_expr b)
{
    return settle(g, combine(g, OM_NODE_BOTH, a, b));
}

om_expr om_except(om_grammar *g, om_expr a, om_expr b)
{
    return settle(g, combine(g, OM_NODE_EXCEPT, a, b));
}

static om_expr derive_choice(om_grammar *g, om_expr e, int32_t symbol)
{
    size_t mark = g->top;
    for (; g->nodes[e].kind == OM_NODE_EITHER; e = g->nodes[e].b)
        om_push(g, om_derive(g, g->nodes[e].a, symbol));
    om_push(g, om_derive(g, e, symbol));
    return om_choice(g, mark);
}

static om_expr derive_anew(om_grammar *g, om_expr e, int32_t symbol)
{
    int32_t a = g->nodes[e].a, b = g->nodes[e].b, c = g->nodes[e].c;
    switch (g->nodes[e].kind) {
    case OM_NODE_TOKEN:
        if (symbol >= OM_FIRST_CONTROL)
            return symbol == OM_FIRST_CONTROL + a && !b ? OM_EMPTY : OM_NOTHING;
        return (symbol == OM_FIRST_TOKEN + a) != b ? OM_EMPTY : OM_NOTHING;
    case OM_NODE_REMAINDER:
        return symbol < '0' ? e : om_node_of(g, OM_NODE_REMAINDER, a, (b * 10 + symbol - '0') % a, 0);
    case OM_NODE_THEN: {
        om_expr within = om_then(g, om_derive(g, a, symbol), b);
        return g->nodes[a].nullable ? om_either(g, within, om_derive(g, b, symbol)) : within;
    }
    case OM_NODE_EITHER:
        return derive_choice(g, e, symbol);
    case OM_NODE_REPEAT: {
        om_expr rest = om_repeat(g, a, b - (b > 0), c - (c != OM_UNBOUNDED));
        return om_then(g, om_derive(g, a, symbol), rest);
    }
    case OM_NODE_RULE:
        return om_derive(g, g->rules[a].body, symbol);
    default:
        return settle(g, derive_sides(g, e, symbol));
    }
}

om_expr om_derive(om_grammar *g, om_expr e, int32_t symbol)
{
    const om_node *node = &g->nodes[e];
    if (symbol < OM_FIRST_TOKEN ? !om_starts_with(node, symbol) : !node->token_first)
        return OM_NOTHING;
    if (node->kind == OM_NODE_BYTES)
        return OM_EMPTY;
    if (node->kind == OM_NODE_THEN && g->nodes[node->a].kind == OM_NODE_BYTES)
        return node->b;
    const om_pair *known = om_pairs_find(&g->derivatives, e, symbol);
    if (known)
        return known->result;
    if (!om_descend(g))
        return OM_NOTHING;
    om_expr next = derive_anew(g, e, symbol);
    g->depth--;
    om_pair *entry = g->status ? NULL : om_pairs_add(&g->derivatives, e, symbol);
    return entry ? entry->result = next : om_refuse_memory(g);
}

om_expr om_derive_text(om_grammar *g, om_expr e, const char *text, size_t length)
{
    for (size_t i = 0; e && i < length; i++)
        e = om_derive(g, e, (uint8_t)text[i]);
    return e;
}

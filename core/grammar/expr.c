/* Making expressions, in a normal form that keeps the number of states small. */
#include "grammar/expr.h"

#include <stdlib.h>
#include <string.h>

bool om_grow(om_grammar *g, void *array, size_t *capacity, size_t count, size_t size)
{
    if (!g->status && count > *capacity && !om_reserve(array, capacity, count, size))
        g->status = om_no_memory(g->error);
    return !g->status;
}

bool om_spend(om_grammar *g, size_t steps)
{
    g->work += steps;
    if (g->work > OM_MAX_WORK)
        return om_refuse(g, OMNI_ERROR_LIMIT, "too complex: past the limit of %d steps", OM_MAX_WORK);
    return !g->status;
}

bool om_descend(om_grammar *g)
{
    if (!om_spend(g, 1))
        return false;
    if (g->depth == OM_MAX_RECURSION)
        return om_refuse(g, OMNI_ERROR_LIMIT, "too complex: past the limit of %d levels",
                         OM_MAX_RECURSION);
    g->depth++;
    return true;
}

omni_status om_grammar_init(om_grammar *g, omni_error **error)
{
    g->error = error;
    if (om_grow(g, &g->nodes, &g->capacity, 2, sizeof *g->nodes)) {
        g->nodes[g->count++] = (om_node){0};
        g->nodes[g->count++] = (om_node){.nullable = true};
    }
    g->edges[0] = true;
    return g->status;
}

void om_grammar_free(om_grammar *g)
{
    for (size_t i = 0; i < g->rule_count; i++)
        om_free(g->rules[i].name);
    om_free(g->rules);
    om_free(g->nodes);
    om_free(g->slots);
    om_free(g->stack);
    om_free(g->table);
    om_pairs_free(&g->derivatives);
}

/* ---- Nodes ---- */

static om_expr *slot_of(const om_grammar *g, int32_t kind, int32_t a, int32_t b, int32_t c)
{
    uint64_t key = om_pair_key(a, b) * 0xff51afd7ed558ccdU + om_pair_key(kind, c);
    for (size_t at = om_pair_hash(key);; at++) {
        om_expr *slot = &g->slots[at & (g->slot_count - 1)];
        const om_node *node = &g->nodes[*slot];
        if (!*slot || (node->kind == kind && node->a == a && node->b == b && node->c == c))
            return slot;
    }
}

void om_rehash(om_grammar *g)
{
    for (size_t i = 0; i < g->slot_count; i++)
        g->slots[i] = 0;
    for (om_expr e = OM_EMPTY + 1; (size_t)e < g->count; e++)
        *slot_of(g, g->nodes[e].kind, g->nodes[e].a, g->nodes[e].b, g->nodes[e].c) = e;
}

static void add_starts(om_node *to, const om_node *from)
{
    for (int i = 0; i < 4; i++)
        to->first[i] |= from->first[i];
    to->token_first |= from->token_first;
}

static void add_bytes(om_node *to, int low, int high)
{
    for (int byte = low; byte <= high; byte++)
        to->first[byte / 64] |= (uint64_t)1 << byte % 64;
}

bool om_describe(om_grammar *g, om_expr e)
{
    om_node *all = g->nodes, *node = &all[e], before = *node;
    int32_t a = node->a, b = node->b;
    switch (node->kind) {
    case OM_NODE_BYTES:
        add_bytes(node, a, b);
        break;
    case OM_NODE_TOKEN:
        node->token_first = true;
        break;
    case OM_NODE_REMAINDER:
        add_bytes(node, '-', '.');
        add_bytes(node, '0', '9');
        node->nullable = !b;
        break;
    case OM_NODE_THEN:
        if (om_is_live(&all[b]))
            add_starts(node, &all[a]);
        if (all[a].nullable)
            add_starts(node, &all[b]);
        node->nullable = all[a].nullable && all[b].nullable;
        break;
    case OM_NODE_EITHER:
        add_starts(node, &all[a]);
        add_starts(node, &all[b]);
        node->nullable = all[a].nullable || all[b].nullable;
        break;
    case OM_NODE_REPEAT:
        add_starts(node, &all[a]);
        node->nullable = !b || all[a].nullable;
        break;
    case OM_NODE_RULE:
        add_starts(node, &all[g->rules[a].body]);
        node->nullable = all[g->rules[a].body].nullable;
        break;
    default: /* derive.c describes BOTH and EXCEPT */
        break;
    }
    return node->nullable != before.nullable || node->token_first != before.token_first ||
           memcmp(node->first, before.first, sizeof before.first) != 0;
}

om_expr om_node_of(om_grammar *g, om_node_kind kind, int32_t a, int32_t b, int32_t c)
{
    if (!om_spend(g, 1) || !om_grow(g, &g->nodes, &g->capacity, g->count + 1, sizeof *g->nodes))
        return OM_NOTHING;
    if (g->count * 2 > g->slot_count) {
        size_t count = OM_MAX(g->slot_count * 2, 1024);
        om_expr *slots = om_realloc(g->slots, count, sizeof *slots);
        if (!slots)
            return om_refuse_memory(g);
        g->slots = slots;
        g->slot_count = count;
        om_rehash(g);
    }
    om_expr *slot = slot_of(g, kind, a, b, c);
    if (*slot)
        return *slot;
    if (g->count == OM_MAX_NODES)
        return om_refuse(g, OMNI_ERROR_LIMIT, "too complex: past the limit of %d nodes",
                         OM_MAX_NODES);
    *slot = (om_expr)g->count++;
    g->nodes[*slot] = (om_node){.kind = kind, .a = a, .b = b, .c = c};
    om_describe(g, *slot);
    return *slot;
}

/* ---- Bytes and repetition ---- */

om_expr om_byte_range(om_grammar *g, int low, int high)
{
    if (low > high)
        return OM_NOTHING;
    g->edges[low] = g->edges[high + 1] = true;
    return om_node_of(g, OM_NODE_BYTES, low, high, 0);
}

om_expr om_literal(om_grammar *g, const char *text, size_t length)
{
    om_expr e = OM_EMPTY;
    while (length--)
        e = om_then(g, om_byte_range(g, (uint8_t)text[length], (uint8_t)text[length]), e);
    return e;
}

om_expr om_word(om_grammar *g, const char *text)
{
    return om_literal(g, text, strlen(text));
}

om_expr om_repeat(om_grammar *g, om_expr e, int32_t min, int32_t max)
{
    if (min > max || (e == OM_NOTHING && min))
        return OM_NOTHING;
    if (!max || e <= OM_EMPTY)
        return OM_EMPTY;
    if (max == 1)
        return min ? e : om_either(g, e, OM_EMPTY);
    return om_node_of(g, OM_NODE_REPEAT, e, min, max);
}

om_expr om_multiple(om_grammar *g, int32_t divisor)
{
    for (int byte = '-'; byte <= '9' + 1; byte++)
        g->edges[byte] = true;
    return om_node_of(g, OM_NODE_REMAINDER, divisor, 0, 0);
}

/* ---- Sequences and choices ---- */

void om_push(om_grammar *g, int32_t value)
{
    if (om_grow(g, &g->stack, &g->stack_capacity, g->top + 1, sizeof value))
        g->stack[g->top++] = value;
}

/* Pushes the operands of a chain of nodes of one kind. */
static void push_chain(om_grammar *g, om_expr e, om_node_kind kind)
{
    for (; g->nodes[e].kind == (int32_t)kind && om_spend(g, kind == OM_NODE_EITHER);
         e = g->nodes[e].b)
        om_push(g, g->nodes[e].a);
    om_push(g, e);
}

om_expr om_then(om_grammar *g, om_expr a, om_expr b)
{
    if (a == OM_NOTHING || b == OM_NOTHING)
        return OM_NOTHING;
    if (a == OM_EMPTY || b == OM_EMPTY)
        return a == OM_EMPTY ? b : a;
    size_t mark = g->top;
    push_chain(g, a, OM_NODE_THEN);
    while (g->top > mark)
        b = om_node_of(g, OM_NODE_THEN, g->stack[--g->top], b, 0);
    return g->status ? OM_NOTHING : b;
}

om_expr om_sequence(om_grammar *g, size_t mark)
{
    om_expr e = OM_EMPTY;
    while (g->top > mark)
        e = om_then(g, g->stack[--g->top], e);
    return e;
}

om_expr om_join(om_grammar *g, const om_expr *parts, size_t count)
{
    om_expr e = OM_EMPTY;
    while (count--)
        e = om_then(g, parts[count], e);
    return e;
}

static om_expr head_of(const om_grammar *g, om_expr e)
{
    return g->nodes[e].kind == OM_NODE_THEN ? g->nodes[e].a : e;
}

static om_expr tail_of(const om_grammar *g, om_expr e)
{
    return g->nodes[e].kind == OM_NODE_THEN ? g->nodes[e].b : OM_EMPTY;
}

/* What an operand's head repeats, or else OM_NOTHING. */
static om_expr unit_of(const om_grammar *g, om_expr e)
{
    const om_node *head = &g->nodes[head_of(g, e)];
    return head->kind == OM_NODE_REPEAT ? head->a : OM_NOTHING;
}

static int by_head(const void *left, const void *right, void *g)
{
    om_expr a = *(const om_expr *)left, b = *(const om_expr *)right;
    if (unit_of(g, a) != unit_of(g, b))
        return unit_of(g, a) - unit_of(g, b);
    return head_of(g, a) == head_of(g, b) ? a - b : head_of(g, a) - head_of(g, b);
}

/* Makes x{0,3} y and x{0,5} y the one operand x{0,5} y, among those sorted from `start`. Else an
 * ambiguous repetition would keep an operand for each count that the text so far allows. */
static void merge_counts(om_grammar *g, size_t start)
{
    size_t kept = start;
    for (size_t i = start; i < g->top; i++) {
        om_expr e = g->stack[i], last = kept > start ? g->stack[kept - 1] : OM_NOTHING;
        om_expr unit = unit_of(g, e), tail = tail_of(g, e);
        const om_node *a = &g->nodes[head_of(g, e)], *b = &g->nodes[head_of(g, last)];
        if (unit && unit == unit_of(g, last) && tail == tail_of(g, last) &&
            OM_MAX(a->b, b->b) - 1 <= OM_MIN(a->c, b->c)) {
            e = om_then(g, om_repeat(g, unit, OM_MIN(a->b, b->b), OM_MAX(a->c, b->c)), tail);
            kept--;
        }
        g->stack[kept++] = e;
    }
    g->top = kept;
}

/* Joins the sorted operands from `start` to `end`, which have one head, as that and their tails. */
static om_expr factor(om_grammar *g, size_t start, size_t end)
{
    if (g->stack[start] == g->stack[end - 1])
        return g->stack[start];
    size_t mark = g->top;
    for (size_t i = start; i < end; i++)
        om_push(g, tail_of(g, g->stack[i]));
    om_expr tails = om_choice(g, mark);
    return om_then(g, head_of(g, g->stack[start]), tails);
}

om_expr om_choice(om_grammar *g, size_t mark)
{
    om_expr e = OM_NOTHING;
    if (g->top > mark && om_descend(g)) {
        size_t flat = g->top;
        for (size_t i = mark; i < flat; i++)
            if (g->stack[i] != OM_NOTHING)
                push_chain(g, g->stack[i], OM_NODE_EITHER);
        qsort_r(g->stack + flat, g->top - flat, sizeof e, by_head, g);
        merge_counts(g, flat);
        for (size_t end = g->top, start = end; end > flat; end = start) {
            while (start > flat && head_of(g, g->stack[start - 1]) == head_of(g, g->stack[end - 1]))
                start--;
            om_expr one = factor(g, start, end);
            e = e ? om_node_of(g, OM_NODE_EITHER, one, e, 0) : one;
        }
        g->depth--;
    }
    g->top = mark;
    return g->status ? OM_NOTHING : e;
}

om_expr om_either(om_grammar *g, om_expr a, om_expr b)
{
    if (a == OM_NOTHING || b == OM_NOTHING)
        return a == OM_NOTHING ? b : a;
    size_t mark = g->top;
    om_push(g, a);
    om_push(g, b);
    return om_choice(g, mark);
}

/* ---- Rules ---- */

om_expr om_rule_add(om_grammar *g, const char *name, size_t length)
{
    if (!om_grow(g, &g->rules, &g->rule_capacity, g->rule_count + 1, sizeof *g->rules))
        return OM_NOTHING;
    om_rule *rule = &g->rules[g->rule_count];
    *rule = (om_rule){.name = om_format("%.*s", (int)length, name)};
    if (!rule->name)
        return om_refuse_memory(g);
    return rule->self = om_node_of(g, OM_NODE_RULE, (int32_t)g->rule_count++, 0, 0);
}

/* A rule that starts with itself, as r = r x | y, becomes r = y x*. */
void om_rule_define(om_grammar *g, om_expr rule, om_expr body)
{
    om_expr again = OM_NOTHING;
    size_t mark = g->top;
    push_chain(g, body, OM_NODE_EITHER);
    for (size_t i = mark; i < g->top; i++) {
        if (head_of(g, g->stack[i]) != rule)
            continue;
        again = tail_of(g, g->stack[i]);
        g->stack[i] = OM_NOTHING;
    }
    body = om_choice(g, mark);
    body = om_then(g, body, om_repeat(g, again, 0, OM_UNBOUNDED));
    if (!g->status)
        g->rules[g->nodes[rule].a].body = body;
}

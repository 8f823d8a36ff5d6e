/* From a compiled grammar to a table of transitions, which is filled as they are needed. */
#include "grammar/expr.h"

enum { MAX_TABLE = 1 << 24, FIRST_ROW = OM_ROW_DEAD + 1 };

/* Follows all that can come first in `e`. A node that is being followed has the visit `open`. */
static void check_start(om_grammar *g, om_expr e, uint32_t open, const char *rule)
{
    om_node *node = &g->nodes[e];
    if (node->visit == open)
        (void)om_refuse(g, OMNI_ERROR_UNSUPPORTED,
                        "\"%.80s\" has left recursion through another rule or an optional part",
                        rule);
    if (node->visit >= open || !om_descend(g))
        return;
    node->visit = open;
    if (node->kind == OM_NODE_RULE)
        check_start(g, g->rules[node->a].body, open, g->rules[node->a].name);
    if (node->kind == OM_NODE_REPEAT || node->kind == OM_NODE_THEN)
        check_start(g, node->a, open, rule);
    if (node->kind == OM_NODE_THEN && g->nodes[node->a].nullable)
        check_start(g, node->b, open, rule);
    if (node->kind == OM_NODE_EITHER) {
        for (; g->nodes[e].kind == OM_NODE_EITHER; e = g->nodes[e].b)
            check_start(g, g->nodes[e].a, open, rule);
        check_start(g, e, open, rule);
    }
    node->visit = open + 1;
    g->depth--;
}

void om_grammar_finish(om_grammar *g, om_expr root)
{
    /* Only a rule can depend on a later node. */
    for (bool changed = g->rule_count; changed && om_descend(g); g->depth--) {
        changed = false;
        for (om_expr e = 0; (size_t)e < g->count; e++)
            changed |= om_describe(g, e);
        om_spend(g, g->count / 16);
    }
    g->visit += 2;
    for (size_t i = 0; i < g->rule_count; i++)
        check_start(g, g->rules[i].self, g->visit - 1, g->rules[i].name);
    if (!om_is_live(&g->nodes[root]))
        (void)om_refuse(g, OMNI_ERROR_ARGUMENT, "no output can satisfy it");

    g->compiled = g->count;
    g->row_size = 1;
    for (int byte = 0; byte < 256; byte++) {
        g->row_size += g->edges[byte];
        g->columns[byte] = (uint16_t)(g->row_size - 1);
    }
    g->table_size = FIRST_ROW;
}

int32_t om_row_of(om_grammar *g, om_expr state)
{
    if (state == OM_NOTHING || g->nodes[state].row)
        return state ? g->nodes[state].row : OM_ROW_DEAD;
    size_t row = g->table_size;
    if (row > MAX_TABLE)
        (void)om_refuse(g, OMNI_ERROR_LIMIT, "too complex: past the limit of %d transitions",
                        MAX_TABLE);
    if (!om_grow(g, &g->table, &g->table_capacity, row + g->row_size, sizeof *g->table))
        return OM_ROW_DEAD;
    g->table_size += g->row_size;
    g->table[row] = state;
    for (size_t i = 1; i < g->row_size; i++)
        g->table[row + i] = OM_ROW_UNKNOWN;
    return g->nodes[state].row = (int32_t)row;
}

int32_t om_row_fill(om_grammar *g, int32_t row, uint8_t byte)
{
    /* The first byte of its class stands for all, so that they share their derivatives. */
    while (!g->edges[byte])
        byte--;
    int32_t next = om_row_of(g, om_derive(g, g->table[row], byte));
    return g->table[row + g->columns[byte]] = next;
}

size_t om_grammar_bytes(const om_grammar *g)
{
    return g->count * sizeof *g->nodes + g->table_size * sizeof *g->table +
           g->derivatives.count * sizeof(om_pair);
}

void om_grammar_forget(om_grammar *g)
{
    g->status = OMNI_OK;
    g->count = g->compiled;
    g->table_size = FIRST_ROW;
    for (size_t i = 0; i < g->count; i++)
        g->nodes[i].row = 0;
    om_rehash(g);
    om_pairs_free(&g->derivatives);
    g->derivatives = (om_pairs){0};
}

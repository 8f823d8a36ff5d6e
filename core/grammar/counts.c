/* Rounding the counts of repetitions. Few tokens hold enough units to tell the difference. */
#include "grammar/expr.h"

enum { LEAST_COUNT = 4, MOST_COUNT = 16, MAX_VISITS = 32 };

typedef struct {
    om_grammar *g;
    bool widen;
    int visits; /* what lies further into the state stays as it is */
} rounding;

static int32_t round_down(int32_t count)
{
    int32_t rounded = MOST_COUNT;
    while (rounded > count)
        rounded /= 2;
    return rounded;
}

/* Within BOTH and EXCEPT, `whole` texts must be gained or lost, and not just their starts. */
static om_expr round_repeat(const rounding *r, om_expr e, bool whole)
{
    om_grammar *g = r->g;
    om_expr unit = g->nodes[e].a;
    int32_t min = g->nodes[e].b, max = g->nodes[e].c;
    if (min >= LEAST_COUNT && !whole) {
        min = round_down(min);
        /* No bytes lead past a token, so what must follow is as good as cut off. */
        return r->widen
                   ? om_repeat(g, unit, min, OM_UNBOUNDED)
                   : om_then(g, om_repeat(g, unit, min, min), om_node_of(g, OM_NODE_TOKEN, 0, 0, 0));
    }
    if (max < LEAST_COUNT || max == OM_UNBOUNDED)
        return e;
    return om_repeat(g, unit, min, r->widen ? OM_UNBOUNDED : OM_MAX(round_down(max), min));
}

static om_expr round_in(rounding *r, om_expr e, bool whole)
{
    om_grammar *g = r->g;
    om_node node = g->nodes[e];
    if (++r->visits > MAX_VISITS)
        return e;
    if (node.kind == OM_NODE_REPEAT)
        return round_repeat(r, e, whole);
    bool combined = node.kind == OM_NODE_BOTH || node.kind == OM_NODE_EXCEPT;
    if (!combined && node.kind != OM_NODE_THEN && node.kind != OM_NODE_EITHER)
        return e;
    om_expr a = round_in(r, node.a, whole || combined);
    om_expr b = node.kind == OM_NODE_EXCEPT ? node.b : round_in(r, node.b, whole || combined);
    if (a == node.a && b == node.b)
        return e;
    if (combined)
        return node.kind == OM_NODE_BOTH ? om_both(g, a, b) : om_except(g, a, b);
    return node.kind == OM_NODE_THEN ? om_then(g, a, b) : om_either(g, a, b);
}

om_expr om_round_counts(om_grammar *g, om_expr e, bool widen)
{
    return round_in(&(rounding){g, widen, 0}, e, false);
}

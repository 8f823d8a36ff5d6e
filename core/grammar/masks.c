#include "grammar/masks.h"

#include <string.h>

/* A slice takes two walks to make, so it is for long runs of at least an alphabet. */
enum { MAX_UNITS = 31, LEAST_STARTS = 26, LEAST_RUN = 4, MAX_UNFOLDINGS = 64 };

static void walk(om_grammar *g, const om_branch *branches, size_t count, om_expr state, uint64_t *mask)
{
    int32_t rows[OM_MAX_TOKEN_BYTES + 1];
    rows[0] = om_row_of(g, state);
    if (rows[0] == OM_ROW_DEAD)
        return;
    for (const om_branch *at = branches, *end = at + count; at < end;) {
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): a branch follows its parent */
        int32_t row = om_row_next(g, rows[at->depth], at->byte);
        if (row == OM_ROW_DEAD) {
            at += at->size;
            continue;
        }
        rows[at->depth + 1] = row;
        if (at->token >= 0)
            om_mask_set(mask, at->token, true);
        at++;
    }
}

/* ---- Slices ---- */

/* A branch on the way to the current one, and the unit's state and number after it. */
typedef struct {
    const om_branch *branch;
    int32_t row, units;
} stage;

/* Copies a subtree into the slice's trie, after the branches of `path` from `first` that lead to it.
 */
static void keep(om_grammar *g, om_slice *slice, const stage *path, size_t first, const om_branch *at)
{
    if (!om_grow(g, &slice->rest, &slice->rest_capacity, slice->rest_count + at->depth + at->size,
                 sizeof *at))
        return;
    for (size_t depth = first; depth < at->depth; depth++) {
        slice->rest[slice->rest_count] = *path[depth + 1].branch;
        slice->rest[slice->rest_count++].token = -1;
    }
    memcpy(slice->rest + slice->rest_count, at, at->size * sizeof *at);
    slice->rest_count += at->size;
}

static void divide(om_masker *m, om_slice *slice)
{
    om_grammar *g = m->g;
    int32_t start = om_row_of(g, slice->unit), done = om_row_of(g, OM_EMPTY);
    stage path[OM_MAX_TOKEN_BYTES + 1] = {{.row = done}};
    size_t kept = 0; /* how much of the path is in the slice's trie */
    const om_branch *at = m->lexicon->branches, *end = at + m->lexicon->branch_count;
    while (at < end && !g->status) {
        stage before = path[at->depth];
        int32_t row = om_row_next(g, before.row == done ? start : before.row, at->byte);
        int32_t units = before.units + (before.row == done);
        kept = OM_MIN(kept, at->depth);
        /* Where a unit can both end and go on, a token has no one count. */
        if (row == OM_ROW_DEAD || units > MAX_UNITS ||
            (row != done && g->nodes[g->table[row]].nullable)) {
            keep(g, slice, path, kept, at);
            kept = at->depth;
            at += at->size;
            continue;
        }
        path[at->depth + 1] = (stage){at, row, units};
        if (at->token >= 0)
            om_mask_set(slice->inside + (size_t)units * m->words, at->token, true);
        at++;
    }
    om_branches_link(slice->rest, slice->rest_count);
    for (size_t i = m->words; i < (MAX_UNITS + 1) * m->words; i++)
        slice->inside[i] |= slice->inside[i - m->words];
}

static void free_slice(om_slice *slice)
{
    om_free(slice->inside);
    om_free(slice->rest);
}

/* NULL if there is no room for one, or after a failure. */
static const om_slice *slice_of(om_masker *m, om_expr unit)
{
    for (size_t i = 0; i < m->slice_count; i++)
        if (m->slices[i].unit == unit)
            return &m->slices[i];
    if (m->slice_count == OM_MAX_SLICES)
        return NULL;
    om_slice made = {.unit = unit, .inside = om_alloc((MAX_UNITS + 1) * m->words, sizeof(uint64_t))};
    if (made.inside)
        divide(m, &made);
    else
        (void)om_refuse_memory(m->g);
    if (m->g->status) {
        free_slice(&made);
        return NULL;
    }
    m->slices[m->slice_count] = made;
    return &m->slices[m->slice_count++];
}

/* Adds the tokens for a repetition and then `tail`, if a slice serves. */
static bool add_run(om_masker *m, om_expr run, om_expr tail, uint64_t *mask)
{
    om_grammar *g = m->g;
    om_expr unit = g->nodes[run].a;
    int32_t most = g->nodes[run].c, starts = 0;
    bool overlap = false, known = false;
    for (int i = 0; i < 4; i++) {
        starts += __builtin_popcountll(g->nodes[unit].first[i]);
        overlap |= (g->nodes[unit].first[i] & g->nodes[tail].first[i]) != 0;
    }
    for (size_t i = 0; i < m->slice_count; i++)
        known |= m->slices[i].unit == unit;
    /* With an overlap, a token that is too long for the run might go on in the tail. */
    if (starts < LEAST_STARTS || (most < LEAST_RUN && !known) || g->nodes[unit].nullable ||
        (overlap && most < MAX_UNITS))
        return false;
    const om_slice *slice = slice_of(m, unit);
    if (!slice)
        return false;
    const uint64_t *inside = slice->inside + (size_t)OM_MIN(most, MAX_UNITS) * m->words;
    for (size_t i = 0, words = m->words; i < words; i++)
        mask[i] |= inside[i];
    walk(g, slice->rest, slice->rest_count, om_then(g, run, tail), mask);
    return true;
}

/* Adds the tokens for the ways through `e` and then `tail` that start with a run, and pushes the
 * other ways. Looking for runs is only for speed, so it stops when `budget` is spent. */
static void unfold(om_masker *m, om_expr e, om_expr tail, int *budget, uint64_t *mask)
{
    om_grammar *g = m->g;
    om_node node = g->nodes[e];
    if (!om_is_live(&node) || !om_is_live(&g->nodes[tail]))
        return;
    switch (--*budget < 0 ? OM_NODE_CONSTANT : node.kind) {
    case OM_NODE_RULE:
        unfold(m, g->rules[node.a].body, tail, budget, mask);
        break;
    case OM_NODE_EITHER:
        unfold(m, node.a, tail, budget, mask);
        unfold(m, node.b, tail, budget, mask);
        break;
    case OM_NODE_THEN:
        unfold(m, node.a, om_then(g, node.b, tail), budget, mask);
        break;
    default:
        if (e == OM_EMPTY && tail != OM_EMPTY && *budget > 0)
            unfold(m, tail, OM_EMPTY, budget, mask);
        else if (node.kind != OM_NODE_REPEAT || !add_run(m, e, tail, mask))
            om_push(g, om_then(g, e, tail));
    }
}

void om_masker_add(om_masker *masker, om_expr state, uint64_t *mask)
{
    om_grammar *g = masker->g;
    size_t mark = g->top;
    int budget = MAX_UNFOLDINGS;
    unfold(masker, state, OM_EMPTY, &budget, mask);
    walk(g, masker->lexicon->branches, masker->lexicon->branch_count, om_choice(g, mark), mask);
}

void om_masker_free(om_masker *masker)
{
    for (size_t i = 0; i < masker->slice_count; i++)
        free_slice(&masker->slices[i]);
}

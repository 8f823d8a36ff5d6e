#include "grammar/masks.h"

#include <string.h>

/* A slice takes a whole walk to make, so it is for long runs of at least an alphabet. */
enum { MAX_UNITS = 31, LEAST_STARTS = 26, LEAST_RUN = 4, MAX_UNFOLDINGS = 64 };
enum { LONG_WALK_SHARE = 16 }; /* a walk is long if it may reach this part of the trie */

static void walk(om_masker *m, om_expr state, uint64_t *mask)
{
    om_grammar *g = m->g;
    const om_lexicon *lexicon = m->lexicon;
    int32_t rows[OM_MAX_TOKEN_BYTES + 1] = {om_row_of(g, state)};
    for (int byte = 0; byte < 256 && !g->status; byte++) {
        if (!om_starts_with(&g->nodes[state], byte))
            continue;
        const om_branch *end = lexicon->branches + lexicon->starts[byte + 1];
        for (const om_branch *at = lexicon->branches + lexicon->starts[byte]; at < end;) {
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
}

/* ---- Caches ---- */

uint64_t *om_mask_cache_get(om_masker *masker, om_mask_cache *cache, om_expr state, bool *is_new)
{
    *is_new = false;
    for (size_t i = 0; i < OM_CACHED_MASKS; i++)
        if (cache->states[i] == state)
            return cache->masks[i];
    size_t at = cache->next++ % OM_CACHED_MASKS, bytes = masker->words * sizeof(uint64_t);
    if (!cache->masks[at] && !(cache->masks[at] = om_alloc(bytes, 1))) {
        (void)om_refuse_memory(masker->g);
        return NULL;
    }
    *is_new = true;
    cache->states[at] = state;
    return memset(cache->masks[at], 0, bytes);
}

void om_mask_cache_clear(om_mask_cache *cache)
{
    memset(cache->states, 0, sizeof cache->states);
}

void om_mask_cache_free(om_mask_cache *cache)
{
    for (size_t i = 0; i < OM_CACHED_MASKS; i++)
        om_free(cache->masks[i]);
}

/* ---- Slices ---- */

/* Puts the tokens of some branches in a list. */
static void enlist(om_grammar *g, om_token_slice *slice, int list, const om_branch *at, size_t count,
                   uint16_t units)
{
    if (!om_grow(g, &slice->others, &slice->other_capacity, slice->other_count + count,
                 sizeof *slice->others))
        return;
    for (size_t i = 0; i < count; i++) {
        if (at[i].token < 0)
            continue;
        slice->others[slice->other_count] =
            (struct om_odd_token){at[i].token, units, at->depth, slice->lists[list]};
        slice->lists[list] = (int32_t)slice->other_count++;
    }
}

static void divide(om_masker *m, om_token_slice *slice)
{
    om_grammar *g = m->g;
    for (int list = 0; list < OM_LIST_COUNT; list++)
        slice->lists[list] = -1;
    int32_t start = om_row_of(g, slice->unit), done = om_row_of(g, OM_EMPTY);
    int32_t rows[OM_MAX_TOKEN_BYTES + 1] = {done};
    uint16_t begun[OM_MAX_TOKEN_BYTES + 1] = {0}; /* units, at each depth */
    const om_branch *at = m->lexicon->branches, *end = at + m->lexicon->starts[256];
    while (at < end && !g->status) {
        bool between = rows[at->depth] == done;
        int32_t row = om_row_next(g, between ? start : rows[at->depth], at->byte);
        if (row == OM_ROW_DEAD || (row != done && g->nodes[g->table[row]].nullable)) {
            int list = row != OM_ROW_DEAD ? OM_LIST_UNSURE : between ? at->byte : OM_LIST_BROKEN;
            if (at->depth || row != OM_ROW_DEAD)
                enlist(g, slice, list, at, at->size, begun[at->depth]);
            at += at->size;
            continue;
        }
        uint16_t units = begun[at->depth + 1] = begun[at->depth] + between;
        rows[at->depth + 1] = row;
        if (units > MAX_UNITS)
            enlist(g, slice, OM_LIST_LONG, at, 1, units);
        else if (at->token >= 0)
            om_mask_set(slice->inside + units * m->words, at->token, true);
        at++;
    }
    for (size_t i = m->words; i < (MAX_UNITS + 1) * m->words; i++)
        slice->inside[i] |= slice->inside[i - m->words];
}

static void free_slice(om_token_slice *slice)
{
    om_free(slice->inside);
    om_free(slice->others);
}

/* NULL if there is no room for one, or after a failure. */
static const om_token_slice *slice_of(om_masker *m, om_expr unit)
{
    for (size_t i = 0; i < m->slice_count; i++)
        if (m->slices[i].unit == unit)
            return &m->slices[i];
    if (m->slice_count == OM_MAX_SLICES)
        return NULL;
    om_token_slice made = {.unit = unit,
                           .inside = om_alloc((MAX_UNITS + 1) * m->words, sizeof(uint64_t))};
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

/* Whether the bytes of a token, from an offset on, can follow the state with this row. */
static bool fits(om_masker *m, int32_t row, int32_t token, size_t from)
{
    size_t length;
    const char *text = om_lexicon_text(m->lexicon, token, &length);
    for (size_t i = from; row != OM_ROW_DEAD && i < length; i++)
        row = om_row_next(m->g, row, (uint8_t)text[i]);
    return row != OM_ROW_DEAD;
}

/* Unless a unit and the tail `overlap` in their first bytes, it is clear where a token leaves the
 * run. The states inside the run, of which each count has its own, are then not needed. */
static void add_others(om_masker *m, const om_token_slice *slice, om_expr run, om_expr tail,
                       bool overlap, uint64_t *mask)
{
    om_grammar *g = m->g;
    int32_t least = g->nodes[run].b, most = g->nodes[run].c;
    int32_t before = om_row_of(g, om_then(g, run, tail)), after = om_row_of(g, tail);
    for (int list = 0; list < OM_LIST_COUNT; list++) {
        bool whole = overlap || list == OM_LIST_UNSURE;
        if (!whole && (list < 256 ? !om_starts_with(&g->nodes[tail], list) : list == OM_LIST_BROKEN))
            continue;
        for (int32_t i = slice->lists[list]; i >= 0; i = slice->others[i].next) {
            struct om_odd_token one = slice->others[i];
            bool allowed = one.units <= most;
            if (whole)
                allowed = fits(m, before, one.token, 0);
            else if (list != OM_LIST_LONG)
                allowed = allowed && one.units >= least && fits(m, after, one.token, one.used);
            if (allowed)
                om_mask_set(mask, one.token, true);
        }
    }
}

/* Adds the tokens that start in a repetition, before `tail`. False if no slice serves. */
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
    const om_token_slice *slice = slice_of(m, unit);
    if (!slice)
        return false;
    const uint64_t *inside = slice->inside + (size_t)OM_MIN(most, MAX_UNITS) * m->words;
    for (size_t i = 0, words = m->words; i < words; i++)
        mask[i] |= inside[i];
    add_others(m, slice, run, tail, overlap, mask);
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
    if (--*budget < 0) {
        om_push(g, om_then(g, e, tail));
        return;
    }
    switch (node.kind) {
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
        /* What is left after an empty part, or a run that may be empty, is the tail. */
        if (node.kind == OM_NODE_REPEAT ? !add_run(m, e, tail, mask) : e != OM_EMPTY)
            om_push(g, om_then(g, e, tail));
        else if (!node.b && tail != OM_EMPTY)
            unfold(m, tail, OM_EMPTY, budget, mask);
    }
}

/* ---- Counts ---- */

static const uint64_t *cached_walk(om_masker *m, om_expr state)
{
    bool is_new;
    uint64_t *mask = om_mask_cache_get(m, &m->walks, state, &is_new);
    if (mask && is_new)
        walk(m, state, mask);
    return mask;
}

static bool is_long_walk(const om_masker *m, om_expr state)
{
    const uint32_t *starts = m->lexicon->starts;
    size_t branches = 0;
    for (int byte = 0; byte < 256; byte++)
        branches += om_starts_with(&m->g->nodes[state], byte) ? starts[byte + 1] - starts[byte] : 0;
    return branches > starts[256] / LONG_WALK_SHARE;
}

/* Does the work of a walk through the state's rounded forms. False if they do not serve. */
static bool add_rounded(om_masker *m, om_expr state, uint64_t *mask)
{
    om_grammar *g = m->g;
    om_expr wide = is_long_walk(m, state) ? om_round_counts(g, state, true) : state;
    if (wide == state || !wide)
        return false;
    om_expr narrow = om_round_counts(g, state, false);
    const uint64_t *sure = narrow ? cached_walk(m, narrow) : NULL;
    if (!sure)
        return false;
    for (size_t i = 0; i < m->words; i++)
        mask[i] |= sure[i];
    const uint64_t *possible = cached_walk(m, wide);
    int32_t row = om_row_of(g, state);
    size_t tries = m->lexicon->size / LONG_WALK_SHARE;
    for (size_t i = 0; possible && i < m->words; i++)
        for (uint64_t left = possible[i] & ~mask[i]; left; left &= left - 1) {
            if (!tries--)
                return false;
            int32_t token = (int32_t)(64 * i) + __builtin_ctzll(left);
            om_mask_set(mask, token, fits(m, row, token, 0));
        }
    return true;
}

void om_masker_add(om_masker *masker, om_expr state, uint64_t *mask)
{
    om_grammar *g = masker->g;
    size_t mark = g->top;
    int budget = MAX_UNFOLDINGS;
    unfold(masker, state, OM_EMPTY, &budget, mask);
    om_expr rest = om_choice(g, mark);
    if (!add_rounded(masker, rest, mask))
        walk(masker, rest, mask);
}

void om_masker_free(om_masker *masker)
{
    for (size_t i = 0; i < masker->slice_count; i++)
        free_slice(&masker->slices[i]);
    om_mask_cache_free(&masker->walks);
}

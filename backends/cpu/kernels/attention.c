/* Attention over one span: scores and weighted values are both int16 products of the same shape. */
#include "cpu/kernels/tier.h"

/* Products that wait for their additions take registers from the sums. */
enum { PAGE = OMNI_PAGE_TOKENS, QUERY_ROWS = DOT_LAG ? CODE_ROWS : FLOAT_ROWS };

/* Up to QUERY_ROWS queries, and the pages of the span that any of them sees. */
typedef struct {
    const cpu_span *span;
    const cpu_query *queries;
    const int16_t *codes;
    cpu_partial *partials;
    size_t first_page, end_page;
    const uint8_t *const *next_pages; /* of the next tile */
    _Alignas(64) float scores[QUERY_ROWS][SPAN];
    _Alignas(64) int16_t weights[QUERY_ROWS][SPAN];
} tile;

/* What is fetched meanwhile: the same part of each page of a span, as streams side by side. */
typedef struct {
    const uint8_t *const *pages;
    size_t at;
} fetch;

INLINE void add_pair(const int rows, const int word_codes, const uint8_t *panel, size_t pair,
                     const int16_t *a, size_t stride, vi sums[][2])
{
    panel += pair * 2 / word_codes * 2 * VECTOR_BYTES;
    vi w[2] = {load_i(panel), load_i(panel + VECTOR_BYTES)};
    if (word_codes == 4) {
        w[0] = (vi)((vs)((vus)w[0] << (pair % 2 ? 0 : 8)) >> 8);
        w[1] = (vi)((vs)((vus)w[1] << (pair % 2 ? 0 : 8)) >> 8);
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        begun_dot begun[2];
        begin_dots(true, w, word_at(a + r * stride, pair), begun);
        sums[r][0] = end_dot(true, sums[r][0], begun[0]);
        sums[r][1] = end_dot(true, sums[r][1], begun[1]);
    }
}

INLINE void add_pairs(const int rows, const int word_codes, const uint8_t *panel, size_t pairs,
                      const int16_t *a, size_t stride, fetch *ahead, vi sums[][2])
{
    size_t pair = 0;
    for (; pair + SPAN_PAGES <= pairs; ahead->at += (size_t)4 * VECTOR_BYTES / word_codes) {
        const uint8_t *words = panel + pair * (4 * VECTOR_BYTES / word_codes);
        UNROLL
        for (size_t i = 0; i < SPAN_PAGES; i++) {
            prefetch(ahead->pages[i] + ahead->at, (size_t)2 * VECTOR_BYTES);
            add_pair(rows, word_codes, words, i, a + 2 * pair, stride, sums);
        }
        pair += SPAN_PAGES;
    }
    for (; pair < pairs; pair++)
        add_pair(rows, word_codes, panel, pair, a, stride, sums);
}

INLINE void clear(const int rows, vi sums[][2])
{
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r][0] = sums[r][1] = (vi){0};
}

INLINE void score_keys(const int rows, const int word_codes, tile *t)
{
    const cpu_head *head = t->span->head;
    size_t words = divide_up(head->size, word_codes), pairs = words * word_codes / 2;
    fetch ahead = {t->span->pages, head->values_at};
    for (size_t key = t->first_page * PAGE; key < t->end_page * PAGE; key += PANEL) {
        const uint8_t *page = t->span->pages[key / PAGE];
        vi sums[ROW_UNIT][2];
        clear(rows, sums);
        add_pairs(rows, word_codes, page + head->keys_at + key % PAGE * words * 4, pairs, t->codes,
                  head->padded, &ahead, sums);
        const float *scales = (const float *)page + key % PAGE;
        UNROLL
        for (int r = 0; r < rows; r++) {
            store_f(&t->scores[r][key], to_float(sums[r][0]) * load_f(scales));
            store_f(&t->scores[r][key + LANES], to_float(sums[r][1]) * load_f(scales + LANES));
        }
    }
}

static void find_scores(tile *t, uint32_t rows)
{
    if (t->span->head->word_codes == 2) {
        WITH_CONSTANT_ROWS(rows, QUERY_ROWS, score_keys, 2, t)
    } else {
        WITH_CONSTANT_ROWS(rows, QUERY_ROWS, score_keys, 4, t)
    }
}

INLINE void sum_values(const int rows, const int word_codes, tile *t)
{
    const cpu_head *head = t->span->head;
    fetch ahead = {t->next_pages, 0};
    for (size_t at = 0; at < head->size; at += PANEL) {
        vi sums[ROW_UNIT][2];
        clear(rows, sums);
        for (size_t page = t->first_page; page < t->end_page; page++)
            add_pairs(rows, word_codes,
                      t->span->pages[page] + head->values_at + at * PAGE * 4 / word_codes, PAGE / 2,
                      &t->weights[0][page * PAGE], SPAN, &ahead, sums);
        UNROLL
        for (int r = 0; r < rows; r++) {
            float *out = partial_at(t->partials, head, r)->sums + at;
            store_f(out, to_float(sums[r][0]));
            store_f(out + LANES, to_float(sums[r][1]));
        }
    }
}

INLINE vi visible_lanes(const cpu_span *span, const cpu_query *query, size_t key)
{
    size_t first = span->first_slot + key;
    vi slots = lane_numbers() + (int32_t)first;
    vi visible = (slots >= (int32_t)query->first) & (slots <= (int32_t)query->last);
    for (size_t i = 0; span->key_mask && i < LANES; i++)
        if (visible[i] && !span->key_mask[first + i])
            visible[i] = 0;
    return visible;
}

/* A score in bits is this times what `capped` gives. */
INLINE float bits_factor(const cpu_query *query, float cap)
{
    return (cap != 0 ? 1 : query->scale) * (float)M_LOG2E;
}

INLINE vf capped(vf product, const cpu_query *query, float cap)
{
    return cap != 0 ? cap_f(product * query->scale, cap) : product;
}

/* Turns the scores into int16 weights that include the values' scales. Hidden keys, whose page may
 * hold anything, get exactly 0. `plain` says that the span is whole, all visible and uncapped. Each
 * pass takes every row, so that none waits for a sum across the lanes. */
INLINE void softmax(const bool plain, tile *t, size_t rows)
{
    enum { TOGETHER = 2 };
    const cpu_span *span = t->span;
    const size_t first = plain ? 0 : t->first_page * PAGE, end = plain ? SPAN : t->end_page * PAGE;
    vi visible[QUERY_ROWS][SPAN / LANES];
    float tops[QUERY_ROWS], masses[QUERY_ROWS];
    for (size_t r = 0; r < rows; r++) {
        vf most = splat_f(-INFINITY);
        for (size_t key = first; key < end; key += LANES) {
            vf x = load_f(&t->scores[r][key]);
            if (!plain) {
                visible[r][key / LANES] = visible_lanes(span, &t->queries[r], key);
                x = select_f(visible[r][key / LANES], capped(x, &t->queries[r], span->cap),
                             splat_f(-INFINITY));
                store_f(&t->scores[r][key], x);
            }
            most = max_f(most, x);
        }
        tops[r] = top_f(most);
    }
    for (size_t r = 0; r < rows; r++) {
        const float factor = bits_factor(&t->queries[r], plain ? 0 : span->cap), top = tops[r];
        vf total = {0}, mass = {0}, shares[TOGETHER];
        for (size_t key = first; key < end; key += (size_t)TOGETHER * LANES) {
            const float *value_scales = (const float *)span->pages[key / PAGE] + PAGE + key % PAGE;
            float *scores = &t->scores[r][key];
            EACH (v, TOGETHER)
                shares[v] = (load_f(scores + (size_t)v * LANES) - top) * factor;
            exp2_each(TOGETHER, shares);
            EACH (v, TOGETHER) {
                vi seen = plain ? splat_i(-1) : visible[r][key / LANES + v];
                vf weight = (vf)((vi)(shares[v] * load_f(value_scales + (size_t)v * LANES)) & seen);
                total += (vf)((vi)shares[v] & seen);
                mass += weight;
                store_f(scores + (size_t)v * LANES, weight);
            }
        }
        cpu_partial *partial = partial_at(t->partials, span->head, r);
        masses[r] = sum_f(mass);
        partial->most = top * factor;
        partial->total = sum_f(total);
        partial->factor = masses[r] * (1.0f / CODE_NORM);
    }
    for (size_t r = 0; r < rows; r++)
        masses[r] = masses[r] > 1e-30f ? CODE_NORM / masses[r] : 0;
    for (size_t r = 0; r < rows; r++)
        for (size_t key = first; key < end; key += PANEL)
            store_i16(&t->weights[r][key], round_i(load_f(&t->scores[r][key]) * masses[r]),
                      round_i(load_f(&t->scores[r][key + LANES]) * masses[r]));
}

/* False if the queries see nothing of the span. */
static bool find_pages(tile *t, uint32_t rows)
{
    size_t start = t->span->first_slot;
    size_t first = MAX(t->queries[0].first, start),
           end = MIN(t->queries[rows - 1].last + 1, start + SPAN);
    t->first_page = (first - start) / PAGE;
    t->end_page = divide_up(end - start, PAGE);
    return first < end;
}

void TIERED(score)(const cpu_span *span, float *scores)
{
    tile t = {span, span->queries, span->codes, .partials = NULL};
    find_pages(&t, 1);
    find_scores(&t, 1);
    for (size_t key = t.first_page * PAGE; key < t.end_page * PAGE; key += LANES)
        store_f(scores + key, capped(load_f(&t.scores[0][key]), t.queries, span->cap) *
                                  bits_factor(t.queries, span->cap));
}

static void attend_tile(tile *t, uint32_t rows)
{
    const cpu_span *span = t->span;
    size_t start = span->first_slot;
    if (!find_pages(t, rows)) {
        for (size_t r = 0; r < rows; r++)
            partial_at(t->partials, span->head, r)->total = 0;
        return;
    }
    find_scores(t, rows);
    if (t->queries[rows - 1].first <= start && t->queries[0].last + 1 >= start + SPAN &&
        !span->key_mask && span->cap == 0)
        softmax(true, t, rows);
    else
        softmax(false, t, rows);
    if (span->head->word_codes == 2) {
        WITH_CONSTANT_ROWS(rows, QUERY_ROWS, sum_values, 2, t)
    } else {
        WITH_CONSTANT_ROWS(rows, QUERY_ROWS, sum_values, 4, t)
    }
}

void TIERED(attend)(const cpu_span *span, cpu_partial *partials)
{
    tile t;
    t.span = span;
    for (size_t first = 0; first < span->count; first += QUERY_ROWS) {
        t.queries = span->queries + first;
        t.codes = span->codes + first * span->head->padded;
        t.partials = partial_at(partials, span->head, first);
        t.next_pages = first + QUERY_ROWS < span->count ? span->pages : span->next_pages;
        attend_tile(&t, MIN(QUERY_ROWS, span->count - first));
    }
}

void TIERED(merge)(const cpu_head *head, cpu_partial *state, const cpu_partial *next)
{
    if (next->total == 0)
        return;
    bool first = state->total == 0;
    float old = 1, new = 1;
    if (first || next->most > state->most) {
        old = first ? 0 : exp2f(state->most - next->most);
        state->most = next->most;
    } else {
        new = exp2f(next->most - state->most);
    }
    state->total = state->total * old + next->total * new;
    vf factor = splat_f(next->factor * new);
    for (size_t at = 0; at < head->size; at += LANES) {
        vf kept = first ? (vf){0} : load_f(state->sums + at) * old;
        store_f(state->sums + at, fma_f(load_f(next->sums + at), factor, kept));
    }
}

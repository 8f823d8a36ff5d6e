/* Attention over one span: scores and weighted values are both int16 products of the same shape. */
#include "cpu/kernels/tier.h"

enum { PAGE = OMNI_PAGE_TOKENS };

/* Up to FLOAT_ROWS queries, and the pages of the span that any of them sees. */
typedef struct {
    const cpu_span *span;
    const cpu_query *queries;
    const int16_t *codes;
    cpu_partial *partials;
    size_t first_page, end_page;
    _Alignas(64) float scores[FLOAT_ROWS][SPAN];
    _Alignas(64) int16_t weights[FLOAT_ROWS][SPAN];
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
        input_word both = word_at(a + r * stride, pair);
        sums[r][0] = dot_i16(sums[r][0], w[0], both);
        sums[r][1] = dot_i16(sums[r][1], w[1], both);
        PIN(sums[r][0]);
        PIN(sums[r][1]);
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
        WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, score_keys, 2, t)
    } else {
        WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, score_keys, 4, t)
    }
}

INLINE void sum_values(const int rows, const int word_codes, tile *t)
{
    const cpu_head *head = t->span->head;
    fetch ahead = {t->span->next_pages, 0};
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

INLINE vf in_bits(vf product, const cpu_query *query, float cap)
{
    vf x = product * query->scale;
    return (cap != 0 ? cap_f(x, cap) : x) * (float)M_LOG2E;
}

/* Turns a row of scores into int16 weights that include the values' scales. Hidden keys, whose page
 * may hold anything, get exactly 0. `plain` says that the span is whole, all visible and uncapped. */
INLINE void softmax(const bool plain, tile *t, size_t r)
{
    const cpu_span *span = t->span;
    const cpu_query *query = &t->queries[r];
    const size_t first = plain ? 0 : t->first_page * PAGE, end = plain ? SPAN : t->end_page * PAGE;
    float *scores = t->scores[r];
    vi visible[SPAN / LANES];
    vf most = splat_f(-INFINITY);
    for (size_t key = first; key < end; key += LANES) {
        vf x = in_bits(load_f(scores + key), query, plain ? 0 : span->cap);
        visible[key / LANES] = plain ? splat_i(-1) : visible_lanes(span, query, key);
        store_f(scores + key, x);
        most = max_f(most, plain ? x : select_f(visible[key / LANES], x, most));
    }
    float top = top_f(most);
    vf total = {0}, mass = {0};
    for (size_t key = first; key < end; key += LANES) {
        const float *value_scales = (const float *)span->pages[key / PAGE] + PAGE + key % PAGE;
        vf share = exp2_f(load_f(scores + key) - top), weight = share * load_f(value_scales);
        if (!plain) {
            share = (vf)((vi)share & visible[key / LANES]);
            weight = (vf)((vi)weight & visible[key / LANES]);
        }
        total += share;
        mass += weight;
        store_f(scores + key, weight);
    }
    float all = sum_f(mass), inverse = all > 1e-30f ? CODE_NORM / all : 0;
    for (size_t key = first; key < end; key += PANEL)
        store_i16(&t->weights[r][key], round_i(load_f(scores + key) * inverse),
                  round_i(load_f(scores + key + LANES) * inverse));
    cpu_partial *partial = partial_at(t->partials, span->head, r);
    partial->most = top;
    partial->total = sum_f(total);
    partial->factor = all * (1.0f / CODE_NORM);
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
        store_f(scores + key, in_bits(load_f(&t.scores[0][key]), t.queries, span->cap));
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
    for (size_t r = 0; r < rows; r++) {
        const cpu_query *query = &t->queries[r];
        if (query->first <= start && query->last + 1 >= start + SPAN && !span->key_mask &&
            span->cap == 0)
            softmax(true, t, r);
        else
            softmax(false, t, r);
    }
    if (span->head->word_codes == 2) {
        WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, sum_values, 2, t)
    } else {
        WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, sum_values, 4, t)
    }
}

void TIERED(attend)(const cpu_span *span, cpu_partial *partials)
{
    tile t;
    t.span = span;
    for (size_t first = 0; first < span->count; first += FLOAT_ROWS) {
        t.queries = span->queries + first;
        t.codes = span->codes + first * span->head->padded;
        t.partials = partial_at(partials, span->head, first);
        attend_tile(&t, MIN(FLOAT_ROWS, span->count - first));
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

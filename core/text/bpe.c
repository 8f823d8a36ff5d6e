#include "text/bpe.h"

#include <math.h>
#include <stdio.h>

enum { NO_MERGE = -1 };

/* A node in the list of a word's tokens. It ends where the next one starts. */
typedef struct om_symbol {
    int32_t id, previous, next;
    int32_t rank, merged; /* of the merge with the next symbol */
    uint32_t start;
} symbol;

typedef struct merger {
    const om_bpe *bpe;
    const om_vocab *vocab;
    om_piece word;
    om_bpe_scratch *scratch;
    om_bytes *ids;
    int32_t count;
    size_t heap_size, end; /* `end` is where the last symbol stops */
} merger;

static size_t seam(uint16_t tail, uint16_t head)
{
    return om_pair_hash(om_pair_key(tail, head)) % OM_SEAM_BITS;
}

/* Records that the characters on the two sides of `cut` can end up in one token. */
static void add_seam(om_bpe *bpe, const char *text, size_t cut)
{
    size_t bit = seam(om_utf8_code(text + om_utf8_back(text, cut)), om_utf8_code(text + cut));
    bpe->seams[bit / 8] |= 1 << bit % 8;
}

/* Merges mostly make tokens in the order of their ids, and trying those spares a cache miss. */
static int32_t find_merged(const om_bpe *bpe, const om_vocab *vocab, const char *text, size_t length)
{
    for (int32_t id = bpe->last_merged; id < bpe->last_merged + 2 && (size_t)id < vocab->size; id++)
        if (vocab->tokens[id].length == length && memcmp(om_vocab_text(vocab, id), text, length) == 0)
            return id;
    return om_vocab_find(vocab, text, length);
}

static void store_pending(om_bpe *bpe)
{
    for (size_t i = 0; i < bpe->pending_count; i++) {
        om_pair *slot = om_pairs_slot(&bpe->merges, bpe->pending[i].key);
        bpe->merges.count += !slot->key;
        *slot = bpe->pending[i];
    }
    bpe->pending_count = 0;
}

omni_status om_bpe_add_merge(om_bpe *bpe, const om_vocab *vocab, const char *text, size_t cut,
                             size_t length, int32_t rank, omni_error **error)
{
    int32_t left = om_vocab_find(vocab, text, cut);
    int32_t right = om_vocab_find(vocab, text + cut, length - cut);
    int32_t merged = left < 0 || right < 0 ? -1 : find_merged(bpe, vocab, text, length);
    if (merged < 0)
        return om_fail(error, OMNI_ERROR_FORMAT, "merge %d needs a token that the vocabulary lacks",
                       rank);
    if (bpe->pending_count == OM_COUNT(bpe->pending))
        store_pending(bpe);
    if (!om_pairs_reserve(&bpe->merges, bpe->merges.count + bpe->pending_count + 1))
        return om_no_memory(error);
    uint64_t key = om_pair_key(left, right);
    __builtin_prefetch(&bpe->merges.slots[om_pair_hash(key) & (bpe->merges.capacity - 1)], 1);
    bpe->pending[bpe->pending_count++] = (om_pair){key, merged, rank};
    bpe->last_merged = merged;
    add_seam(bpe, text, cut);
    return OMNI_OK;
}

omni_status om_bpe_add_spaced_merge(om_bpe *bpe, const om_vocab *vocab, const char *text,
                                    size_t length, int32_t rank, omni_error **error)
{
    const char *space = memchr(text, ' ', length);
    if (!space)
        return om_fail(error, OMNI_ERROR_FORMAT, "merge %d is not two tokens", rank);
    size_t cut = space - text;
    bpe->joined.length = 0;
    om_bytes_add(&bpe->joined, text, cut);
    om_bytes_add(&bpe->joined, space + 1, length - cut - 1);
    return bpe->joined.failed
               ? om_no_memory(error)
               : om_bpe_add_merge(bpe, vocab, bpe->joined.data, cut, length - 1, rank, error);
}

void om_bpe_add_score(om_bpe *bpe, const om_vocab *vocab, float score)
{
    int32_t id = (int32_t)(bpe->ranks.length / sizeof id), rank = NO_MERGE;
    if (!isnan(score)) {
        /* Read as unsigned, these bits rise as the score falls. Adding 0 turns -0 into 0. */
        score += 0.0F;
        memcpy(&rank, &score, sizeof rank);
        rank = rank < 0 ? rank : INT32_MAX - rank;
        const char *text = om_vocab_text(vocab, id);
        for (size_t cut = 1; cut < vocab->tokens[id].length; cut++)
            if ((text[cut] & 0xc0) != 0x80)
                add_seam(bpe, text, cut);
    }
    om_bytes_add(&bpe->ranks, &rank, sizeof rank);
}

void om_bpe_finish(om_bpe *bpe, const om_vocab *vocab)
{
    store_pending(bpe);
    for (int code = 0; code < OM_ALPHABET_END; code++) {
        char text[] = {(char)(0xc0 | code >> 6), (char)(code < 0x80 ? code : 0x80 | (code & 0x3f))};
        bpe->letters[code] =
            code < 0x80 ? om_vocab_find(vocab, text + 1, 1) : om_vocab_find(vocab, text, 2);
    }
    for (int byte = 0; byte < 256; byte++) {
        char text[8];
        int length = snprintf(text, sizeof text, "<0x%02X>", byte);
        bpe->bytes[byte] = bpe->byte_fallback ? om_vocab_find(vocab, text, length) : -1;
    }
}

static bool allowed(const merger *m, int32_t id, size_t start, size_t end)
{
    return id >= 0 &&
           !(m->vocab->tokens[id].flags & OM_TOKEN_CONTROL && om_is_quoted(m->word, start, end));
}

/* Where a symbol stops. */
static size_t end_of(const merger *m, const symbol *s)
{
    return s->next == m->count ? m->end : m->scratch->symbols[s->next].start;
}

static void find_merge(const merger *m, symbol *left, const symbol *right)
{
    const int32_t *ranks = (const int32_t *)m->bpe->ranks.data;
    if (ranks) {
        left->merged =
            om_vocab_find(m->vocab, m->word.text + left->start, end_of(m, right) - left->start);
        left->rank = left->merged < 0 ? NO_MERGE : ranks[left->merged];
        return;
    }
    const om_pair *merge = om_pairs_find(&m->bpe->merges, left->id, right->id);
    if (merge) {
        left->rank = merge->detail;
        left->merged = merge->result;
    }
}

/* Queues the merge of a symbol with the next, as rank << 32 | index. Older entries for that symbol
 * stay in the heap, and are known by their rank. */
static void propose(merger *m, int32_t index)
{
    symbol *symbols = m->scratch->symbols, *left = &symbols[index];
    left->rank = NO_MERGE;
    if (left->next < m->count)
        find_merge(m, left, &symbols[left->next]);
    if (left->rank == NO_MERGE)
        return;
    uint64_t *heap = m->scratch->heap, entry = (uint64_t)(uint32_t)left->rank << 32 | (uint32_t)index;
    size_t at = m->heap_size++;
    for (; at && heap[(at - 1) / 2] > entry; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = entry;
}

static uint64_t pop(merger *m)
{
    uint64_t *heap = m->scratch->heap, top = heap[0], last = heap[--m->heap_size];
    size_t at = 0;
    for (size_t child = 1; child < m->heap_size; at = child, child = 2 * at + 1) {
        /* The slot past the end still holds `last`, so it is safe to compare. */
        child += heap[child + 1] < heap[child];
        if (heap[child] >= last)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return top;
}

/* Merges and writes out the symbols gathered so far, which end at byte `end`. */
static void flush(merger *m, size_t end)
{
    symbol *symbols = m->scratch->symbols;
    m->end = end;
    for (int32_t i = 0; i + 1 < m->count; i++)
        propose(m, i);
    while (m->heap_size) {
        uint64_t entry = pop(m);
        int32_t index = (int32_t)(uint32_t)entry;
        symbol *left = &symbols[index];
        if (left->rank != (int32_t)(entry >> 32))
            continue;
        symbol *right = &symbols[left->next];
        if (!allowed(m, left->merged, left->start, end_of(m, right)))
            continue;
        left->id = left->merged;
        left->next = right->next;
        right->rank = NO_MERGE;
        if (left->next < m->count)
            symbols[left->next].previous = index;
        if (index)
            propose(m, left->previous);
        propose(m, index);
    }
    for (int32_t i = 0; i < m->count; i = symbols[i].next)
        om_bytes_add(m->ids, &symbols[i].id, sizeof(int32_t));
    m->count = 0;
}

static void add_symbol(merger *m, int32_t id, size_t start)
{
    om_bpe_scratch *s = m->scratch;
    if (m->count) {
        size_t bit =
            seam(m->vocab->tokens[s->symbols[m->count - 1].id].tail, m->vocab->tokens[id].head);
        if (!(m->bpe->seams[bit / 8] >> bit % 8 & 1))
            flush(m, start);
    }
    /* A merge takes one entry from the heap and adds two at most. */
    size_t count = (size_t)m->count + 1;
    if ((count > s->symbol_capacity || 2 * count > s->heap_capacity) &&
        (!om_reserve(&s->symbols, &s->symbol_capacity, count, sizeof(symbol)) ||
         !om_reserve(&s->heap, &s->heap_capacity, 2 * count, sizeof(uint64_t)))) {
        m->ids->failed = true;
        return;
    }
    s->symbols[m->count] = (symbol){id, m->count - 1, m->count + 1, NO_MERGE, 0, (uint32_t)start};
    m->count++;
}

/* A byte or unknown token is not spelled as the text is, so it cannot merge by its spelling. */
static void add_stand_in(merger *m, int32_t id, size_t start)
{
    if (m->bpe->ranks.data)
        om_bytes_add(m->ids, &id, sizeof id);
    else
        add_symbol(m, id, start);
}

static bool add_bytes(merger *m, size_t start, size_t end)
{
    const uint8_t *text = (const uint8_t *)m->word.text;
    for (size_t at = start; at < end; at++)
        if (m->bpe->bytes[text[at]] < 0)
            return false;
    for (size_t at = start; at < end; at++)
        add_stand_in(m, m->bpe->bytes[text[at]], at);
    return true;
}

void om_bpe_encode(const om_bpe *bpe, const om_vocab *vocab, om_piece word, om_bpe_scratch *scratch,
                   om_bytes *ids)
{
    merger m = {bpe, vocab, word, scratch, ids, 0, 0, 0};
    int32_t whole = bpe->whole_words ? om_vocab_find(vocab, word.text, word.length) : -1;
    if (allowed(&m, whole, 0, word.length)) {
        om_bytes_add(ids, &whole, sizeof whole);
        return;
    }
    ids->failed |= word.length > INT32_MAX;
    /* As in the reference, an unknown token waits for the next known character, even past bytes. */
    bool waiting = false;
    for (size_t at = 0, end; at < word.length && !ids->failed; at = end) {
        end = at + om_utf8_size(word.text[at]);
        int32_t code = om_utf8_code(word.text + at);
        int32_t id = code < OM_ALPHABET_END ? bpe->letters[code]
                                            : om_vocab_find(vocab, word.text + at, end - at);
        bool known = allowed(&m, id, at, end);
        if (!known && bpe->ranks.data)
            flush(&m, at);
        if (!known && (add_bytes(&m, at, end) || bpe->unknown < 0))
            continue;
        if (waiting && (known || !bpe->fuse_unknown))
            add_stand_in(&m, bpe->unknown, at);
        waiting = !known;
        if (known)
            add_symbol(&m, id, at);
    }
    if (waiting)
        add_stand_in(&m, bpe->unknown, word.length);
    flush(&m, word.length);
}

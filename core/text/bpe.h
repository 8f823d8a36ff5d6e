/* Byte-pair encoding of one word. */
#ifndef OM_TEXT_BPE_H
#define OM_TEXT_BPE_H

#include "text/pairs.h"
#include "text/piece.h"
#include "text/utf8.h"
#include "text/vocab.h"

enum { OM_SEAM_BITS = 1 << 19 };

typedef struct om_bpe {
    int32_t unknown;    /* the token for a character that has none; -1 drops it */
    bool fuse_unknown;  /* one such token for a run of them */
    bool byte_fallback; /* try <0x00> to <0xFF> first */
    bool whole_words;   /* a word that is a token needs no merges */

    om_pairs merges; /* to the merged id, with the rank as detail */
    /* In their place, a rank for each of the first tokens: any two neighbours that spell it merge.
     * Listing those pairs would take several times as long as the rest of loading. */
    om_bytes ranks;
    int32_t letters[OM_ALPHABET_END], bytes[256];
    /* A Bloom filter of the pairs of characters that meet in some merge. Between any others a word
     * can be cut, which keeps the work local when the "word" is a whole document. */
    uint8_t seams[OM_SEAM_BITS / 8];

    /* Used only while building. */
    om_pair pending[32]; /* merges whose slots are on their way into the cache */
    size_t pending_count;
    int32_t last_merged;
    om_bytes joined;
} om_bpe;

/* One caller's memory, empty when zeroed. */
typedef struct om_bpe_scratch {
    struct om_symbol *symbols;
    uint64_t *heap;
    size_t symbol_capacity, heap_capacity;
} om_bpe_scratch;

/* Lets `text`, cut at `cut`, merge. The lowest rank goes first, and the leftmost among equals. */
omni_status om_bpe_add_merge(om_bpe *bpe, const om_vocab *vocab, const char *text, size_t cut,
                             size_t length, int32_t rank, omni_error **error);
/* The same for the two tokens with a space between them. */
omni_status om_bpe_add_spaced_merge(om_bpe *bpe, const om_vocab *vocab, const char *text,
                                    size_t length, int32_t rank, omni_error **error);
/* For a vocabulary with no list of merges: scores each token in turn, from id 0. The highest score
 * merges first, and NaN never does. Without memory this sets `ranks.failed`. */
void om_bpe_add_score(om_bpe *bpe, const om_vocab *vocab, float score);
/* Call once the vocabulary is whole. */
void om_bpe_finish(om_bpe *bpe, const om_vocab *vocab);
/* Appends ids, or sets `ids->failed`. Quoted text never becomes a control token. */
void om_bpe_encode(const om_bpe *bpe, const om_vocab *vocab, om_piece word, om_bpe_scratch *scratch,
                   om_bytes *ids);

#endif

/* The tokens whose bytes a state can take, found by walking the trie with the automaton.
 *
 * Where few tokens fit, the walk is short. Where most do, as in a string, the state starts with a
 * repetition, and the tokens that stay inside it are known from its slice.
 *
 * A counted group has new states for each count. Their masks lie between those of two states with
 * rounded counts, which recur, so only the few tokens on which those two differ need be tried. */
#ifndef OM_GRAMMAR_MASKS_H
#define OM_GRAMMAR_MASKS_H

#include "grammar/expr.h"
#include "grammar/lexicon.h"

enum { OM_MAX_SLICES = 8, OM_CACHED_MASKS = 64 };
enum {
    OM_LIST_LONG = 256, /* they stay inside, for more units than have a mask */
    OM_LIST_BROKEN,     /* they fail in the middle of a unit */
    OM_LIST_UNSURE,     /* they reach a place where a unit can both end and go on */
    OM_LIST_COUNT
};

/* The tokens that start inside a repetition, by what they do there. */
typedef struct om_token_slice {
    om_expr unit;
    uint64_t *inside; /* for each small n, the mask of those that stay within n units */
    struct om_odd_token {
        int32_t token;
        uint16_t units, used; /* the units and bytes that it has in the repetition */
        int32_t next;         /* in its list, or -1 */
    } * others;
    size_t other_count, other_capacity;
    int32_t lists[OM_LIST_COUNT]; /* of the others: by the byte with which they leave, and these */
} om_token_slice;

/* The masks of the last few states. Empty when zeroed. */
typedef struct om_mask_cache {
    om_expr states[OM_CACHED_MASKS];
    uint64_t *masks[OM_CACHED_MASKS];
    size_t next;
} om_mask_cache;

/* Set the first three members and zero the rest to start. */
typedef struct om_masker {
    om_grammar *g;
    const om_lexicon *lexicon;
    size_t words; /* in a mask, which covers the lexicon */
    om_token_slice slices[OM_MAX_SLICES];
    size_t slice_count;
    om_mask_cache walks; /* of the rounded states; clear it when the grammar forgets them */
} om_masker;

static inline void om_mask_set(uint64_t *mask, int32_t token, bool allowed)
{
    uint64_t bit = (uint64_t)1 << (uint32_t)token % 64, *word = &mask[(uint32_t)token / 64];
    *word = allowed ? *word | bit : *word & ~bit;
}

/* The mask of a state other than OM_NOTHING, valid until the next call; zeroed for the caller to fill
 * if it `is_new`. NULL after a failure. */
uint64_t *om_mask_cache_get(om_masker *masker, om_mask_cache *cache, om_expr state, bool *is_new);
void om_mask_cache_clear(om_mask_cache *cache);
void om_mask_cache_free(om_mask_cache *cache);

/* Sets the bits of those tokens. A failure is left in the grammar. */
void om_masker_add(om_masker *masker, om_expr state, uint64_t *mask);
void om_masker_free(om_masker *masker);

#endif

/* The tokens whose bytes a state can take, found by walking the trie with the automaton.
 *
 * Where few tokens fit, the walk is short. Where most do, as in a string, the state starts with a
 * repetition, and the tokens that stay inside it are known from its slice. */
#ifndef OM_GRAMMAR_MASKS_H
#define OM_GRAMMAR_MASKS_H

#include "grammar/expr.h"
#include "grammar/lexicon.h"

enum { OM_MAX_SLICES = 8 };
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

/* Set the first three members and zero the rest to start. */
typedef struct om_masker {
    om_grammar *g;
    const om_lexicon *lexicon;
    size_t words; /* in a mask, which covers the lexicon */
    om_token_slice slices[OM_MAX_SLICES];
    size_t slice_count;
} om_masker;

static inline void om_mask_set(uint64_t *mask, int32_t token, bool allowed)
{
    uint64_t bit = (uint64_t)1 << (uint32_t)token % 64, *word = &mask[(uint32_t)token / 64];
    *word = allowed ? *word | bit : *word & ~bit;
}

/* Sets the bits of those tokens. A failure is left in the grammar. */
void om_masker_add(om_masker *masker, om_expr state, uint64_t *mask);
void om_masker_free(om_masker *masker);

#endif

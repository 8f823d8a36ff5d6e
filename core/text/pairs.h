/* A hash table from two numbers to two numbers: BPE's merges, and the edges of a trie. */
#ifndef OM_TEXT_PAIRS_H
#define OM_TEXT_PAIRS_H

#include "base/base.h"

typedef struct om_pair {
    uint64_t key; /* 0 in an empty slot */
    int32_t result, detail;
} om_pair;

/* Empty when zeroed. Large tables are touched at random, so they are mapped, to get huge pages. */
typedef struct om_pairs {
    om_pair *slots;
    size_t count, capacity; /* a power of two */
} om_pairs;

static inline uint64_t om_pair_key(int32_t left, int32_t right)
{
    return ((uint64_t)left + 1) << 32 | (uint32_t)right;
}

static inline size_t om_pair_hash(uint64_t key)
{
    return (size_t)((key ^ key >> 29) * 0x9e3779b97f4a7c15U >> 36);
}

/* The slot that holds `key`, or the empty one where it belongs. */
static inline om_pair *om_pairs_slot(const om_pairs *pairs, uint64_t key)
{
    for (size_t at = om_pair_hash(key);; at++) {
        om_pair *slot = &pairs->slots[at & (pairs->capacity - 1)];
        if (slot->key == key || !slot->key)
            return slot;
    }
}

static inline const om_pair *om_pairs_find(const om_pairs *pairs, int32_t left, int32_t right)
{
    const om_pair *slot = pairs->count ? om_pairs_slot(pairs, om_pair_key(left, right)) : NULL;
    return slot && slot->key ? slot : NULL;
}

static inline bool om_table_holds(size_t capacity, size_t count)
{
    return count <= capacity / 8 * 5;
}

/* The capacity that a hash table needs for `count` entries. */
size_t om_table_capacity(size_t count);
bool om_pairs_reserve(om_pairs *pairs, size_t count);
/* The entry, zeroed if it is new, valid until the next call. NULL without memory. */
om_pair *om_pairs_add(om_pairs *pairs, int32_t left, int32_t right);
void om_pairs_free(om_pairs *pairs);

#endif

#include "text/pairs.h"

size_t om_table_capacity(size_t count)
{
    size_t capacity = 16;
    while (!om_table_holds(capacity, count))
        capacity *= 2;
    return capacity;
}

bool om_pairs_reserve(om_pairs *pairs, size_t count)
{
    if (om_table_holds(pairs->capacity, count))
        return true;
    /* Most look-ups miss, which is quickest in a sparse table, and a small one can afford that. */
    size_t capacity = om_table_capacity(OM_MAX(count, OM_MIN(4 * count, 16384)));
    om_pairs grown = {om_map(capacity * sizeof(om_pair)), pairs->count, capacity};
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < pairs->capacity; i++)
        if (pairs->slots[i].key)
            *om_pairs_slot(&grown, pairs->slots[i].key) = pairs->slots[i];
    om_pairs_free(pairs);
    *pairs = grown;
    return true;
}

om_pair *om_pairs_add(om_pairs *pairs, int32_t left, int32_t right)
{
    if (!om_pairs_reserve(pairs, pairs->count + 1))
        return NULL;
    uint64_t key = om_pair_key(left, right);
    om_pair *slot = om_pairs_slot(pairs, key);
    pairs->count += !slot->key;
    slot->key = key;
    return slot;
}

void om_pairs_free(om_pairs *pairs)
{
    om_unmap(pairs->slots, pairs->capacity * sizeof(om_pair));
}

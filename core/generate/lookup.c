#include "generate/lookup.h"

enum { LONGEST_MATCH = 32, MOST_VISITS = 32, LEAST_CAPACITY = 1024 };
enum { DISPUTED, ALONE, AGREED, SUPPORTS };

/* Longest first: the visits in a short n-gram's chain may not reach back to a long match. */
static const size_t orders[OM_LOOKUP_ORDERS] = {8, 3, 1};
static const struct {
    size_t length;
    float chance;
} grades[OM_LOOKUP_CLASSES / SUPPORTS] = {{1, 0.15f}, {2, 0.3f},  {3, 0.45f}, {4, 0.55f},
                                          {6, 0.65f}, {9, 0.75f}, {16, 0.88f}};

static uint32_t *head(const om_lookup *lookup, const int32_t *end, size_t order)
{
    uint64_t hash = 0;
    for (const int32_t *at = end - orders[order]; at < end; at++)
        hash = (hash + (uint32_t)*at + 1) * 0x9e3779b97f4a7c15;
    return &lookup->heads[(hash >> 32) & (lookup->capacity - 1)][order];
}

static bool start_larger(om_lookup *lookup, size_t count)
{
    size_t capacity = LEAST_CAPACITY;
    while (capacity < count)
        capacity *= 2;
    om_lookup_free(lookup);
    lookup->heads = om_alloc(2 * capacity, sizeof *lookup->heads);
    if (!lookup->heads)
        return false;
    lookup->links = lookup->heads + capacity;
    lookup->capacity = capacity;
    return true;
}

bool om_lookup_extend(om_lookup *lookup, const int32_t *tokens, size_t count)
{
    if (count > lookup->capacity && !start_larger(lookup, count))
        return false;
    for (; lookup->count < count; lookup->count++)
        for (size_t order = 0, slot = lookup->count; order < OM_LOOKUP_ORDERS; order++)
            if (slot >= orders[order]) {
                uint32_t *latest = head(lookup, tokens + slot, order);
                lookup->links[slot][order] = *latest;
                *latest = (uint32_t)slot;
            }
    return true;
}

typedef struct {
    int32_t token;
    size_t weight, votes, longest;
} candidate;

/* Each occurrence votes with the square of its match's length. Returns how many tokens got votes. */
static size_t vote(const om_lookup *lookup, const int32_t *tokens, size_t count, size_t order,
                   candidate *candidates)
{
    size_t found = 0, slot = *head(lookup, tokens + count, order);
    for (size_t visits = 0; slot && visits < MOST_VISITS;
         slot = lookup->links[slot][order], visits++) {
        size_t length = 0, most = OM_MIN(slot, LONGEST_MATCH);
        while (length < most && tokens[slot - 1 - length] == tokens[count - 1 - length])
            length++;
        if (length < orders[order])
            continue;
        candidate *own = candidates;
        while (own < candidates + found && own->token != tokens[slot])
            own++;
        if (own == candidates + found)
            candidates[found++] = (candidate){.token = tokens[slot]};
        own->weight += length * length;
        own->votes++;
        own->longest = OM_MAX(own->longest, length);
    }
    return found;
}

om_guess om_lookup_guess(const om_lookup *lookup, const int32_t *tokens, size_t count)
{
    candidate candidates[MOST_VISITS];
    size_t found = 0;
    for (size_t order = 0; !found && order < OM_LOOKUP_ORDERS; order++)
        if (lookup->count > orders[order])
            found = vote(lookup, tokens, count, order, candidates);
    if (!found)
        return (om_guess){.token = OMNI_NONE};
    const candidate *best = candidates; /* the most recent wins a tie */
    size_t total = 0;
    for (const candidate *each = candidates; each < candidates + found; each++) {
        total += each->weight;
        best = each->weight > best->weight ? each : best;
    }
    uint32_t grade = OM_COUNT(grades) - 1;
    while (grades[grade].length > best->longest)
        grade--;
    uint32_t support = 3 * best->weight < 2 * total ? DISPUTED : best->votes > 1 ? AGREED : ALONE;
    return (om_guess){best->token, grade * SUPPORTS + support};
}

float om_lookup_prior(uint32_t class)
{
    float chance = grades[class / SUPPORTS].chance;
    if (class % SUPPORTS == AGREED)
        return chance + (1 - chance) / 4;
    return class % SUPPORTS == ALONE ? chance : chance * 0.6f;
}

void om_lookup_free(om_lookup *lookup)
{
    om_free(lookup->heads);
    *lookup = (om_lookup){0};
}

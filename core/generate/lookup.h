/* Guesses a sequence's next token from what followed the earlier occurrences of its end. */
#ifndef OM_GENERATE_LOOKUP_H
#define OM_GENERATE_LOOKUP_H

#include "base/base.h"

enum { OM_LOOKUP_ORDERS = 3, OM_LOOKUP_CLASSES = 21 };

/* Hash chains of the n-grams before each token, for a few n. Empty when zeroed. */
typedef struct om_lookup {
    uint32_t (*heads)[OM_LOOKUP_ORDERS]; /* by hash: the latest slot that follows it, or 0 */
    uint32_t (*links)[OM_LOOKUP_ORDERS]; /* by slot: the one before it in its chain, or 0 */
    size_t count, capacity;
} om_lookup;

/* Guesses of one class rest on like evidence, so they are right about equally often. */
typedef struct om_guess {
    int32_t token; /* or OMNI_NONE */
    uint32_t class;
} om_guess;

/* Indexes the first `count` tokens, of which those indexed before are unchanged. False without
 * memory. */
bool om_lookup_extend(om_lookup *lookup, const int32_t *tokens, size_t count);
/* `tokens` start with the indexed ones. The time that it takes does not depend on `count`. */
om_guess om_lookup_guess(const om_lookup *lookup, const int32_t *tokens, size_t count);
/* How often a guess of this class is right in ordinary text. */
float om_lookup_prior(uint32_t class);
void om_lookup_free(om_lookup *lookup);

#endif

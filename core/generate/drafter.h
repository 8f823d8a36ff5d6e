/* Guesses from a cheaper model: one that the caller gave, with a cache of its own, or else the
 * model's low-bit copy, which reads the request's own pages and so has no prompt to catch up on. */
#ifndef OM_GENERATE_DRAFTER_H
#define OM_GENERATE_DRAFTER_H

#include "generate/batch.h"
#include "generate/costs.h"

enum { OM_DRAFTER_CLASSES = 7 };

/* Ready when zeroed. */
typedef struct om_drafter {
    const omni_model *given; /* or NULL; `cache` keeps it alive */
    omni_cache *cache;
    omni_session *session; /* follows whichever request is drafted for */
    size_t chunk, longest;
} om_drafter;

/* `model` may be NULL. A failure changes nothing. */
omni_status om_drafter_give(om_drafter *drafter, omni_model *model, const omni_model *target,
                            const om_cache_limits *limits, omni_error **error);
void om_drafter_free(om_drafter *drafter);

/* Whether it can guess yet. The first call sets the copy going. */
bool om_drafter_is_ready(const om_drafter *drafter, const om_batch *batch);
/* Guesses what follows the request's tokens and the first `drafted` of its draft, in the batch's
 * working memory. It may leave rows in the request's session. A failure gives no guess. */
om_guess om_drafter_guess(om_drafter *drafter, om_batch *batch, om_costs *costs, om_request *request,
                          size_t drafted);
/* How often a guess of this class is right, for a good draft model. */
float om_drafter_prior(uint32_t class);

#endif

/* Adds guessed tokens to a step, as many as are likely to pay. A guess counts only if the sampler
 * then draws that very token from the model's own logits, so nothing here can change the output. */
#ifndef OM_GENERATE_SPECULATOR_H
#define OM_GENERATE_SPECULATOR_H

#include "generate/drafter.h"

enum { OM_GUESS_CLASSES = OM_LOOKUP_CLASSES + OM_DRAFTER_CLASSES };

/* How often guesses have lately been right. */
typedef struct om_odds {
    float classes[OM_GUESS_CLASSES]; /* the lookup's, then the drafter's */
    float drafter;                   /* over all its classes */
} om_odds;

typedef struct om_speculator {
    bool enabled, looks_up;
    size_t fixed; /* the length of every draft, or 0 */
    size_t most_rows;
    om_drafter drafter;
    om_costs costs;
    om_odds odds[2];     /* when sampling, and when greedy */
    size_t rested, rest; /* steps since the drafter last ran, and between its trials */
} om_speculator;

/* `speculator` starts zeroed. */
void om_speculator_init(om_speculator *speculator, const omni_model *model,
                        const omni_options *options, size_t chunk);
/* As om_drafter_give. */
omni_status om_speculator_give(om_speculator *speculator, omni_model *draft, const omni_model *model,
                               const om_cache_limits *limits, omni_error **error);
void om_speculator_free(om_speculator *speculator);
/* As om_batch_run, with drafts in the rows and pages that are to spare. */
omni_status om_speculator_run(om_speculator *speculator, om_batch *batch, omni_error **error);

#endif

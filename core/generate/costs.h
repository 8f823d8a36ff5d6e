/* What steps cost on this machine, learnt from those that run. Only ratios between neighbours in time
 * are kept, since a step's time drifts with the length of the context and with other programs. */
#ifndef OM_GENERATE_COSTS_H
#define OM_GENERATE_COSTS_H

#include "base/base.h"

/* A step's kind is its number of rows, or OM_DRAFT_STEP for one of a draft model. */
enum { OM_DRAFT_STEP = 0, OM_MOST_ROWS = 32, OM_RECENT_STEPS = 12 };

/* Ready when zeroed. */
typedef struct om_costs {
    struct {
        float cost;
        uint32_t samples;
        uint64_t seen; /* `steps` when it last ran */
    } kinds[OM_MOST_ROWS + 1];
    struct {
        size_t kind;
        float seconds;
    } recent[OM_RECENT_STEPS];
    uint64_t steps;
    float draft_share;
} om_costs;

double om_seconds(void);
/* Forgets what draft steps cost, and expects them to read this share of the bytes of others. */
void om_costs_expect_draft(om_costs *costs, float share);
/* In steps of one row. A kind that has not run lately gets a hopeful estimate, so that it is tried.
 */
float om_cost(const om_costs *costs, size_t kind);
/* Whether this kind should run now, so that the others are still measured against it. */
bool om_costs_wants(const om_costs *costs, size_t kind);
void om_costs_record(om_costs *costs, size_t kind, double seconds);

#endif

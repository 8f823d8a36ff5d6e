#include "generate/costs.h"

#include <math.h>
#include <time.h>

enum { MEMORY_STEPS = 1024, MOST_SAMPLES = 20 };

static const float hoped_row = 0.12f, least_row = 0.03f;
/* The part of a step that fewer bytes do not shorten. */
static const float fixed_part = 0.15f;
/* One sample moves a cost by at most this factor, as the thread may have been put off its core. */
static const float greatest_change = 1.3f;

double om_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void om_costs_expect_draft(om_costs *costs, float share)
{
    costs->kinds[OM_DRAFT_STEP].samples = 0;
    costs->draft_share = share;
}

static bool is_known(const om_costs *costs, size_t kind)
{
    return costs->kinds[kind].samples && costs->steps - costs->kinds[kind].seen < MEMORY_STEPS;
}

float om_cost(const om_costs *costs, size_t kind)
{
    if (is_known(costs, kind))
        return costs->kinds[kind].cost;
    if (kind == OM_DRAFT_STEP)
        return fixed_part + (1 - fixed_part) * costs->draft_share;
    size_t below = kind;
    while (below > 1 && !is_known(costs, below))
        below--;
    if (below == 1)
        return 1 + hoped_row * (float)(kind - 1);
    float cost = costs->kinds[below].cost, row = (cost - 1) / (float)(below - 1);
    return cost + fmaxf(row, least_row) * (float)(kind - below);
}

bool om_costs_wants(const om_costs *costs, size_t kind)
{
    uint64_t samples = costs->kinds[kind].samples;
    return costs->steps < 2 || costs->steps - costs->kinds[kind].seen > 6 + samples * samples / 4;
}

/* The seconds that a cost of 1 takes now: the median by recent steps of other kinds, or 0. */
static float unit_seconds(const om_costs *costs, size_t kind)
{
    float sorted[OM_RECENT_STEPS];
    size_t count = 0;
    for (size_t i = 0; i < OM_MIN(costs->steps, OM_RECENT_STEPS); i++) {
        if (costs->recent[i].kind == kind)
            continue;
        float unit = costs->recent[i].seconds / om_cost(costs, costs->recent[i].kind);
        size_t at = count++;
        for (; at && sorted[at - 1] > unit; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = unit;
    }
    return count ? sorted[(count - 1) / 2] : 0;
}

void om_costs_record(om_costs *costs, size_t kind, double seconds)
{
    float unit = unit_seconds(costs, kind);
    if (unit > 0) {
        uint32_t samples = is_known(costs, kind) ? costs->kinds[kind].samples : 0;
        float cost = om_cost(costs, kind), change = (float)seconds / unit / cost;
        change = fminf(fmaxf(change, 1 / greatest_change), greatest_change);
        costs->kinds[kind].cost = cost * powf(change, 3 / (float)(samples + 3));
        if (kind > 1)
            costs->kinds[kind].cost = fmaxf(costs->kinds[kind].cost, 1);
        costs->kinds[kind].samples = OM_MIN(samples + 1, MOST_SAMPLES);
    }
    /* One row is the unit, so what is learnt of it moves all the others. */
    for (size_t i = 0; unit > 0 && kind == 1 && i <= OM_MOST_ROWS; i++)
        if (i != 1)
            costs->kinds[i].cost /= costs->kinds[1].cost;
    costs->kinds[1].cost = 1;
    costs->kinds[kind].seen = costs->steps;
    size_t at = costs->steps++ % OM_RECENT_STEPS;
    costs->recent[at].kind = kind;
    costs->recent[at].seconds = (float)seconds;
}

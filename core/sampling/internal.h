#ifndef OM_SAMPLING_INTERNAL_H
#define OM_SAMPLING_INTERNAL_H

#include "api/options.h"
#include "grammar/constraint.h"
#include "sampling/sampler.h"

struct omni_sampler {
    float temperature, min_p, repetition, presence, frequency;
    double top_p;
    size_t top_k;
    uint64_t seed;
    uint32_t sequence;
    om_bias *biases;
    size_t bias_count;
    om_constraint *constraint; /* or NULL */

    size_t report_capacity, report_count; /* of log probabilities; no capacity when they are off */
    int32_t *report_tokens;
    float *report_logprobs;

    om_row row; /* stays empty under a generator, whose requests share one */
};

#endif

/* A sampler has no state but its options, so those are what is saved. */
#include "sampling/internal.h"

#include <inttypes.h>
#include <string.h>

#define ADD(settings, key, ...)                                                        \
    (om_bytes_add(settings, key, sizeof(key)), om_bytes_printf(settings, __VA_ARGS__), \
     om_bytes_add(settings, "", 1))

static void write_constraint(const om_constraint *constraint, om_bytes *settings)
{
    const char *key, *source = om_constraint_source(constraint, &key);
    if (!source)
        return;
    om_bytes_add(settings, key, strlen(key) + 1);
    om_bytes_add(settings, source, strlen(source) + 1);
    size_t count;
    const int32_t *ends = om_constraint_ends(constraint, &count);
    om_bytes_add(settings, "stop_tokens", sizeof "stop_tokens");
    for (size_t i = 0; i < count; i++)
        om_bytes_printf(settings, "%s%d", i ? "," : "", ends[i]);
    om_bytes_add(settings, "", 1);
}

void om_sampler_write(const omni_sampler *sampler, om_bytes *settings)
{
    ADD(settings, "temperature", "%.9g", sampler->temperature);
    ADD(settings, "top_k", "%zu", sampler->top_k);
    ADD(settings, "top_p", "%.17g", sampler->top_p);
    ADD(settings, "min_p", "%.9g", sampler->min_p);
    ADD(settings, "repetition_penalty", "%.9g", sampler->repetition);
    ADD(settings, "presence_penalty", "%.9g", sampler->presence);
    ADD(settings, "frequency_penalty", "%.9g", sampler->frequency);
    ADD(settings, "logprobs", "%d", (int)sampler->report_capacity - 1);
    ADD(settings, "seed", "%" PRId64, (int64_t)sampler->seed);
    ADD(settings, "sequence", "%" PRIu32, sampler->sequence);
    if (sampler->constraint)
        write_constraint(sampler->constraint, settings);
    if (!sampler->bias_count)
        return;
    om_bytes_add(settings, "logit_bias", sizeof "logit_bias");
    for (size_t i = 0; i < sampler->bias_count; i++)
        om_bytes_printf(settings, "%s%d:%.9g", i ? "," : "", sampler->biases[i].token,
                        sampler->biases[i].bias);
    om_bytes_add(settings, "", 1);
}

omni_status om_sampler_read(const omni_model *model, const om_bytes *settings, omni_sampler **sampler,
                            omni_error **error)
{
    omni_options *options;
    OM_TRY(omni_options_create(&options, error));
    omni_status status = OMNI_OK;
    for (size_t key = 0, value; !status && key < settings->length;) {
        value = OM_MIN(key + strlen(settings->data + key) + 1, settings->length);
        status = omni_options_set(options, settings->data + key, settings->data + value, error);
        key = value + strlen(settings->data + value) + 1;
    }
    if (!status)
        status = omni_sampler_create(model, options, sampler, error);
    omni_options_release(options);
    return status;
}

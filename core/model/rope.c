#include "model/rope.h"

#include <math.h>
#include <string.h>

/* Every scheme divides some share of each frequency by `factor`. */
typedef struct scaling {
    double theta, size;
    double factor, magnitude;
    double original;  /* the context before scaling */
    double low, high; /* the ends of the ramp, in the scheme's own unit */
    double context;   /* and after it */
    double (*share)(const struct scaling *rope, double pair, double frequency);
} scaling;

static const double HUGE_SETTING = 1e30, TINY_SETTING = 1e-6;

static double ramp(const scaling *rope, double x)
{
    return fmin(fmax((x - rope->low) / fmax(rope->high - rope->low, 0.001), 0), 1);
}

static double linear_share(const scaling *rope, double pair, double frequency)
{
    (void)rope, (void)pair, (void)frequency;
    return 1;
}

/* The ramp runs over the turns that a pair makes in the original context. */
static double llama3_share(const scaling *rope, double pair, double frequency)
{
    (void)pair;
    return 1 - ramp(rope, rope->original * frequency / (2 * M_PI));
}

static double yarn_share(const scaling *rope, double pair, double frequency)
{
    (void)frequency;
    return ramp(rope, pair);
}

/* The pair that makes this many turns in the original context. */
static double yarn_pair(const scaling *rope, double turns)
{
    return rope->size * log(rope->original / (2 * M_PI * turns)) / (2 * log(rope->theta));
}

static double yarn_magnitude(double factor, double weight)
{
    return factor > 1 ? 0.1 * weight * log(factor) + 1 : 1;
}

static omni_status require(const json_object *json, const char *key, double *value,
                           omni_error **error)
{
    if (!om_json_get(json, key))
        return om_fail(error, OMNI_ERROR_FORMAT, "the RoPE scaling has no %s", key);
    return om_config_number(json, key, TINY_SETTING, HUGE_SETTING, value, error);
}

static omni_status read_linear(const json_object *json, scaling *rope, omni_error **error)
{
    rope->share = linear_share;
    return require(json, "factor", &rope->factor, error);
}

static omni_status read_llama3(const json_object *json, scaling *rope, omni_error **error)
{
    rope->share = llama3_share;
    OM_TRY(require(json, "low_freq_factor", &rope->low, error));
    OM_TRY(require(json, "high_freq_factor", &rope->high, error));
    return require(json, "factor", &rope->factor, error);
}

static omni_status read_yarn(const json_object *json, scaling *rope, omni_error **error)
{
    double fast = 0, slow = 0, truncate = 1, mscale = 0, mscale_all = 0;
    rope->factor = rope->context / rope->original;
    OM_TRY(om_config_number(json, "factor", TINY_SETTING, HUGE_SETTING, &rope->factor, error));
    OM_TRY(om_config_number(json, "beta_fast", 0, HUGE_SETTING, &fast, error));
    OM_TRY(om_config_number(json, "beta_slow", 0, HUGE_SETTING, &slow, error));
    OM_TRY(om_config_number(json, "truncate", 0, 1, &truncate, error));
    OM_TRY(om_config_number(json, "mscale", 0, 1000, &mscale, error));
    OM_TRY(om_config_number(json, "mscale_all_dim", 0, 1000, &mscale_all, error));
    double low = yarn_pair(rope, fast ? fast : 32), high = yarn_pair(rope, slow ? slow : 1);
    rope->share = yarn_share;
    rope->low = fmax(truncate ? floor(low) : low, 0);
    rope->high = fmin(truncate ? ceil(high) : high, rope->size - 1);
    rope->context = fmax(rope->context, rope->original * rope->factor);
    rope->magnitude = mscale && mscale_all ? yarn_magnitude(rope->factor, mscale) /
                                                 yarn_magnitude(rope->factor, mscale_all)
                                           : yarn_magnitude(rope->factor, 1);
    return om_config_number(json, "attention_factor", TINY_SETTING, 1000, &rope->magnitude, error);
}

/* Unlike the usual YaRN, its ramp ends within the pairs, and it leaves the magnitude alone. */
static void fixed_yarn(scaling *rope)
{
    rope->original = 2048;
    if (rope->context <= rope->original)
        return;
    rope->share = yarn_share;
    rope->factor = 16;
    rope->low = fmax(floor(yarn_pair(rope, 32)), 0);
    rope->high = fmin(ceil(yarn_pair(rope, 1)), rope->size / 2 - 1);
}

static const struct {
    const char *name;
    omni_status (*read)(const json_object *json, scaling *rope, omni_error **error);
} schemes[] = {
    {"default", NULL},
    {"linear", read_linear},
    {"llama3", read_llama3},
    {"yarn", read_yarn},
};

/* As in transformers, "rope_scaling" comes before "rope_parameters". Either may hold the theta. */
static omni_status read_scaling(const json_object *json, scaling *rope, omni_error **error)
{
    json_object *parameters = NULL;
    static const char *const keys[] = {"rope_parameters", "rope_scaling"};
    for (size_t i = 0; i < OM_COUNT(keys); i++) {
        json_object *member = om_json_get(json, keys[i]);
        if (member &&
            (!json_object_is_type(member, json_type_object) || om_json_get(member, "full_attention")))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "this form of %s is not supported",
                           keys[i]);
        OM_TRY(om_config_number(member, "rope_theta", 1.001, HUGE_SETTING, &rope->theta, error));
        if (member && json_object_object_length(member))
            parameters = member;
    }
    double part = 1;
    OM_TRY(om_config_number(json, "partial_rotary_factor", 0, 1, &part, error));
    OM_TRY(om_config_number(parameters, "partial_rotary_factor", 0, 1, &part, error));
    if (part != 1)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "partial_rotary_factor is not supported");
    static const char original[] = "original_max_position_embeddings";
    OM_TRY(om_config_number(parameters, original, 1, OM_MAX_CONTEXT, &rope->original, error));
    OM_TRY(om_config_number(json, original, 1, OM_MAX_CONTEXT, &rope->original, error));

    json_object *type = om_json_get(parameters, "rope_type");
    type = type ? type : om_json_get(parameters, "type");
    const char *name = type ? json_object_get_string(type) : "default";
    if (!name)
        return om_no_memory(error);
    for (size_t i = 0; i < OM_COUNT(schemes); i++)
        if (strcmp(schemes[i].name, name) == 0)
            return schemes[i].read ? schemes[i].read(parameters, rope, error) : OMNI_OK;
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "the RoPE type \"%.80s\" is not supported", name);
}

omni_status om_rope_configure(const json_object *json, const om_config *config, om_description *model,
                              omni_error **error)
{
    if (!config->values[OM_SET_ROPE])
        return OMNI_OK;
    if (model->head_size % 2)
        return om_fail(error, OMNI_ERROR_FORMAT, "RoPE needs an even head_dim, not %u",
                       model->head_size);
    scaling rope = {.theta = config->values[OM_SET_THETA],
                    .size = model->head_size,
                    .factor = 1,
                    .magnitude = 1,
                    .original = model->context,
                    .context = model->context};
    if (!config->values[OM_SET_OWN_ROPE])
        OM_TRY(read_scaling(json, &rope, error));
    else if (config->values[OM_SET_FIXED_YARN])
        fixed_yarn(&rope);

    double *frequencies = om_alloc(model->head_size / 2, sizeof *frequencies);
    if (!frequencies)
        return om_no_memory(error);
    for (uint32_t i = 0; i < model->head_size / 2; i++) {
        double frequency = pow(rope.theta, -2.0 * i / rope.size);
        double share = rope.share ? rope.share(&rope, i, frequency) : 0;
        frequencies[i] = frequency * (1 - share + share / rope.factor);
    }
    model->ropes[model->rope_count++] = (om_rope){frequencies, rope.magnitude, 0};
    model->rope_size = model->head_size;
    model->context = (uint32_t)fmin(rope.context, OM_MAX_CONTEXT);
    return OMNI_OK;
}

void om_rope_angles(const om_rope *rope, uint32_t size, uint32_t position, uint32_t length,
                    float *angles)
{
    (void)length;
    for (uint32_t i = 0; i < size / 2; i++) {
        double sine, cosine;
        sincos(position * rope->frequencies[i], &sine, &cosine);
        angles[i] = (float)(cosine * rope->magnitude);
        angles[size / 2 + i] = (float)(sine * rope->magnitude);
    }
}

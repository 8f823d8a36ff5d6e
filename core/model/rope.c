#include "model/rope.h"

#include <math.h>
#include <string.h>

/* A scheme divides some share of each frequency by `factor`, or depends on the length. */
typedef struct scaling {
    double theta, size;
    double factor, magnitude;
    double original;  /* the context before scaling */
    double low, high; /* the ends of the ramp, in the scheme's own unit */
    double context;   /* and after it */
    double (*share)(const struct scaling *rope, double pair, double frequency);
    double growth;                                   /* of theta, past the original context */
    const json_object *short_factors, *long_factors; /* divisors within it and past it */
} scaling;

/* NDL's NTK states no limit. */
enum { NTK_STRETCH = 8 };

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

/* Here transformers counts from the stated context, and not from an original one. */
static omni_status read_dynamic(const json_object *json, scaling *rope, omni_error **error)
{
    OM_TRY(require(json, "factor", &rope->growth, error));
    rope->original = rope->context;
    rope->context *= fmax(rope->growth, 1);
    return OMNI_OK;
}

static omni_status read_factors(const json_object *json, const char *key, const scaling *rope,
                                const json_object **factors, omni_error **error)
{
    *factors = om_json_get(json, key);
    size_t count = om_json_length(*factors);
    bool valid = 2.0 * (double)count == rope->size;
    for (size_t i = 0; valid && i < count; i++) {
        double factor = json_object_get_double(json_object_array_get_idx(*factors, i));
        valid = factor >= TINY_SETTING && factor <= HUGE_SETTING;
    }
    return valid ? OMNI_OK
                 : om_fail(error, OMNI_ERROR_FORMAT, "%s is not a list of %.0f positive numbers", key,
                           rope->size / 2);
}

static omni_status read_longrope(const json_object *json, scaling *rope, omni_error **error)
{
    OM_TRY(read_factors(json, "short_factor", rope, &rope->short_factors, error));
    OM_TRY(read_factors(json, "long_factor", rope, &rope->long_factors, error));
    double factor = rope->context / rope->original;
    OM_TRY(om_config_number(json, "factor", TINY_SETTING, HUGE_SETTING, &factor, error));
    if (factor > 1)
        rope->magnitude = sqrt(1 + log(factor) / log(fmax(rope->original, 2)));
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
    {"default", NULL},     {"linear", read_linear},   {"llama3", read_llama3},
    {"yarn", read_yarn},   {"dynamic", read_dynamic}, {"longrope", read_longrope},
    {"su", read_longrope},
};

static const char *const refused_parameters[] = {"alpha", "long_mscale", "short_mscale",
                                                 "mrope_section"};

static omni_status read_scheme(const json_object *parameters, scaling *rope, omni_error **error)
{
    for (size_t i = 0; i < OM_COUNT(refused_parameters); i++)
        if (om_json_get(parameters, refused_parameters[i]))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "the RoPE parameter %s is not supported",
                           refused_parameters[i]);
    json_object *type = om_json_get(parameters, "rope_type");
    type = type ? type : om_json_get(parameters, "type");
    const char *name = type ? json_object_get_string(type) : "default";
    if (!name)
        return om_no_memory(error);
    /* Early Phi-3 configs call it so. */
    if (strcmp(name, "yarn") == 0 && om_json_get(parameters, "long_factor"))
        name = "longrope";
    for (size_t i = 0; i < OM_COUNT(schemes); i++)
        if (strcmp(schemes[i].name, name) == 0)
            return schemes[i].read ? schemes[i].read(parameters, rope, error) : OMNI_OK;
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "the RoPE type \"%.80s\" is not supported", name);
}

/* As in transformers, "rope_scaling" comes before "rope_parameters". Either may hold the theta. With
 * two tables, parameters that do not name a type of layer are those of the full layers. */
static omni_status find_parameters(const om_config *config, bool sliding, scaling *rope,
                                   json_object **parameters, omni_error **error)
{
    static const char *const keys[] = {"rope_parameters", "rope_scaling"};
    for (size_t i = 0; i < OM_COUNT(keys); i++) {
        json_object *member = om_json_get(config->json, keys[i]);
        const char *text = om_json_text(config->json, keys[i]);
        if (config->values[OM_SET_NAMED_NTK] && text && strcmp(text, "NTK") == 0) {
            rope->growth = 1;
            continue;
        }
        json_object *of_full = om_json_get(member, "full_attention");
        json_object *of_sliding = om_json_get(member, "sliding_attention");
        if (config->values[OM_SET_WINDOW_THETA] && (sliding || of_full || of_sliding))
            member = sliding ? of_sliding : of_full;
        if (member &&
            (!json_object_is_type(member, json_type_object) ||
             om_json_get(member, "full_attention") || om_json_get(member, "sliding_attention")))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "this form of %s is not supported",
                           keys[i]);
        OM_TRY(om_config_number(member, "rope_theta", 1.001, HUGE_SETTING, &rope->theta, error));
        if (member && json_object_object_length(member))
            *parameters = member;
    }
    return OMNI_OK;
}

static omni_status read_scaling(const om_config *config, bool sliding, scaling *rope,
                                omni_error **error)
{
    json_object *parameters = NULL;
    OM_TRY(find_parameters(config, sliding, rope, &parameters, error));
    if (rope->growth) {
        rope->context *= NTK_STRETCH;
        return OMNI_OK;
    }
    double part = 1;
    OM_TRY(om_config_number(config->json, "partial_rotary_factor", 0, 1, &part, error));
    OM_TRY(om_config_number(parameters, "partial_rotary_factor", 0, 1, &part, error));
    if (part != 1 && !config->values[OM_SET_PARTIAL_ROPE])
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "partial_rotary_factor is not supported for %s",
                       config->architecture->name);
    rope->size = floor(rope->size * part);
    static const char original[] = "original_max_position_embeddings";
    OM_TRY(om_config_number(parameters, original, 1, OM_MAX_CONTEXT, &rope->original, error));
    OM_TRY(om_config_number(config->json, original, 1, OM_MAX_CONTEXT, &rope->original, error));
    return read_scheme(parameters, rope, error);
}

/* NULL without memory. `factors` may be NULL. */
static double *make_frequencies(const scaling *rope, const json_object *factors)
{
    size_t count = (size_t)rope->size / 2;
    double *frequencies = om_alloc(count, sizeof *frequencies);
    for (size_t i = 0; frequencies && i < count; i++) {
        double frequency = pow(rope->theta, -2.0 * (double)i / rope->size);
        double share = rope->share ? rope->share(rope, (double)i, frequency) : 0;
        frequencies[i] = frequency * (1 - share + share / rope->factor);
        if (factors)
            frequencies[i] /= json_object_get_double(json_object_array_get_idx(factors, i));
    }
    return frequencies;
}

static omni_status add_table(const om_config *config, bool sliding, om_description *model,
                             omni_error **error)
{
    const double *values = config->values;
    scaling rope = {
        .theta = values[sliding ? OM_SET_WINDOW_THETA : OM_SET_THETA],
        .size = model->head_size,
        .factor = 1,
        .magnitude = 1,
        .original =
            values[values[OM_SET_ORIGINAL_CONTEXT] ? OM_SET_ORIGINAL_CONTEXT : OM_SET_CONTEXT],
        .context = values[OM_SET_CONTEXT],
    };
    if (!values[OM_SET_OWN_ROPE])
        OM_TRY(read_scaling(config, sliding, &rope, error));
    else if (values[OM_SET_FIXED_YARN])
        fixed_yarn(&rope);
    model->rope_size = (uint32_t)rope.size;
    if (!model->rope_size || model->rope_size % 2)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "RoPE needs an even head_dim, or an even part of it, not %u",
                       model->rope_size);
    model->context = (uint32_t)fmin(fmax(model->context, rope.context), OM_MAX_CONTEXT);

    bool switches =
        !json_object_equal((json_object *)rope.short_factors, (json_object *)rope.long_factors);
    om_rope *table = &model->ropes[model->rope_count++];
    *table = (om_rope){
        .frequencies = make_frequencies(&rope, rope.short_factors),
        .magnitude = rope.magnitude,
        .fixed_length = switches || rope.growth ? (uint32_t)rope.original : 0,
        .long_frequencies = switches ? make_frequencies(&rope, rope.long_factors) : NULL,
        .growth = rope.growth,
    };
    return table->frequencies && (!switches || table->long_frequencies) ? OMNI_OK
                                                                        : om_no_memory(error);
}

omni_status om_rope_configure(const om_config *config, om_description *model, omni_error **error)
{
    if (config->values[OM_SET_ROPE])
        OM_TRY(add_table(config, false, model, error));
    return config->values[OM_SET_WINDOW_THETA] ? add_table(config, true, model, error) : OMNI_OK;
}

void om_rope_angles(const om_rope *rope, uint32_t size, uint32_t position, uint32_t length,
                    float *angles)
{
    bool is_long = rope->fixed_length && length > rope->fixed_length;
    const double *frequencies =
        is_long && rope->long_frequencies ? rope->long_frequencies : rope->frequencies;
    /* Multiplying theta by s^(size / (size - 2)) multiplies frequency i by step^i. */
    double step = 1, turn = position;
    if (is_long && rope->growth && size > 2)
        step =
            pow(rope->growth * length / rope->fixed_length - (rope->growth - 1), -2.0 / (size - 2));
    for (uint32_t i = 0; i < size / 2; i++) {
        double sine, cosine;
        sincos(turn * frequencies[i], &sine, &cosine);
        angles[i] = (float)(cosine * rope->magnitude);
        angles[size / 2 + i] = (float)(sine * rope->magnitude);
        turn *= step;
    }
}

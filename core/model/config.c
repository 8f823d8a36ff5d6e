#include "model/config.h"

#include "model/description.h"

#include <math.h>
#include <string.h>

/* Null means 0 where that is in range, and otherwise the default. A setting left out is a flag. */
static const struct {
    double min, max;
    bool real;
} ranges[OM_SET_COUNT] = {
    [OM_SET_VOCAB] = {1, 1 << 24, false},
    [OM_SET_HIDDEN] = {1, 1 << 17, false},
    [OM_SET_LAYERS] = {1, OM_MAX_LAYERS, false},
    [OM_SET_HEADS] = {1, 1 << 10, false},
    [OM_SET_KV_HEADS] = {0, 1 << 10, false},
    [OM_SET_HEAD_SIZE] = {0, 1 << 10, false},
    [OM_SET_FFN] = {0, 1 << 20, false},
    [OM_SET_CONTEXT] = {1, OM_MAX_CONTEXT, false},
    [OM_SET_EPSILON] = {1e-37, 1, true},
    [OM_SET_QUERY_SIZE] = {1e-6, 1e9, true},
    [OM_SET_ATTENTION_SCALE] = {1e-9, 1e6, true},
    [OM_SET_INPUT_SCALE] = {1e-9, 1e6, true},
    [OM_SET_RESIDUAL_SCALE] = {1e-9, 1e6, true},
    [OM_SET_LOGIT_DIVISOR] = {1e-9, 1e6, true},
    [OM_SET_ATTENTION_CAP] = {0, 1e9, true},
    [OM_SET_LOGIT_CAP] = {0, 1e9, true},
    [OM_SET_THETA] = {1.001, 1e30, true},
    [OM_SET_WINDOW_THETA] = {1.001, 1e30, true},
    [OM_SET_ROPELESS_PERIOD] = {1, INT32_MAX, false},
    [OM_SET_WINDOW] = {0, INT32_MAX, false},
    [OM_SET_FIRST_WINDOW_LAYER] = {0, INT32_MAX, false},
    [OM_SET_FULL_PERIOD] = {1, INT32_MAX, false},
    [OM_SET_EXPERTS] = {0, OMNI_MAX_EXPERTS, false},
    [OM_SET_CHOICES] = {1, OMNI_MAX_CHOICES, false},
    [OM_SET_EXPERT_FFN] = {0, 1 << 20, false},
    [OM_SET_SHARED_COUNT] = {0, OM_MAX_SHARED_EXPERTS, false},
    [OM_SET_SHARED_WIDTH] = {0, OM_MAX_SHARED_EXPERTS, false},
    [OM_SET_FIRST_ROUTED_LAYER] = {0, INT32_MAX, false},
    [OM_SET_ROUTED_PERIOD] = {1, INT32_MAX, false},
    [OM_SET_AUX_WEIGHT] = {0, 1e6, true},
};

static const struct {
    const char *name;
    uint32_t id;
} activations[] = {
    {"silu", OMNI_SILU},           {"swish", OMNI_SILU},
    {"gelu", OMNI_GELU},           {"gelu_python", OMNI_GELU},
    {"gelu_new", OMNI_GELU_TANH},  {"gelu_pytorch_tanh", OMNI_GELU_TANH},
    {"gelu_fast", OMNI_GELU_TANH}, {"relu", OMNI_RELU},
};

static bool is_number(const json_object *value)
{
    json_type type = json_object_get_type(value);
    return type == json_type_int || type == json_type_double || type == json_type_boolean;
}

omni_status om_config_number(const json_object *json, const char *key, double min, double max,
                             double *value, omni_error **error)
{
    const json_object *member = om_json_get(json, key);
    if (!member)
        return OMNI_OK;
    if (!is_number(member))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not a number or a boolean", key);
    double number = json_object_get_double(member);
    if (!(number >= min && number <= max))
        return om_fail(error, number > max && max > 1 ? OMNI_ERROR_LIMIT : OMNI_ERROR_FORMAT,
                       "%s is %.10g, outside %.10g to %.10g", key, number, min, max);
    *value = number;
    return OMNI_OK;
}

static omni_status read_activation(const json_object *json, const char *key, double *value,
                                   omni_error **error)
{
    if (!om_json_get(json, key))
        return OMNI_OK;
    const char *name = om_json_text(json, key);
    if (!name)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not a string", key);
    for (size_t i = 0; i < OM_COUNT(activations); i++)
        if (strcmp(activations[i].name, name) == 0) {
            *value = activations[i].id;
            return OMNI_OK;
        }
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "%s \"%.80s\" is not supported", key, name);
}

static bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* The name under which the config states a key. */
static const char *spelling(const json_object *json, const char *key)
{
    for (const om_alias *alias = om_aliases; alias->key; alias++)
        if (same_text(alias->key, key) && om_json_get(json, alias->other))
            return alias->other;
    return key;
}

static omni_status read_setting(const json_object *json, const om_setting_row *row, double *value,
                                omni_error **error)
{
    *value = row->fallback;
    const char *key = spelling(json, row->key);
    json_object *member;
    if (!key || !json_object_object_get_ex(json, key, &member))
        return OMNI_OK;
    if (row->id == OM_SET_ACTIVATION)
        return read_activation(json, key, value, error);
    double min = ranges[row->id].min, max = OM_MAX(ranges[row->id].max, 1);
    if (!member && min == 0)
        *value = 0;
    OM_TRY(om_config_number(json, key, min, max, value, error));
    if (!ranges[row->id].real && *value != floor(*value))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not a whole number", key);
    return OMNI_OK;
}

omni_status om_config_architecture(const json_object *json, const om_checkpoint *checkpoint,
                                   const om_architecture **found, omni_error **error)
{
    const char *name = om_json_text(json, "model_type");
    if (!name)
        return om_fail(error, OMNI_ERROR_FORMAT, "no model_type");
    for (const om_architecture *row = om_architectures; row->name; row++)
        if (strcmp(row->name, name) == 0 &&
            !(row->without_qk_norm &&
              om_names_find(row->tensors, checkpoint, (om_wanted){.role = OM_ROLE_Q_NORM}).tensor)) {
            *found = row;
            return OMNI_OK;
        }
    om_bytes known = {0};
    for (const om_architecture *row = om_architectures; row->name; row++)
        if (!row->without_qk_norm)
            om_bytes_printf(&known, "%s%s", known.length ? ", " : "", row->name);
    omni_status status =
        known.failed ? om_no_memory(error)
                     : om_fail(error, OMNI_ERROR_UNSUPPORTED,
                               "model_type \"%.80s\" is not supported; known: %s", name, known.data);
    om_bytes_free(&known);
    return status;
}

static bool is_read(const json_object *json, const om_setting_row *const *rows, const char *key)
{
    for (size_t id = 0; id < OM_SET_COUNT; id++)
        if (rows[id] && same_text(spelling(json, rows[id]->key), key))
            return true;
    return false;
}

static omni_status check_refusals(const json_object *json, const om_setting_row *const *rows,
                                  omni_error **error)
{
    for (const om_refusal *row = om_refusals; row->key; row++) {
        json_object *value = om_json_get(json, row->key);
        bool neutral =
            same_text(om_json_text(json, row->key), row->neutral_text) ||
            (is_number(value) && json_object_get_double(value) == row->neutral) ||
            (json_object_is_type(value, json_type_object) && !json_object_object_length(value));
        if (value && !neutral && !is_read(json, rows, row->key))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "%s is not supported", row->key);
    }
    return OMNI_OK;
}

static omni_status derive_sizes(double *values, omni_error **error)
{
    double hidden = values[OM_SET_HIDDEN], heads = values[OM_SET_HEADS];
    double step = OM_MAX(values[OM_SET_FFN_STEP], 1);
    if (!values[OM_SET_KV_HEADS])
        values[OM_SET_KV_HEADS] = heads;
    if (!values[OM_SET_HEAD_SIZE])
        values[OM_SET_HEAD_SIZE] = floor(hidden / heads);
    if (!values[OM_SET_FFN])
        values[OM_SET_FFN] = step * ceil(values[OM_SET_FFN_RATIO] * hidden / step);
    if (!values[OM_SET_FFN])
        return om_fail(error, OMNI_ERROR_FORMAT, "intermediate_size is 0");
    if (!values[OM_SET_EXPERT_FFN])
        values[OM_SET_EXPERT_FFN] = values[OM_SET_FFN];
    if (!values[OM_SET_USE_EXPERTS])
        values[OM_SET_EXPERTS] = 0;
    if (values[OM_SET_EXPERTS] && values[OM_SET_CHOICES] > values[OM_SET_EXPERTS])
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "num_experts_per_tok is %.0f, with only %.0f experts", values[OM_SET_CHOICES],
                       values[OM_SET_EXPERTS]);
    if (!values[OM_SET_HEAD_SIZE] || values[OM_SET_HEAD_SIZE] > ranges[OM_SET_HEAD_SIZE].max)
        return om_fail(error, OMNI_ERROR_FORMAT, "a hidden size of %.0f cannot have %.0f heads",
                       hidden, heads);
    if (fmod(heads, values[OM_SET_KV_HEADS]) != 0)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "num_key_value_heads is %.0f, which does not divide %.0f heads",
                       values[OM_SET_KV_HEADS], heads);
    return OMNI_OK;
}

omni_status om_config_parse(json_object *json, const om_architecture *architecture, om_config *config,
                            omni_error **error)
{
    json_object *section = architecture->section ? om_json_get(json, architecture->section) : NULL;
    if (section && !json_object_is_type(section, json_type_object))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not an object", architecture->section);
    *config = (om_config){architecture, section ? section : json, .values[OM_SET_ALWAYS] = 1};
    const om_setting_row *rows[OM_SET_COUNT] = {0};
    for (size_t i = 0; i < OM_COUNT(architecture->settings); i++)
        for (const om_setting_row *row = architecture->settings[i]; row && row->id; row++)
            rows[row->id] = row;
    OM_TRY(check_refusals(json, rows, error));
    OM_TRY(check_refusals(section, rows, error));
    for (size_t id = 0; id < OM_SET_COUNT; id++)
        if (rows[id])
            OM_TRY(read_setting(config->json, rows[id], &config->values[id], error));
    return derive_sizes(config->values, error);
}

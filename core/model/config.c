#include "model/config.h"

#include <math.h>
#include <string.h>

/* Null means 0 where that is in range, and otherwise the default. A setting left out is a flag. */
static const struct {
    double min, max;
    bool real;
} ranges[OM_SET_COUNT] = {
    [OM_SET_VOCAB] = {1, 1 << 24, false},    [OM_SET_HIDDEN] = {1, 1 << 17, false},
    [OM_SET_LAYERS] = {1, 1 << 12, false},   [OM_SET_HEADS] = {1, 1 << 10, false},
    [OM_SET_KV_HEADS] = {0, 1 << 10, false}, [OM_SET_HEAD_SIZE] = {0, 1 << 10, false},
    [OM_SET_FFN] = {0, 1 << 20, false},      [OM_SET_CONTEXT] = {1, OM_MAX_CONTEXT, false},
    [OM_SET_EPSILON] = {1e-37, 1, true},     [OM_SET_THETA] = {1.001, 1e30, true},
    [OM_SET_WINDOW] = {0, INT32_MAX, false}, [OM_SET_FIRST_WINDOW_LAYER] = {0, INT32_MAX, false},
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

static omni_status read_setting(const json_object *json, const om_setting_row *row, double *value,
                                omni_error **error)
{
    *value = row->fallback;
    json_object *member;
    if (!row->key || !json_object_object_get_ex(json, row->key, &member))
        return OMNI_OK;
    if (row->id == OM_SET_ACTIVATION)
        return read_activation(json, row->key, value, error);
    double min = ranges[row->id].min, max = OM_MAX(ranges[row->id].max, 1);
    if (!member && min == 0)
        *value = 0;
    OM_TRY(om_config_number(json, row->key, min, max, value, error));
    if (!ranges[row->id].real && *value != floor(*value))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not a whole number", row->key);
    return OMNI_OK;
}

static omni_status find_architecture(const json_object *json, const om_architecture **found,
                                     omni_error **error)
{
    const char *name = om_json_text(json, "model_type");
    if (!name)
        return om_fail(error, OMNI_ERROR_FORMAT, "no model_type");
    for (*found = om_architectures; (*found)->name; ++*found)
        if (strcmp((*found)->name, name) == 0)
            return OMNI_OK;
    om_bytes known = {0};
    for (const om_architecture *row = om_architectures; row->name; row++)
        om_bytes_printf(&known, "%s%s", known.length ? ", " : "", row->name);
    omni_status status =
        known.failed ? om_no_memory(error)
                     : om_fail(error, OMNI_ERROR_UNSUPPORTED,
                               "model_type \"%.80s\" is not supported; known: %s", name, known.data);
    om_bytes_free(&known);
    return status;
}

static omni_status check_refusals(const json_object *json, omni_error **error)
{
    for (const om_refusal *row = om_refusals; row->key; row++) {
        json_object *value = om_json_get(json, row->key);
        bool neutral = json_object_is_type(value, json_type_object)
                           ? json_object_object_length(value) == 0
                           : is_number(value) && json_object_get_double(value) == row->neutral;
        if (value && !neutral)
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "%s is not supported", row->key);
    }
    return OMNI_OK;
}

omni_status om_config_check_window(const json_object *json, const om_config *config, uint32_t context,
                                   omni_error **error)
{
    const double *values = config->values;
    const json_object *types = om_json_get(json, "layer_types");
    bool windowed = !types && values[OM_SET_FIRST_WINDOW_LAYER] < values[OM_SET_LAYERS];
    for (size_t i = 0; i < om_json_length(types); i++) {
        const char *type = json_object_get_string(json_object_array_get_idx(types, i));
        if (type && strcmp(type, "sliding_attention") == 0)
            windowed = true;
        else if (!type || strcmp(type, "full_attention") != 0)
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "layer_types: %.80s is not supported",
                           type ? type : "null");
    }
    if (windowed && values[OM_SET_USE_WINDOW] && values[OM_SET_WINDOW] &&
        values[OM_SET_WINDOW] < context)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "sliding_window is not supported");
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
    if (!values[OM_SET_HEAD_SIZE] || values[OM_SET_HEAD_SIZE] > ranges[OM_SET_HEAD_SIZE].max)
        return om_fail(error, OMNI_ERROR_FORMAT, "a hidden size of %.0f cannot have %.0f heads",
                       hidden, heads);
    if (fmod(heads, values[OM_SET_KV_HEADS]) != 0)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "num_key_value_heads is %.0f, which does not divide %.0f heads",
                       values[OM_SET_KV_HEADS], heads);
    return OMNI_OK;
}

omni_status om_config_parse(const json_object *json, om_config *config, omni_error **error)
{
    *config = (om_config){.values[OM_SET_ALWAYS] = 1};
    OM_TRY(find_architecture(json, &config->architecture, error));
    OM_TRY(check_refusals(json, error));
    const om_setting_row *rows[OM_SET_COUNT] = {0};
    for (size_t i = 0; i < OM_COUNT(config->architecture->settings); i++)
        for (const om_setting_row *row = config->architecture->settings[i]; row && row->id; row++)
            rows[row->id] = row;
    for (size_t id = 0; id < OM_SET_COUNT; id++)
        if (rows[id])
            OM_TRY(read_setting(json, rows[id], &config->values[id], error));
    return derive_sizes(config->values, error);
}

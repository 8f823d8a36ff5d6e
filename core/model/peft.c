#include "model/peft.h"

#include "model/config.h"
#include "text/pattern.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_ALPHA = 8, MAX_ALPHA = 1 << 30 };

/* Keys that om_peft_scale reads, that the tensors' names and shapes repeat, or that matter only in
 * training. PEFT adds each new variant as a key that is off by default, so any other must be off. */
static const char *const known_keys[] = {
    "alpha_pattern",
    "auto_mapping",
    "base_model_name_or_path",
    "eva_config",
    "exclude_modules",
    "fan_in_fan_out",
    "inference_mode",
    "layers_pattern",
    "layers_to_transform",
    "lora_alpha",
    "lora_dropout",
    "megatron_core",
    "merge_weights",
    "peft_version",
    "qalora_group_size",
    "r",
    "rank_pattern",
    "revision",
    "runtime_config",
    "target_modules",
    "task_type",
    "use_rslora",
};

/* The other ways to initialise an adapter change the base weights too. */
static const char *const known_values[][2] = {
    {"peft_type", "LORA"},         {"bias", "none"},
    {"init_lora_weights", "true"}, {"init_lora_weights", "gaussian"},
    {"init_lora_weights", "eva"},  {"init_lora_weights", "orthogonal"},
};

static bool is_known(const char *key, json_object *value)
{
    for (size_t i = 0; i < OM_COUNT(known_keys); i++)
        if (strcmp(key, known_keys[i]) == 0)
            return true;
    if (json_object_is_type(value, json_type_object))
        return !json_object_object_length(value);
    if (!json_object_get_boolean(value) && !om_json_length(value))
        return true;
    const char *text = json_object_get_string(value);
    for (size_t i = 0; text && i < OM_COUNT(known_values); i++)
        if (strcmp(key, known_values[i][0]) == 0 && strcmp(text, known_values[i][1]) == 0)
            return true;
    return false;
}

omni_status om_peft_check(const json_object *config, omni_error **error)
{
    const char *type = om_json_text(config, "peft_type");
    if (!type)
        return om_fail(error, OMNI_ERROR_FORMAT, "no peft_type");
    if (strcmp(type, "LORA") != 0)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "peft_type is %.40s, and not LORA", type);
    json_object_iter entry;
    json_object_object_foreachC (config, entry) {
        if (!is_known(entry.key, entry.val))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "%.80s = %.200s is not implemented",
                           entry.key, json_object_to_json_string(entry.val));
    }
    return OMNI_OK;
}

/* A key is a regular expression for the module's name, or for its part after some dot. */
static omni_status key_matches(const char *key, const char *module, bool *matches, omni_error **error)
{
    char *source = om_format("(?:^|\\.)(?:%s)$", key);
    if (!source)
        return om_no_memory(error);
    om_pattern pattern = {0};
    om_matcher matcher = {0};
    om_bytes copy = {0};
    om_search search;
    om_span match = {.start = SIZE_MAX};
    omni_status status = om_pattern_compile(&pattern, source, strlen(source), true, error);
    if (!status)
        status = om_search_start(&search, &pattern, &matcher, module, strlen(module), &copy, error);
    if (!status)
        status = om_search_next(&search, &match, error);
    if (status)
        om_error_prefix(error, "alpha_pattern %.200s", key);
    *matches = match.start != SIZE_MAX;
    om_bytes_free(&copy);
    om_matcher_free(&matcher);
    om_pattern_free(&pattern);
    om_free(source);
    return status;
}

static omni_status find_alpha(const json_object *patterns, const char *module, double *alpha,
                              omni_error **error)
{
    if (!json_object_is_type(patterns, json_type_object))
        return om_fail(error, OMNI_ERROR_FORMAT, "alpha_pattern is not an object");
    json_object_iter entry;
    json_object_object_foreachC (patterns, entry) {
        bool matches;
        OM_TRY(key_matches(entry.key, module, &matches, error));
        if (matches)
            return om_config_number(patterns, entry.key, -MAX_ALPHA, MAX_ALPHA, alpha, error);
    }
    return OMNI_OK;
}

omni_status om_peft_scale(const json_object *config, const char *module, uint32_t rank, float *scale,
                          omni_error **error)
{
    double alpha = DEFAULT_ALPHA, stabilised = 0;
    OM_TRY(om_config_number(config, "lora_alpha", -MAX_ALPHA, MAX_ALPHA, &alpha, error));
    OM_TRY(om_config_number(config, "use_rslora", 0, 1, &stabilised, error));
    const json_object *patterns = om_json_get(config, "alpha_pattern");
    if (patterns)
        OM_TRY(find_alpha(patterns, module, &alpha, error));
    *scale = (float)(alpha / (stabilised ? sqrt(rank) : rank));
    return OMNI_OK;
}

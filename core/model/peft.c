#include "model/peft.h"

#include "model/config.h"

#include <math.h>
#include <string.h>

enum { DEFAULT_ALPHA = 8, MAX_ALPHA = 1 << 30, MAX_PATTERNS = 4096 };

/* Keys that are read here, that the tensors' names and shapes repeat, or that matter only in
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
    const char *text =
        json_object_is_type(value, json_type_boolean) ? "true" : json_object_get_string(value);
    for (size_t i = 0; text && i < OM_COUNT(known_values); i++)
        if (strcmp(key, known_values[i][0]) == 0 && strcmp(text, known_values[i][1]) == 0)
            return true;
    return false;
}

static omni_status check(const json_object *config, omni_error **error)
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
static omni_status add_pattern(om_peft *peft, const json_object *patterns, const char *key,
                               omni_error **error)
{
    struct om_alpha *entry = &peft->alphas[peft->alpha_count++];
    entry->alpha = peft->alpha;
    char *source = om_format("(?:^|\\.)(?:%s)$", key);
    omni_status status =
        source ? om_pattern_compile(&entry->pattern, source, strlen(source), true, error)
               : om_no_memory(error);
    om_free(source);
    if (status)
        om_error_prefix(error, "alpha_pattern %.200s", key);
    OM_TRY(status);
    return om_config_number(patterns, key, -MAX_ALPHA, MAX_ALPHA, &entry->alpha, error);
}

omni_status om_peft_read(const json_object *config, om_peft *peft, omni_error **error)
{
    OM_TRY(check(config, error));
    peft->alpha = DEFAULT_ALPHA;
    OM_TRY(om_config_number(config, "lora_alpha", -MAX_ALPHA, MAX_ALPHA, &peft->alpha, error));
    OM_TRY(om_config_number(config, "use_rslora", 0, 1, &peft->stabilised, error));
    const json_object *patterns = om_json_get(config, "alpha_pattern");
    if (!patterns)
        return OMNI_OK;
    if (!json_object_is_type(patterns, json_type_object))
        return om_fail(error, OMNI_ERROR_FORMAT, "alpha_pattern is not an object");
    if (json_object_object_length(patterns) > MAX_PATTERNS)
        return om_fail(error, OMNI_ERROR_LIMIT, "alpha_pattern is past the limit of %d keys",
                       MAX_PATTERNS);
    peft->alphas = om_alloc(json_object_object_length(patterns), sizeof *peft->alphas);
    if (!peft->alphas)
        return om_no_memory(error);
    json_object_iter entry;
    json_object_object_foreachC (patterns, entry)
        OM_TRY(add_pattern(peft, patterns, entry.key, error));
    return OMNI_OK;
}

omni_status om_peft_scale(om_peft *peft, const char *module, uint32_t rank, float *scale,
                          omni_error **error)
{
    double alpha = peft->alpha;
    om_span match = {.start = SIZE_MAX};
    for (size_t i = 0; i < peft->alpha_count && match.start == SIZE_MAX; i++) {
        om_search search;
        OM_TRY(om_search_start(&search, &peft->alphas[i].pattern, &peft->matcher, module,
                               strlen(module), &peft->copy, error));
        OM_TRY(om_search_next(&search, &match, error));
        alpha = match.start == SIZE_MAX ? alpha : peft->alphas[i].alpha;
    }
    *scale = (float)(alpha / (peft->stabilised ? sqrt(rank) : rank));
    return OMNI_OK;
}

void om_peft_free(om_peft *peft)
{
    for (size_t i = 0; i < peft->alpha_count; i++)
        om_pattern_free(&peft->alphas[i].pattern);
    om_free(peft->alphas);
    om_matcher_free(&peft->matcher);
    om_bytes_free(&peft->copy);
}

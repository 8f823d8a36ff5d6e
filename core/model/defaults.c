#include "model/defaults.h"

#include "api/options.h"

#include <math.h>

enum { MAX_STOP_IDS = 1024 };

static const struct {
    const char *key, *option;
    double min, max;
    bool whole;
} keys[] = {
    {"temperature", "temperature", 0, 1000, false},
    {"top_k", "top_k", -1, INT32_MAX, true}, /* some servers write -1 for all */
    {"top_p", "top_p", 0, 1, false},
    {"min_p", "min_p", 0, 1, false},
    {"repetition_penalty", "repetition_penalty", 0.001, 1000, false},
    {"presence_penalty", "presence_penalty", -100, 100, false},
    {"frequency_penalty", "frequency_penalty", -100, 100, false},
    {"max_new_tokens", "max_tokens", 0, INT32_MAX, true},
};

omni_status om_defaults_sampling(const json_object *generation, omni_options *defaults,
                                 omni_error **error)
{
    for (size_t i = 0; i < OM_COUNT(keys); i++) {
        double value = NAN;
        OM_TRY(om_config_number(generation, keys[i].key, keys[i].min, keys[i].max, &value, error));
        if (isnan(value))
            continue;
        OM_TRY(keys[i].whole
                   ? omni_options_set_int(defaults, keys[i].option, (int64_t)fmax(value, 0), error)
                   : omni_options_set_float(defaults, keys[i].option, value, error));
    }
    double sample = 1;
    OM_TRY(om_config_number(generation, "do_sample", 0, 1, &sample, error));
    return sample ? OMNI_OK : omni_options_set_float(defaults, "temperature", 0, error);
}

omni_status om_defaults_add_stop(int64_t id, size_t vocab_size, omni_options *defaults,
                                 omni_error **error)
{
    if (id < 0 || (uint64_t)id >= vocab_size)
        return OMNI_OK;
    size_t count;
    const int32_t *old = om_option_list(defaults, OM_OPT_STOP_TOKENS, &count);
    if (count == MAX_STOP_IDS)
        return om_fail(error, OMNI_ERROR_LIMIT, "eos_token_id has over %d ids", MAX_STOP_IDS);
    int32_t ids[MAX_STOP_IDS];
    for (size_t i = 0; i < count; i++) {
        if (old[i] == id)
            return OMNI_OK;
        ids[i] = old[i];
    }
    ids[count] = (int32_t)id;
    return omni_options_set_ints(defaults, "stop_tokens", ids, count + 1, error);
}

omni_status om_defaults_add_stops(const json_object *json, size_t vocab_size, omni_options *defaults,
                                  omni_error **error)
{
    const json_object *ids = om_json_get(json, "eos_token_id");
    bool is_list = json_object_is_type(ids, json_type_array);
    for (size_t i = 0; i < (is_list ? om_json_length(ids) : 1); i++) {
        const json_object *id = is_list ? json_object_array_get_idx(ids, i) : ids;
        if (!id)
            continue;
        if (!json_object_is_type(id, json_type_int))
            return om_fail(error, OMNI_ERROR_FORMAT, "eos_token_id is not an id or a list of ids");
        OM_TRY(om_defaults_add_stop(json_object_get_int64(id), vocab_size, defaults, error));
    }
    return OMNI_OK;
}

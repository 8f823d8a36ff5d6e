#include "model/infer.h"

enum { MINIMIND_VOCAB = 6400, MINIMIND_HEADS = 8 };

static const om_tensor *find(const om_checkpoint *checkpoint, om_wanted wanted)
{
    return om_names_find(&om_llama_names, checkpoint, wanted).tensor;
}

/* A dimension of the first layer's tensor, counted from the last as 1. 0 if there is none. */
static int64_t size_of(const om_checkpoint *checkpoint, om_role role, size_t from_end)
{
    const om_tensor *tensor = find(checkpoint, (om_wanted){.role = role});
    if (!tensor || tensor->rank < from_end || tensor->rank > OM_MAX_RANK)
        return 0;
    return (int64_t)OM_MIN(tensor->shape[tensor->rank - from_end], INT32_MAX);
}

/* Takes `value`, which is NULL if there was no memory for it. */
static omni_status suggest(json_object *json, const char *key, json_object *value, omni_error **error)
{
    bool stated = json_object_object_get_ex(json, key, NULL);
    if (!stated && value && json_object_object_add(json, key, value) == 0)
        return OMNI_OK;
    json_object_put(value);
    return stated ? OMNI_OK : om_no_memory(error);
}

/* Without a q norm no shape tells the size of a head, and any would pass every check. So MiniMind2's
 * usual count is trusted only along with its vocabulary. */
static int64_t head_size(const om_checkpoint *checkpoint, const json_object *json, int64_t vocab)
{
    int64_t size = size_of(checkpoint, OM_ROLE_Q_NORM, 1);
    size = size ? size : json_object_get_int64(om_json_get(json, "head_dim"));
    int64_t heads = json_object_get_int64(om_json_get(json, "num_attention_heads"));
    if (!heads && vocab == MINIMIND_VOCAB)
        heads = MINIMIND_HEADS;
    return size || heads <= 0 ? size : size_of(checkpoint, OM_ROLE_Q, 2) / heads;
}

static omni_status suggest_sizes(const om_checkpoint *checkpoint, bool is_minimind2,
                                 json_object *json, omni_error **error)
{
    om_role table = size_of(checkpoint, OM_ROLE_EMBEDDING, 2) ? OM_ROLE_EMBEDDING : OM_ROLE_HEAD;
    int64_t vocab = size_of(checkpoint, table, 2), head = head_size(checkpoint, json, vocab);
    if (head <= 0)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "no config.json, and the shapes do not give num_attention_heads; state it in "
                       "the config option");
    uint32_t layers = 0, shared = 0;
    while (find(checkpoint, (om_wanted){OM_ROLE_ATTENTION_NORM, .layer = layers}))
        layers++;
    while (find(checkpoint, (om_wanted){OM_ROLE_SHARED_DOWN, 0, .expert = shared}))
        shared++;
    int64_t experts = size_of(checkpoint, OM_ROLE_ROUTER, 2);
    const struct {
        const char *key;
        int64_t value;
    } sizes[] = {
        {"vocab_size", vocab},
        {"hidden_size", size_of(checkpoint, table, 1)},
        {"num_hidden_layers", layers},
        {"head_dim", head},
        {"num_attention_heads", size_of(checkpoint, OM_ROLE_Q, 2) / head},
        {"num_key_value_heads", size_of(checkpoint, OM_ROLE_K, 2) / head},
        {"intermediate_size", size_of(checkpoint, experts ? OM_ROLE_EXPERT_DOWN : OM_ROLE_DOWN, 1)},
        {is_minimind2 ? "n_routed_experts" : "num_experts", experts},
    };
    for (size_t i = 0; i < OM_COUNT(sizes); i++)
        if (sizes[i].value)
            OM_TRY(suggest(json, sizes[i].key, json_object_new_int64(sizes[i].value), error));
    if (experts && is_minimind2)
        OM_TRY(suggest(json, "n_shared_experts", json_object_new_int64(shared), error));
    return suggest(json, "use_moe", json_object_new_boolean(experts > 0), error);
}

omni_status om_infer_config(const om_checkpoint *checkpoint, json_object *json, omni_error **error)
{
    if (!om_json_get(json, "model_type") && !size_of(checkpoint, OM_ROLE_Q, 2))
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "no config.json, and the tensors are not those of a whole omni model; state "
                       "model_type and the sizes in the config option");
    const char *type = size_of(checkpoint, OM_ROLE_Q_NORM, 1) ? "omni" : "minimind";
    OM_TRY(suggest(json, "model_type", json_object_new_string(type), error));
    const om_architecture *architecture;
    OM_TRY(om_config_architecture(json, checkpoint, &architecture, error));
    return architecture->inferable
               ? suggest_sizes(checkpoint, architecture->without_qk_norm, json, error)
               : OMNI_OK;
}

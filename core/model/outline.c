#include "model/outline.h"

#include "model/rope.h"

#include <math.h>
#include <string.h>

static double scale(double setting)
{
    return setting ? setting : 1;
}

static void set_constants(const double *values, om_description *model)
{
    model->vocab_size = (uint32_t)values[OM_SET_VOCAB];
    model->hidden_size = (uint32_t)values[OM_SET_HIDDEN];
    model->heads = (uint32_t)values[OM_SET_HEADS];
    model->kv_heads = (uint32_t)values[OM_SET_KV_HEADS];
    model->head_size = (uint32_t)values[OM_SET_HEAD_SIZE];
    model->context = (uint32_t)values[OM_SET_CONTEXT];
    model->layer_count = (uint32_t)values[OM_SET_LAYERS];
    model->centred_norms = values[OM_SET_LAYER_NORM] != 0;
    model->epsilon = (float)values[OM_SET_EPSILON];
    model->activation = (uint32_t)values[OM_SET_ACTIVATION];

    double query_size = values[OM_SET_QUERY_SIZE] ? values[OM_SET_QUERY_SIZE] : model->head_size;
    model->attention_scale =
        (float)(values[OM_SET_SCALE_ATTENTION] ? 1 / sqrt(query_size)
                                               : scale(values[OM_SET_ATTENTION_SCALE]));
    model->attention_cap = (float)values[OM_SET_ATTENTION_CAP];
    model->logit_cap = (float)values[OM_SET_LOGIT_CAP];
    model->input_scale = (float)scale(values[OM_SET_INPUT_SCALE]);
    model->embedding_scale =
        values[OM_SET_SCALE_EMBEDDING] ? (float)sqrt(model->hidden_size) : model->input_scale;
    model->residual_scale = (float)scale(values[OM_SET_RESIDUAL_SCALE]);
    model->logit_scale = (float)(1 / scale(values[OM_SET_LOGIT_DIVISOR]));
}

static void set_routing(const double *values, om_description *model)
{
    model->expert_count = (uint32_t)values[OM_SET_EXPERTS];
    model->expert_choices = (uint32_t)values[OM_SET_CHOICES];
    model->normalise_choices =
        values[OM_SET_NORMALISE] && (model->expert_choices > 1 || values[OM_SET_NORMALISE_ONE]);
    model->aux_weight = values[OM_SET_AUX_WEIGHT] * model->expert_count /
                        (values[OM_SET_AUX_PER_CHOICE] ? model->expert_choices : 1);
    model->aux_pooled = values[OM_SET_AUX_POOLED] != 0;
}

/* A period of 0 divides nothing. */
static bool divides(double period, double number)
{
    return period && fmod(number, period) == 0;
}

static const json_object *dense_layers(const om_config *config)
{
    return config->values[OM_SET_DENSE_LIST] ? om_json_get(config->json, "mlp_only_layers") : NULL;
}

bool om_outline_routes(const om_config *config, uint32_t layer)
{
    const double *values = config->values;
    const json_object *dense = dense_layers(config);
    for (size_t i = 0; i < om_json_length(dense); i++)
        if (json_object_get_int64(json_object_array_get_idx(dense, i)) == layer)
            return false;
    return values[OM_SET_EXPERTS] && layer >= values[OM_SET_FIRST_ROUTED_LAYER] &&
           divides(scale(values[OM_SET_ROUTED_PERIOD]), layer + values[OM_SET_ROUTED_PHASE]);
}

/* The layer's entry in a list that has one for each, or NULL if there is no list. */
static omni_status find_entry(const om_config *config, const char *key, uint32_t layer,
                              json_object **entry, omni_error **error)
{
    const json_object *list = om_json_get(config->json, key);
    *entry = layer < om_json_length(list) ? json_object_array_get_idx(list, layer) : NULL;
    if (list && !*entry)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s has nothing for layer %u", key, layer);
    return OMNI_OK;
}

/* In spite of its name, "no_rope_layers" holds 1 for a layer with RoPE. */
static omni_status has_rope(const om_config *config, uint32_t layer, bool *rotates,
                            omni_error **error)
{
    double period = config->values[OM_SET_ROPELESS_PERIOD];
    json_object *entry = NULL;
    if (period)
        OM_TRY(find_entry(config, "no_rope_layers", layer, &entry, error));
    *rotates = config->values[OM_SET_ROPE] &&
               (entry ? json_object_get_boolean(entry) : !divides(period, layer + 1));
    return OMNI_OK;
}

static omni_status is_sliding(const om_config *config, uint32_t layer, bool rotates, bool *slides,
                              omni_error **error)
{
    const double *values = config->values;
    json_object *entry;
    OM_TRY(find_entry(config, "layer_types", layer, &entry, error));
    if (!entry) {
        *slides = layer >= values[OM_SET_FIRST_WINDOW_LAYER] &&
                  !divides(values[OM_SET_FULL_PERIOD], layer + 1) &&
                  !(values[OM_SET_SLIDE_ROPELESS] && rotates);
        return OMNI_OK;
    }
    const char *type = json_object_get_string(entry);
    if (!type)
        return om_no_memory(error);
    *slides = strcmp(type, "sliding_attention") == 0;
    if (!*slides && strcmp(type, "full_attention") != 0)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "layer_types: %.80s is not supported", type);
    return OMNI_OK;
}

static omni_status outline_layer(const om_config *config, uint32_t number, om_description *model,
                                 omni_error **error)
{
    const double *values = config->values;
    om_layer *layer = &model->layers[number];
    bool rotates, slides;
    OM_TRY(has_rope(config, number, &rotates, error));
    OM_TRY(is_sliding(config, number, rotates, &slides, error));
    layer->rope = rotates ? slides && model->rope_count > 1 : OMNI_NONE;
    if (om_outline_routes(config, number))
        set_routing(values, model);

    uint32_t window = slides && values[OM_SET_USE_WINDOW] ? (uint32_t)values[OM_SET_WINDOW] : 0;
    layer->windowed = window && values[OM_SET_WINDOWS];
    if (layer->windowed)
        model->window = window;
    else if (window && window < model->context)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "sliding_window is not supported for %s; the config option can set it to null",
                       config->architecture->name);
    return OMNI_OK;
}

omni_status om_outline(const om_config *config, om_description *model, omni_error **error)
{
    set_constants(config->values, model);
    OM_TRY(om_rope_configure(config, model, error));
    const json_object *dense = dense_layers(config);
    if (dense &&
        (!json_object_is_type(dense, json_type_array) || om_json_length(dense) > OM_MAX_LAYERS))
        return om_fail(error, OMNI_ERROR_FORMAT, "mlp_only_layers is not a list of layers");
    model->layers = om_alloc(model->layer_count, sizeof *model->layers);
    if (!model->layers)
        return om_no_memory(error);
    for (uint32_t i = 0; i < model->layer_count; i++)
        OM_TRY(outline_layer(config, i, model, error));
    return OMNI_OK;
}

void om_description_free(om_description *model)
{
    for (uint32_t i = 0; i < model->rope_count; i++) {
        om_free(model->ropes[i].frequencies);
        om_free(model->ropes[i].long_frequencies);
    }
    for (uint32_t i = 0; i < model->weight_count; i++)
        om_free(model->origins[i].module);
    om_free(model->origins);
    om_free(model->layers);
    om_free(model->weights);
}

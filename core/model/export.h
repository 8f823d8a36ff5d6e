/* The parts of omni_model_export. */
#ifndef OM_MODEL_EXPORT_H
#define OM_MODEL_EXPORT_H

#include "model/headers.h"
#include "model/lora.h"

/* The module that changes a weight, or NULL. `lora` may be empty. */
static inline const om_lora_module *om_export_change(const om_lora *lora, int32_t weight)
{
    return lora->count && lora->by_weight[weight] != OMNI_NONE
               ? &lora->modules[lora->by_weight[weight]]
               : NULL;
}

/* An adapter on a tied head parts it from the embedding. */
static inline bool om_export_ties(const om_description *model, const om_lora *lora)
{
    return model->head.weight == model->embedding && !om_export_change(lora, model->head.weight);
}

/* Appends the text of config.json. */
void om_export_config(const om_headers *headers, bool tied, om_bytes *text);
/* Writes model.safetensors to an empty file. Of the options it reads "threads" and progress. */
omni_status om_export_weights(const om_headers *headers, const om_lora *lora, const om_file *file,
                              const omni_options *options, omni_error **error);

#endif

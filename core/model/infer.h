/* A config for a state dict that was saved without one. */
#ifndef OM_MODEL_INFER_H
#define OM_MODEL_INFER_H

#include "model/config.h"

/* Adds the keys that `json` lacks and the tensors' shapes give. Without a "model_type" the weights
 * are taken for omni's, or for MiniMind2's if they have no q norm. */
omni_status om_infer_config(const om_checkpoint *checkpoint, json_object *json, omni_error **error);

#endif

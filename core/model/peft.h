/* PEFT's adapter_config.json. Errors name the key, and not the file. */
#ifndef OM_MODEL_PEFT_H
#define OM_MODEL_PEFT_H

#include "base/json.h"

/* Refuses whatever is not plain LoRA. */
omni_status om_peft_check(const json_object *config, omni_error **error);
/* What multiplies B A in `module`, which is named as in the base model. */
omni_status om_peft_scale(const json_object *config, const char *module, uint32_t rank, float *scale,
                          omni_error **error);

#endif

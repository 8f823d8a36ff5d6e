/* PEFT's adapter_config.json. Errors name the key, and not the file. */
#ifndef OM_MODEL_PEFT_H
#define OM_MODEL_PEFT_H

#include "base/json.h"
#include "text/pattern.h"

/* Empty when zeroed. */
typedef struct om_peft {
    double alpha, stabilised;
    struct om_alpha {
        om_pattern pattern;
        double alpha;
    } * alphas;
    size_t alpha_count;
    om_matcher matcher;
    om_bytes copy;
} om_peft;

/* Refuses whatever is not plain LoRA. Free `peft` even after a failure. */
omni_status om_peft_read(const json_object *config, om_peft *peft, omni_error **error);
/* What multiplies B A in `module`, which is named as in the base model. */
omni_status om_peft_scale(om_peft *peft, const char *module, uint32_t rank, float *scale,
                          omni_error **error);
void om_peft_free(om_peft *peft);

#endif

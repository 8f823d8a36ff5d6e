#ifndef OM_MODEL_MODEL_H
#define OM_MODEL_MODEL_H

#include "loader/runtime.h"
#include "model/description.h"

typedef struct om_copy om_copy;

struct omni_model {
    om_refs refs;
    omni_runtime *runtime;
    const om_device *device;
    void *weights; /* the backend's */
    const char *architecture;
    om_description description;
    uint64_t fingerprint;      /* 0 in a model that was not loaded */
    omni_tokenizer *tokenizer; /* or NULL */
    /* What generation_config.json and config.json set: sampler keys, "max_tokens", and the model's
     * end-of-sequence ids as "stop_tokens". */
    omni_options *defaults;
    om_copy *copy;       /* or NULL */
    uint64_t copy_bytes; /* what that takes once it is made */
};

uint64_t om_model_weight_bytes(const om_description *model);
/* The object of omni_model_inspect. `device` is NULL in a model that was not loaded. */
omni_status om_model_json(const omni_model *model, const omni_options *options, omni_buffer **json,
                          omni_error **error);
/* What a GPU must have free for `auto` to choose it; the most there is if the options need `cpu`. */
uint64_t om_model_device_bytes(const om_description *model, const omni_options *options);

#endif

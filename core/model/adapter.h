#ifndef OM_MODEL_ADAPTER_H
#define OM_MODEL_ADAPTER_H

#include "base/base.h"

struct omni_adapter {
    om_refs refs;
    omni_model *model;
    omni_adapter_desc desc;
    omni_weight_desc *descs; /* of its own weights */
    uint64_t fingerprint;
};

#endif

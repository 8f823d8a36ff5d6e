/* Short hashes that tell one model or adapter from another, alike on every backend. Saved sessions
 * hold them, so a change to what they cover needs a new version of that format. */
#ifndef OM_MODEL_FINGERPRINT_H
#define OM_MODEL_FINGERPRINT_H

#include "model/lora.h"
#include "model/plan.h"

/* Covers the arithmetic, each weight's precision and the start of its first row in the files. */
omni_status om_model_fingerprint(const om_plan *plan, const om_description *model,
                                 uint64_t *fingerprint, omni_error **error);
uint64_t om_lora_fingerprint(const om_lora *lora, const om_description *model);

#endif

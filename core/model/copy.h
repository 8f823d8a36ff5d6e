/* A 4-bit copy of a model's weights, which drafts tokens for it. Any thread may ask for it. */
#ifndef OM_MODEL_COPY_H
#define OM_MODEL_COPY_H

#include "model/model.h"
#include "model/plan.h"

/* The size of the copy that these options call for, or 0. */
uint64_t om_copy_bytes(const omni_model *model, const omni_options *options);
/* Gives a loaded model its `copy`, which takes over the plan. That is the model's to free, even after
 * a failure. The weights are made now only if the options say so. */
omni_status om_copy_create(omni_model *model, om_plan *plan, const omni_options *options,
                           omni_error **error);
/* The backend's weights, or NULL while there are none. The first call starts making them on a thread
 * of its own, if memory is plentiful. `copy` may be NULL. */
void *om_copy_weights(om_copy *copy);
void om_copy_free(om_copy *copy);

#endif

/* Matching a config with a checkpoint: the model's description, and where each weight is read. */
#ifndef OM_MODEL_PLAN_H
#define OM_MODEL_PLAN_H

#include "formats/checkpoint.h"
#include "model/outline.h"

/* One matrix of a weight, as a view of a tensor. One of its strides is 1. */
typedef struct om_source {
    uint32_t weight, matrix;
    const om_tensor *tensor;
    uint64_t offset;                    /* in the file */
    uint64_t row_stride, column_stride; /* in elements */
    float addend;                       /* for each element of a vector, once it is f32 */
} om_source;

/* Empty when zeroed. */
typedef struct om_plan {
    om_checkpoint checkpoint;
    om_source *sources;
    size_t count, capacity;
} om_plan;

/* Gives an outlined description its weights, from the plan's open checkpoint. `precision` is the
 * "weights" option. After a failure too, both are the caller's to free. */
omni_status om_plan_weights(om_plan *plan, const om_config *config, const char *precision,
                            om_description *model, omni_error **error);
void om_plan_free(om_plan *plan);

#endif

/* RoPE angles, in double precision, for every scaling scheme. */
#ifndef OM_MODEL_ROPE_H
#define OM_MODEL_ROPE_H

#include "model/config.h"
#include "model/description.h"

/* Gives a description that has its sizes the RoPE tables of a config. A scheme that stretches the
 * context lengthens that too. A second table is that of the sliding layers. */
omni_status om_rope_configure(const om_config *config, om_description *model, omni_error **error);

/* Writes `size` floats: the cosines and then the sines at `position`. `length` is the token's
 * effective sequence length, which some schemes depend on. It allocates nothing. */
void om_rope_angles(const om_rope *rope, uint32_t size, uint32_t position, uint32_t length,
                    float *angles);

#endif

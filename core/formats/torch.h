#ifndef OM_FORMATS_TORCH_H
#define OM_FORMATS_TORCH_H

#include "formats/checkpoint.h"

/* Adds the tensors of the checkpoint's newest file, which torch.save wrote. Nested dicts give dotted
 * names. Of a training checkpoint it adds only the state dict inside, under that dict's own names.
 * Tensors may share bytes and have any strides; `bytes` counts their elements. */
omni_status om_torch_read(om_checkpoint *checkpoint, omni_error **error);

#endif

#ifndef OM_FORMATS_TORCH_H
#define OM_FORMATS_TORCH_H

#include "formats/checkpoint.h"

/* Adds the tensors of the checkpoint's newest file, which torch.save wrote. */
omni_status om_torch_read(om_checkpoint *checkpoint, omni_error **error);

#endif

#ifndef OM_FORMATS_SAFETENSORS_H
#define OM_FORMATS_SAFETENSORS_H

#include "formats/checkpoint.h"

/* Adds the tensors of the checkpoint's newest file. */
omni_status om_safetensors_read(om_checkpoint *checkpoint, omni_error **error);

#endif

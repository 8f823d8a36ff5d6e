/* Building the named results of an evaluation. */
#ifndef OM_API_TENSORS_H
#define OM_API_TENSORS_H

#include "base/base.h"

enum { OM_MAX_RESULT_RANK = 5 };

/* NULL without memory. */
omni_tensors *om_tensors_create(void);
/* Adds a zeroed tensor. `shape` ends with -1. */
omni_status om_tensors_add(omni_tensors *tensors, const char *name, const int64_t *shape,
                           float **data, omni_error **error);
/* OMNI_ERROR_NUMERIC, naming the tensor, if one holds NaN or infinity. */
omni_status om_tensors_check(const omni_tensors *tensors, omni_error **error);

#define OM_SHAPE(...) ((const int64_t[]){__VA_ARGS__, -1})

#endif

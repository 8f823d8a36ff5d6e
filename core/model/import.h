/* Reading weights from their files into a backend. */
#ifndef OM_MODEL_IMPORT_H
#define OM_MODEL_IMPORT_H

#include "loader/runtime.h"
#include "model/plan.h"

/* Creates and writes the backend's `weights`, which are the caller's to destroy even after a failure.
 * A matrix whose values are out of reach of f16 scales goes back to the file's precision in `model`.
 * Of the options it reads progress. Another thread may set `stop`, to end it early with the weights
 * incomplete and no error. */
omni_status om_import(const om_plan *plan, om_description *model, const om_device *device,
                      const omni_options *options, atomic_bool *stop, void **weights,
                      omni_error **error);

#endif

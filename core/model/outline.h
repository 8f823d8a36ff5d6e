/* All that a config alone says of a model: its sizes, its constants and the kind of each layer. */
#ifndef OM_MODEL_OUTLINE_H
#define OM_MODEL_OUTLINE_H

#include "model/config.h"
#include "model/description.h"

/* Fills a zeroed description, but for its weights. Free it even after a failure. */
omni_status om_outline(const om_config *config, om_description *model, omni_error **error);
/* Whether the layer has routed experts. */
bool om_outline_routes(const om_config *config, uint32_t layer);
void om_description_free(om_description *model);

#endif

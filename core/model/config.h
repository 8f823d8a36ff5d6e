/* config.json, reduced to an architecture and its settings. */
#ifndef OM_MODEL_CONFIG_H
#define OM_MODEL_CONFIG_H

#include "base/json.h"
#include "model/architectures.h"

enum { OM_MAX_CONTEXT = 1 << 24, OM_MAX_LAYERS = 1 << 12 };

typedef struct om_config {
    const om_architecture *architecture;
    json_object *json;           /* borrowed: the config, or its section with the settings */
    double values[OM_SET_COUNT]; /* in range, with the derived sizes filled in */
} om_config;

/* The row for a "model_type" and these weights. Errors of this file name the key, and not the file.
 */
omni_status om_config_architecture(const json_object *json, const om_checkpoint *checkpoint,
                                   const om_architecture **found, omni_error **error);
omni_status om_config_parse(json_object *json, const om_architecture *architecture, om_config *config,
                            omni_error **error);

/* Reads a number or a boolean within a range. An absent or null key leaves `value` as it is. */
omni_status om_config_number(const json_object *json, const char *key, double min, double max,
                             double *value, omni_error **error);

#endif

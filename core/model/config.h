/* config.json, reduced to an architecture and its settings. */
#ifndef OM_MODEL_CONFIG_H
#define OM_MODEL_CONFIG_H

#include "base/json.h"
#include "model/architectures.h"

enum { OM_MAX_CONTEXT = 1 << 24 };

typedef struct om_config {
    const om_architecture *architecture;
    double values[OM_SET_COUNT]; /* in range, with the derived sizes filled in */
} om_config;

/* Errors name the key, and not the file. */
omni_status om_config_parse(const json_object *json, om_config *config, omni_error **error);
/* Refuses a sliding window that is in use. Many configs state one that no layer has, or that is as
 * long as the context. */
omni_status om_config_check_window(const json_object *json, const om_config *config, uint32_t context,
                                   omni_error **error);

/* Reads a number or a boolean within a range. An absent or null key leaves `value` as it is. */
omni_status om_config_number(const json_object *json, const char *key, double min, double max,
                             double *value, omni_error **error);

#endif

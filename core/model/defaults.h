/* How a model's files ask to be sampled, and where its answers end. */
#ifndef OM_MODEL_DEFAULTS_H
#define OM_MODEL_DEFAULTS_H

#include "model/config.h"

/* Sets the sampler keys and "max_tokens" from generation_config.json, which may be NULL. */
omni_status om_defaults_sampling(const json_object *generation, omni_options *defaults,
                                 omni_error **error);
/* Adds a file's "eos_token_id", one id or a list, to "stop_tokens". */
omni_status om_defaults_add_stops(const json_object *json, size_t vocab_size, omni_options *defaults,
                                  omni_error **error);
/* Adds one id, unless it is there already or the model cannot produce it. */
omni_status om_defaults_add_stop(int64_t id, size_t vocab_size, omni_options *defaults,
                                 omni_error **error);

#endif

/* What chat requests need of a generator, beyond omni.h. */
#ifndef OM_GENERATE_GENERATOR_H
#define OM_GENERATE_GENERATOR_H

#include "reply/reply.h"

const omni_model *om_generator_model(const omni_generator *generator);
/* As omni_generator_submit. With a `plan`, each sequence's text goes through a reply. */
omni_status om_generator_submit(omni_generator *generator, const int32_t *tokens, size_t count,
                                const omni_options *options, const om_reply_plan *plan,
                                int64_t *request, omni_error **error);

#endif

/* What the generator needs of a sampler, beyond omni.h. */
#ifndef OM_SAMPLING_SAMPLER_H
#define OM_SAMPLING_SAMPLER_H

#include "sampling/row.h"

/* OMNI_ERROR_ARGUMENT, which names `what` and the id, unless all are in the vocabulary. */
omni_status om_check_ids(const char *what, const int32_t *ids, size_t count, size_t vocab_size,
                         omni_error **error);

/* As omni_sampler_sample, for checked arguments and in the caller's working memory. */
omni_status om_sample(omni_sampler *sampler, om_row *row, const float *logits, size_t vocab_size,
                      const int32_t *tokens, size_t count, size_t prompt_count, int32_t *token,
                      omni_error **error);

#endif

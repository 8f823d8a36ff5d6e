/* What the generator needs of a sampler, beyond omni.h. */
#ifndef OM_SAMPLING_SAMPLER_H
#define OM_SAMPLING_SAMPLER_H

#include "sampling/row.h"

/* OMNI_ERROR_ARGUMENT, which names `what` and the id, unless all are in the vocabulary. */
omni_status om_check_ids(const char *what, const int32_t *ids, size_t count, size_t vocab_size,
                         omni_error **error);

/* As omni_sampler_create, with the `frame` of om_constraint_create, which is not saved. */
omni_status om_sampler_create(const omni_model *model, const omni_options *options, const char *frame,
                              omni_sampler **sampler, omni_error **error);

/* Makes it the sampler of a later "sequence", and returns which. */
uint32_t om_sampler_advance(omni_sampler *sampler, uint32_t sequences);

/* Lists `token` and then the most likely, up to `count` in all, with their log probabilities. Returns
 * how many, or 0 if the logits hold NaN or infinity. */
size_t om_logprobs(om_row *row, const float *logits, size_t vocab_size, int32_t token, size_t count,
                   int32_t *tokens, float *logprobs);

/* A whole row, or with `tokens` only its `count` best, best first. */
typedef struct om_logits {
    const float *values;
    const int32_t *tokens;
    size_t count;
} om_logits;

/* How many of the best logits are likely to settle a token, when that has failed `misses` times. 0 if
 * it needs them all, and then om_sample must get them all. */
size_t om_sampler_top_count(const omni_sampler *sampler, uint32_t misses);

/* As omni_sampler_sample, for checked arguments and in the caller's working memory. It gives
 * OMNI_NONE where the logits that were left out could change the token. */
omni_status om_sample(omni_sampler *sampler, om_row *row, om_logits logits, size_t vocab_size,
                      const int32_t *tokens, size_t count, size_t prompt_count, int32_t *token,
                      omni_error **error);

/* The token that om_sample draws from a draft model's logits, with the same rules and noise, or
 * OMNI_NONE. `lead` is how far its score is above all others, and negative if it is not the best. */
int32_t om_sampler_guess(omni_sampler *sampler, om_row *row, om_logits logits, size_t vocab_size,
                         const int32_t *tokens, size_t count, size_t prompt_count, float *lead);
bool om_sampler_is_greedy(const omni_sampler *sampler);

/* A sampler as its options: each key and each value is text that ends in NUL. */
void om_sampler_write(const omni_sampler *sampler, om_bytes *settings);
omni_status om_sampler_read(const omni_model *model, const om_bytes *settings, omni_sampler **sampler,
                            omni_error **error);

#endif

/* Constrained output: the tokens that may come next under json_schema, regex or grammar. */
#ifndef OM_GRAMMAR_CONSTRAINT_H
#define OM_GRAMMAR_CONSTRAINT_H

#include "base/base.h"

/* For one caller at a time. All that it remembers is a cache. */
typedef struct om_constraint om_constraint;

/* `frame` is NULL, or GBNF for the whole output, in which the term @given stands for the options' own
 * constraint. Without either this gives NULL. The output ends with one of the model's end-of-sequence
 * ids or of the option stop_tokens. Errors: ARGUMENT, FORMAT for bad JSON, UNSUPPORTED, LIMIT. */
omni_status om_constraint_create(const omni_model *model, const omni_options *options,
                                 const char *frame, om_constraint **constraint, omni_error **error);
/* The tokens that may follow `output`, in which -1 is passed over: bit id % 64 of word id / 64, valid
 * until the next call. Errors: ARGUMENT if the output has left the constraint, UNSUPPORTED if the
 * vocabulary has no token for what must follow, LIMIT. */
omni_status om_constraint_mask(om_constraint *constraint, const int32_t *output, size_t count,
                               size_t vocab_size, const uint64_t **mask, omni_error **error);
/* The option that it was made from, or NULL, and the ids that end the output. */
const char *om_constraint_source(const om_constraint *constraint, const char **key);
const int32_t *om_constraint_ends(const om_constraint *constraint, size_t *count);
void om_constraint_free(om_constraint *constraint);

#endif

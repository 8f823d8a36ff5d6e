/* Constraints over the tokenizers in tests/fixtures/tokenizers. */
#ifndef TESTS_GRAMMAR_HARNESS_H
#define TESTS_GRAMMAR_HARNESS_H

#include "grammar/constraint.h"
#include "model/model.h"
#include "support/support.h"

enum { BOS = 1, EOS = 2, PADDING = 70 };

/* All that a sampler reads of a model: the tokenizer, a vocabulary with PADDING more ids, and EOS. */
omni_model *model_with(const char *tokenizer);
omni_options *constrained(const char *pairs, const char *key, const char *source);
om_constraint *compiled(const omni_model *model, const char *key, const char *source);

bool allows(const omni_model *model, om_constraint *constraint, const int32_t *output, size_t count,
            int32_t token);
/* Whether the masks let through each token of the text, where control tokens count, and then EOS. */
bool accepts(const omni_model *model, om_constraint *constraint, const char *text);

#endif

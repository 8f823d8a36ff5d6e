/* The three languages. Each source is valid UTF-8 that ends in NUL. */
#ifndef OM_GRAMMAR_COMPILE_H
#define OM_GRAMMAR_COMPILE_H

#include "grammar/chars.h"

/* The texts that match as a whole or, with `search`, hold a match. The result has no rules. */
om_expr om_compile_regex(om_grammar *g, const char *source, om_spelling spelling, bool search);
om_expr om_compile_schema(om_grammar *g, const char *source, size_t length);
/* `given` is what the term @given stands for, or NULL. */
om_expr om_compile_gbnf(om_grammar *g, const char *source, const omni_tokenizer *tokenizer,
                        const om_expr *given);

#endif

/* Sets of characters. A set is ranges on the grammar's stack, from a mark to the top. */
#ifndef OM_GRAMMAR_CHARS_H
#define OM_GRAMMAR_CHARS_H

#include "grammar/expr.h"

enum { OM_LAST_CHAR = 0x10ffff };

/* In a JSON string each character has one spelling here, which is escaped only if it must be. */
typedef enum om_spelling { OM_AS_UTF8, OM_AS_JSON } om_spelling;

void om_chars_add(om_grammar *g, int32_t low, int32_t high);
void om_chars_invert(om_grammar *g, size_t mark);
/* Pops a set, and gives any one of its characters. Surrogates are none. */
om_expr om_chars(om_grammar *g, size_t mark, om_spelling spelling);
om_expr om_char_range(om_grammar *g, int32_t low, int32_t high, om_spelling spelling);
/* Reads `digits` hexadecimal digits, or gives -1. */
int32_t om_read_hex(const char **at, int digits);
/* Reads {m}, {m,}, {,n} or {m,n}, or one of * + ?. False, and nothing is read, at anything else. */
bool om_read_counts(const char **at, int32_t *min, int32_t *max);

#endif

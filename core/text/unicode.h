/* Unicode as the reference knows it, whichever version PCRE2 and utf8proc were built with. */
#ifndef OM_TEXT_UNICODE_H
#define OM_TEXT_UNICODE_H

#include "base/base.h"

/* For a character newer than Unicode 14, an old one of the same category and size. Else itself. */
int32_t om_unicode_stand_in(int32_t code);
/* The text with every character's stand-in: `text` itself, the data of `copy`, or NULL without
 * memory.
 */
const char *om_unicode_backdate(const char *text, size_t length, om_bytes *copy);
/* True for a character that the reference's normal forms leave alone, being older than it. */
bool om_unicode_is_inert(int32_t code);
int32_t om_unicode_lower(int32_t code);
/* What \w matches. */
bool om_unicode_is_word(int32_t code);

#endif

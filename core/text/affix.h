/* The ends of text that ends in NUL. */
#ifndef OM_TEXT_AFFIX_H
#define OM_TEXT_AFFIX_H

#include <stdbool.h>
#include <string.h>

/* Moves `*text` past `start`, if it has that. */
static inline bool om_take_start(const char **text, const char *start)
{
    bool found = strncmp(*text, start, strlen(start)) == 0;
    *text += found ? strlen(start) : 0;
    return found;
}

static inline bool om_ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

#endif

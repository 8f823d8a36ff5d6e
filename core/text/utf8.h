/* UTF-8, and the alphabet in which byte-level vocabularies spell bytes. */
#ifndef OM_TEXT_UTF8_H
#define OM_TEXT_UTF8_H

#include "base/base.h"

/* The size of a character, from its first byte. */
static inline size_t om_utf8_size(char first)
{
    uint8_t byte = (uint8_t)first;
    return byte < 0x80 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

/* The first character of valid text. */
static inline int32_t om_utf8_code(const char *text)
{
    size_t size = om_utf8_size(*text);
    int32_t code = (uint8_t)*text & (size == 1 ? 0x7f : 0x7f >> size);
    for (size_t i = 1; i < size; i++)
        code = code << 6 | (text[i] & 0x3f);
    return code;
}

/* Where the character before offset `at` starts, in valid text. */
static inline size_t om_utf8_back(const char *text, size_t at)
{
    while ((text[--at] & 0xc0) == 0x80) {
    }
    return at;
}

/* How many leading bytes, at most one character's, could begin a well-formed character. */
size_t om_utf8_begun(const char *text, size_t length);
/* The length of the longest prefix that is whole, well-formed characters. */
size_t om_utf8_valid(const char *text, size_t length);

/* The offset past the white space that starts at `start`, and that of the white space ending at
 * `end`. Neither leaves the range. */
size_t om_skip_space(const char *text, size_t start, size_t end);
size_t om_skip_space_back(const char *text, size_t start, size_t end);

/* Printable Latin-1 bytes stand for themselves, and the other 68, in order, are U+0100 and on. */
enum { OM_ALPHABET_END = 0x144 };

static inline int32_t om_alphabet_code(uint8_t byte)
{
    if (byte <= 0x20)
        return byte + 0x100;
    if (byte >= 0x7f && byte <= 0xa0)
        return byte + 0xa2;
    return byte == 0xad ? 0x143 : byte;
}

/* The byte that a character stands for, or -1. */
static inline int om_alphabet_byte(int32_t code)
{
    int byte = code < 0x100 ? code : code <= 0x120 ? code - 0x100 : code < 0x143 ? code - 0xa2 : 0xad;
    return om_alphabet_code((uint8_t)byte) == code ? byte : -1;
}

#endif

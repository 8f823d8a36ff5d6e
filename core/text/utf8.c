#include "text/utf8.h"

size_t om_utf8_begun(const char *text, size_t length)
{
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return bytes[0] < 0x80;
    /* The second byte's range rules out long forms, surrogates and what lies past U+10FFFF. */
    int low = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    int high = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    size_t count = 1, most = OM_MIN(length, om_utf8_size(*text));
    for (; count < most && bytes[count] >= low && bytes[count] <= high; count++)
        low = 0x80, high = 0xbf;
    return count;
}

size_t om_utf8_valid(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length) {
        size_t size = om_utf8_size(text[at]);
        if (size > 1 && om_utf8_begun(text + at, length - at) != size)
            break;
        at += size;
    }
    return at;
}

/* Unicode's White_Space property. */
static bool is_space(int32_t code)
{
    return (code >= 9 && code <= 13) || code == ' ' || code == 0x85 || code == 0xa0 ||
           code == 0x1680 || (code >= 0x2000 && code <= 0x200a) || code == 0x2028 || code == 0x2029 ||
           code == 0x202f || code == 0x205f || code == 0x3000;
}

size_t om_skip_space(const char *text, size_t start, size_t end)
{
    while (start < end && is_space(om_utf8_code(text + start)))
        start += om_utf8_size(text[start]);
    return start;
}

size_t om_skip_space_back(const char *text, size_t start, size_t end)
{
    while (end > start && is_space(om_utf8_code(text + om_utf8_back(text, end))))
        end = om_utf8_back(text, end);
    return end;
}

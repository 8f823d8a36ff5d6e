#include "base/json.h"

#include <string.h>
#include <utf8proc.h>

/* The code of a \uXXXX at `at`, or -1. */
static int32_t escaped_unit(const char *at, const char *end)
{
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    int32_t unit = 0;
    for (int i = 2; i < 6; i++) {
        int lower = at[i] | 0x20;
        if (at[i] >= '0' && at[i] <= '9')
            unit = unit * 16 + (at[i] - '0');
        else if (lower >= 'a' && lower <= 'f')
            unit = unit * 16 + (lower - 'a' + 10);
        else
            return -1;
    }
    return unit;
}

static bool read_escape(const char **place, const char *end, int32_t half_pair, om_bytes *out)
{
    static const char letters[] = {'"', '\\', '/', 'b', 'f', 'n', 'r', 't'};
    const char *at = *place;
    const char *letter = end - at > 1 ? memchr(letters, at[1], sizeof letters) : NULL;
    int32_t code = letter ? "\"\\/\b\f\n\r\t"[letter - letters] : escaped_unit(at, end);
    if (code < 0)
        return false;
    at += letter ? 2 : 6;
    int32_t low = code >> 10 == 0xd800 >> 10 ? escaped_unit(at, end) : -1;
    if (low >= 0xdc00 && low < 0xe000) {
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        at += 6;
    }
    code = utf8proc_codepoint_valid(code) ? code : half_pair;
    if (code < 0)
        return false;
    uint8_t bytes[4];
    om_bytes_add(out, bytes, utf8proc_encode_char(code, bytes));
    *place = at;
    return true;
}

bool om_json_unquote(const char **at, const char *end, char quote, int32_t half_pair, om_bytes *out)
{
    for (;;) {
        const char *stop = *at;
        while (stop < end && *stop != quote && *stop != '\\' && *stop)
            stop++;
        om_bytes_add(out, *at, stop - *at);
        *at = stop;
        if (stop == end || *stop != '\\') {
            bool closed = stop < end && *stop == quote;
            *at += closed;
            return closed;
        }
        if (!read_escape(at, end, half_pair, out))
            return false;
    }
}

#include "text/hf/scan.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

static void skip_space(om_scan *scan)
{
    const char *at = scan->at;
    while (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')
        at++;
    scan->at = at;
}

bool om_scan_take(om_scan *scan, char wanted)
{
    skip_space(scan);
    if (scan->bad || *scan->at != wanted)
        return false;
    scan->at++;
    return true;
}

void om_scan_expect(om_scan *scan, char wanted)
{
    scan->bad = !om_scan_take(scan, wanted);
}

bool om_scan_next(om_scan *scan, const char brackets[2], size_t index)
{
    if (!index)
        om_scan_expect(scan, brackets[0]);
    if (om_scan_take(scan, brackets[1]))
        return false;
    if (index)
        om_scan_expect(scan, ',');
    return !scan->bad;
}

/* The value of \uXXXX, or -1. */
static int32_t code_unit(const char *text)
{
    char digits[5] = {0};
    if (text[0] != '\\' || text[1] != 'u')
        return -1;
    memcpy(digits, text + 2, strnlen(text + 2, 4));
    return strspn(digits, "0123456789abcdefABCDEF") == 4 ? (int32_t)strtol(digits, NULL, 16) : -1;
}

static void unescape(om_scan *scan, om_bytes *out)
{
    static const char names[] = "\"\\/bfnrt", values[] = "\"\\/\b\f\n\r\t";
    const char *name = memchr(names, scan->at[1], sizeof names - 1);
    int32_t code = name ? values[name - names] : code_unit(scan->at);
    size_t size = name ? 2 : 6;
    int32_t low = code >> 10 == 0xd800 >> 10 ? code_unit(scan->at + size) : -1;
    if (low >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
        size = 12;
    }
    scan->bad = !utf8proc_codepoint_valid(code);
    if (scan->bad)
        return;
    uint8_t text[4];
    om_bytes_add(out, text, utf8proc_encode_char(code, text));
    scan->at += size;
}

/* The next quote, backslash or NUL. */
static const char *plain_end(const char *at)
{
    while (*at && *at != '"' && *at != '\\')
        at++;
    return at;
}

void om_scan_string(om_scan *scan, om_bytes *out)
{
    om_scan_expect(scan, '"');
    while (!scan->bad) {
        const char *end = plain_end(scan->at);
        om_bytes_add(out, scan->at, end - scan->at);
        scan->at = end;
        if (*end != '\\')
            break;
        unescape(scan, out);
    }
    om_scan_expect(scan, '"');
}

int64_t om_scan_number(om_scan *scan)
{
    skip_space(scan);
    int64_t value = 0;
    int digits = 0;
    for (; !scan->bad && digits < 18 && *scan->at >= '0' && *scan->at <= '9'; digits++)
        value = value * 10 + (*scan->at++ - '0');
    scan->bad = !digits;
    return value;
}

size_t om_scan_skip(om_scan *scan)
{
    if (scan->bad)
        return 0;
    size_t depth = 0, count = 1;
    const char *at = scan->at;
    for (; *at; at++) {
        if (*at == ' ')
            continue;
        if (*at == '"') {
            for (at = plain_end(at + 1); *at == '\\' && at[1];)
                at = plain_end(at + 2);
            if (!*at)
                break;
        } else if (*at == '[' || *at == '{') {
            depth++;
        } else if (*at == ']' || *at == '}' || *at == ',') {
            if (!depth)
                break;
            count += *at == ',' && depth == 1;
            depth -= *at != ',';
        }
    }
    scan->at = at;
    scan->bad = !*at;
    return count;
}

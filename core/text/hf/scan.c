#include "text/hf/scan.h"

#include "base/json.h"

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
    scan->bad = scan->bad || !om_json_unquote(&scan->at, scan->end, '"', -1, out);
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

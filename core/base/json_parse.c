/* Reads JSON into json-c's values. json-c's own reader crashes, or silently drops members, when an
 * allocation fails. */
#include "base/json.h"

#include <limits.h>
#include <math.h>
#include <string.h>

/* json-c takes 800 bytes for an object that is two bytes of text, and about 100 for another value. */
enum { MAX_DEPTH = 128, MAX_CONTAINERS = 1 << 20, MAX_VALUES = 1 << 22 };

typedef struct {
    const char *at, *end;
    bool strict;
    om_bytes scratch;  /* the keys of the open members, and then the string or number being read */
    const char *fault; /* why the text is refused; NULL after a failure means that memory ran out */
    int limit;         /* the one that it is past, of what `fault` names; or 0 */
    int containers, values;
} reader;

static bool refuse(reader *r, const char *reason)
{
    r->fault = r->at == r->end ? "unexpected end of data" : reason;
    return false;
}

static bool within(reader *r, int count, int limit, const char *what)
{
    if (count > limit) {
        r->limit = limit;
        r->fault = what;
    }
    return count <= limit;
}

static bool take(reader *r, char wanted)
{
    bool found = r->at < r->end && *r->at == wanted;
    r->at += found;
    return found;
}

static bool take_word(reader *r, const char *word)
{
    size_t length = strlen(word);
    bool found = (size_t)(r->end - r->at) >= length && memcmp(r->at, word, length) == 0;
    r->at += found ? length : 0;
    return found;
}

static bool take_comment(reader *r)
{
    if (r->strict || r->at == r->end || *r->at != '/')
        return false;
    const char *closer = take_word(r, "//") ? "\n" : take_word(r, "/*") ? "*/" : NULL;
    while (closer && r->at < r->end && !take_word(r, closer))
        r->at++;
    return closer;
}

static void skip_space(reader *r)
{
    while (take(r, ' ') || take(r, '\n') || take(r, '\t') || take(r, '\r') || take_comment(r))
        ;
}

static bool take_mark(reader *r, char wanted)
{
    skip_space(r);
    return take(r, wanted);
}

/* ---- Strings ---- */

static bool at_string(const reader *r)
{
    return r->at < r->end && (*r->at == '"' || (*r->at == '\'' && !r->strict));
}

/* Adds its text to the scratch. */
static bool read_string(reader *r)
{
    char quote = *r->at++;
    if (!om_json_unquote(&r->at, r->end, quote, 0xfffd, &r->scratch))
        return refuse(r, "a bad escape");
    return !r->scratch.failed;
}

/* ---- Numbers and words ---- */

static bool take_digits(reader *r)
{
    const char *start = r->at;
    while (r->at < r->end && *r->at >= '0' && *r->at <= '9')
        r->at++;
    return r->at > start;
}

/* One that 64 bits cannot hold becomes the nearest that they can. */
static json_object *integer(const char *digits, const char *end, bool negative)
{
    uint64_t size = 0;
    for (; digits < end; digits++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *digits - '0', &size))
            size = UINT64_MAX;
    if (size <= INT64_MAX)
        return json_object_new_int64(negative ? -(int64_t)size : (int64_t)size);
    return negative ? json_object_new_int64(INT64_MIN) : json_object_new_uint64(size);
}

static bool read_number(reader *r, json_object **value)
{
    const char *start = r->at;
    bool negative = take(r, '-'), sound = take(r, '0') || take_digits(r);
    const char *whole_end = r->at;
    if (sound && take(r, '.'))
        sound = take_digits(r);
    if (sound && (take(r, 'e') || take(r, 'E'))) {
        (void)(take(r, '+') || take(r, '-'));
        sound = take_digits(r);
    }
    if (!sound)
        return refuse(r, r->at == start ? "a value is expected" : "a digit is expected");
    if (r->at == whole_end)
        return (*value = integer(start + negative, whole_end, negative));
    size_t mark = r->scratch.length;
    om_bytes_add(&r->scratch, start, r->at - start);
    r->scratch.length = mark;
    if (r->scratch.failed)
        return false;
    const char *text = r->scratch.data + mark; /* kept, so that it is printed as it was written */
    return (*value = json_object_new_double_s(om_parse_double(text, NULL), text));
}

static bool read_scalar(reader *r, json_object **value)
{
    if (take_word(r, "null"))
        return true;
    if (take_word(r, "true"))
        return (*value = json_object_new_boolean(true));
    if (take_word(r, "false"))
        return (*value = json_object_new_boolean(false));
    double special = r->strict                   ? 0
                     : take_word(r, "NaN")       ? NAN
                     : take_word(r, "Infinity")  ? INFINITY
                     : take_word(r, "-Infinity") ? -INFINITY
                                                 : 0;
    return special != 0 ? (*value = json_object_new_double(special)) != NULL : read_number(r, value);
}

/* ---- Containers ---- */

static bool read_value(reader *r, int depth, json_object **value);

static bool read_key(reader *r)
{
    skip_space(r);
    if (!at_string(r))
        return refuse(r, "a quoted key is expected");
    if (!read_string(r))
        return false;
    r->scratch.length++; /* over its NUL */
    return take_mark(r, ':') || refuse(r, "':' is expected");
}

static bool read_item(reader *r, int depth, json_object *container, bool keyed)
{
    size_t mark = r->scratch.length;
    json_object *item = NULL;
    bool sound = (!keyed || read_key(r)) && read_value(r, depth, &item) &&
                 !(keyed ? json_object_object_add(container, r->scratch.data + mark, item)
                         : json_object_array_add(container, item));
    if (!sound)
        json_object_put(item);
    r->scratch.length = mark;
    return sound;
}

static bool read_items(reader *r, int depth, json_object *container, char closer)
{
    for (bool may_close = true; !(may_close && take_mark(r, closer)); may_close = !r->strict) {
        if (!read_item(r, depth, container, closer == '}'))
            return false;
        if (!take_mark(r, ','))
            return take(r, closer) || refuse(r, "',' or a closing bracket is expected");
    }
    return true;
}

/* `*value` starts as NULL, and is the caller's to release even after a failure. */
static bool read_value(reader *r, int depth, json_object **value)
{
    if (!within(r, ++r->values, MAX_VALUES, "values"))
        return false;
    bool keyed = take_mark(r, '{');
    if (keyed || take(r, '['))
        return within(r, depth + 1, MAX_DEPTH, "levels of nesting") &&
               within(r, ++r->containers, MAX_CONTAINERS, "objects and arrays") &&
               (*value = keyed ? json_object_new_object() : json_object_new_array_ext(2)) &&
               read_items(r, depth + 1, *value, keyed ? '}' : ']');
    if (!at_string(r))
        return read_scalar(r, value);
    size_t mark = r->scratch.length;
    if (read_string(r))
        *value = json_object_new_string_len(r->scratch.data + mark, (int)(r->scratch.length - mark));
    r->scratch.length = mark;
    return *value;
}

static omni_status report(const reader *r, const char *text, omni_error **error)
{
    if (!r->fault)
        return om_no_memory(error);
    if (r->limit)
        return om_fail(error, OMNI_ERROR_LIMIT, "JSON text is past the limit of %d %s", r->limit,
                       r->fault);
    size_t line = 1;
    for (const char *at = text; at < r->at; at++)
        line += *at == '\n';
    return om_fail(error, OMNI_ERROR_FORMAT, "invalid JSON at byte %td (line %zu): %s", r->at - text,
                   line, r->fault);
}

static omni_status parse(const char *text, size_t length, bool strict, json_object **json,
                         omni_error **error)
{
    if (length >= INT_MAX)
        return om_fail(error, OMNI_ERROR_LIMIT, "JSON text is past the limit of 2 GiB");
    text = length ? text : "";
    reader r = {text, text + length, .strict = strict};
    json_object *value = NULL;
    bool sound = read_value(&r, 0, &value);
    om_bytes_free(&r.scratch);
    if (sound)
        skip_space(&r);
    if (sound && (r.at == r.end || refuse(&r, "text after the value"))) {
        *json = value;
        return OMNI_OK;
    }
    json_object_put(value);
    return report(&r, text, error);
}

omni_status om_json_parse(const char *text, size_t length, json_object **json, omni_error **error)
{
    return parse(text, length, false, json, error);
}

omni_status om_json_parse_strict(const char *text, size_t length, json_object **json,
                                 omni_error **error)
{
    return parse(text, length, true, json, error);
}

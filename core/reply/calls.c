#include "reply/calls.h"

#include "base/json.h"
#include "text/utf8.h"

#include <string.h>

enum { MAX_HEAD = 512 }; /* of a name and an id */

om_verdict om_match(const char *text, size_t length, const char *marker, bool last)
{
    size_t size = strlen(marker);
    if (memcmp(text, marker, OM_MIN(length, size)) != 0)
        return OM_BROKEN;
    return length >= size ? OM_WHOLE : last ? OM_BROKEN : OM_UNFINISHED;
}

/* False for a byte that JSON cannot have there. That ends a broken call early. */
static bool step(om_extent *extent, char byte)
{
    extent->length++;
    if (extent->in_string) {
        extent->in_string = extent->escaped || byte != '"';
        extent->escaped = !extent->escaped && byte == '\\';
        return (uint8_t)byte >= ' ';
    }
    extent->in_string = byte == '"';
    extent->depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
    return byte && strchr("\"{}[],: \t\r\n0123456789+-.Etruefalsn", byte);
}

/* Follows the object or array that starts `text`, from where the last call left off. */
static om_verdict follow(om_extent *extent, const char *text, size_t length)
{
    if (length && *text != '{' && *text != '[')
        return OM_BROKEN;
    while (!extent->length || extent->depth) {
        if (extent->length == length)
            return OM_UNFINISHED;
        if (!step(extent, text[extent->length]))
            return OM_BROKEN;
    }
    return OM_WHOLE;
}

/* The value, if the text is exactly one standard object or array. */
static json_object *parse(om_call_reader *reader, const char *text, size_t length)
{
    om_extent extent = {0};
    if (length > INT32_MAX || follow(&extent, text, length) != OM_WHOLE || extent.length < length)
        return NULL;
    json_object *value = NULL;
    reader->calls.failed |= om_json_parse_strict(text, length, &value, NULL) == OMNI_ERROR_MEMORY;
    return value;
}

static bool add_call(om_call_reader *reader, const char *name, size_t name_length,
                     const char *arguments, size_t length)
{
    bool known = false;
    for (size_t at = 0, size; !known && at < reader->names.length; at += size + 1) {
        size = strlen(reader->names.data + at);
        known = size == name_length && memcmp(reader->names.data + at, name, size) == 0;
    }
    json_object *value = known ? parse(reader, arguments, length) : NULL;
    bool sound = json_object_is_type(value, json_type_object);
    json_object_put(value);
    if (sound) {
        om_bytes_printf(&reader->calls, "%.*s%c", (int)name_length, name, 0);
        om_bytes_printf(&reader->calls, "%.*s%c", (int)length, arguments, 0);
    }
    return sound;
}

/* Where the value of a valid object's member starts, or `length`. The arguments are passed on as the
 * model spelled them, since json-c would round long numbers. */
static size_t find_member(const char *text, size_t length, const char *key)
{
    size_t size = strlen(key);
    for (om_extent extent = {0}; extent.length + size + 2 < length;
         step(&extent, text[extent.length])) {
        const char *at = text + extent.length;
        if (extent.depth != 1 || extent.in_string || *at != '"' || memcmp(at + 1, key, size) != 0 ||
            at[size + 1] != '"')
            continue;
        size_t colon = om_skip_space(text, extent.length + size + 2, length);
        if (text[colon] == ':')
            return om_skip_space(text, colon + 1, length);
    }
    return length;
}

/* Models mix up the two keys, leave out empty arguments, and at times write them as a string. */
static bool add_object(om_call_reader *reader, json_object *call, const char *text, size_t length)
{
    json_object *named = om_json_get(call, "name");
    if (!json_object_is_type(named, json_type_string))
        return false;
    const char *name = json_object_get_string(named);
    size_t size = (size_t)json_object_get_string_len(named);
    if (json_object_object_length(call) == 1)
        return add_call(reader, name, size, "{}", 2);
    const char *key = om_json_get(call, "arguments") ? "arguments" : "parameters";
    json_object *arguments = om_json_get(call, key);
    if (json_object_is_type(arguments, json_type_string))
        return add_call(reader, name, size, json_object_get_string(arguments),
                        (size_t)json_object_get_string_len(arguments));
    om_extent extent = {0};
    size_t at = find_member(text, length, key);
    return follow(&extent, text + at, length - at) == OM_WHOLE &&
           add_call(reader, name, size, text + at, extent.length);
}

static bool add_list(om_call_reader *reader, json_object *list, const char *text, size_t length)
{
    size_t at = 0; /* of the bracket or comma before an item */
    for (size_t i = 0; i < om_json_length(list); i++) {
        om_extent extent = {0};
        at = om_skip_space(text, at + 1, length);
        if (follow(&extent, text + at, length - at) != OM_WHOLE ||
            !add_object(reader, json_object_array_get_idx(list, i), text + at, extent.length))
            return false;
        at = om_skip_space(text, at + extent.length, length);
    }
    return at > 0;
}

static bool add_json(om_call_reader *reader, const char *text, size_t length)
{
    size_t before = reader->calls.length;
    json_object *value = parse(reader, text, length);
    bool sound = *text == '[' ? add_list(reader, value, text, length)
                              : add_object(reader, value, text, length);
    json_object_put(value);
    if (!sound)
        reader->calls.length = before;
    return sound;
}

static bool add_named(om_call_reader *reader, const char *head, size_t head_length,
                      const char *arguments, size_t length)
{
    const char *marker = reader->form->before_id;
    const char *id = memmem(head, head_length, marker, strlen(marker));
    size_t end = om_skip_space_back(head, 0, id ? (size_t)(id - head) : head_length);
    size_t start = om_skip_space(head, 0, end);
    return add_call(reader, head + start, end - start, arguments, length);
}

om_verdict om_calls_read(om_call_reader *reader, const char *text, size_t length, bool last,
                         size_t *used)
{
    const char *divider = reader->form->before_arguments, *close = reader->form->close;
    size_t head = 0, start = 0;
    if (divider) {
        const char *found = memmem(text, OM_MIN(length, MAX_HEAD), divider, strlen(divider));
        if (!found)
            return last || length >= MAX_HEAD ? OM_BROKEN : OM_UNFINISHED;
        head = (size_t)(found - text);
        start = head + strlen(divider);
    }
    start = om_skip_space(text, start, length);
    om_verdict verdict = follow(&reader->extent, text + start, length - start);
    if (verdict != OM_WHOLE)
        return last ? OM_BROKEN : verdict;

    size_t size = reader->extent.length, end = start + size;
    if (close) { /* the answer may end before or inside it */
        end = om_skip_space(text, end, length);
        verdict = om_match(text + end, length - end, close, false);
        if (verdict == OM_BROKEN || (verdict == OM_UNFINISHED && !last))
            return verdict;
        end = OM_MIN(end + strlen(close), length);
    }
    *used = end;
    bool sound = divider ? add_named(reader, text, head, text + start, size)
                         : add_json(reader, text + start, size);
    return sound ? OM_WHOLE : OM_BROKEN;
}

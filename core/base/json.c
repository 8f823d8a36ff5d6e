#include "base/json.h"

#include "base/file.h"

#include <limits.h>
#include <string.h>

/* json-c takes 800 bytes for an object that is two bytes of text, and about 100 for another value. */
enum { MAX_DEPTH = 128, MAX_CONTAINERS = 1 << 20, MAX_VALUES = 1 << 22 };

/* It counts within strings too, since json-c takes comments and two kinds of quotes. */
static omni_status check_counts(const char *text, size_t length, omni_error **error)
{
    size_t containers = 0, values = 0;
    for (size_t i = 0; i < length; i++) {
        containers += text[i] == '{' || text[i] == '[';
        values += text[i] == ',';
    }
    if (containers > MAX_CONTAINERS || values > MAX_VALUES)
        return om_fail(error, OMNI_ERROR_LIMIT,
                       "JSON text is past the limit of %d opening brackets or %d commas",
                       MAX_CONTAINERS, MAX_VALUES);
    return OMNI_OK;
}

omni_status om_json_parse(const char *text, size_t length, json_object **json, omni_error **error)
{
    if (length >= INT_MAX)
        return om_fail(error, OMNI_ERROR_LIMIT, "JSON text is past the limit of 2 GiB");
    OM_TRY(check_counts(text, length, error));
    json_tokener *tokener = json_tokener_new_ex(MAX_DEPTH);
    if (!tokener)
        return om_no_memory(error);
    json_object *value = json_tokener_parse_ex(tokener, text, (int)length);
    size_t end = json_tokener_get_parse_end(tokener);
    /* A bare number has no end until a NUL follows it. */
    if (json_tokener_get_error(tokener) == json_tokener_continue)
        value = json_tokener_parse_ex(tokener, "", 1);
    enum json_tokener_error failure = json_tokener_get_error(tokener);
    json_tokener_free(tokener);
    if (failure == json_tokener_success && end == length) {
        *json = value;
        return OMNI_OK;
    }
    json_object_put(value);
    if (failure == json_tokener_error_depth)
        return om_fail(error, OMNI_ERROR_LIMIT, "JSON text is past the limit of %d levels of nesting",
                       MAX_DEPTH);
    return om_fail(error, OMNI_ERROR_FORMAT, "invalid JSON at byte %zu: %s", end,
                   failure ? json_tokener_error_desc(failure) : "text after the value");
}

static omni_status read_object(const char *path, json_object **json, omni_error **error)
{
    om_bytes text = {0};
    OM_TRY(om_read_text(path, &text, error));
    json_object *value = NULL;
    omni_status status = om_json_parse(text.data, text.length, &value, error);
    om_bytes_free(&text);
    if (!status && !json_object_is_type(value, json_type_object)) {
        json_object_put(value);
        status = om_fail(error, OMNI_ERROR_FORMAT, "not a JSON object");
    }
    if (status)
        om_error_prefix(error, "%s", path);
    else
        *json = value;
    return status;
}

omni_status om_json_read(const char *folder, const char *name, bool required, json_object **json,
                         omni_error **error)
{
    char *path = om_format("%s/%s", folder, name);
    if (!path)
        return om_no_memory(error);
    *json = NULL;
    omni_status status = required || om_path_exists(path) ? read_object(path, json, error) : OMNI_OK;
    om_free(path);
    return status;
}

json_object *om_json_get(const json_object *object, const char *key)
{
    return json_object_object_get(object, key);
}

const char *om_json_text(const json_object *object, const char *key)
{
    json_object *member = om_json_get(object, key);
    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : NULL;
}

size_t om_json_length(const json_object *array)
{
    return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

void om_json_quote(om_bytes *out, const char *text, size_t length)
{
    json_object *string = length < INT_MAX ? json_object_new_string_len(text, (int)length) : NULL;
    const char *quoted =
        string ? json_object_to_json_string_ext(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
    if (quoted)
        om_bytes_add_text(out, quoted);
    else
        out->failed = true;
    json_object_put(string);
}

void om_json_member(om_bytes *out, const char *key, const char *text)
{
    om_bytes_printf(out, "\"%s\": ", key);
    om_json_quote(out, text, strlen(text));
}

#include "base/json.h"

#include "base/file.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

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

/* json-c leaves out what it has no memory for, and only errno tells. A malloc that succeeds may set
 * that too, but the second pass reuses the first one's buffer. */
const char *om_json_print(json_object *value, int flags)
{
    for (int pass = 0; pass < 2; pass++) {
        errno = 0;
        const char *text = json_object_to_json_string_ext(value, flags);
        if (errno != ENOMEM)
            return text;
    }
    return NULL;
}

void om_json_quote(om_bytes *out, const char *text, size_t length)
{
    json_object *string = length < INT_MAX ? json_object_new_string_len(text, (int)length) : NULL;
    const char *quoted = string ? om_json_print(string, JSON_C_TO_STRING_NOSLASHESCAPE) : NULL;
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

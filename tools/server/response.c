#include "server/response.h"

#include <math.h>
#include <stdio.h>

json_object *new_object(void)
{
    return must(json_object_new_object());
}

json_object *new_array(void)
{
    return must(json_object_new_array());
}

json_object *new_text(const char *text)
{
    return text ? must(json_object_new_string(text)) : NULL;
}

json_object *new_bytes(bytes text)
{
    return must(json_object_new_string_len(text.length ? text.data : "", (int)text.length));
}

json_object *new_int(int64_t value)
{
    return must(json_object_new_int64(value));
}

/* JSON has no infinity. -9999 is OpenAI's log probability of what cannot happen. */
json_object *new_float(float value)
{
    char text[32];
    snprintf(text, sizeof text, "%#.9g", isfinite(value) ? value : -9999.0);
    return must(json_object_new_double_s(value, text));
}

json_object *put(json_object *object, const char *key, json_object *value)
{
    if (json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT))
        must(NULL);
    return value;
}

json_object *push(json_object *array, json_object *value)
{
    if (json_object_array_add(array, value))
        must(NULL);
    return value;
}

const char *json_text(json_object *value, size_t *length)
{
    return must(
        (void *)json_object_to_json_string_length(value, JSON_C_TO_STRING_NOSLASHESCAPE, length));
}

/* A number is the one kind of value that json-c prints from a text of the caller's. */
json_object *freeze(json_object *value)
{
    size_t length;
    json_object *frozen = must(json_object_new_double_s(0, json_text(value, &length)));
    json_object_put(value);
    return frozen;
}

struct MHD_Response *text_response(const char *type, const char *text, size_t length)
{
    struct MHD_Response *response =
        must(MHD_create_response_from_buffer(length, (void *)text, MHD_RESPMEM_MUST_COPY));
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    return response;
}

struct MHD_Response *json_response(json_object *value)
{
    size_t length;
    const char *text = json_text(value, &length);
    struct MHD_Response *response = text_response("application/json", text, length);
    json_object_put(value);
    return response;
}

/* The caller's JSON as values, every one of them quoted. */
#include "base/json.h"
#include "text/jinja/run.h"

static value import_text(jinja *j, const char *text, size_t length)
{
    if (!jinja_valid_utf8(text, length))
        jinja_raise(j, OMNI_ERROR_ARGUMENT, "the messages are not valid UTF-8");
    return jinja_text(memcpy(jinja_alloc(j, length, 1), text, length), length, true);
}

/* json-c clamps what does not fit in 64 bits, so an extreme counts only if the source spells it. */
static value import_integer(jinja *j, json_object *json, value source)
{
    value v = INTEGER(json_object_get_int64(json));
    uint64_t magnitude = json_object_get_uint64(json);
    if ((v.integer == INT64_MIN && jinja_find(j, source, TEXT("-9223372036854775808"), 0) < 0) ||
        (magnitude == UINT64_MAX && jinja_find(j, source, TEXT("18446744073709551615"), 0) < 0))
        jinja_raise(j, OMNI_ERROR_LIMIT, "an integer in the messages is past the limit of 64 bits");
    if (magnitude > INT64_MAX)
        v = (value){.kind = V_INT, .form = FORM_UNSIGNED, .integer = (int64_t)magnitude};
    return v;
}

static value import(jinja *j, json_object *json, value source)
{
    jinja_descend(j);
    value v = NONE;
    switch (json_object_get_type(json)) {
    case json_type_null:
        break;
    case json_type_boolean:
        v = BOOLEAN(json_object_get_boolean(json));
        break;
    case json_type_int:
        v = import_integer(j, json, source);
        break;
    case json_type_double:
        v = REAL(json_object_get_double(json));
        break;
    case json_type_string:
        v = import_text(j, json_object_get_string(json), json_object_get_string_len(json));
        break;
    case json_type_array: {
        value *items = jinja_alloc(j, om_json_length(json), sizeof *items);
        v = (value){.kind = V_LIST, .length = om_json_length(json), .items = items};
        for (size_t i = 0; i < v.length; i++)
            items[i] = import(j, json_object_array_get_idx(json, i), source);
        break;
    }
    case json_type_object:
        v = jinja_new_dict(j);
        json_object_object_foreach (json, key, member)
            jinja_set(j, v.dict, import_text(j, key, strlen(key)), import(j, member, source));
    }
    v.quoted = true;
    return v;
}

value jinja_from_json(jinja *j, const char *text, size_t length, bool required)
{
    if (length > j->limits.memory / 8)
        jinja_raise(j, OMNI_ERROR_LIMIT, "the messages are past the limit of %zu MiB of JSON",
                    j->limits.memory / 8 >> 20);
    omni_error *error = NULL;
    omni_status status = om_json_parse(text, length, &j->json, &error);
    if (status) {
        char reason[128] = "";
        memccpy(reason, omni_error_message(error), 0, sizeof reason - 1);
        omni_error_release(error);
        if (status != OMNI_ERROR_FORMAT || required)
            jinja_raise(j, status == OMNI_ERROR_FORMAT ? OMNI_ERROR_ARGUMENT : status, "messages: %s",
                        reason);
        return ABSENT;
    }
    value v = import(j, j->json, (value){.kind = V_STRING, .length = length, .text = text});
    json_object_put(j->json);
    j->json = NULL;
    return v;
}

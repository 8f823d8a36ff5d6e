/* Building a response's JSON. Each function takes over the values that it is given. */
#ifndef TOOLS_SERVER_RESPONSE_H
#define TOOLS_SERVER_RESPONSE_H

#include "util.h"

#include <microhttpd.h>

json_object *new_object(void);
json_object *new_array(void);
json_object *new_text(const char *text);
json_object *new_bytes(bytes text);
json_object *new_int(int64_t value);
json_object *new_float(float value);
/* These return `value`, which may be NULL for null. `key` has to outlive the object. */
json_object *put(json_object *object, const char *key, json_object *value);
json_object *push(json_object *array, json_object *value);
/* A value that prints the same and cannot be read, in a tenth of the memory. */
json_object *freeze(json_object *value);
/* Lasts as long as `value`. */
const char *json_text(json_object *value, size_t *length);

struct MHD_Response *text_response(const char *type, const char *text, size_t length);
struct MHD_Response *json_response(json_object *value);

#endif

/* JSON through json-c. Release what these return with json_object_put. */
#ifndef OM_BASE_JSON_H
#define OM_BASE_JSON_H

#include "base/base.h"

#include <json.h>

/* Parses exactly one value, which may hold NaN, Infinity, comments, single quotes and trailing
 * commas. Errors: FORMAT, with the place, and LIMIT. */
omni_status om_json_parse(const char *text, size_t length, json_object **json, omni_error **error);
/* The same without those liberties. */
omni_status om_json_parse_strict(const char *text, size_t length, json_object **json,
                                 omni_error **error);
/* Appends the string whose opening `quote` is just before `*at`, and moves past it or, giving false,
 * to its fault. Half of a surrogate pair becomes the character `half_pair`, or is a fault for -1. */
bool om_json_unquote(const char **at, const char *end, char quote, int32_t half_pair, om_bytes *out);
/* Reads the object in `folder`/`name`. If it is not `required`, a missing file gives NULL. */
omni_status om_json_read(const char *folder, const char *name, bool required, json_object **json,
                         omni_error **error);

/* The member, or NULL if it is absent or null, or if `object` is not an object. */
json_object *om_json_get(const json_object *object, const char *key);
/* The member if it is a string, else NULL. */
const char *om_json_text(const json_object *object, const char *key);
/* The length of an array; 0 for anything else. */
size_t om_json_length(const json_object *array);

/* The value as text that it owns, in the style of JSON_C_TO_STRING_ `flags`; NULL without memory. */
const char *om_json_print(json_object *value, int flags);
/* Appends `text` as a JSON string, with characters outside ASCII kept as they are. */
void om_json_quote(om_bytes *out, const char *text, size_t length);
/* Appends `"key": "text"`. */
void om_json_member(om_bytes *out, const char *key, const char *text);

#endif

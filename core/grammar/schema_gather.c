/* Collecting the schemas that apply to a value, and checking their keywords. */
#include "grammar/schema.h"

#include <math.h>
#include <string.h>

enum { A_SCHEMA = OM_JSON_OBJECT | OM_JSON_BOOLEAN, NOT_NEGATIVE = OM_JSON_ANY + 1 };
enum { A_COUNT = OM_JSON_INTEGER | NOT_NEGATIVE };
enum { KEYWORD_STEPS = 4 };

static const struct {
    const char *names;
    unsigned value, subject; /* the types of the keyword's own value, and that it applies to */
} keywords[] = {
    {"type", OM_JSON_STRING | OM_JSON_ARRAY, 0},
    {"const", OM_JSON_ANY, 0},
    {"enum anyOf oneOf allOf", OM_JSON_ARRAY, 0},
    {"$ref", OM_JSON_STRING, 0},
    {"minimum maximum exclusiveMinimum exclusiveMaximum", OM_JSON_NUMBER, OM_JSON_NUMBER},
    {"multipleOf", OM_JSON_NUMBER | NOT_NEGATIVE, OM_JSON_NUMBER},
    {"minLength maxLength", A_COUNT, OM_JSON_STRING},
    {"pattern format", OM_JSON_STRING, OM_JSON_STRING},
    {"items", A_SCHEMA | OM_JSON_ARRAY, OM_JSON_ARRAY},
    {"prefixItems", OM_JSON_ARRAY, OM_JSON_ARRAY},
    {"additionalItems", A_SCHEMA, OM_JSON_ARRAY},
    {"minItems maxItems", A_COUNT, OM_JSON_ARRAY},
    {"uniqueItems", OM_JSON_BOOLEAN, OM_JSON_ARRAY},
    {"properties patternProperties", OM_JSON_OBJECT, OM_JSON_OBJECT},
    {"required", OM_JSON_ARRAY, OM_JSON_OBJECT},
    {"additionalProperties propertyNames", A_SCHEMA, OM_JSON_OBJECT},
    {"minProperties maxProperties", A_COUNT, OM_JSON_OBJECT},
};

static const char annotations[] =
    "title description default $defs definitions $schema $id $anchor $comment examples example "
    "deprecated readOnly writeOnly discriminator nullable contentEncoding contentMediaType "
    "contentSchema";

static bool has_word(const char *list, const char *word)
{
    for (size_t length; *list; list += length + (list[length] == ' ')) {
        length = strcspn(list, " ");
        if (strncmp(list, word, length) == 0 && !word[length])
            return true;
    }
    return false;
}

unsigned om_json_type_of(json_object *value)
{
    static const unsigned types[] = {
        [json_type_null] = OM_JSON_NULL,     [json_type_boolean] = OM_JSON_BOOLEAN,
        [json_type_int] = OM_JSON_INTEGER,   [json_type_string] = OM_JSON_STRING,
        [json_type_object] = OM_JSON_OBJECT, [json_type_array] = OM_JSON_ARRAY};
    if (!json_object_is_type(value, json_type_double))
        return types[json_object_get_type(value)];
    double number = json_object_get_double(value);
    return !isfinite(number) ? 0 : number == floor(number) ? OM_JSON_INTEGER : OM_JSON_FRACTION;
}

static unsigned read_types(om_grammar *g, json_object *type)
{
    static const char *const names[] = {"null",   "boolean", "integer", "number",
                                        "string", "array",   "object"};
    bool listed = json_object_is_type(type, json_type_array);
    unsigned types = 0;
    for (size_t i = 0; i < (listed ? om_json_length(type) : 1); i++) {
        const char *name = json_object_get_string(listed ? json_object_array_get_idx(type, i) : type);
        size_t at = 0;
        name = name ? name : "";
        while (at < OM_COUNT(names) && strcmp(name, names[at]) != 0)
            at++;
        if (at == OM_COUNT(names))
            return om_refuse(g, OMNI_ERROR_ARGUMENT, "\"type\" cannot be \"%.40s\"", name);
        types |= 1U << at;
    }
    return types & OM_JSON_FRACTION ? types | OM_JSON_INTEGER : types;
}

/* True if the keyword says something of its own about the value. */
static bool check_keyword(om_grammar *g, om_schemas *all, const char *name, json_object *value)
{
    if (!om_spend(g, KEYWORD_STEPS + (size_t)json_object_get_string_len(value) / OM_STEP_BYTES +
                         om_json_length(value)))
        return false;
    size_t i = 0;
    while (i < OM_COUNT(keywords) && !has_word(keywords[i].names, name))
        i++;
    if (i == OM_COUNT(keywords))
        return has_word(annotations, name) || strncmp(name, "x-", 2) == 0
                   ? false
                   : om_refuse(g, OMNI_ERROR_UNSUPPORTED, "the keyword \"%.80s\" is not enforced",
                               name);
    if (!(om_json_type_of(value) & keywords[i].value) ||
        (keywords[i].value & NOT_NEGATIVE && json_object_get_double(value) < 0))
        return om_refuse(g, OMNI_ERROR_ARGUMENT, "\"%s\" cannot be %.40s", name,
                         json_object_to_json_string(value));
    all->hinted |= keywords[i].subject;
    if (strcmp(name, "type") == 0)
        all->excluded |= OM_JSON_ANY & ~read_types(g, value);
    return !has_word("$ref allOf", name);
}

static void add_object(om_schema_compiler *c, om_schemas *all, json_object *schema)
{
    bool matters = false;
    json_object_object_foreach (schema, name, value)
        matters |= check_keyword(c->g, all, name, value);
    size_t at = 0;
    while (at < all->count && all->at[at] != schema)
        at++;
    if (matters && at == OM_MAX_SCHEMAS) {
        (void)om_refuse(c->g, OMNI_ERROR_LIMIT, "more than %d schemas apply to one value",
                        OM_MAX_SCHEMAS);
    } else if (matters) {
        all->at[at] = schema;
        all->chosen[at] = 0;
        all->count += at == all->count;
    }
    if (c->g->status)
        return;
    const char *ref = om_json_text(schema, "$ref");
    json_object *target = NULL, *parts = om_json_get(schema, "allOf");
    if (ref && *ref != '#')
        (void)om_refuse(c->g, OMNI_ERROR_UNSUPPORTED, "\"$ref\" %.80s is outside the schema", ref);
    else if (ref && json_pointer_get(c->root, ref + 1, &target) != 0)
        (void)om_refuse(c->g, OMNI_ERROR_ARGUMENT, "\"$ref\" %.80s leads nowhere", ref);
    else if (ref)
        om_schemas_add(c, all, target);
    for (size_t i = 0; i < om_json_length(parts); i++)
        om_schemas_add(c, all, json_object_array_get_idx(parts, i));
}

void om_schemas_add(om_schema_compiler *c, om_schemas *all, json_object *schema)
{
    if (c->g->depth > OM_MAX_NESTING)
        (void)om_refuse(c->g, OMNI_ERROR_LIMIT,
                        "$ref, allOf, anyOf and oneOf nest past %d levels, or form a loop",
                        OM_MAX_NESTING);
    if (!om_descend(c->g))
        return;
    if (json_object_is_type(schema, json_type_object))
        add_object(c, all, schema);
    else if (!json_object_is_type(schema, json_type_boolean))
        (void)om_refuse(c->g, OMNI_ERROR_ARGUMENT, "a schema is an object or a boolean, not %.40s",
                        json_object_to_json_string(schema));
    else if (!json_object_get_boolean(schema))
        all->excluded = OM_JSON_ANY;
    c->g->depth--;
}

bool om_schemas_add_member(om_schema_compiler *c, om_schemas *all, json_object *schema,
                           const char *keyword)
{
    json_object *member;
    bool found = json_object_object_get_ex(schema, keyword, &member);
    if (found)
        om_schemas_add(c, all, member);
    return found;
}

json_object *om_schemas_find(const om_schemas *all, const char *keyword)
{
    json_object *value = NULL;
    for (size_t i = 0; !value && i < all->count; i++)
        value = om_json_get(all->at[i], keyword);
    return value;
}

void om_schemas_counts(const om_schemas *all, const char *least, const char *most, int32_t *min,
                       int32_t *max)
{
    *min = 0;
    *max = OM_UNBOUNDED;
    for (size_t i = 0; i < all->count; i++) {
        json_object *low = om_json_get(all->at[i], least), *high = om_json_get(all->at[i], most);
        *min = OM_MAX(*min, json_object_get_int(low));
        *max = high ? OM_MIN(*max, json_object_get_int(high)) : *max;
    }
}

json_object *om_schemas_choose(om_schemas *all, bool *exclusive)
{
    for (size_t i = 0; i < all->count; i++) {
        for (int one = 0; one < 2; one++) {
            json_object *branches = om_json_get(all->at[i], one ? "oneOf" : "anyOf");
            if (!branches || all->chosen[i] >> one & 1)
                continue;
            all->chosen[i] |= 1 << one;
            *exclusive = one;
            return branches;
        }
    }
    return NULL;
}

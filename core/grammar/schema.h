/* The parts of the JSON Schema compiler. */
#ifndef OM_GRAMMAR_SCHEMA_H
#define OM_GRAMMAR_SCHEMA_H

#include "base/json.h"
#include "grammar/compile.h"

enum {
    OM_JSON_NULL = 1,
    OM_JSON_BOOLEAN = 2,
    OM_JSON_INTEGER = 4,
    OM_JSON_FRACTION = 8,
    OM_JSON_STRING = 16,
    OM_JSON_ARRAY = 32,
    OM_JSON_OBJECT = 64,
    OM_JSON_NUMBER = OM_JSON_INTEGER | OM_JSON_FRACTION,
    OM_JSON_ANY = 127,
};

enum { OM_MAX_SCHEMAS = 32 };

/* Schemas that all apply to one value, with their $ref and allOf followed. Any value when zeroed. */
typedef struct om_schemas {
    json_object *at[OM_MAX_SCHEMAS];
    uint8_t chosen[OM_MAX_SCHEMAS]; /* bit 0 and 1: a branch of its anyOf and oneOf is among them */
    size_t count;
    unsigned excluded, hinted; /* the types that `type` rules out, and that other keywords speak of */
} om_schemas;

typedef struct om_schema_compiler {
    om_grammar *g;
    json_object *root;
    om_expr space, comma, any_char;
    om_pairs known; /* from the hash of some schemas to their rule */
    struct om_pending_value {
        om_schemas schemas;
        om_expr rule;
    } * pending;
    size_t pending_count, pending_capacity;
} om_schema_compiler;

/* ---- schema_gather.c ---- */

/* Adds a schema, and checks its keywords. */
void om_schemas_add(om_schema_compiler *c, om_schemas *all, json_object *schema);
/* Adds the schema under a keyword, if `schema` has it, and says so. */
bool om_schemas_add_member(om_schema_compiler *c, om_schemas *all, json_object *schema,
                           const char *keyword);
/* The first value of a keyword, or NULL. */
json_object *om_schemas_find(const om_schemas *all, const char *keyword);
/* The range that two keywords such as minItems and maxItems leave. */
void om_schemas_counts(const om_schemas *all, const char *least, const char *most, int32_t *min,
                       int32_t *max);
/* The first anyOf or oneOf without a chosen branch, which now counts as chosen, or NULL. */
json_object *om_schemas_choose(om_schemas *all, bool *exclusive);
unsigned om_json_type_of(json_object *value);
/* What it costs to read the whole value, as a comparison may. */
size_t om_json_steps(json_object *value);

/* ---- schema.c ---- */

/* A rule for the value. It is compiled later, so that schemas can be recursive. */
om_expr om_schema_value(om_schema_compiler *c, const om_schemas *all);
/* Whether the schemas list their values with enum or const. Those that pass every keyword are
 * appended to the array `values`. */
bool om_schema_listed(om_schema_compiler *c, const om_schemas *all, json_object *values);

/* ---- schema_scalars.c ---- */

typedef struct om_bound {
    long double value; /* infinite if there is none */
    bool strict;
} om_bound;

/* With a `sign` of 1 the lower bound, and with -1 the upper bound of the value, negated. */
om_bound om_schema_bound(const om_schemas *all, int sign);
bool om_schema_allows_number(const om_schemas *all, json_object *number);
om_expr om_schema_number(om_schema_compiler *c, const om_schemas *all, bool integer);
om_expr om_schema_any_char(om_grammar *g);
/* These three give what stands between the quotes. */
om_expr om_schema_text(om_schema_compiler *c, const char *text, size_t length);
om_expr om_schema_pattern(om_schema_compiler *c, const char *pattern);
om_expr om_schema_string(om_schema_compiler *c, const om_schemas *all);
bool om_schema_allows_text(om_schema_compiler *c, om_expr inside, const char *text, size_t length);

/* ---- schema_containers.c ---- */

om_expr om_schema_array(om_schema_compiler *c, const om_schemas *all);
om_expr om_schema_object(om_schema_compiler *c, const om_schemas *all);
/* The schemas of a property's value. */
om_schemas om_schema_property(om_schema_compiler *c, const om_schemas *all, const char *name);
/* Whether om_schema_object can write this property. */
bool om_schema_may_write(om_schema_compiler *c, const om_schemas *all, const char *name);

/* ---- schema_apart.c ---- */

/* True if it is sure that nothing written for `mine`, as one of `types`, satisfies `rival`. */
bool om_schema_apart(om_schema_compiler *c, const om_schemas *mine, unsigned types,
                     json_object *rival);

#endif

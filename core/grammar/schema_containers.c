/* JSON Schema's arrays and objects. Both are built from their ends backwards. */
#include "grammar/schema.h"

#include <string.h>

/* ---- Arrays ---- */

/* Before draft 2020-12, `items` as a list was what `prefixItems` is. */
static bool lists_items(json_object *schema)
{
    return json_object_is_type(om_json_get(schema, "items"), json_type_array);
}

static json_object *prefix_of(json_object *schema)
{
    return om_json_get(schema, lists_items(schema) ? "items" : "prefixItems");
}

static om_expr item_at(om_schema_compiler *c, const om_schemas *all, size_t index)
{
    om_schemas item = {0};
    for (size_t i = 0; i < all->count; i++) {
        json_object *schema = all->at[i], *prefix = prefix_of(schema);
        if (index < om_json_length(prefix))
            om_schemas_add(c, &item, json_object_array_get_idx(prefix, index));
        else
            om_schemas_add_member(c, &item, schema,
                                  lists_items(schema) ? "additionalItems" : "items");
    }
    return om_schema_value(c, &item);
}

om_expr om_schema_array(om_schema_compiler *c, const om_schemas *all)
{
    om_grammar *g = c->g;
    int32_t min, max, lead = 1;
    om_schemas_counts(all, "minItems", "maxItems", &min, &max);
    for (size_t i = 0; i < all->count; i++) {
        lead = OM_MAX(lead, (int32_t)om_json_length(prefix_of(all->at[i])));
        if (max > 1 && json_object_get_boolean(om_json_get(all->at[i], "uniqueItems")))
            return om_refuse(g, OMNI_ERROR_UNSUPPORTED,
                             "the keyword \"uniqueItems\" is not enforced");
    }
    om_expr bracket = om_word(g, "]"), close = om_then(g, c->space, bracket);
    om_expr more = om_then(g, c->comma, item_at(c, all, lead));
    more = om_repeat(g, more, OM_MAX(min - lead, 0), max == OM_UNBOUNDED ? max : max - lead);
    om_expr rest = om_then(g, more, close);
    for (int32_t i = lead; i-- && !g->status;) {
        rest = OM_THEN(g, i ? c->comma : c->space, item_at(c, all, i), rest);
        if (i >= min && i <= max)
            rest = om_either(g, rest, i ? close : bracket);
    }
    return om_then(g, om_word(g, "["), rest);
}

/* ---- Objects ---- */

om_schemas om_schema_property(om_schema_compiler *c, const om_schemas *all, const char *name)
{
    om_schemas value = {0};
    for (size_t i = 0; i < all->count; i++) {
        bool found = om_schemas_add_member(c, &value, om_json_get(all->at[i], "properties"), name);
        json_object *patterns = om_json_get(all->at[i], "patternProperties");
        if (patterns) {
            json_object_object_foreach (patterns, pattern, schema) {
                if (!om_schema_allows_text(c, om_schema_pattern(c, pattern), name, strlen(name)))
                    continue;
                om_schemas_add(c, &value, schema);
                found = true;
            }
        }
        if (!found)
            om_schemas_add_member(c, &value, all->at[i], "additionalProperties");
    }
    return value;
}

/* A schema that names properties gets no others unless it asks for them. */
static bool is_open(const om_schemas *all)
{
    json_object *others = om_schemas_find(all, "additionalProperties");
    if (others)
        return !json_object_is_type(others, json_type_boolean) || json_object_get_boolean(others);
    return !om_schemas_find(all, "properties") && !om_schemas_find(all, "patternProperties");
}

/* The names that the schemas give, in order, each with whether it is required. */
static json_object *list_names(om_grammar *g, const om_schemas *all)
{
    json_object *names = json_object_new_object();
    bool failed = !names;
    for (size_t i = 0; !failed && i < all->count; i++) {
        json_object *properties = om_json_get(all->at[i], "properties");
        for (struct lh_entry *entry = properties ? lh_table_head(json_object_get_object(properties))
                                                 : NULL;
             entry && om_spend(g, 1 + strlen(lh_entry_k(entry)) / OM_STEP_BYTES);
             entry = lh_entry_next(entry))
            failed |= json_object_object_add(names, lh_entry_k(entry), NULL) != 0;
    }
    for (size_t i = 0; !failed && i < all->count; i++) {
        json_object *required = om_json_get(all->at[i], "required");
        om_spend(g, om_json_steps(required));
        for (size_t j = 0; j < om_json_length(required) && !g->status; j++) {
            json_object *name = json_object_array_get_idx(required, j);
            if (json_object_is_type(name, json_type_string))
                failed |= json_object_object_add(names, json_object_get_string(name),
                                                 json_object_get(name)) != 0;
            else
                (void)om_refuse(g, OMNI_ERROR_ARGUMENT, "\"required\" must hold strings");
        }
    }
    if (failed)
        (void)om_refuse_memory(g);
    return names;
}

bool om_schema_may_write(om_schema_compiler *c, const om_schemas *all, const char *name)
{
    json_object *names = list_names(c->g, all);
    bool named = json_object_object_get_ex(names, name, NULL);
    json_object_put(names);
    return named || is_open(all) || om_schemas_find(all, "patternProperties");
}

/* What propertyNames lets stand between a key's quotes. */
static om_expr allowed_keys(om_schema_compiler *c, const om_schemas *all)
{
    om_grammar *g = c->g;
    om_schemas keys = {0};
    for (size_t i = 0; i < all->count; i++)
        om_schemas_add_member(c, &keys, all->at[i], "propertyNames");
    bool exclusive;
    if (om_schemas_choose(&keys, &exclusive))
        return om_refuse(g, OMNI_ERROR_UNSUPPORTED,
                         "\"propertyNames\" is not enforced with anyOf or oneOf");
    keys.excluded |= OM_JSON_ANY & ~OM_JSON_STRING;
    size_t mark = g->top;
    json_object *values = json_object_new_array();
    if (!om_schema_listed(c, &keys, values) && keys.excluded != OM_JSON_ANY)
        om_push(g, om_schema_string(c, &keys));
    for (size_t i = 0; i < om_json_length(values); i++) {
        json_object *key = json_object_array_get_idx(values, i);
        om_push(g, om_schema_text(c, json_object_get_string(key), json_object_get_string_len(key)));
    }
    json_object_put(values);
    return om_choice(g, mark);
}

static om_expr member(om_schema_compiler *c, om_expr key, const om_schemas *value)
{
    om_grammar *g = c->g;
    return OM_THEN(g, om_word(g, "\""), key, om_word(g, "\":"), om_repeat(g, om_word(g, " "), 0, 1),
                   om_schema_value(c, value));
}

/* A member whose key is among `keys` and matches no pattern but `own`, which is one of the
 * patternProperties of all->at[owner], or NULL. */
static om_expr unnamed_member(om_schema_compiler *c, const om_schemas *all, om_expr keys,
                              size_t owner, const char *own)
{
    om_schemas value = {0};
    for (size_t i = 0; i < all->count; i++) {
        json_object *patterns = om_json_get(all->at[i], "patternProperties");
        if (!own || i != owner)
            om_schemas_add_member(c, &value, all->at[i], "additionalProperties");
        if (!patterns)
            continue;
        json_object_object_foreach (patterns, pattern, schema) {
            keys = (pattern == own ? om_both : om_except)(c->g, keys, om_schema_pattern(c, pattern));
            if (pattern == own)
                om_schemas_add(c, &value, schema);
        }
    }
    return member(c, keys, &value);
}

/* Any member that the schemas do not name. */
static om_expr other_members(om_schema_compiler *c, const om_schemas *all, om_expr keys,
                             json_object *names)
{
    om_grammar *g = c->g;
    bool patterned = om_schemas_find(all, "patternProperties");
    if (!is_open(all) && !patterned)
        return OM_NOTHING;
    size_t mark = g->top;
    json_object_object_foreach (names, name, required) {
        (void)required;
        om_push(g, om_schema_text(c, name, strlen(name)));
    }
    /* Escapes must not spell a key that has a schema of its own. */
    om_expr named = om_choice(g, mark);
    if (named || patterned)
        keys = om_except(g, om_both(g, keys, om_schema_pattern(c, "")), named);
    if (is_open(all))
        om_push(g, unnamed_member(c, all, keys, 0, NULL));
    for (size_t i = 0; i < all->count; i++) {
        json_object *patterns = om_json_get(all->at[i], "patternProperties");
        if (!patterns)
            continue;
        json_object_object_foreach (patterns, pattern, schema) {
            (void)schema;
            om_push(g, unnamed_member(c, all, keys, i, pattern));
        }
    }
    return om_choice(g, mark);
}

static om_expr object_of(om_schema_compiler *c, const om_schemas *all, json_object *names)
{
    om_grammar *g = c->g;
    int32_t min, max, named = json_object_object_length(names), required = 0;
    om_schemas_counts(all, "minProperties", "maxProperties", &min, &max);
    om_expr keys = allowed_keys(c, all), other = other_members(c, all, keys, names);
    om_expr brace = om_word(g, "}"), close = om_then(g, c->space, brace);
    om_expr more =
        om_repeat(g, om_then(g, c->comma, other), 0, max == OM_UNBOUNDED ? max : max - named - 1);
    /* From a member that may come next to the end of the object. */
    om_expr rest = OM_THEN(g, other, more, close);
    for (struct lh_entry *entry = json_object_get_object(names)->tail; entry && !g->status;
         entry = lh_entry_prev(entry)) {
        const char *name = lh_entry_k(entry);
        om_schemas value = om_schema_property(c, all, name);
        om_expr key = om_schema_allows_text(c, keys, name, strlen(name))
                          ? om_schema_text(c, name, strlen(name))
                          : OM_NOTHING;
        om_expr after = om_either(g, om_then(g, c->comma, rest), required ? OM_NOTHING : close);
        om_expr here = om_then(g, member(c, key, &value), after);
        rest = lh_entry_v(entry) ? here : om_either(g, here, rest);
        required += lh_entry_v(entry) != NULL;
    }
    /* Keys that are not named could repeat, so they cannot make up a count. */
    if (max < named || min > OM_MAX(required, 1))
        return om_refuse(g, OMNI_ERROR_UNSUPPORTED, "\"%s\" is not enforced for %d",
                         max < named ? "maxProperties" : "minProperties", max < named ? max : min);
    rest = om_either(g, om_then(g, c->space, rest), required || min ? OM_NOTHING : brace);
    return om_then(g, om_word(g, "{"), rest);
}

om_expr om_schema_object(om_schema_compiler *c, const om_schemas *all)
{
    json_object *names = list_names(c->g, all);
    om_expr e = c->g->status ? OM_NOTHING : object_of(c, all, names);
    json_object_put(names);
    return e;
}

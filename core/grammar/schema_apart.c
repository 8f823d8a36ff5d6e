/* Proofs that the branches of a oneOf cannot both hold, which make it an anyOf. */
#include "grammar/schema.h"

enum { MAX_PROPERTY_DEPTH = 3 };

static bool apart(om_schema_compiler *c, const om_schemas *mine, unsigned types, om_schemas *rival,
                  int depth);

static bool may_be_equal(json_object *a, json_object *b)
{
    unsigned type = om_json_type_of(a) & om_json_type_of(b);
    if (type & OM_JSON_NUMBER)
        return json_object_get_double(a) == json_object_get_double(b);
    return type & (OM_JSON_ARRAY | OM_JSON_OBJECT) || json_object_equal(a, b);
}

/* Those of `types` that the two may share, as far as their listed values tell. */
static unsigned shared_types(om_schema_compiler *c, const om_schemas *mine, unsigned types,
                             const om_schemas *rival)
{
    /* Patterns and formats let through less than a validator does, so they must not thin the list. */
    om_schemas loose = *rival;
    loose.hinted = 0;
    json_object *own = json_object_new_array(), *other = json_object_new_array();
    bool own_listed = om_schema_listed(c, mine, own),
         other_listed = om_schema_listed(c, &loose, other);
    json_object *first = own_listed ? own : other;
    unsigned shared = own_listed || other_listed ? 0 : OM_JSON_ANY;
    for (size_t i = 0; i < om_json_length(first) && om_descend(c->g); i++, c->g->depth--) {
        json_object *value = json_object_array_get_idx(first, i);
        bool found = !own_listed || !other_listed;
        size_t steps = om_json_steps(value);
        for (size_t j = 0; !found && j < om_json_length(other) && om_spend(c->g, steps); j++)
            found = may_be_equal(value, json_object_array_get_idx(other, j));
        shared |= found ? om_json_type_of(value) : 0;
    }
    json_object_put(own);
    json_object_put(other);
    return shared & types & ~mine->excluded & ~rival->excluded;
}

static bool lies_below(const om_schemas *low, const om_schemas *high)
{
    om_bound top = om_schema_bound(low, -1), bottom = om_schema_bound(high, 1);
    return -top.value < bottom.value || (-top.value == bottom.value && (top.strict || bottom.strict));
}

static bool property_apart(om_schema_compiler *c, const om_schemas *mine, const om_schemas *rival,
                           const char *name, int depth)
{
    om_schemas own = om_schema_property(c, mine, name), other = om_schema_property(c, rival, name);
    return apart(c, &own, OM_JSON_ANY, &other, depth + 1);
}

/* By a property that one of the two requires. */
static bool objects_apart(om_schema_compiler *c, const om_schemas *mine, const om_schemas *rival,
                          int depth)
{
    for (size_t i = 0; depth < MAX_PROPERTY_DEPTH && i < mine->count + rival->count; i++) {
        bool own = i < mine->count;
        json_object *names = om_json_get(own ? mine->at[i] : rival->at[i - mine->count], "required");
        for (size_t j = 0; j < om_json_length(names) && !c->g->status; j++) {
            const char *name = json_object_get_string(json_object_array_get_idx(names, j));
            om_spend(c->g, om_json_steps(json_object_array_get_idx(names, j)));
            /* Below the top, `mine` may have choices that add properties. */
            if (name && ((!depth && !om_schema_may_write(c, mine, name)) ||
                         property_apart(c, mine, rival, name, depth)))
                return true;
        }
    }
    return false;
}

static bool apart(om_schema_compiler *c, const om_schemas *mine, unsigned types, om_schemas *rival,
                  int depth)
{
    if (!om_descend(c->g))
        return false;
    types = shared_types(c, mine, types, rival);
    if (types & OM_JSON_NUMBER && (lies_below(mine, rival) || lies_below(rival, mine)))
        types &= ~OM_JSON_NUMBER;
    if (types == OM_JSON_OBJECT && objects_apart(c, mine, rival, depth))
        types = 0;
    bool exclusive, all_apart = true;
    json_object *branches = types ? om_schemas_choose(rival, &exclusive) : NULL;
    for (size_t i = 0; all_apart && i < om_json_length(branches); i++) {
        om_schemas taken = *rival;
        om_schemas_add(c, &taken, json_object_array_get_idx(branches, i));
        all_apart = apart(c, mine, types, &taken, depth);
    }
    c->g->depth--;
    return !types || (branches && all_apart);
}

bool om_schema_apart(om_schema_compiler *c, const om_schemas *mine, unsigned types,
                     json_object *rival)
{
    om_schemas other = {0};
    om_schemas_add(c, &other, rival);
    return apart(c, mine, types, &other, 0);
}

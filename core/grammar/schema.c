/* JSON Schema: from the schemas of a value to its choices, listed values and types. */
#include "grammar/schema.h"

#include <string.h>
#include <xxhash.h>

enum { MAX_INDENT = 40, MAX_VALUES = 1 << 16 };

/* A oneOf in which a branch has been taken. */
typedef struct rivalry {
    json_object *branches;
    size_t taken;
    const struct rivalry *outer;
} rivalry;

om_expr om_schema_value(om_schema_compiler *c, const om_schemas *all)
{
    if (all->excluded == OM_JSON_ANY)
        return OM_NOTHING;
    uint64_t hash = XXH64(all->at, all->count * sizeof(json_object *), 0);
    om_pair *entry = om_pairs_add(&c->known, (int32_t)(hash >> 33), (int32_t)hash);
    if (!entry)
        return om_refuse_memory(c->g);
    if (c->known.count > MAX_VALUES)
        return om_refuse(c->g, OMNI_ERROR_LIMIT, "more than %d subschemas", MAX_VALUES);
    if (!entry->result &&
        om_grow(c->g, &c->pending, &c->pending_capacity, c->pending_count + 1, sizeof *c->pending)) {
        entry->result = om_rule_add(c->g, "", 0);
        c->pending[c->pending_count++] = (struct om_pending_value){*all, entry->result};
    }
    return entry->result;
}

size_t om_json_steps(json_object *value)
{
    size_t steps = 1 + (size_t)json_object_get_string_len(value) / OM_STEP_BYTES;
    for (size_t i = 0; i < om_json_length(value); i++)
        steps += om_json_steps(json_object_array_get_idx(value, i));
    if (json_object_is_type(value, json_type_object)) {
        json_object_object_foreach (value, key, member)
            steps += strlen(key) / OM_STEP_BYTES + om_json_steps(member);
    }
    return steps;
}

static bool same_value(json_object *a, json_object *b)
{
    if (json_object_get_type(a) != json_object_get_type(b) &&
        om_json_type_of(a) & om_json_type_of(b) & OM_JSON_NUMBER)
        return json_object_get_double(a) == json_object_get_double(b);
    return json_object_equal(a, b);
}

static bool is_listed(om_grammar *g, json_object *list, json_object *value)
{
    size_t steps = om_json_steps(value);
    for (size_t i = 0; i < om_json_length(list) && om_spend(g, steps); i++)
        if (same_value(json_object_array_get_idx(list, i), value))
            return true;
    return false;
}

/* Whether a value, which comes from the enum `source` if that is not NULL, passes every keyword. */
static bool allows(om_schema_compiler *c, const om_schemas *all, json_object *source, om_expr text,
                   json_object *value)
{
    unsigned type = om_json_type_of(value);
    for (size_t i = 0; i < all->count; i++) {
        json_object *list = om_json_get(all->at[i], "enum"), *only;
        if ((list && list != source && !is_listed(c->g, list, value)) ||
            (json_object_object_get_ex(all->at[i], "const", &only) && !same_value(only, value)))
            return false;
    }
    if (!(type & ~all->excluded))
        return false;
    if (!(type & all->hinted))
        return true;
    if (type == OM_JSON_STRING)
        return om_schema_allows_text(c, text, json_object_get_string(value),
                                     json_object_get_string_len(value));
    if (type & OM_JSON_NUMBER)
        return om_schema_allows_number(all, value);
    return om_refuse(c->g, OMNI_ERROR_UNSUPPORTED,
                     "\"enum\" and \"const\" are not enforced beside keywords of arrays or objects");
}

bool om_schema_listed(om_schema_compiler *c, const om_schemas *all, json_object *values)
{
    json_object *only = NULL;
    bool constant = false;
    for (size_t i = 0; !constant && i < all->count; i++)
        constant = json_object_object_get_ex(all->at[i], "const", &only);
    json_object *list = constant ? NULL : om_schemas_find(all, "enum");
    if (!constant && !list)
        return false;
    om_expr text = all->hinted & OM_JSON_STRING ? om_schema_string(c, all) : OM_NOTHING;
    for (size_t i = 0; i < (constant ? 1 : om_json_length(list)) && !c->g->status; i++) {
        json_object *value = constant ? only : json_object_array_get_idx(list, i);
        om_spend(c->g, all->count * om_json_steps(value));
        if (allows(c, all, list, text, value) &&
            (!values || json_object_array_add(values, json_object_get(value)) != 0))
            (void)om_refuse_memory(c->g);
    }
    return true;
}

static void push_types(om_schema_compiler *c, const om_schemas *all, unsigned types)
{
    om_grammar *g = c->g;
    om_expr quote = om_word(g, "\"");
    if (types & OM_JSON_NULL)
        om_push(g, om_word(g, "null"));
    if (types & OM_JSON_BOOLEAN) {
        om_push(g, om_word(g, "true"));
        om_push(g, om_word(g, "false"));
    }
    if (types & OM_JSON_NUMBER)
        om_push(g, om_schema_number(c, all, !(types & OM_JSON_FRACTION)));
    if (types & OM_JSON_STRING)
        om_push(g, OM_THEN(g, quote, om_schema_string(c, all), quote));
    if (types & OM_JSON_ARRAY)
        om_push(g, om_schema_array(c, all));
    if (types & OM_JSON_OBJECT)
        om_push(g, om_schema_object(c, all));
}

/* Pushes the forms of a value for which every choice has been made. */
static void push_forms(om_schema_compiler *c, const om_schemas *all, const rivalry *rivals)
{
    /* Without `type`, a schema with `properties` means an object, and so on. */
    unsigned types = all->excluded || !all->hinted ? OM_JSON_ANY & ~all->excluded : all->hinted;
    json_object *values = json_object_new_array();
    if (om_schema_listed(c, all, values))
        types = OM_JSON_ANY;
    else
        push_types(c, all, types);
    for (size_t i = 0; i < om_json_length(values) && !c->g->status; i++) {
        const char *text =
            om_json_print(json_object_array_get_idx(values, i), JSON_C_TO_STRING_NOSLASHESCAPE);
        om_push(c->g, text ? om_word(c->g, text) : om_refuse_memory(c->g));
    }
    json_object_put(values);

    for (; rivals; rivals = rivals->outer)
        for (size_t i = 0; i < om_json_length(rivals->branches) && !c->g->status; i++)
            if (i != rivals->taken &&
                !om_schema_apart(c, all, types, json_object_array_get_idx(rivals->branches, i)))
                (void)om_refuse(c->g, OMNI_ERROR_UNSUPPORTED,
                                "\"oneOf\" is not enforced, as its branches %zu and %zu may overlap; "
                                "use \"anyOf\"",
                                rivals->taken, i);
}

static void push_choices(om_schema_compiler *c, om_schemas *all, const rivalry *rivals)
{
    if (all->excluded == OM_JSON_ANY || !om_descend(c->g))
        return;
    bool exclusive = false;
    json_object *branches = om_schemas_choose(all, &exclusive);
    if (!branches)
        push_forms(c, all, rivals);
    for (size_t i = 0; i < om_json_length(branches) && !c->g->status; i++) {
        om_schemas taken = *all;
        om_schemas_add(c, &taken, json_object_array_get_idx(branches, i));
        push_choices(c, &taken, exclusive ? &(rivalry){branches, i, rivals} : rivals);
    }
    c->g->depth--;
}

om_expr om_compile_schema(om_grammar *g, const char *source, size_t length)
{
    om_schema_compiler c = {.g = g};
    if (!g->status)
        g->status = om_json_parse(source, length, &c.root, g->error);
    om_expr blank = om_word(g, " "), line = om_word(g, "\n");
    om_expr indent = om_repeat(g, om_either(g, blank, om_word(g, "\t")), 0, MAX_INDENT);
    c.space = om_repeat(g, om_either(g, blank, om_then(g, line, indent)), 0, 1);
    c.comma = om_then(g, om_word(g, ","), c.space);
    c.any_char = om_schema_any_char(g);

    om_schemas all = {0};
    om_schemas_add(&c, &all, c.root);
    om_expr root = om_schema_value(&c, &all);
    while (c.pending_count && !g->status) {
        struct om_pending_value next = c.pending[--c.pending_count];
        size_t mark = g->top;
        push_choices(&c, &next.schemas, NULL);
        om_rule_define(g, next.rule, om_choice(g, mark));
    }
    om_free(c.pending);
    om_pairs_free(&c.known);
    json_object_put(c.root);
    return root;
}

/* The methods of dicts, lists and loops. */
#include "text/jinja/eval.h"

static value method_get(jinja *j, const call *c)
{
    jinja_need_hashable(j, c->arg[0]);
    value found = jinja_get(j, c->self.dict, c->arg[0]);
    return found.kind != V_ABSENT ? found : c->arg[1].kind != V_ABSENT ? c->arg[1] : NONE;
}

static value method_view(jinja *j, const call *c)
{
    return jinja_view(j, c->self.dict, c->variant);
}

/* Nothing can change the copy or the original, so they may be one. */
static value method_copy(jinja *j, const call *c)
{
    (void)j;
    return c->self;
}

static value method_count(jinja *j, const call *c)
{
    size_t count = 0;
    jinja_spend(j, c->self.length);
    for (size_t i = 0; i < c->self.length; i++)
        count += jinja_equal(j, jinja_at(c->self, i), c->arg[0]);
    return INTEGER(count);
}

static value method_index(jinja *j, const call *c)
{
    for (size_t i = 0; i < c->self.length; i++) {
        jinja_spend(j, 1);
        if (jinja_equal(j, jinja_at(c->self, i), c->arg[0]))
            return INTEGER(i);
    }
    jinja_fail(j, "the list does not hold that item");
}

static value method_cycle(jinja *j, const call *c)
{
    if (!c->all->plain_count)
        jinja_fail(j, "'cycle' needs an argument");
    return c->all->plain[c->self.loop->index % c->all->plain_count];
}

static value method_changed(jinja *j, const call *c)
{
    value now = {.kind = V_TUPLE}, before = c->self.loop->last_changed;
    for (size_t i = 0; i < c->all->plain_count; i++)
        jinja_push(j, &now, c->all->plain[i]);
    c->self.loop->last_changed = now;
    return BOOLEAN(!jinja_equal(j, now, before));
}

const builtin *jinja_method(value self, value name)
{
    static const builtin of_dict[] = {
        {"copy", method_copy, "", 0},          {"get", method_get, "key default?", 0},
        {"items", method_view, "", V_ITEMS},   {"keys", method_view, "", V_KEYS},
        {"values", method_view, "", V_VALUES}, {0}};
    static const builtin of_list[] = {{"copy", method_copy, "", 0},
                                      {"count", method_count, "value", 0},
                                      {"index", method_index, "value", 0},
                                      {0}};
    static const builtin of_loop[] = {
        {"changed", method_changed, "*", 0}, {"cycle", method_cycle, "*", 0}, {0}};
    if (self.kind == V_STRING)
        return jinja_string_method(name);
    if (self.kind >= V_LIST && self.kind <= V_RANGE)
        return jinja_builtin(of_list, name);
    if (self.kind == V_DICT)
        return jinja_builtin(of_dict, name);
    return self.kind == V_LOOP ? jinja_builtin(of_loop, name) : NULL;
}

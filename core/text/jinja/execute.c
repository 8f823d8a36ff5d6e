/* Statements. */
#include "text/jinja/eval.h"

void jinja_need_public(jinja *j, value name)
{
    if (name.kind == V_STRING && name.length && *name.text == '_')
        jinja_fail(j, "a name in a namespace cannot start with '_'");
}

static void assign(jinja *j, scope *s, const node *target, value v)
{
    j->at = target->at;
    jinja_descend(j);
    if (target->kind == N_NAME) {
        jinja_set(j, &s->names, target->value, v);
    } else if (target->kind == N_ATTRIBUTE) {
        value owner = jinja_eval(j, s, target->subject);
        if (owner.kind != V_NAMESPACE)
            jinja_refuse(j, "set an attribute of", owner);
        jinja_need_public(j, target->value);
        jinja_set(j, owner.dict, target->value, v);
    } else {
        value items = jinja_iterate(j, v);
        size_t count = 0;
        for (const node *part = target->list; part; part = part->next, count++)
            if (count < items.length)
                assign(j, s, part, jinja_at(items, count));
        if (count != items.length)
            jinja_fail(j, "cannot unpack %zu values into %zu names", (size_t)items.length, count);
    }
}

static value chosen_items(jinja *j, scope *inner, const node *n, value items)
{
    value chosen = EMPTY_LIST;
    for (size_t i = 0; i < items.length; i++) {
        assign(j, inner, n->target, jinja_at(items, i));
        if (jinja_truth(jinja_eval(j, inner, n->list)))
            jinja_push(j, &chosen, jinja_at(items, i));
    }
    return chosen;
}

flow jinja_loop(jinja *j, scope *s, const node *n, value subject, size_t depth, value *out)
{
    /* One scope serves every turn, so that a turn allocates nothing. */
    scope *inner = jinja_new_scope(j, s);
    loop *state = jinja_alloc(j, 1, sizeof *state);
    *state = (loop){.node = n, .outer = s, .items = jinja_iterate(j, subject), .depth = depth};
    if (n->list)
        state->items = chosen_items(j, inner, n, state->items);
    /* As in Jinja, "else" runs unless some turn reached the end of the body. */
    bool finished_one = false;
    flow result = FLOW_ON;
    for (size_t i = 0; i < state->items.length && result != FLOW_BREAK; i++) {
        state->index = i;
        jinja_clear(j, &inner->names);
        assign(j, inner, n->target, jinja_at(state->items, i));
        jinja_set(j, &inner->names, TEXT("loop"), (value){.kind = V_LOOP, .loop = state});
        result = jinja_execute(j, inner, n->body, out);
        finished_one |= result == FLOW_ON;
    }
    jinja_clear(j, &inner->names);
    return finished_one ? FLOW_ON : jinja_execute(j, inner, n->other, out);
}

static flow execute_if(jinja *j, scope *s, const node *n, value *out)
{
    while (!jinja_truth(jinja_eval(j, s, n->subject))) {
        n = n->other;
        if (!n || n->kind != N_IF || n->next)
            return jinja_execute(j, s, n, out);
    }
    return jinja_execute(j, s, n->body, out);
}

static flow execute_with(jinja *j, scope *s, const node *n, value *out)
{
    scope *inner = jinja_new_scope(j, s);
    for (const node *set = n->list; set; set = set->next)
        assign(j, inner, set->target, jinja_eval(j, s, set->subject));
    return jinja_execute(j, inner, n->body, out);
}

flow jinja_execute(jinja *j, scope *s, const node *statements, value *out)
{
    jinja_descend(j);
    flow result = FLOW_ON;
    for (const node *n = statements; n && result == FLOW_ON; n = n->next) {
        if (n->kind == N_IF)
            result = execute_if(j, s, n, out);
        else if (n->kind == N_WITH)
            result = execute_with(j, s, n, out);
        else if (n->kind == N_BREAK || n->kind == N_CONTINUE)
            result = n->kind == N_BREAK ? FLOW_BREAK : FLOW_CONTINUE;
        else {
            value v = jinja_eval(j, s, n->subject);
            if (n->kind == N_PRINT)
                jinja_append(j, out, jinja_str(j, v));
            else if (n->kind == N_SET)
                assign(j, s, n->target, v);
            else
                result = jinja_loop(j, s, n, v, 0, out);
        }
    }
    return result;
}

/* Expressions. */
#include "text/jinja/eval.h"

/* Inlined, these would add their locals to every level of the recursion. */
#define APART __attribute__((noinline))

scope *jinja_new_scope(jinja *j, scope *outer)
{
    scope *made = jinja_alloc(j, 1, sizeof *made);
    made->outer = outer;
    return made;
}

static APART value eval_name(jinja *j, const scope *s, const node *n)
{
    for (; s; s = s->outer) {
        jinja_spend(j, 1);
        value found = jinja_get(j, &s->names, n->value);
        if (found.kind != V_ABSENT)
            return found;
    }
    const builtin *function = jinja_global(n->value);
    return function ? (value){.kind = V_BUILTIN, .builtin = function} : jinja_undefined(n->value);
}

static APART value eval_list(jinja *j, scope *s, const node *n)
{
    value list = {.kind = n->kind == N_LIST ? V_LIST : V_TUPLE};
    for (const node *item = n->list; item; item = item->next)
        list.length++;
    value *items = jinja_alloc(j, list.length, sizeof *items);
    list.items = items;
    for (const node *item = n->list; item; item = item->next)
        *items++ = jinja_eval(j, s, item);
    return list;
}

static APART value eval_dict(jinja *j, scope *s, const node *n)
{
    value made = jinja_new_dict(j);
    for (const node *item = n->list; item; item = item->next->next) {
        value key = jinja_eval(j, s, item);
        jinja_set(j, made.dict, key, jinja_eval(j, s, item->next));
    }
    return made;
}

static APART value eval_access(jinja *j, scope *s, const node *n)
{
    value subject = jinja_eval(j, s, n->subject), keys[3] = {n->value}, *key = keys;
    for (const node *item = n->list; item; item = item->next)
        *key++ = jinja_eval(j, s, item);
    j->at = n->at;
    if (n->kind == N_SLICE)
        return jinja_slice(j, subject, keys[0], keys[1], keys[2]);
    return (n->kind == N_ITEM ? jinja_item : jinja_attribute)(j, subject, keys[0]);
}

static void push(jinja *j, value v)
{
    if (j->argument_count == JINJA_MAX_ARGUMENTS)
        jinja_raise(j, OMNI_ERROR_LIMIT, "calls are past the limit of %d arguments",
                    JINJA_MAX_ARGUMENTS);
    jinja_spend(j, 1);
    j->arguments[j->argument_count++] = v;
}

static APART void push_spread(jinja *j, value v, bool named, arguments *given)
{
    if (named && v.kind != V_DICT)
        jinja_refuse(j, "take named arguments from", v);
    value items = jinja_iterate(j, v);
    for (size_t i = 0; i < items.length; i++) {
        push(j, named ? jinja_need_text(j, items.items[i]) : jinja_at(items, i));
        if (named)
            push(j, v.dict->pairs[2 * i + 1]);
    }
    *(named ? &given->named_count : &given->plain_count) += items.length;
}

static APART void push_arguments(jinja *j, scope *s, const node *list, arguments *given)
{
    *given = (arguments){.plain = j->arguments + j->argument_count};
    for (; list; list = list->next) {
        if (list->kind == N_SPREAD) {
            push_spread(j, jinja_eval(j, s, list->subject), list->flags, given);
            continue;
        }
        bool named = list->kind == N_NAMED;
        if (named)
            push(j, list->value);
        push(j, jinja_eval(j, s, named ? list->subject : list));
        ++*(named ? &given->named_count : &given->plain_count);
    }
    given->named = given->plain + given->plain_count;
}

/* A call, filter or test. A method is called without first being made into a value. */
static APART value eval_call(jinja *j, scope *s, const node *n)
{
    bool member = n->kind == N_CALL && n->subject->kind == N_ATTRIBUTE;
    value subject = jinja_eval(j, s, member ? n->subject->subject : n->subject);
    const builtin *function = member ? jinja_method(subject, n->subject->value) : n->builtin;
    j->at = n->at;
    if (member && !function)
        subject = jinja_attribute(j, subject, n->subject->value);
    size_t mark = j->argument_count;
    arguments given;
    push_arguments(j, s, n->list, &given);
    j->at = n->at;
    value result = n->kind == N_CALL && !function
                       ? jinja_call(j, subject, &given)
                       : jinja_apply(j, function, n->value, subject, &given);
    j->argument_count = mark;
    return result;
}

static APART value eval_chain(jinja *j, scope *s, const node *n)
{
    value left = jinja_eval(j, s, n->subject);
    for (const node *link = n->list; link; link = link->next) {
        operation op = link->flags;
        if (op <= OP_AND && jinja_truth(left) == (op == OP_OR))
            break;
        value right = jinja_eval(j, s, link->subject);
        j->at = link->at;
        left = op <= OP_AND ? right : jinja_operate(j, op, left, right);
        /* "a < b < c" goes on from b. */
        if (op > OP_AND && op <= OP_NOT_IN && link->next) {
            if (!left.integer)
                break;
            left = right;
        }
    }
    return left;
}

static APART value eval_unary(jinja *j, scope *s, const node *n)
{
    value v = jinja_eval(j, s, n->subject);
    j->at = n->at;
    if (n->kind == N_NOT)
        return BOOLEAN(!jinja_truth(v));
    if (!is_number(v))
        jinja_refuse(j, "put a sign before", v);
    return jinja_operate(j, OP_MULTIPLY, v, INTEGER(n->flags == OP_ADD ? 1 : -1));
}

static APART value eval_choice(jinja *j, scope *s, const node *n)
{
    const node *chosen = jinja_truth(jinja_eval(j, s, n->subject)) ? n->body : n->other;
    return chosen ? jinja_eval(j, s, chosen) : jinja_undefined(TEXT("else"));
}

static APART value eval_capture(jinja *j, scope *s, const node *n)
{
    value out = TEXT("");
    jinja_execute(j, jinja_new_scope(j, s), n->body, &out);
    return out;
}

value jinja_eval(jinja *j, scope *s, const node *n)
{
    j->at = n->at;
    jinja_descend(j);
    switch (n->kind) {
    case N_NAME:
        return eval_name(j, s, n);
    case N_LIST:
    case N_TUPLE:
        return eval_list(j, s, n);
    case N_DICT:
        return eval_dict(j, s, n);
    case N_ATTRIBUTE:
    case N_ITEM:
    case N_SLICE:
        return eval_access(j, s, n);
    case N_CALL:
    case N_FILTER:
    case N_TEST:
        return eval_call(j, s, n);
    case N_NOT:
    case N_SIGN:
        return eval_unary(j, s, n);
    case N_CHAIN:
        return eval_chain(j, s, n);
    case N_CHOICE:
        return eval_choice(j, s, n);
    case N_CAPTURE:
        return eval_capture(j, s, n);
    case N_MACRO:
        return (value){.kind = V_MACRO, .macro = n, .scope = s};
    default:
        return n->value;
    }
}

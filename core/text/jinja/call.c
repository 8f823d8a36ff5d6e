/* Matching arguments to parameters, for builtins and macros. */
#include "text/jinja/eval.h"

const builtin *jinja_builtin(const builtin *table, value name)
{
    for (; table->name; table++)
        if (is_text(name, table->name))
            return table;
    return NULL;
}

value jinja_named(jinja *j, const arguments *given, value name)
{
    jinja_spend(j, given->named_count);
    for (size_t i = 0; i < given->named_count; i++)
        if (jinja_equal(j, given->named[2 * i], name))
            return given->named[2 * i + 1];
    return ABSENT;
}

static void bind(jinja *j, const builtin *function, call *c)
{
    size_t count = 0, used = 0;
    for (const char *at = function->parameters; *at; at += strspn(at, "? "), count++) {
        value name = jinja_text(at, strcspn(at, "? "), false);
        at += name.length;
        c->arg[count] =
            count < c->all->plain_count ? c->all->plain[count] : jinja_named(j, c->all, name);
        used += c->arg[count].kind != V_ABSENT;
        if (c->arg[count].kind == V_ABSENT && *at != '?')
            jinja_fail(j, "'%s' needs the argument '%.*s'", function->name, (int)name.length,
                       name.text);
    }
    if (used < c->all->plain_count + c->all->named_count)
        jinja_fail(j, "'%s' has an argument too many, or one of an unknown name", function->name);
}

value jinja_invoke(jinja *j, const builtin *function, value self, const arguments *given)
{
    jinja_descend(j);
    call c = {.self = self, .all = given, .variant = function->variant};
    if (*function->parameters != '*')
        bind(j, function, &c);
    return function->run(j, &c);
}

value jinja_apply(jinja *j, const builtin *function, value name, value self, const arguments *given)
{
    if (!function)
        jinja_fail(j, "the filter or test '%.*s' is not supported", (int)name.length, name.text);
    return jinja_invoke(j, function, self, given);
}

/* What no parameter has taken goes to "caller", "varargs" and "kwargs", if the macro reads them. */
static void bind_rest(jinja *j, const node *macro, dict *names, const arguments *given, size_t count)
{
    value varargs = {.kind = V_TUPLE}, kwargs = jinja_new_dict(j);
    for (size_t i = count; i < given->plain_count; i++)
        jinja_push(j, &varargs, given->plain[i]);
    for (size_t i = 0; i < given->named_count; i++) {
        value name = given->named[2 * i];
        if (jinja_get(j, names, name).kind == V_ABSENT)
            jinja_set(j, macro->flags & USES_CALLER && is_text(name, "caller") ? names : kwargs.dict,
                      name, given->named[2 * i + 1]);
    }
    if ((varargs.length && !(macro->flags & USES_VARARGS)) ||
        (kwargs.dict->count && !(macro->flags & USES_KWARGS)))
        jinja_fail(j, "'%.*s' has an argument too many, or one of an unknown name",
                   (int)macro->value.length, macro->value.text);
    if (macro->flags & USES_VARARGS && jinja_get(j, names, TEXT("varargs")).kind == V_ABSENT)
        jinja_set(j, names, TEXT("varargs"), varargs);
    if (macro->flags & USES_KWARGS && jinja_get(j, names, TEXT("kwargs")).kind == V_ABSENT)
        jinja_set(j, names, TEXT("kwargs"), kwargs);
}

static __attribute__((noinline)) scope *enter_macro(jinja *j, value callee, const arguments *given)
{
    scope *s = jinja_new_scope(j, callee.scope);
    size_t count = 0, at = j->at;
    for (const node *parameter = callee.macro->list; parameter;
         parameter = parameter->next, count++) {
        value name = parameter->value, v = jinja_named(j, given, name);
        if (count < given->plain_count && v.kind != V_ABSENT)
            jinja_fail(j, "the argument '%.*s' is given twice", (int)name.length, name.text);
        if (count < given->plain_count)
            v = given->plain[count];
        else if (v.kind == V_ABSENT)
            v = parameter->subject ? jinja_eval(j, s, parameter->subject) : jinja_undefined(name);
        jinja_set(j, &s->names, name, v);
    }
    j->at = at;
    if (callee.macro->flags || given->named_count || given->plain_count > count)
        bind_rest(j, callee.macro, &s->names, given, count);
    return s;
}

value jinja_call(jinja *j, value callee, const arguments *given)
{
    if (callee.kind == V_BUILTIN)
        return jinja_invoke(j, callee.builtin, callee.self ? *callee.self : ABSENT, given);
    value out = TEXT("");
    if (callee.kind == V_MACRO)
        jinja_execute(j, enter_macro(j, callee, given), callee.macro->body, &out);
    else if (callee.kind == V_LOOP && callee.loop->node->flags && given->plain_count == 1)
        jinja_loop(j, callee.loop->outer, callee.loop->node, given->plain[0], callee.loop->depth + 1,
                   &out);
    else
        jinja_refuse(j, "call", callee);
    return out;
}

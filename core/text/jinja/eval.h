/* Running the tree, and the functions that templates can call. */
#ifndef OM_TEXT_JINJA_EVAL_H
#define OM_TEXT_JINJA_EVAL_H

#include "text/jinja/syntax.h"

typedef struct scope {
    dict names;
    struct scope *outer;
} scope;

typedef struct loop {
    const node *node;
    scope *outer;
    value items, last_changed;
    size_t index, depth;
} loop;

typedef struct arguments {
    const value *plain, *named; /* `named` holds names and values in turn */
    size_t plain_count, named_count;
} arguments;

enum { MAX_PARAMETERS = 4 };

typedef struct call {
    value self;                /* what a filter, test or method applies to */
    value arg[MAX_PARAMETERS]; /* in the order of the parameters; absent if not given */
    const arguments *all;
    int variant;
} call;

/* A filter, test, method or global function. A table of them ends with a NULL name. */
typedef struct builtin {
    const char *name;
    value (*run)(jinja *j, const call *c);
    /* Names between spaces, optional if they end in '?'. With "*" the function reads `all` itself. */
    const char *parameters;
    int variant;
} builtin;

/* ---- eval.c and execute.c ---- */

typedef enum flow { FLOW_ON, FLOW_BREAK, FLOW_CONTINUE } flow;

scope *jinja_new_scope(jinja *j, scope *outer);
value jinja_eval(jinja *j, scope *s, const node *n);
flow jinja_execute(jinja *j, scope *s, const node *statements, value *out);
/* Fails for a name that transformers forbids in a namespace. */
void jinja_need_public(jinja *j, value name);
/* Runs the N_FOR `n` over `subject`. */
flow jinja_loop(jinja *j, scope *s, const node *n, value subject, size_t depth, value *out);

/* ---- call.c ---- */

const builtin *jinja_builtin(const builtin *table, value name);
value jinja_invoke(jinja *j, const builtin *function, value self, const arguments *given);
value jinja_call(jinja *j, value callee, const arguments *given);
/* The argument of that name, or absent. */
value jinja_named(jinja *j, const arguments *given, value name);
/* Applies a filter or test that was looked up by `name`, and fails if there was none. */
value jinja_apply(jinja *j, const builtin *function, value name, value self, const arguments *given);

/* ---- operators.c and access.c ---- */

value jinja_operate(jinja *j, operation op, value a, value b);
_Noreturn void jinja_overflow(jinja *j);
_Noreturn void jinja_mismatch(jinja *j, const char *verb, value a, value b);
/* `v.name` tries methods before items, and `v[key]` items before methods. */
value jinja_attribute(jinja *j, value v, value name);
value jinja_item(jinja *j, value v, value key);
value jinja_slice(jinja *j, value v, value start, value stop, value step);

/* ---- The tables: NULL for an unknown name ---- */

const builtin *jinja_filter(value name);
const builtin *jinja_list_filter(value name);
const builtin *jinja_test(value name);
const builtin *jinja_method(value self, value name);
const builtin *jinja_string_method(value name);
const builtin *jinja_global(value name);

/* Python's `format.format(...)`. */
value jinja_format(jinja *j, value format, const arguments *given);
/* Python's `dict(...)`. */
value jinja_dict_of(jinja *j, const arguments *given);

#endif

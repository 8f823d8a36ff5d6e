/* Jinja's tests: what follows "is". */
#include "text/jinja/eval.h"

/* Sets of kinds. An undefined value has a length, items and a call, though the last two fail. */
#define ONLY(kind) (1 << (kind))
#define KINDS(first, last) (ONLY((last) + 1) - ONLY(first))
enum {
    SEQUENCES = ONLY(V_UNDEFINED) | KINDS(V_STRING, V_RANGE) | ONLY(V_DICT),
    ITERABLES = ONLY(V_UNDEFINED) | KINDS(V_STRING, V_DICT) | ONLY(V_LOOP),
    CALLABLES = ONLY(V_UNDEFINED) | KINDS(V_LOOP, V_BUILTIN)
};

static value test_kind(jinja *j, const call *c)
{
    (void)j;
    return BOOLEAN(c->variant & ONLY(c->self.kind));
}

static value test_boolean(jinja *j, const call *c)
{
    (void)j;
    return BOOLEAN(c->self.kind == V_BOOL && c->self.integer == c->variant);
}

static value test_escaped(jinja *j, const call *c)
{
    (void)j;
    return BOOLEAN(c->self.form == FORM_MARKUP);
}

static value test_operator(jinja *j, const call *c)
{
    return jinja_operate(j, c->variant, c->self, c->arg[0]);
}

static value test_remainder(jinja *j, const call *c)
{
    value divisor = c->arg[0].kind == V_ABSENT ? INTEGER(2) : c->arg[0];
    return BOOLEAN(
        jinja_equal(j, jinja_operate(j, OP_MODULO, c->self, divisor), INTEGER(c->variant)));
}

static value test_case(jinja *j, const call *c)
{
    value method = c->variant == CASE_LOWER ? TEXT("islower") : TEXT("isupper");
    return jinja_invoke(j, jinja_string_method(method), jinja_str(j, c->self), c->all);
}

static value test_same(jinja *j, const call *c)
{
    value a = c->self, b = c->arg[0];
    if (a.kind != b.kind || a.kind == V_UNDEFINED)
        return BOOLEAN(false);
    return BOOLEAN(a.kind <= V_STRING ? jinja_equal(j, a, b)
                                      : a.items == b.items && a.length == b.length);
}

static value test_known(jinja *j, const call *c)
{
    (void)j;
    return BOOLEAN((c->variant ? jinja_test : jinja_filter)(c->self));
}

const builtin *jinja_test(value name)
{
    static const builtin table[] = {
        {"boolean", test_kind, "", ONLY(V_BOOL)},
        {"callable", test_kind, "", CALLABLES},
        {"defined", test_kind, "", ~ONLY(V_UNDEFINED)},
        {"divisibleby", test_remainder, "num", 0},
        {"eq", test_operator, "other", OP_EQUAL},
        {"equalto", test_operator, "other", OP_EQUAL},
        {"escaped", test_escaped, "", 0},
        {"even", test_remainder, "", 0},
        {"false", test_boolean, "", false},
        {"filter", test_known, "", 0},
        {"float", test_kind, "", ONLY(V_FLOAT)},
        {"ge", test_operator, "other", OP_AT_LEAST},
        {"greaterthan", test_operator, "other", OP_MORE},
        {"gt", test_operator, "other", OP_MORE},
        {"in", test_operator, "seq", OP_IN},
        {"integer", test_kind, "", ONLY(V_INT)},
        {"iterable", test_kind, "", ITERABLES},
        {"le", test_operator, "other", OP_AT_MOST},
        {"lessthan", test_operator, "other", OP_LESS},
        {"lower", test_case, "", CASE_LOWER},
        {"lt", test_operator, "other", OP_LESS},
        {"mapping", test_kind, "", ONLY(V_DICT)},
        {"ne", test_operator, "other", OP_UNEQUAL},
        {"none", test_kind, "", ONLY(V_NONE)},
        {"number", test_kind, "", KINDS(V_BOOL, V_FLOAT)},
        {"odd", test_remainder, "", 1},
        {"sameas", test_same, "other", 0},
        {"sequence", test_kind, "", SEQUENCES},
        {"string", test_kind, "", ONLY(V_STRING)},
        {"test", test_known, "", 1},
        {"true", test_boolean, "", true},
        {"undefined", test_kind, "", ONLY(V_UNDEFINED)},
        {"upper", test_case, "", CASE_UPPER},
        {"==", test_operator, "other", OP_EQUAL},
        {"!=", test_operator, "other", OP_UNEQUAL},
        {"<", test_operator, "other", OP_LESS},
        {"<=", test_operator, "other", OP_AT_MOST},
        {">", test_operator, "other", OP_MORE},
        {">=", test_operator, "other", OP_AT_LEAST},
        {0},
    };
    return jinja_builtin(table, name);
}

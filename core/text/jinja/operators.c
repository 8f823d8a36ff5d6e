/* Python's binary operators. */
#include "text/jinja/eval.h"

#include <math.h>

void jinja_overflow(jinja *j)
{
    jinja_raise(j, OMNI_ERROR_LIMIT, "an integer is past the limit of 64 bits");
}

void jinja_mismatch(jinja *j, const char *verb, value a, value b)
{
    if (a.kind == V_UNDEFINED || b.kind == V_UNDEFINED)
        jinja_refuse(j, verb, a.kind == V_UNDEFINED ? a : b);
    jinja_fail(j, "cannot %s %s and %s", verb, jinja_kind_name(a), jinja_kind_name(b));
}

static bool contains(jinja *j, value whole, value part)
{
    if (whole.kind == V_STRING)
        return jinja_find(j, whole, jinja_need_text(j, part), 0) >= 0;
    if (whole.kind == V_DICT) {
        jinja_need_hashable(j, part);
        return jinja_get(j, whole.dict, part).kind != V_ABSENT;
    }
    value items = jinja_iterate(j, whole);
    for (size_t i = 0; i < items.length; i++) {
        jinja_spend(j, 1);
        if (jinja_equal(j, jinja_at(items, i), part))
            return true;
    }
    return false;
}

static bool holds(jinja *j, operation op, value a, value b)
{
    if (op == OP_EQUAL || op == OP_UNEQUAL)
        return jinja_equal(j, a, b) == (op == OP_EQUAL);
    if (op == OP_IN || op == OP_NOT_IN)
        return contains(j, b, a) == (op == OP_IN);
    int order = jinja_compare(j, a, b);
    if (!order)
        return op == OP_AT_MOST || op == OP_AT_LEAST;
    return order == (op == OP_LESS || op == OP_AT_MOST ? -1 : 1);
}

static int64_t integer_arithmetic(jinja *j, operation op, int64_t a, int64_t b)
{
    int64_t result = 1;
    bool overflow = false;
    if (op == OP_ADD)
        overflow = __builtin_add_overflow(a, b, &result);
    else if (op == OP_SUBTRACT)
        overflow = __builtin_sub_overflow(a, b, &result);
    else if (op == OP_MULTIPLY || (op == OP_FLOOR_DIVIDE && b == -1))
        overflow = __builtin_mul_overflow(a, b, &result);
    else if (op == OP_POWER) {
        for (; b && !overflow; b /= 2)
            overflow = (b & 1 && __builtin_mul_overflow(result, a, &result)) ||
                       (b > 1 && __builtin_mul_overflow(a, a, &a));
    } else {
        int64_t rest = b == -1 ? 0 : a % b;
        bool down = rest && (rest < 0) != (b < 0);
        result = op == OP_MODULO ? rest + (down ? b : 0) : a / b - down;
    }
    if (overflow)
        jinja_overflow(j);
    return result;
}

static double real_arithmetic(operation op, double a, double b)
{
    if (op == OP_ADD || op == OP_SUBTRACT)
        return op == OP_ADD ? a + b : a - b;
    if (op == OP_MULTIPLY || op == OP_DIVIDE)
        return op == OP_MULTIPLY ? a * b : a / b;
    if (op == OP_POWER)
        return pow(a, b);
    double rest = fmod(a, b);
    if (rest != 0 && (rest < 0) != (b < 0))
        rest += b;
    return op == OP_MODULO ? copysign(rest, b) : round((a - rest) / b);
}

static value arithmetic(jinja *j, operation op, value a, value b)
{
    double x = jinja_need_real(j, a), y = jinja_need_real(j, b);
    if (op == OP_POWER ? x == 0 && y < 0 : op >= OP_DIVIDE && y == 0)
        jinja_fail(j, "division by zero");
    value result =
        is_integer(a) && is_integer(b) && op != OP_DIVIDE && (op != OP_POWER || y >= 0)
            ? INTEGER(integer_arithmetic(j, op, jinja_need_integer(j, a), jinja_need_integer(j, b)))
            : REAL(real_arithmetic(op, x, y));
    result.quoted = a.quoted || b.quoted;
    return result;
}

static value concatenate(jinja *j, value a, value b, value_form form)
{
    value joined = !a.length ? b : !b.length ? a : jinja_join(j, a, b);
    joined.form = form;
    return joined;
}

static bool is_joinable(value v)
{
    return v.kind >= V_STRING && v.kind <= V_TUPLE;
}

static value add(jinja *j, value a, value b)
{
    if ((a.kind == V_STRING && b.form == FORM_SPELLED) ||
        (a.form == FORM_SPELLED && b.kind != a.kind))
        return add(j, jinja_need_text(j, a), jinja_need_text(j, b));
    if (a.kind != b.kind || !is_joinable(a))
        jinja_mismatch(j, "add", a, b);
    if (a.form == FORM_MARKUP || b.form == FORM_MARKUP)
        return concatenate(j, jinja_escape(j, a), jinja_escape(j, b), FORM_MARKUP);
    return a.kind == V_STRING ? concatenate(j, a, b, FORM_PLAIN) : jinja_join(j, a, b);
}

static value repeat(jinja *j, value v, int64_t count)
{
    value out = jinja_part(v, 0, 0);
    for (; count > 0 && v.length; count /= 2) {
        if (count & 1)
            out = jinja_join(j, out, v);
        if (count > 1)
            v = jinja_join(j, v, v);
    }
    return out;
}

value jinja_operate(jinja *j, operation op, value a, value b)
{
    if (op <= OP_NOT_IN)
        return BOOLEAN(holds(j, op, a, b));
    if (op == OP_CONCATENATE)
        return concatenate(j, jinja_str(j, a), jinja_str(j, b), FORM_PLAIN);
    if (is_number(a) && is_number(b))
        return arithmetic(j, op, a, b);
    if (op == OP_ADD)
        return add(j, a, b);
    if (op == OP_MODULO && a.kind == V_STRING)
        return jinja_percent(j, a, b);
    if (op == OP_MULTIPLY && is_joinable(a) && is_integer(b))
        return repeat(j, a, jinja_need_integer(j, b));
    if (op == OP_MULTIPLY && is_integer(a) && is_joinable(b))
        return repeat(j, b, jinja_need_integer(j, a));
    jinja_mismatch(j, "do arithmetic on", a, b);
}

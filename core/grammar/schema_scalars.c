/* JSON Schema's numbers and strings. */
#include "grammar/schema.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { MAX_DIVISOR = 10000, MAX_PLACES = 9 };

static om_expr regex(om_grammar *g, const char *source)
{
    return om_compile_regex(g, source, OM_AS_UTF8, false);
}

/* ---- Numbers ---- */

static long double exactly(json_object *number)
{
    if (json_object_is_type(number, json_type_double))
        return json_object_get_double(number);
    int64_t value = json_object_get_int64(number);
    return value < INT64_MAX ? (long double)value : (long double)json_object_get_uint64(number);
}

om_bound om_schema_bound(const om_schemas *all, int sign)
{
    static const char *const names[2][2] = {{"maximum", "exclusiveMaximum"},
                                            {"minimum", "exclusiveMinimum"}};
    om_bound bound = {-INFINITY, false};
    for (size_t i = 0; i < all->count; i++) {
        for (int strict = 0; strict < 2; strict++) {
            json_object *given = om_json_get(all->at[i], names[sign > 0][strict]);
            long double value = given ? sign * exactly(given) : -INFINITY;
            if (given && (value > bound.value || (value == bound.value && strict)))
                bound = (om_bound){value, strict};
        }
    }
    return bound;
}

bool om_schema_allows_number(const om_schemas *all, json_object *number)
{
    for (int sign = -1; sign <= 1; sign += 2) {
        om_bound bound = om_schema_bound(all, sign);
        long double value = sign * exactly(number);
        if (value < bound.value || (value == bound.value && bound.strict))
            return false;
    }
    for (size_t i = 0; i < all->count; i++) {
        json_object *step = om_json_get(all->at[i], "multipleOf");
        if (step && fmod(json_object_get_double(number) / json_object_get_double(step), 1) != 0)
            return false;
    }
    return true;
}

/* The digits above or below one. */
static om_expr beyond(om_grammar *g, char digit, bool above)
{
    return above ? om_byte_range(g, digit + 1, '9') : om_byte_range(g, '0', digit - 1);
}

/* The unsigned numerals above or below `limit`, and unless `strict` equal to it. They are compared
 * digit by digit, from the end backwards. */
static om_expr compare_digits(om_grammar *g, const char *limit, bool above, bool strict)
{
    om_expr digit = om_byte_range(g, '0', '9'), digits = om_repeat(g, digit, 0, OM_UNBOUNDED);
    om_expr point = om_word(g, "."), fraction = om_repeat(g, om_then(g, point, digits), 0, 1);
    int32_t whole = (int32_t)strcspn(limit, ".");
    om_expr e = above ? regex(g, strict ? "0*[1-9][0-9]*" : "[0-9]*")
                      : (strict ? OM_NOTHING : regex(g, "0*"));
    for (size_t i = strlen(limit); --i > (size_t)whole;) {
        e = om_then(g, om_literal(g, limit + i, 1), e);
        e = om_either(g, e, om_then(g, beyond(g, limit[i], above), digits));
        e = om_repeat(g, e, above, 1);
    }
    bool may_end = g->nodes[e].nullable;
    e = om_repeat(g, om_then(g, point, e), !may_end, 1);
    for (int32_t i = whole, left = 0; i--; left++) {
        e = om_then(g, om_literal(g, limit + i, 1), e);
        e = om_either(
            g, e, OM_THEN(g, beyond(g, limit[i], above), om_repeat(g, digit, left, left), fraction));
    }
    om_expr other = om_repeat(g, digit, above ? whole + 1 : 1, above ? OM_UNBOUNDED : whole - 1);
    return om_either(g, e, om_then(g, other, fraction));
}

/* The same for a number, written with the fewest decimal places that give it back. */
static om_expr compare(om_grammar *g, long double limit, bool above, bool strict)
{
    om_bytes text = {0};
    for (int places = 0; !text.failed; places++) {
        text.length = 0;
        om_bytes_printf(&text, "%.*Lf", places, limit);
        if (text.failed || limit == floorl(limit) || om_parse_double(text.data, NULL) == limit)
            break;
    }
    om_expr e = text.failed ? om_refuse_memory(g) : compare_digits(g, text.data, above, strict);
    om_bytes_free(&text);
    return e;
}

/* The numerals within the bound that om_schema_bound gives for `sign`. */
static om_expr within(om_grammar *g, om_bound bound, int sign, bool integer)
{
    /* A numeral just inside a strict bound could round to it. */
    if (bound.strict && !integer && bound.value != 0)
        bound = (om_bound){nextafter((double)bound.value, DBL_MAX), false};
    om_expr minus = om_word(g, "-");
    om_expr toward = sign > 0 ? OM_EMPTY : minus, away = sign > 0 ? minus : OM_EMPTY;
    long double size = fabsl(bound.value);
    if (bound.value > 0 || (bound.value == 0 && bound.strict))
        return om_then(g, toward, compare(g, size, true, bound.strict));
    om_expr inner = om_then(g, toward, compare(g, 0, true, false));
    return om_either(g, inner, om_then(g, away, compare(g, size, false, bound.strict)));
}

/* A multiple is written with as many decimal places as the step has, so its digits show it. */
static om_expr multiples(om_grammar *g, double step, bool integer)
{
    int places = 0;
    double scale = 1;
    for (; places < MAX_PLACES && round(step * scale) / scale != step; places++)
        scale *= 10;
    double scaled = round(step * scale);
    if (scaled < 1 || scaled > MAX_DIVISOR || scaled / scale != step)
        return om_refuse(g, OMNI_ERROR_UNSUPPORTED, "\"multipleOf\" is not enforced for %g", step);
    int32_t divisor = (int32_t)scaled;
    for (; integer && places; places--) {
        divisor /= divisor % 2 ? 1 : 2;
        divisor /= divisor % 5 ? 1 : 5;
    }
    om_expr fraction = om_repeat(g, om_byte_range(g, '0', '9'), places, places);
    om_expr shape =
        om_then(g, regex(g, "-?[0-9]+"), places ? om_then(g, om_word(g, "."), fraction) : OM_EMPTY);
    return om_both(g, shape, om_multiple(g, divisor));
}

om_expr om_schema_number(om_schema_compiler *c, const om_schemas *all, bool integer)
{
    om_grammar *g = c->g;
    om_expr e = regex(g, "0|-?[1-9][0-9]{0,18}");
    om_expr decimal = integer ? OM_NOTHING : regex(g, "-?(0|[1-9][0-9]{0,14})\\.[0-9]{1,17}");
    e = om_either(g, e, decimal);
    if (!(all->hinted & OM_JSON_NUMBER))
        return integer ? e : om_then(g, e, regex(g, "([eE][-+]?[0-9]{1,2})?"));
    for (int sign = -1; sign <= 1; sign += 2) {
        om_bound bound = om_schema_bound(all, sign);
        if (isfinite(bound.value))
            e = om_both(g, e, within(g, bound, sign, integer));
    }
    for (size_t i = 0; i < all->count; i++) {
        json_object *step = om_json_get(all->at[i], "multipleOf");
        if (step)
            e = om_both(g, e, multiples(g, json_object_get_double(step), integer));
    }
    return e;
}

/* ---- Strings ---- */

#define LEAP "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define DATE                                                                                \
    "((\\d{3}[1-9]|\\d\\d[1-9]0|\\d[1-9]00|[1-9]000)-((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])" \
    "|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)|" LEAP "-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[-+]" MINUTE ")"
#define N "\\d{1,6}"
#define CLOCK "T(" N "H(" N "M(" N "S)?)?|" N "M(" N "S)?|" N "S)"
#define DURATION "P((" N "Y(" N "M(" N "D)?)?|" N "M(" N "D)?|" N "D)(" CLOCK ")?|" CLOCK "|" N "W)"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?"
#define TOP_LABEL "[a-zA-Z]{2,24}"
#define HOST "(" LABEL "\\.){0,5}" TOP_LABEL
#define EMAIL "[\\w+-]{1,20}(\\.[\\w+-]{1,20}){0,2}@(" LABEL "\\.){1,4}" TOP_LABEL
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 "(" OCTET "\\.){3}" OCTET
#define HEX "[0-9a-fA-F]"
#define GROUP HEX "{1,4}"
#define GROUPS(most) "(" GROUP "(:" GROUP "){0," #most "})?"
#define AROUND(left, right) "|" GROUPS(left) "::" GROUPS(right)
#define IPV6                                                                                 \
    "(" GROUP ":){7}" GROUP AROUND(0, 5) AROUND(1, 4) AROUND(2, 3) AROUND(3, 2) AROUND(4, 1) \
        AROUND(5, 0)
#define UUID(version, variant) HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"
#define PATH "([\\w.~!$&'()*+,;=:@/?-]|%" HEX "{2})*"
#define URI "[a-z][a-z0-9+.-]{0,15}://(" HOST "|" IPV4 ")(:[1-9]\\d{0,3})?([/?]" PATH ")?(#" PATH ")?"

/* Those without a pattern say how a string is used, and not how it is written. */
static const char *const formats[][2] = {
    {"date", DATE},
    {"time", TIME},
    {"date-time", DATE "T" TIME},
    {"duration", DURATION},
    {"email", EMAIL},
    {"hostname", HOST},
    {"ipv4", IPV4},
    {"ipv6", IPV6},
    {"ipvanyaddress", IPV4 "|" IPV6},
    {"uuid", UUID(HEX, HEX)},
    {"uuid4", UUID("4", "[89abAB]")},
    {"uri", URI},
    {"url", URI},
    {"password"},
    {"binary"},
    {"path"},
    {"file-path"},
    {"directory-path"},
};

static om_expr in_format(om_grammar *g, const char *name, om_expr e)
{
    for (size_t i = 0; i < OM_COUNT(formats); i++)
        if (strcmp(name, formats[i][0]) == 0)
            return formats[i][1] ? regex(g, formats[i][1]) : e;
    return om_refuse(g, OMNI_ERROR_UNSUPPORTED, "\"format\" is not enforced for \"%.80s\"", name);
}

om_expr om_schema_any_char(om_grammar *g)
{
    return regex(g, "[^\"\\\\\\x00-\\x1f]|\\\\([\"\\\\/bfnrt]|u([0-9a-cA-CefEF]" HEX
                    "{3}|[dD][0-7]" HEX "{2}|[dD][89abAB]" HEX "{2}\\\\u[dD][c-fC-F]" HEX "{2}))");
}

om_expr om_schema_text(om_schema_compiler *c, const char *text, size_t length)
{
    om_bytes quoted = {0};
    om_json_quote(&quoted, text, length);
    om_expr e =
        quoted.failed ? om_refuse_memory(c->g) : om_literal(c->g, quoted.data + 1, quoted.length - 2);
    om_bytes_free(&quoted);
    return e;
}

bool om_schema_allows_text(om_schema_compiler *c, om_expr inside, const char *text, size_t length)
{
    if (!om_spend(c->g, length / 4))
        return false;
    om_bytes quoted = {0};
    om_json_quote(&quoted, text, length);
    om_expr rest = quoted.failed ? om_refuse_memory(c->g)
                                 : om_derive_text(c->g, inside, quoted.data + 1, quoted.length - 2);
    om_bytes_free(&quoted);
    return c->g->nodes[rest].nullable;
}

om_expr om_schema_pattern(om_schema_compiler *c, const char *pattern)
{
    return c->g->status ? OM_NOTHING : om_compile_regex(c->g, pattern, OM_AS_JSON, true);
}

/* A repetition of single characters takes the lengths as its counts, which is quicker to match. */
static om_expr with_length(om_schema_compiler *c, om_expr e, int32_t min, int32_t max)
{
    om_grammar *g = c->g;
    om_node node = g->nodes[e];
    if (node.kind == OM_NODE_REPEAT && !om_except(g, node.a, c->any_char))
        return om_repeat(g, node.a, OM_MAX(min, node.b), OM_MIN(max, node.c));
    return min || max < OM_UNBOUNDED ? om_both(g, e, om_repeat(g, c->any_char, min, max)) : e;
}

om_expr om_schema_string(om_schema_compiler *c, const om_schemas *all)
{
    int32_t min, max;
    om_schemas_counts(all, "minLength", "maxLength", &min, &max);
    om_expr any = om_repeat(c->g, c->any_char, 0, OM_UNBOUNDED), e = any;
    for (size_t i = 0; i < all->count; i++) {
        const char *pattern = om_json_text(all->at[i], "pattern");
        const char *format = om_json_text(all->at[i], "format");
        om_expr parts[] = {pattern ? om_schema_pattern(c, pattern) : any,
                           format ? in_format(c->g, format, any) : any};
        for (size_t j = 0; j < OM_COUNT(parts); j++)
            if (parts[j] != any)
                e = e == any ? parts[j] : om_both(c->g, e, parts[j]);
    }
    return with_length(c, e, min, max);
}

#include "api/options.h"

#include "base/json.h"
#include "model/adapter.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef enum { INT, FLOAT, FLAG, TEXT, CHOICE, TEXTS, INTS, BIASES } option_type;
static const char *const type_names[] = {"int",    "float", "flag", "text",
                                         "choice", "texts", "ints", "biases"};

typedef struct {
    const char *key, *scope;
    option_type type;
    double min, max;
    const char *fallback, *choices, *help;
} option_row;

static const option_row table[] = {
#define OPTION(id, key, scope, type, min, max, ...) \
    {key, scope, type, (double)(min), (double)(max), __VA_ARGS__},
#include "api/options.def"
#undef OPTION
};

typedef struct {
    bool given;
    int64_t integer;
    double real;
    om_bytes data;
    size_t count;
} option_value;

struct omni_options {
    option_value values[OM_OPT_COUNT];
    omni_progress_fn progress;
    void *progress_user;
    om_log log;
    omni_adapter *adapter;
};

/* ---- Parsing ---- */

static omni_status check_range(const option_row *row, double number, omni_error **error)
{
    if (number >= row->min && number <= row->max)
        return OMNI_OK;
    return om_fail(error, OMNI_ERROR_ARGUMENT, "option %s: %.10g is outside %.10g to %.10g", row->key,
                   number, row->min, row->max);
}

static omni_status refuse(const option_row *row, const char *text, const char *expected,
                          omni_error **error)
{
    return om_fail(error, OMNI_ERROR_ARGUMENT, "option %s: expected %s, not \"%.80s\"", row->key,
                   expected, text);
}

/* The end of the integer at the start of `text`, or NULL. */
static const char *parse_int(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end == text || errno ? NULL : end;
}

static bool is_choice(const char *choices, const char *text)
{
    for (const char *at = choices;; at++) {
        size_t length = strcspn(at, "|");
        if (length == strlen(text) && memcmp(at, text, length) == 0)
            return true;
        at += length;
        if (!*at)
            return false;
    }
}

static omni_status parse_list(const option_row *row, const char *text, option_value *value,
                              omni_error **error)
{
    const char *expected = row->type == INTS ? "integers between commas" : "ID:BIAS between commas";
    for (const char *at = text; *at; value->count++) {
        int64_t integer;
        const char *end = parse_int(at, &integer);
        if (!end)
            return refuse(row, at, expected, error);
        OM_TRY(check_range(row, (double)integer, error));
        om_bias item = {(int32_t)integer, 0};
        if (row->type == BIASES) {
            char *after = NULL;
            if (*end == ':')
                item.bias = (float)om_parse_double(end + 1, &after);
            if (!after || after == end + 1 || !(item.bias < INFINITY))
                return refuse(row, at, expected, error);
            end = after;
        }
        om_bytes_add(&value->data, &item, row->type == BIASES ? sizeof item : sizeof item.token);
        end += strspn(end, " ");
        if (*end && *end != ',')
            return refuse(row, at, expected, error);
        at = *end ? end + 1 : end;
    }
    om_bytes_add(&value->data, "", 0);
    return OMNI_OK;
}

/* Fills `value`, whose data holds the earlier strings of a "texts" option. */
static omni_status parse(const option_row *row, const char *text, option_value *value,
                         omni_error **error)
{
    switch (row->type) {
    case INT: {
        const char *end = parse_int(text, &value->integer);
        return !end || *end ? refuse(row, text, "an integer", error)
                            : check_range(row, (double)value->integer, error);
    }
    case FLOAT: {
        char *end;
        value->real = om_parse_double(text, &end);
        return end == text || *end ? refuse(row, text, "a number", error)
                                   : check_range(row, value->real, error);
    }
    case FLAG:
        value->integer = is_choice("true|1", text);
        return value->integer || is_choice("false|0", text)
                   ? OMNI_OK
                   : refuse(row, text, "true or false", error);
    case INTS:
    case BIASES:
        return parse_list(row, text, value, error);
    default:
        if (row->type == CHOICE && !is_choice(row->choices, text))
            return refuse(row, text, row->choices, error);
        if (row->type == TEXTS && !*text)
            return refuse(row, text, "some text", error);
        om_bytes_add(&value->data, text, strlen(text) + 1);
        value->count++;
        return OMNI_OK;
    }
}

/* ---- Setting ---- */

static omni_status find(const omni_options *options, const char *key, const option_row **row,
                        omni_error **error)
{
    if (!options || !key)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "setting an option needs options and a key");
    for (*row = table; *row < table + OM_OPT_COUNT; ++*row)
        if (strcmp((*row)->key, key) == 0)
            return OMNI_OK;
    return om_fail(error, OMNI_ERROR_ARGUMENT, "unknown option \"%.80s\"", key);
}

static omni_status wrong_type(const option_row *row, omni_error **error)
{
    return om_fail(error, OMNI_ERROR_ARGUMENT, "option %s has the type %s", row->key,
                   type_names[row->type]);
}

/* Takes over `value` if `status` is OMNI_OK, and else frees it. */
static omni_status store(omni_options *options, const option_row *row, option_value value,
                         omni_status status, omni_error **error)
{
    if (!status && value.data.failed)
        status = om_no_memory(error);
    option_value *slot = &options->values[row - table];
    om_bytes_free(status ? &value.data : &slot->data);
    if (!status)
        *slot = value;
    return status;
}

omni_status omni_options_create(omni_options **options, omni_error **error)
{
    OM_REQUIRE(options);
    omni_options *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    *options = made;
    return OMNI_OK;
}

omni_status omni_options_copy(const omni_options *options, omni_options **copy, omni_error **error)
{
    OM_REQUIRE(copy);
    omni_options *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    if (options)
        *made = *options;
    if (made->adapter)
        om_retain(&made->adapter->refs);
    bool failed = false;
    for (option_value *value = made->values; value < made->values + OM_OPT_COUNT; value++) {
        om_bytes theirs = value->data;
        value->data = (om_bytes){0};
        if (theirs.data)
            om_bytes_add(&value->data, theirs.data, theirs.length);
        failed |= value->data.failed;
    }
    if (failed) {
        omni_options_release(made);
        return om_no_memory(error);
    }
    *copy = made;
    return OMNI_OK;
}

omni_status omni_options_set(omni_options *options, const char *key, const char *value,
                             omni_error **error)
{
    const option_row *row;
    OM_TRY(find(options, key, &row, error));
    option_value parsed = {.given = value != NULL};
    if (value && row->type == TEXTS) {
        const option_value *earlier = &options->values[row - table];
        om_bytes_add(&parsed.data, earlier->data.data, earlier->data.length);
        parsed.count = earlier->count;
    }
    omni_status status = value ? parse(row, value, &parsed, error) : OMNI_OK;
    return store(options, row, parsed, status, error);
}

static omni_status set_number(omni_options *options, const char *key, bool is_integer,
                              option_value value, omni_error **error)
{
    const option_row *row;
    OM_TRY(find(options, key, &row, error));
    if (row->type != FLOAT && !(is_integer && (row->type == INT || row->type == FLAG)))
        return wrong_type(row, error);
    return store(options, row, value, check_range(row, value.real, error), error);
}

omni_status omni_options_set_int(omni_options *options, const char *key, int64_t value,
                                 omni_error **error)
{
    option_value number = {.given = true, .integer = value, .real = (double)value};
    return set_number(options, key, true, number, error);
}

omni_status omni_options_set_float(omni_options *options, const char *key, double value,
                                   omni_error **error)
{
    return set_number(options, key, false, (option_value){.given = true, .real = value}, error);
}

omni_status omni_options_set_ints(omni_options *options, const char *key, const int32_t *values,
                                  size_t count, omni_error **error)
{
    const option_row *row;
    OM_TRY(find(options, key, &row, error));
    if (row->type != INTS)
        return wrong_type(row, error);
    if (count)
        OM_REQUIRE(values);
    for (size_t i = 0; i < count; i++)
        OM_TRY(check_range(row, values[i], error));
    option_value list = {.given = true, .count = count};
    om_bytes_add(&list.data, values, count * sizeof *values);
    return store(options, row, list, OMNI_OK, error);
}

void omni_options_set_progress(omni_options *options, omni_progress_fn progress, void *user)
{
    if (options) {
        options->progress = progress;
        options->progress_user = user;
    }
}

void omni_options_set_log(omni_options *options, omni_log_fn log, void *user)
{
    if (options)
        options->log = (om_log){log, user};
}

void omni_options_set_adapter(omni_options *options, omni_adapter *adapter)
{
    if (!options)
        return;
    if (adapter)
        om_retain(&adapter->refs);
    omni_adapter_release(options->adapter);
    options->adapter = adapter;
}

void omni_options_release(omni_options *options)
{
    omni_options_set_adapter(options, NULL);
    for (size_t i = 0; options && i < OM_OPT_COUNT; i++)
        om_bytes_free(&options->values[i].data);
    om_free(options);
}

omni_status omni_options_describe(omni_buffer **json, omni_error **error)
{
    OM_REQUIRE(json);
    om_bytes out = {0};
    for (const option_row *row = table; row < table + OM_OPT_COUNT; row++) {
        om_bytes_printf(&out, "%s{\"key\": \"%s\", \"scope\": \"%s\", \"type\": \"%s\", ",
                        row == table ? "[" : ",\n ", row->key, row->scope, type_names[row->type]);
        if (row->fallback)
            om_json_member(&out, "default", row->fallback);
        else
            om_bytes_add_text(&out, "\"default\": null");
        if (row->type == INT || row->type == FLOAT || row->type == INTS)
            om_bytes_printf(&out, ", \"min\": %.10g, \"max\": %.10g", row->min, row->max);
        if (row->choices)
            om_bytes_printf(&out, ", \"choices\": \"%s\"", row->choices);
        om_bytes_add_text(&out, ", ");
        om_json_member(&out, "help", row->help);
        om_bytes_add_text(&out, "}");
    }
    om_bytes_add_text(&out, "]");
    return om_bytes_finish(&out, 1, json, error);
}

/* ---- Reading ---- */

bool om_option_given(const omni_options *options, om_option id)
{
    return options && options->values[id].given;
}

static option_value number(const omni_options *options, om_option id)
{
    if (om_option_given(options, id))
        return options->values[id];
    option_value value = {0};
    if (table[id].fallback)
        parse(&table[id], table[id].fallback, &value, NULL);
    return value;
}

int64_t om_option_int(const omni_options *options, om_option id)
{
    return number(options, id).integer;
}

double om_option_float(const omni_options *options, om_option id)
{
    return number(options, id).real;
}

const char *om_option_text(const omni_options *options, om_option id)
{
    return om_option_given(options, id) ? options->values[id].data.data : table[id].fallback;
}

const void *om_option_list(const omni_options *options, om_option id, size_t *count)
{
    *count = options ? options->values[id].count : 0;
    return options ? options->values[id].data.data : NULL;
}

const omni_options *om_option_source(const omni_options *first, const omni_options *second,
                                     om_option id)
{
    return om_option_given(first, id) ? first : second;
}

omni_status om_progress(const omni_options *options, uint64_t done, uint64_t total,
                        omni_error **error)
{
    if (options && options->progress && options->progress(options->progress_user, done, total))
        return om_fail(error, OMNI_ERROR_CANCELLED, "cancelled");
    return OMNI_OK;
}

omni_adapter *om_option_adapter(const omni_options *options)
{
    return options ? options->adapter : NULL;
}

om_log om_option_log(const omni_options *options)
{
    return options ? options->log : (om_log){0};
}

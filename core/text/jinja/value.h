/* A template's values, which behave as Python's do. Only a namespace ever changes. */
#ifndef OM_TEXT_JINJA_VALUE_H
#define OM_TEXT_JINJA_VALUE_H

#include "base/base.h"

#include <string.h>

typedef struct jinja jinja;

typedef enum value_kind {
    V_ABSENT, /* no value at all: an argument not given, a key not found */
    V_UNDEFINED,
    V_NONE,
    V_BOOL,
    V_INT,
    V_FLOAT,
    V_STRING,
    V_LIST,
    V_TUPLE,
    V_RANGE,
    V_KEYS,
    V_VALUES,
    V_ITEMS,
    V_GENERATOR,
    V_DICT,
    V_NAMESPACE,
    V_LOOP,
    V_MACRO,
    V_BUILTIN
} value_kind;

typedef enum value_form {
    FORM_PLAIN,
    FORM_MARKUP,   /* a string marked safe: `+` escapes what it is joined to */
    FORM_UNSIGNED, /* an integer of 2^63 or more, which can only be printed */
    FORM_SPELLED,  /* a list or dict that stands for `spelling` wherever text is wanted */
    FORM_MUTATOR   /* undefined, because the method of that name would change its value */
} value_form;

typedef struct value {
    uint8_t kind, form;
    bool quoted; /* from the caller; a string in a store has a mark for each byte instead */
    bool ascii;  /* a string known to have one byte to a character */
    uint32_t length;
    union {
        int64_t integer; /* a bool too, and the start of a range */
        double real;
        const char *text; /* UTF-8 without a NUL; the missing name when undefined */
        const struct value *items;
        struct dict *dict;
        struct loop *loop;
        const struct node *macro;
        const struct builtin *builtin;
    };
    union {
        struct store *store;          /* where a string or list can grow, or NULL */
        int64_t step;                 /* of a range */
        uint32_t *taken;              /* how much of a generator has been used up */
        const struct value *spelling; /* FORM_SPELLED */
        const struct value *self;     /* of a method */
        struct scope *scope;          /* where a macro was defined */
    };
} value;

/* Keys and values in turn, in the order of insertion. Empty when zeroed. */
typedef struct dict {
    value *pairs;
    size_t count, capacity;
    uint32_t *slots; /* a hash index of twice the capacity, once that is large */
} dict;

#define ABSENT ((value){.kind = V_ABSENT})
#define NONE ((value){.kind = V_NONE})
#define BOOLEAN(truth) ((value){.kind = V_BOOL, .integer = (bool)(truth)})
#define INTEGER(number) ((value){.kind = V_INT, .integer = (int64_t)(number)})
#define REAL(number) ((value){.kind = V_FLOAT, .real = (number)})
#define EMPTY_LIST ((value){.kind = V_LIST})
/* An ASCII literal. */
#define TEXT(literal) \
    ((value){.kind = V_STRING, .ascii = true, .length = sizeof(literal) - 1, .text = "" literal})

static inline bool is_integer(value v)
{
    return v.kind == V_BOOL || v.kind == V_INT;
}

static inline bool is_number(value v)
{
    return is_integer(v) || v.kind == V_FLOAT;
}

/* It has a length, and jinja_at reads its items. */
static inline bool is_listed(value v)
{
    return v.kind >= V_LIST && v.kind <= V_ITEMS;
}

static inline bool is_missing(value v)
{
    return v.kind == V_ABSENT || v.kind == V_NONE;
}

static inline bool is_text(value v, const char *text)
{
    return v.kind == V_STRING && (!v.length || *v.text == *text) && v.length == strlen(text) &&
           !memcmp(v.text, text, v.length);
}

static inline value jinja_at(value list, size_t i)
{
    return list.kind == V_RANGE ? INTEGER(list.integer + (int64_t)i * list.step) : list.items[i];
}

/* ---- run.c: memory, limits and failure ---- */

void *jinja_alloc(jinja *j, size_t count, size_t size); /* zeroed */
void jinja_spend(jinja *j, size_t steps);
/* Every recursive function calls this, to spend a step and check the depth of the stack. */
void jinja_descend(jinja *j);
_Noreturn void jinja_raise(jinja *j, omni_status status, const char *format, ...) OM_PRINTF(3);
#define jinja_fail(j, ...) jinja_raise(j, OMNI_ERROR_TEMPLATE, __VA_ARGS__)
/* "cannot `verb` an integer", or that `v` is undefined. */
_Noreturn void jinja_refuse(jinja *j, const char *verb, value v);
/* Formats in the C locale. */
value jinja_printf(jinja *j, const char *format, ...) OM_PRINTF(2);

/* ---- store.c: joining strings and lists, in amortised time for the part that is added ---- */

/* Both are strings, or both lists or tuples. The result never points into `b` unless it is stored. */
value jinja_join(jinja *j, value a, value b);
void jinja_append(jinja *j, value *text, value more);
void jinja_push(jinja *j, value *list, value item);
/* Bytes of a string or items of a list, shared with it. */
value jinja_part(value whole, size_t start, size_t end);
bool jinja_quoted_at(value text, size_t at);
bool jinja_any_quoted(jinja *j, value text);

/* ---- text.c: strings as characters ---- */

/* A string over bytes that outlive it. */
value jinja_text(const char *text, size_t length, bool quoted);
bool jinja_valid_utf8(const char *text, size_t length);
/* The character at byte `*at`, which moves past it. */
int32_t jinja_next_char(value text, size_t *at);
void jinja_append_char(jinja *j, value *text, int32_t c, bool quoted);
size_t jinja_char_count(jinja *j, value text);
/* The byte at which a character starts, counting from the end if negative; clamped to the string. */
size_t jinja_char_offset(jinja *j, value text, int64_t index);
bool jinja_is_space(int32_t c);
/* The byte at which `part` first starts from `from` on, or last starts; -1 if nowhere. */
ptrdiff_t jinja_find(jinja *j, value text, value part, size_t from);
ptrdiff_t jinja_find_last(jinja *j, value text, value part);
enum { SIDE_LEFT = 1, SIDE_RIGHT = 2, SIDE_BOTH = 3 };
/* Strips `chars`, or white space if they are missing. */
value jinja_strip(jinja *j, value text, value chars, int sides);
value jinja_replace(jinja *j, value text, value old, value new, int64_t most);
value jinja_lines(jinja *j, value text, bool keep_ends);
value jinja_pad(jinja *j, value text, int64_t width, value fill, int sides);
value jinja_escape(jinja *j, value v);
enum { CASE_LOWER, CASE_UPPER, CASE_CAPITALIZE, CASE_TITLE, CASE_TITLE_FILTER };
value jinja_recase(jinja *j, value text, int mode);

/* ---- value.c: truth, comparison, iteration and dicts ---- */

const char *jinja_kind_name(value v);
value jinja_undefined(value name);
/* These fail for a value of another kind. */
value jinja_need_text(jinja *j, value v);
int64_t jinja_need_integer(jinja *j, value v);
double jinja_need_real(jinja *j, value v);
int64_t jinja_integer_or(jinja *j, value v, int64_t missing);

bool jinja_truth(value v);
bool jinja_equal(jinja *j, value a, value b);
/* -1, 0 or 1, and 2 where a NaN leaves them unordered. */
int jinja_compare(jinja *j, value a, value b);
size_t jinja_length(jinja *j, value v);
/* What a loop over `v` would see, as a list or range. It uses up a generator. */
value jinja_iterate(jinja *j, value v);
value jinja_generator(jinja *j, value list);
/* `items` in the stable order of their `keys`. */
value jinja_sort(jinja *j, value items, value keys, bool reverse);

value jinja_new_dict(jinja *j);
value jinja_get(jinja *j, const dict *d, value key);
void jinja_set(jinja *j, dict *d, value key, value item);
void jinja_clear(jinja *j, dict *d);
void jinja_need_hashable(jinja *j, value key);
/* V_KEYS, V_VALUES or V_ITEMS. */
value jinja_view(jinja *j, const dict *d, value_kind kind);

/* ---- print.c, format.c and import.c: to text and from JSON ---- */

value jinja_str(jinja *j, value v);
value jinja_repr(jinja *j, value v);

typedef struct json_style {
    value indent; /* absent for one line */
    value comma, colon;
    bool ascii, sorted;
} json_style;

value jinja_to_json(jinja *j, value v, const json_style *style);
/* Python's `format % operand`. */
value jinja_percent(jinja *j, value format, value operand);
/* The value of JSON text, all of it quoted. Bad JSON fails if `required`, and else is absent. */
value jinja_from_json(jinja *j, const char *text, size_t length, bool required);

#endif

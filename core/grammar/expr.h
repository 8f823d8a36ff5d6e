/* Languages over bytes and tokens, as expressions. Schemas, patterns and GBNF all compile to these.
 *
 * The state of a match is an expression too: what may still follow, which is the derivative by the
 * input so far. Equal expressions are one node, so a state is one number, and the alternatives of an
 * ambiguous grammar share what they have in common.
 *
 * The first failure stays in the grammar and makes every later result OM_NOTHING, so one check at the
 * end serves. */
#ifndef OM_GRAMMAR_EXPR_H
#define OM_GRAMMAR_EXPR_H

#include "text/pairs.h"

typedef int32_t om_expr;
enum { OM_NOTHING, OM_EMPTY }; /* no text at all, and the empty text */

enum {
    OM_UNBOUNDED = INT32_MAX,
    OM_MAX_NODES = 1 << 20,
    OM_MAX_WORK = 1 << 22, /* steps for a compilation, or for a token */
    OM_STEP_BYTES = 16,    /* of plain text that is read in one step */
    OM_MAX_RECURSION = 2000,
    OM_MAX_NESTING = 128, /* of groups and schemas */
    /* The symbols are the bytes, the ids of tokens with text, and the ids of tokens without. */
    OM_FIRST_TOKEN = 256,
    OM_FIRST_CONTROL = 1 << 24,
};

#define OM_NESTED_TOO_DEEP "groups nested past the limit of 128 levels"

typedef enum om_node_kind {
    OM_NODE_CONSTANT,
    OM_NODE_BYTES,     /* one from a to b */
    OM_NODE_TOKEN,     /* the id a or, if b, any other with text */
    OM_NODE_THEN,      /* a, which is no THEN, and then b */
    OM_NODE_EITHER,    /* a, which is no EITHER, or b; sorted, with equal heads factored out */
    OM_NODE_REPEAT,    /* a, from b to c times */
    OM_NODE_RULE,      /* the rule numbered a */
    OM_NODE_BOTH,      /* a and b, which hold no rules or tokens */
    OM_NODE_EXCEPT,    /* a but not b, likewise */
    OM_NODE_REMAINDER, /* digits that, after the remainder b, make a multiple of a */
} om_node_kind;

typedef struct om_node {
    int32_t kind, a, b, c;
    uint64_t first[4]; /* every byte that can start it, and for BOTH and EXCEPT perhaps more */
    int32_t row;       /* in `table`, or 0 */
    uint32_t visit;
    bool nullable, token_first;
    bool proven; /* a BOTH or EXCEPT is known to match something */
} om_node;

typedef struct om_rule {
    om_expr self, body;
    char *name;
} om_rule;

typedef struct om_grammar {
    omni_status status;
    omni_error **error;
    size_t work, depth;

    om_node *nodes;
    size_t count, capacity;
    om_expr *slots; /* the nodes by content */
    size_t slot_count;
    om_rule *rules;
    size_t rule_count, rule_capacity;
    int32_t *stack;
    size_t top, stack_capacity;
    bool edges[257]; /* the bytes that some node tells from the byte before */

    om_pairs derivatives;
    uint32_t visit;
    size_t compiled; /* the nodes that om_grammar_forget keeps */

    /* The automaton so far. A row is a state and then, for each class of bytes, the next row, or
     * OM_ROW_UNKNOWN or OM_ROW_DEAD. */
    int32_t *table;
    size_t table_size, table_capacity, row_size;
    uint16_t columns[256];
} om_grammar;

enum { OM_ROW_UNKNOWN, OM_ROW_DEAD };

/* ---- expr.c ---- */

/* Starts a zeroed grammar. Nothing else may be called but om_grammar_free if this fails. */
omni_status om_grammar_init(om_grammar *g, omni_error **error);
void om_grammar_free(om_grammar *g);
/* Records a failure, unless there has been one, and yields OM_NOTHING. */
#define om_refuse(g, code, ...) \
    ((g)->status = (g)->status ? (g)->status : om_fail((g)->error, code, __VA_ARGS__), OM_NOTHING)
#define om_refuse_memory(g) om_refuse(g, OMNI_ERROR_MEMORY, "out of memory")
/* As om_reserve, and records a failure. */
bool om_grow(om_grammar *g, void *array, size_t *capacity, size_t count, size_t size);
/* Counts steps, and tells whether there has been no failure. Work on any part of the source that can
 * be reached twice is counted by its size. */
bool om_spend(om_grammar *g, size_t steps);
/* Counts a step and a level of recursion. After true, the caller decrements `depth`. */
bool om_descend(om_grammar *g);
/* Enters every node in `slots` again. */
void om_rehash(om_grammar *g);
/* Works out a node's `first`, `nullable` and `token_first` from its parts. True if they changed. */
bool om_describe(om_grammar *g, om_expr e);
om_expr om_node_of(om_grammar *g, om_node_kind kind, int32_t a, int32_t b, int32_t c);

om_expr om_byte_range(om_grammar *g, int low, int high);
om_expr om_literal(om_grammar *g, const char *text, size_t length);
om_expr om_word(om_grammar *g, const char *text);
om_expr om_then(om_grammar *g, om_expr a, om_expr b);
om_expr om_either(om_grammar *g, om_expr a, om_expr b);
om_expr om_repeat(om_grammar *g, om_expr e, int32_t min, int32_t max);
/* Numerals whose digits, read without sign and point, are a multiple of `divisor`. */
om_expr om_multiple(om_grammar *g, int32_t divisor);

/* For many operands: note `top`, push them, and join all from there on, which pops them. */
void om_push(om_grammar *g, int32_t value);
om_expr om_sequence(om_grammar *g, size_t mark);
om_expr om_choice(om_grammar *g, size_t mark);
om_expr om_join(om_grammar *g, const om_expr *parts, size_t count);
#define OM_THEN(g, ...) om_join(g, (om_expr[]){__VA_ARGS__}, OM_COUNT(((om_expr[]){__VA_ARGS__})))

/* A new rule, which may be used before it is defined. */
om_expr om_rule_add(om_grammar *g, const char *name, size_t length);
void om_rule_define(om_grammar *g, om_expr rule, om_expr body);

static inline bool om_starts_with(const om_node *node, int byte)
{
    return node->first[byte / 64] >> byte % 64 & 1;
}

/* Whether it matches anything. With rules in it, this holds only after om_grammar_finish. */
static inline bool om_is_live(const om_node *node)
{
    return node->nullable || node->token_first ||
           (node->first[0] | node->first[1] | node->first[2] | node->first[3]);
}

/* ---- derive.c ---- */

om_expr om_both(om_grammar *g, om_expr a, om_expr b);
om_expr om_except(om_grammar *g, om_expr a, om_expr b);
/* What may follow the symbol. It is OM_NOTHING exactly when nothing can complete the match. */
om_expr om_derive(om_grammar *g, om_expr e, int32_t symbol);
om_expr om_derive_text(om_grammar *g, om_expr e, const char *text, size_t length);

/* ---- counts.c ---- */

/* The state with its first large counts rounded, so that many states give the same. If `widen`, it
 * can start with every text that `e` can, and otherwise with no text that `e` cannot. */
om_expr om_round_counts(om_grammar *g, om_expr e, bool widen);

/* ---- automaton.c ---- */

/* Ends the compilation. Fails if `root` matches nothing, or a rule starts with itself. */
void om_grammar_finish(om_grammar *g, om_expr root);
/* The row of a state. */
int32_t om_row_of(om_grammar *g, om_expr state);
int32_t om_row_fill(om_grammar *g, int32_t row, uint8_t byte);

static inline int32_t om_row_next(om_grammar *g, int32_t row, uint8_t byte)
{
    int32_t next = g->table[row + g->columns[byte]];
    return next == OM_ROW_UNKNOWN ? om_row_fill(g, row, byte) : next;
}

size_t om_grammar_bytes(const om_grammar *g);
/* Drops all states and any failure since om_grammar_finish. */
void om_grammar_forget(om_grammar *g);

#endif

/* A template as tokens and as a tree. */
#ifndef OM_TEXT_JINJA_SYNTAX_H
#define OM_TEXT_JINJA_SYNTAX_H

#include "text/jinja/run.h"

typedef enum token_kind {
    T_END,
    T_TEXT,     /* outside the tags, with white space control applied */
    T_CONSTANT, /* a string or number */
    T_NAME,
    T_SYMBOL /* an operator, a bracket, or one of {{ }} {% %} */
} token_kind;

typedef struct token {
    token_kind kind;
    uint32_t at;
    value value;
    struct token *next; /* T_END is its own next */
} token;

/* Sets the render's source, with its line ends made uniform, and splits it. */
const token *jinja_lex(jinja *j, const char *source);

typedef enum operation {
    OP_OR,
    OP_AND,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_MORE,
    OP_AT_LEAST,
    OP_IN,
    OP_NOT_IN,
    OP_ADD,
    OP_SUBTRACT,
    OP_CONCATENATE,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_MODULO,
    OP_POWER
} operation;

/* Each comment says what the kind keeps in the fields of its node. Lists are linked by `next`. */
typedef enum node_kind {
    N_CONSTANT,  /* value */
    N_NAME,      /* value */
    N_LIST,      /* list */
    N_TUPLE,     /* list */
    N_DICT,      /* list, of keys and values in turn */
    N_ATTRIBUTE, /* subject.value */
    N_ITEM,      /* subject[list] */
    N_SLICE,     /* subject[list], of three */
    N_CALL,      /* subject(list) */
    N_FILTER,    /* subject|value(list), and its builtin if there is one */
    N_TEST,      /* subject is value(list), likewise */
    N_NAMED,     /* the argument value=subject */
    N_SPREAD,    /* the argument *subject, or **subject if flags */
    N_NOT,       /* not subject */
    N_SIGN,      /* -subject or +subject, by the operation in flags */
    N_CHAIN,     /* subject, then a list of N_OPERAND of one precedence */
    N_OPERAND,   /* the operation in flags, then subject */
    N_CHOICE,    /* body if subject else other */
    N_CAPTURE,   /* the text that body writes */
    N_MACRO,     /* named value, with a list of N_NAMED parameters, body and USES_* flags */

    N_PRINT, /* subject */
    N_IF,    /* subject, body, other */
    N_FOR,   /* for target in subject if list: body, else other; recursive if flags */
    N_SET,   /* target = subject */
    N_WITH,  /* a list of N_SET, body */
    N_BREAK,
    N_CONTINUE
} node_kind;

enum { USES_VARARGS = 1, USES_KWARGS = 2, USES_CALLER = 4 };

typedef struct node {
    uint8_t kind, flags;
    uint32_t at;
    value value;
    const struct builtin *builtin;
    struct node *subject, *target, *list, *body, *other, *next;
} node;

node *jinja_parse(jinja *j, const token *tokens);

/* ---- Shared by the parsers of statements and of expressions ---- */

typedef struct parser {
    jinja *j;
    const token *token;
    int uses;     /* USES_* of the macro being read */
    bool in_loop; /* break and continue are allowed */
} parser;

/* A node at the next token. */
node *parser_node(parser *p, node_kind kind, node *subject);
/* Whether the next token is this name or symbol; accept also moves past it. */
bool parser_sees(const parser *p, const char *word);
bool parser_accept(parser *p, const char *word);
void parser_expect(parser *p, const char *word);
_Noreturn void parser_expected(parser *p, const char *what);
value parser_name(parser *p);

node *parse_expression(parser *p);
/* An expression, or several between commas as a tuple. Without `choices` it stops before "if". */
node *parse_tuple(parser *p, bool choices);
/* `name(arguments)`, applied to `subject`. */
node *parse_filter(parser *p, node *subject);

#endif

/* What a tokenizer is made of, and how one is built whatever file describes it.
 *
 * A reader calls om_tokenizer_create, then om_vocab_add for BPE's tokens, om_bpe_add_merge or
 * om_bpe_add_score, and om_vocab_add for the added tokens. It sets the other fields and steps in any
 * order, and ends with om_tokenizer_finish. After a failure the tokenizer is good only for release.
 */
#ifndef OM_TEXT_PARTS_H
#define OM_TEXT_PARTS_H

#include "text/bpe.h"
#include "text/pattern.h"

enum { OM_MAX_STEPS = 16 };

typedef enum om_step_kind {
    /* Normalising, and OM_STEP_REPLACE for decoding too. */
    OM_STEP_REPLACE, /* `pattern` by `text` */
    OM_STEP_PREPEND, /* `text` */
    OM_STEP_NFC,
    OM_STEP_NFD,
    OM_STEP_NFKC,
    OM_STEP_NFKD,
    OM_STEP_LOWERCASE,
    OM_STEP_TRIM, /* white space, if `left` or `right` */
    /* Splitting into words. Decoding undoes the last two. */
    OM_STEP_SPLIT,    /* at `pattern` or, with `invert`, at the rest, as `behaviour` says */
    OM_STEP_SPACES,   /* spaces become `text`, which also goes in front as `prefix` says */
    OM_STEP_ALPHABET, /* bytes become the characters that stand for them */
    /* Decoding. */
    OM_STEP_BYTE_TOKENS, /* <0x41> becomes A */
    OM_STEP_FUSE,        /* later steps see one text, not tokens; so too after OM_STEP_ALPHABET */
    OM_STEP_STRIP,       /* up to `left` and `right` times the character `text` */
    OM_STEP_JOIN         /* a space between tokens */
} om_step_kind;

typedef enum om_behaviour {
    OM_SPLIT_ISOLATED,
    OM_SPLIT_REMOVED,
    OM_SPLIT_WITH_PREVIOUS,
    OM_SPLIT_WITH_NEXT,
    OM_SPLIT_CONTIGUOUS
} om_behaviour;

typedef enum om_prefix { OM_PREFIX_ALWAYS, OM_PREFIX_FIRST, OM_PREFIX_NEVER } om_prefix;

/* A step as a reader describes it. Text without a length ends in NUL. */
typedef struct om_step_spec {
    om_step_kind kind;
    const char *pattern, *text;
    size_t pattern_length, text_length;
    bool regex, invert;
    om_behaviour behaviour;
    om_prefix prefix;
    size_t left, right;
} om_step_spec;

typedef struct om_step {
    om_step_kind kind;
    om_pattern pattern;
    om_bytes text;
    bool invert, fused;
    om_behaviour behaviour;
    om_prefix prefix;
    size_t left, right;
} om_step;

typedef struct om_steps {
    om_step at[OM_MAX_STEPS];
    size_t count;
} om_steps;

/* Added tokens by their text. An edge leads from a node and a byte to a node, the root being 0. Its
 * detail is one more than the id of the token that ends there. */
typedef struct om_trie {
    om_pairs edges;
    bool starts[256];
} om_trie;

typedef struct om_names {
    struct om_name {
        char *name, *text;
    } * at;
    size_t count, capacity;
} om_names;

struct omni_tokenizer {
    om_refs refs;
    om_vocab vocab;
    om_steps normalizer, splitter, decoder;
    om_bytes before, after; /* the int32_t ids around a text */
    om_names templates, named_tokens;
    om_bpe bpe;
    /* Made by om_tokenizer_finish. */
    om_trie raw, normalized;
    int32_t eos;
    _Atomic(struct om_lexicon *) lexicon; /* made by the first constraint, in one allocation */
};

/* One call's memory for one list of steps, empty when zeroed. */
typedef struct om_step_scratch {
    om_matcher matcher;
    om_draft drafts[OM_MAX_STEPS];
    om_bytes copies[OM_MAX_STEPS];
} om_step_scratch;

/* ---- tokenizer.c ---- */

/* NULL without memory. */
omni_tokenizer *om_tokenizer_create(void);
omni_status om_tokenizer_finish(omni_tokenizer *tokenizer, omni_error **error);
/* Sets a name's text, in place of any earlier one. */
omni_status om_names_set(om_names *names, const char *name, const char *text, omni_error **error);
const char *om_names_get(const om_names *names, const char *name);

/* ---- steps.c ---- */

/* Adds a step of a kind, with any other members of its spec. It uses the caller's `error`. */
#define OM_ADD_STEP(steps, ...) om_steps_add(steps, (om_step_spec){.kind = __VA_ARGS__}, error)
omni_status om_steps_add(om_steps *steps, om_step_spec spec, omni_error **error);
void om_steps_free(om_steps *steps);
void om_step_scratch_free(om_step_scratch *scratch);

/* ---- normalize.c, split.c and added.c ---- */

/* Points `piece` at its normal form, which lasts until the next call with this scratch. */
omni_status om_normalize(const om_steps *steps, om_step_scratch *scratch, om_piece *piece,
                         omni_error **error);

typedef omni_status (*om_piece_fn)(void *user, om_piece piece, omni_error **error);
/* Calls `take` for each word, none of them empty. */
omni_status om_split(const om_steps *steps, om_step_scratch *scratch, om_piece piece,
                     om_piece_fn take, void *user, omni_error **error);

/* Fills in the two tries. */
omni_status om_added_index(omni_tokenizer *tokenizer, omni_error **error);
/* In order, appends the added tokens to `ids` and calls `take` for the text between them. */
omni_status om_added_split(const om_trie *trie, const om_vocab *vocab, om_piece piece, om_bytes *ids,
                           om_piece_fn take, void *user, omni_error **error);

#endif

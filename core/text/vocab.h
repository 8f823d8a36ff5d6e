/* Tokens by id and by text. */
#ifndef OM_TEXT_VOCAB_H
#define OM_TEXT_VOCAB_H

#include "base/base.h"

enum { OM_MAX_TOKENS = 1 << 22 };

enum {
    OM_TOKEN_PRESENT = 1,       /* the id is no gap */
    OM_TOKEN_ADDED = 2,         /* found in the text before BPE runs; the flags below need this one */
    OM_TOKEN_CONTROL = 4,       /* "special": not decoded, and not made from quoted text */
    OM_TOKEN_NORMALIZED = 8,    /* found after normalisation, not before */
    OM_TOKEN_LSTRIP = 16,       /* takes the white space before it */
    OM_TOKEN_RSTRIP = 32,       /* takes the white space after it */
    OM_TOKEN_SINGLE_WORD = 64,  /* not found inside a word */
    OM_TOKEN_ASCII_SPACE = 128, /* OM_TOKEN_RSTRIP stops at white space outside ASCII */
    OM_TOKEN_VERBATIM = 256,    /* found after normalisation, but spelled as it is */
};

typedef struct om_token {
    uint32_t offset, length; /* in `text` */
    uint16_t head, tail;     /* the low bits of the first and last character, as BPE spells it */
    uint16_t flags;
    uint16_t lead; /* the bytes that normalising put in front of an added token */
} om_token;

/* Empty when zeroed. */
typedef struct om_vocab {
    om_bytes text;
    om_token *tokens;
    size_t size, capacity;
    struct om_vocab_slot *slots;
    size_t slot_count, slot_capacity;
} om_vocab;

static inline const char *om_vocab_text(const om_vocab *vocab, int32_t id)
{
    return vocab->text.data + vocab->tokens[id].offset;
}

/* Optional: saves growing step by step. */
bool om_vocab_reserve(om_vocab *vocab, size_t count);
/* Gives `id` its text and flags. Without OM_TOKEN_ADDED it is one of BPE's tokens; these come first.
 */
omni_status om_vocab_add(om_vocab *vocab, int64_t id, const char *text, size_t length, unsigned flags,
                         omni_error **error);
/* The id of one of BPE's tokens, or -1. */
int32_t om_vocab_find(const om_vocab *vocab, const char *text, size_t length);
/* The same for added tokens too. */
int32_t om_vocab_search(const om_vocab *vocab, const char *text);
void om_vocab_free(om_vocab *vocab);

#endif

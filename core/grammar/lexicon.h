/* A tokenizer's tokens as the bytes that they add to a text, and a trie of those. */
#ifndef OM_GRAMMAR_LEXICON_H
#define OM_GRAMMAR_LEXICON_H

#include "text/tokenizer.h"

enum { OM_MAX_TOKEN_BYTES = 1024 }; /* a longer token matches no text */

/* A trie is these in depth-first order, without a root. Tokens with equal bytes are siblings. */
typedef struct om_branch {
    int32_t token;  /* that ends here, or -1 */
    uint32_t size;  /* of the subtree, with this */
    uint16_t depth; /* the bytes before this one */
    uint8_t byte;
} om_branch;

/* One allocation. A control token has no bytes. */
typedef struct om_lexicon {
    size_t size;
    uint32_t starts[257]; /* of the branches for each first byte, and their end */
    uint32_t *offsets;    /* in `text`, of each token and of the end */
    char *text;
    om_branch branches[];
} om_lexicon;

/* It is made on the first call and lives as long as the tokenizer. Safe from any thread. */
omni_status om_lexicon_of(const omni_tokenizer *tokenizer, const om_lexicon **lexicon,
                          omni_error **error);

static inline const char *om_lexicon_text(const om_lexicon *lexicon, int32_t token, size_t *length)
{
    bool known = (size_t)token < lexicon->size;
    *length = known ? lexicon->offsets[token + 1] - lexicon->offsets[token] : 0;
    return lexicon->text + (known ? lexicon->offsets[token] : 0);
}

#endif

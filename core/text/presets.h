/* Steps and flags for the files that name a kind of tokenizer, and do not spell it out. */
#ifndef OM_TEXT_PRESETS_H
#define OM_TEXT_PRESETS_H

#include "text/parts.h"

#define OM_GPT2_WORDS \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"

/* Byte-level BPE, split as GGUF's tokenizer.ggml.pre names it. `bos` says if such a model usually
 * starts with BOS. */
omni_status om_preset_bytes(omni_tokenizer *tokenizer, const char *name, bool *bos,
                            omni_error **error);

/* SentencePiece's spaces and byte fallback. With `doubled`, text that starts with a space gets the
 * prefix too; that needs OM_PREFIX_ALWAYS. */
omni_status om_preset_pieces(omni_tokenizer *tokenizer, om_prefix prefix, bool doubled,
                             omni_error **error);

/* Adds the next token, of a type as SentencePiece and GGUF number them. `score` is NULL in a
 * vocabulary with merges. */
enum {
    OM_PIECE_NORMAL = 1,
    OM_PIECE_UNKNOWN,
    OM_PIECE_CONTROL,
    OM_PIECE_USER,
    OM_PIECE_UNUSED,
    OM_PIECE_BYTE
};
omni_status om_preset_token(omni_tokenizer *tokenizer, const char *text, size_t length, int64_t type,
                            const float *score, omni_error **error);
/* Gives a name ("bos_token") to the token with this id, if there is one. */
omni_status om_preset_name(omni_tokenizer *tokenizer, const char *name, int64_t id,
                           omni_error **error);
/* Puts the named BOS and EOS around every text, where asked for and where they exist. */
void om_preset_ends(omni_tokenizer *tokenizer, bool bos, bool eos);

#endif

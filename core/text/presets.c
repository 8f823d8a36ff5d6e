#include "text/presets.h"

#include <math.h>

#define MARK "\xe2\x96\x81" /* U+2581, SentencePiece's space */

#define CONTRACTION "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define REST(breaks) "| ?[^\\s\\p{L}\\p{N}]+[" breaks "]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"
#define PLAIN_WORDS(digits) CONTRACTION "|" LEAD "\\p{L}+|" digits REST("\\r\\n")
/* llama.cpp knows the case of ASCII letters alone, and takes marks for punctuation. */
#define UPPER "[^\\P{L}a-z]"
#define LOWER "[^\\P{L}A-Z]"
#define CASED_WORDS(suffix, digits) \
    LEAD UPPER "*" LOWER "+" suffix "|" LEAD UPPER "+" LOWER "*" suffix "|" digits REST("\\r\\n/")

static const struct splitting {
    const char *names[7], *patterns[6];
    bool whole_words, bos;
} splittings[] = {
    {.names = {"default"}, .patterns = {"[\\p{P}$+<=>^~|]+", OM_GPT2_WORDS, "\\p{N}+", "[0-9]{3}"}},
    {.names = {"gpt-2", "phi-2", "granite-docling"}, .patterns = {OM_GPT2_WORDS}},
    {.names = {"smollm", "refact", "starcoder"}, .patterns = {"\\p{N}", OM_GPT2_WORDS}},
    {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "pixtral"},
     .patterns = {PLAIN_WORDS("\\p{N}{1,3}")},
     .whole_words = true,
     .bos = true},
    {.names = {"dbrx", "smaug-bpe"}, .patterns = {PLAIN_WORDS("\\p{N}{1,3}")}},
    {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {PLAIN_WORDS("\\p{N}")}},
    {.names = {"tekken"}, .patterns = {CASED_WORDS("", "\\p{N}")}, .whole_words = true, .bos = true},
    {.names = {"gpt-4o"}, .patterns = {CASED_WORDS(CONTRACTION "?", "\\p{N}{1,3}")}},
    {.names = {"deepseek-coder"},
     .patterns = {"[\\r\\n]", "\\s?\\p{L}+", "\\s?\\p{P}+", "[\\u0800-\\u9fa5\\uac00-\\ud7ff]+",
                  "\\p{N}"}},
};

static const struct splitting *find_splitting(const char *name)
{
    for (size_t i = 0; i < OM_COUNT(splittings); i++)
        for (const char *const *known = splittings[i].names; *known; known++)
            if (strcmp(*known, name) == 0)
                return &splittings[i];
    return NULL;
}

omni_status om_preset_bytes(omni_tokenizer *t, const char *name, bool *bos, omni_error **error)
{
    const struct splitting *splitting = find_splitting(name);
    if (!splitting)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "tokenizer.ggml.pre \"%.100s\" is not supported", name);
    for (const char *const *pattern = splitting->patterns; *pattern; pattern++)
        OM_TRY(OM_ADD_STEP(&t->splitter, OM_STEP_SPLIT, .pattern = *pattern, .regex = true));
    t->bpe.whole_words = splitting->whole_words;
    *bos = splitting->bos;
    OM_TRY(OM_ADD_STEP(&t->splitter, OM_STEP_ALPHABET));
    return OM_ADD_STEP(&t->decoder, OM_STEP_ALPHABET);
}

omni_status om_preset_pieces(omni_tokenizer *t, om_prefix prefix, bool doubled, omni_error **error)
{
    t->bpe.byte_fallback = t->bpe.fuse_unknown = true;
    doubled &= prefix == OM_PREFIX_ALWAYS;
    if (doubled)
        OM_TRY(OM_ADD_STEP(&t->normalizer, OM_STEP_PREPEND, .text = MARK));
    OM_TRY(OM_ADD_STEP(&t->splitter, OM_STEP_SPACES, .text = MARK,
                       .prefix = doubled ? OM_PREFIX_NEVER : prefix));
    OM_TRY(OM_ADD_STEP(&t->decoder, OM_STEP_REPLACE, .pattern = MARK, .text = " "));
    OM_TRY(OM_ADD_STEP(&t->decoder, OM_STEP_BYTE_TOKENS));
    OM_TRY(OM_ADD_STEP(&t->decoder, OM_STEP_FUSE));
    return OM_ADD_STEP(&t->decoder, OM_STEP_STRIP, .text = " ", .left = prefix != OM_PREFIX_NEVER);
}

omni_status om_preset_token(omni_tokenizer *t, const char *text, size_t length, int64_t type,
                            const float *score, omni_error **error)
{
    int32_t id = (int32_t)t->vocab.size;
    OM_TRY(om_vocab_add(&t->vocab, id, text, length, 0, error));
    om_token *token = &t->vocab.tokens[id];
    if (type == OM_PIECE_CONTROL || type == OM_PIECE_UNKNOWN)
        token->flags |= OM_TOKEN_ADDED | OM_TOKEN_CONTROL;
    else if (type == OM_PIECE_USER)
        token->flags |= OM_TOKEN_ADDED;
    else if (type == OM_PIECE_UNUSED)
        token->length = 0; /* it pads the vocabulary, and decodes as nothing */
    if (!score)
        return OMNI_OK;
    if (type == OM_PIECE_UNKNOWN)
        t->bpe.unknown = id;
    om_bpe_add_score(&t->bpe, &t->vocab,
                     type == OM_PIECE_NORMAL || type == OM_PIECE_USER ? *score : NAN);
    return t->bpe.ranks.failed ? om_no_memory(error) : OMNI_OK;
}

omni_status om_preset_name(omni_tokenizer *t, const char *name, int64_t id, omni_error **error)
{
    if (id < 0 || (size_t)id >= t->vocab.size || !t->vocab.tokens[id].length)
        return OMNI_OK;
    char *text =
        om_format("%.*s", (int)t->vocab.tokens[id].length, om_vocab_text(&t->vocab, (int32_t)id));
    omni_status status =
        text ? om_names_set(&t->named_tokens, name, text, error) : om_no_memory(error);
    om_free(text);
    return status;
}

static void add_named(omni_tokenizer *t, const char *name, om_bytes *ids)
{
    const char *text = om_names_get(&t->named_tokens, name);
    int32_t id = text ? om_vocab_search(&t->vocab, text) : -1;
    if (id >= 0)
        om_bytes_add(ids, &id, sizeof id);
}

void om_preset_ends(omni_tokenizer *t, bool bos, bool eos)
{
    if (bos)
        add_named(t, "bos_token", &t->before);
    if (eos)
        add_named(t, "eos_token", &t->after);
}

/* Where the format leaves a thing unsaid, this does as llama.cpp does, whose converter writes it. */
#include "text/gguf.h"

#include "formats/gguf.h"
#include "text/presets.h"

#include <fnmatch.h>

#define KEY(name) "tokenizer.ggml." name

static omni_status get_list(const om_gguf *gguf, const char *key, om_gguf_kind kind,
                            const om_gguf_value **list, omni_error **error)
{
    OM_TRY(om_gguf_get(gguf, key, kind, true, list, error));
    if (!*list)
        return om_fail(error, OMNI_ERROR_FORMAT, "no %s", key);
    if ((*list)->count > OM_MAX_TOKENS)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s is past the limit of %d entries", key,
                       OM_MAX_TOKENS);
    return OMNI_OK;
}

static omni_status read_tokens(omni_tokenizer *t, const om_gguf *gguf, bool scored,
                               omni_error **error)
{
    const om_gguf_value *tokens, *types, *scores;
    OM_TRY(get_list(gguf, KEY("tokens"), OM_GGUF_STRING, &tokens, error));
    OM_TRY(om_gguf_get(gguf, KEY("token_type"), OM_GGUF_INTEGER, true, &types, error));
    OM_TRY(om_gguf_get(gguf, KEY("scores"), OM_GGUF_NUMBER, true, &scores, error));
    const om_gguf_value *lists[] = {types, scores};
    for (size_t i = 0; i < OM_COUNT(lists); i++)
        if (lists[i] && lists[i]->count < tokens->count)
            return om_fail(error, OMNI_ERROR_FORMAT, "%s has %zu entries for %zu tokens",
                           lists[i]->key, lists[i]->count, tokens->count);
    if (!om_vocab_reserve(&t->vocab, tokens->count + 1))
        return om_no_memory(error);
    const char *cursor = tokens->data;
    for (size_t id = 0, length; id < tokens->count; id++) {
        const char *text = om_gguf_next_string(&cursor, &length);
        float score = scored && scores ? (float)om_gguf_number_at(scores, id) : 0;
        int64_t type = types ? om_gguf_integer_at(types, id) : OM_PIECE_NORMAL;
        OM_TRY(om_preset_token(t, text, length, type, scored ? &score : NULL, error));
    }
    return OMNI_OK;
}

static omni_status read_merges(omni_tokenizer *t, const om_gguf *gguf, omni_error **error)
{
    const om_gguf_value *merges;
    OM_TRY(get_list(gguf, KEY("merges"), OM_GGUF_STRING, &merges, error));
    if (!om_pairs_reserve(&t->bpe.merges, merges->count))
        return om_no_memory(error);
    const char *cursor = merges->data;
    for (size_t rank = 0, length; rank < merges->count; rank++) {
        const char *text = om_gguf_next_string(&cursor, &length);
        OM_TRY(om_bpe_add_spaced_merge(&t->bpe, &t->vocab, text, length, (int32_t)rank, error));
    }
    return OMNI_OK;
}

static omni_status read_names(omni_tokenizer *t, const om_gguf *gguf, bool scored, omni_error **error)
{
    static const struct {
        const char *name, *key;
        int32_t usual; /* among SentencePiece's ids */
    } names[] = {
        {"unk_token", KEY("unknown_token_id"), 0},    {"bos_token", KEY("bos_token_id"), 1},
        {"eos_token", KEY("eos_token_id"), 2},        {"pad_token", KEY("padding_token_id"), -1},
        {"sep_token", KEY("seperator_token_id"), -1}, {"mask_token", KEY("mask_token_id"), -1},
    };
    for (size_t i = 0; i < OM_COUNT(names); i++) {
        int64_t id = scored ? names[i].usual : -1;
        OM_TRY(om_gguf_integer(gguf, names[i].key, &id, error));
        OM_TRY(om_preset_name(t, names[i].name, id, error));
    }
    static const char key[] = "tokenizer.chat_template";
    for (const om_gguf_value *value = gguf->values; value < gguf->values + gguf->value_count;
         value++) {
        if (strncmp(value->key, key, strlen(key)) != 0)
            continue;
        const char *rest = value->key + strlen(key), *source = "";
        if (!*rest || *rest == '.')
            OM_TRY(om_gguf_string(gguf, value->key, &source, error));
        if (*source)
            OM_TRY(om_names_set(&t->templates, *rest ? rest + 1 : "default", source, error));
    }
    return OMNI_OK;
}

/* As ordinary tokens, a message could quote them. */
static void mark_turn_ends(omni_tokenizer *t)
{
    for (const om_gguf_turn_end *row = om_gguf_turn_ends; row->text; row++) {
        int32_t id = om_vocab_find(&t->vocab, row->text, strlen(row->text));
        if (id >= 0)
            t->vocab.tokens[id].flags |= OM_TOKEN_ADDED | OM_TOKEN_CONTROL;
    }
}

/* Phi-3's markers take the white space after them. GGUF has no flag for that, only the model's name.
 */
static omni_status mark_phi3(omni_tokenizer *t, const om_gguf *gguf, omni_error **error)
{
    static const char *const plain[] = {"<unk>", "<s>", "<|endoftext|>"};
    const char *name = "";
    OM_TRY(om_gguf_string(gguf, "general.name", &name, error));
    if (fnmatch("*[Pp][Hh][Ii]3*", name, 0) && fnmatch("*[Pp][Hh][Ii]-3*", name, 0))
        return OMNI_OK;
    for (size_t id = 0; id < t->vocab.size; id++)
        if (t->vocab.tokens[id].flags & OM_TOKEN_ADDED)
            t->vocab.tokens[id].flags |= OM_TOKEN_RSTRIP | OM_TOKEN_ASCII_SPACE;
    for (size_t i = 0; i < OM_COUNT(plain); i++) {
        int32_t id = om_vocab_find(&t->vocab, plain[i], strlen(plain[i]));
        if (id >= 0)
            t->vocab.tokens[id].flags &= ~OM_TOKEN_RSTRIP;
    }
    return OMNI_OK;
}

static omni_status read_metadata(omni_tokenizer *t, const om_gguf *gguf, omni_error **error)
{
    const char *model = "none", *splitting = "";
    OM_TRY(om_gguf_string(gguf, KEY("model"), &model, error));
    if (strcmp(model, "none") == 0 || strcmp(model, "no_vocab") == 0)
        return OMNI_OK;
    bool scored = strcmp(model, "llama") == 0, usual_bos = true;
    if (scored) {
        int64_t prefix = true;
        OM_TRY(om_gguf_integer(gguf, KEY("add_space_prefix"), &prefix, error));
        OM_TRY(om_preset_pieces(t, prefix ? OM_PREFIX_ALWAYS : OM_PREFIX_NEVER, true, error));
    } else if (strcmp(model, "gpt2") == 0) {
        OM_TRY(om_gguf_string(gguf, KEY("pre"), &splitting, error));
        OM_TRY(om_preset_bytes(t, *splitting ? splitting : "default", &usual_bos, error));
    } else {
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       KEY("model") " \"%.100s\" is not supported, only \"gpt2\" and \"llama\"",
                       model);
    }
    OM_TRY(read_tokens(t, gguf, scored, error));
    if (!scored)
        OM_TRY(read_merges(t, gguf, error));
    OM_TRY(read_names(t, gguf, scored, error));
    int64_t bos = usual_bos, eos = false;
    OM_TRY(om_gguf_integer(gguf, KEY("add_bos_token"), &bos, error));
    OM_TRY(om_gguf_integer(gguf, KEY("add_eos_token"), &eos, error));
    om_preset_ends(t, bos, eos);
    mark_turn_ends(t);
    return mark_phi3(t, gguf, error);
}

omni_status om_gguf_read_tokenizer(omni_tokenizer *tokenizer, const char *path, omni_error **error)
{
    om_gguf gguf = {0};
    omni_status status = om_gguf_open(path, &gguf, error);
    if (!status && (status = read_metadata(tokenizer, &gguf, error)))
        om_error_prefix(error, "%s", path);
    om_gguf_free(&gguf);
    return status;
}

/* SentencePiece's tokenizer.model, a protocol buffer. The numbers of its fields are those of
 * sentencepiece_model.proto. */
#include "base/file.h"
#include "text/hf/hf.h"
#include "text/presets.h"

#include <math.h>

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
enum { PIECE = 1, TRAINER = 2, NORMALIZER = 3 };
enum { UNIGRAM = 1, BPE = 2 };

typedef struct message {
    const char *at, *end;
} message;

typedef struct field {
    uint64_t number, value; /* the value of a number, or the length of bytes */
    message bytes;          /* empty for a number */
} field;

typedef struct model {
    message trainer, normalizer;
    size_t piece_count;
    bool bad;
} model;

static uint64_t varint(message *m, bool *bad)
{
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && m->at < m->end; shift += 7) {
        uint8_t byte = (uint8_t)*m->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    *bad = true;
    return 0;
}

/* False at the end of the message, or once `bad` is set. */
static bool next_field(message *m, field *f, bool *bad)
{
    if (m->at == m->end || *bad)
        return false;
    uint64_t tag = varint(m, bad), wire = tag & 7;
    *f = (field){.number = tag >> 3, .value = wire == VARINT || wire == BYTES ? varint(m, bad) : 0};
    uint64_t size = wire == BYTES ? f->value : wire == FIXED32 ? 4 : wire == FIXED64 ? 8 : 0;
    *bad |= (wire > BYTES && wire != FIXED32) || size > (uint64_t)(m->end - m->at);
    if (*bad)
        return false;
    f->bytes = (message){m->at, wire == BYTES ? m->at + size : m->at};
    if (wire == FIXED32)
        memcpy(&f->value, m->at, size);
    m->at += size;
    return true;
}

static int64_t setting(model *m, message spec, uint64_t number, int64_t otherwise)
{
    for (field f; next_field(&spec, &f, &m->bad);)
        if (f.number == number)
            otherwise = (int64_t)f.value;
    return otherwise;
}

static omni_status malformed(omni_error **error)
{
    return om_fail(error, OMNI_ERROR_FORMAT,
                   "cut off, or not a SentencePiece model (tiktoken's files are not read)");
}

static omni_status read_piece(omni_tokenizer *t, model *m, message piece, omni_error **error)
{
    message text = {piece.at, piece.at};
    float score = 0;
    int64_t type = OM_PIECE_NORMAL;
    for (field f; next_field(&piece, &f, &m->bad);)
        if (f.number == 1)
            text = f.bytes;
        else if (f.number == 2)
            memcpy(&score, &f.value, sizeof score);
        else if (f.number == 3)
            type = (int64_t)f.value;
    if (type == OM_PIECE_USER) /* SentencePiece finds these before it merges */
        score = INFINITY;
    return om_preset_token(t, text.at, text.end - text.at, type, &score, error);
}

static omni_status check_supported(model *m, omni_error **error)
{
    int64_t type = setting(m, m->trainer, 3, UNIGRAM);
    const char *refused = type == UNIGRAM                    ? "a unigram model"
                          : type != BPE                      ? "a word or character model"
                          : setting(m, m->normalizer, 2, 0)  ? "a precompiled normaliser"
                          : setting(m, m->trainer, 24, 0)    ? "treat_whitespace_as_suffix"
                          : !setting(m, m->normalizer, 5, 1) ? "turning escape_whitespaces off"
                                                             : NULL;
    if (m->bad || !m->trainer.at || !m->normalizer.at || !m->piece_count)
        return malformed(error);
    return refused ? om_fail(error, OMNI_ERROR_UNSUPPORTED, "%s is not supported", refused) : OMNI_OK;
}

/* Whether transformers heeds a config that names its LlamaTokenizer. */
static omni_status is_llama(const om_hf_folder *folder, bool *llama, omni_error **error)
{
    static const char *const others[] = {"mistral", "mixtral", "phi3"};
    json_object *config = NULL;
    *llama = om_hf_is_class(folder, "LlamaTokenizer");
    if (*llama)
        OM_TRY(om_json_read(folder->path, "config.json", false, &config, error));
    const char *type = om_json_text(config, "model_type");
    for (size_t i = 0; type && i < OM_COUNT(others); i++)
        *llama &= strcmp(type, others[i]) != 0;
    json_object_put(config);
    return OMNI_OK;
}

/* transformers gives "legacy" two meanings. Its LlamaTokenizer never doubles a leading space; its
 * reader for all other models does, as SentencePiece itself does, and has legacy on by default. */
static omni_status add_steps(omni_tokenizer *t, model *m, const om_hf_folder *folder,
                             omni_error **error)
{
    if (setting(m, m->normalizer, 4, true)) { /* remove_extra_whitespaces */
        OM_TRY(OM_ADD_STEP(&t->normalizer, OM_STEP_REPLACE, .pattern = "  +", .regex = true,
                           .text = " "));
        OM_TRY(OM_ADD_STEP(&t->normalizer, OM_STEP_REPLACE, .pattern = "\\A | \\z", .regex = true));
    }
    bool llama, dummy_prefix = setting(m, m->normalizer, 3, true);
    OM_TRY(is_llama(folder, &llama, error));
    if (llama)
        dummy_prefix = om_hf_flag(folder->config, "add_prefix_space", dummy_prefix);
    om_prefix prefix =
        om_hf_flag(folder->config, "legacy", !llama) ? OM_PREFIX_ALWAYS : OM_PREFIX_FIRST;
    /* In SentencePiece, no prefix follows a user-defined piece. */
    for (size_t id = 0; !llama && dummy_prefix && id < t->vocab.size; id++)
        if ((t->vocab.tokens[id].flags & (OM_TOKEN_ADDED | OM_TOKEN_CONTROL)) == OM_TOKEN_ADDED)
            t->vocab.tokens[id].flags |= OM_TOKEN_VERBATIM;
    return om_preset_pieces(t, dummy_prefix ? prefix : OM_PREFIX_NEVER, !llama, error);
}

static omni_status read_model(omni_tokenizer *t, message file, const om_hf_folder *folder,
                              omni_error **error)
{
    model m = {0};
    field f;
    for (message rest = file; next_field(&rest, &f, &m.bad);) {
        m.piece_count += f.number == PIECE;
        if (f.number == TRAINER || f.number == NORMALIZER)
            *(f.number == TRAINER ? &m.trainer : &m.normalizer) = f.bytes;
    }
    OM_TRY(check_supported(&m, error));
    if (!om_vocab_reserve(&t->vocab, OM_MIN(m.piece_count, OM_MAX_TOKENS) + 1))
        return om_no_memory(error);
    while (next_field(&file, &f, &m.bad))
        if (f.number == PIECE)
            OM_TRY(read_piece(t, &m, f.bytes, error));
    if (m.bad)
        return malformed(error);
    OM_TRY(om_preset_name(t, "unk_token", t->bpe.unknown, error));
    OM_TRY(om_preset_name(t, "bos_token", setting(&m, m.trainer, 41, 1), error));
    OM_TRY(om_preset_name(t, "eos_token", setting(&m, m.trainer, 42, 2), error));
    return add_steps(t, &m, folder, error);
}

omni_status om_hf_read_pieces(omni_tokenizer *t, const om_hf_folder *folder, const char *path,
                              omni_error **error)
{
    om_bytes file = {0};
    OM_TRY(om_read_text(path, &file, error));
    omni_status status = read_model(t, (message){file.data, file.data + file.length}, folder, error);
    om_bytes_free(&file);
    if (status) {
        om_error_prefix(error, "%s", path);
        return status;
    }
    OM_TRY(om_hf_read_config(t, folder, true, error));
    /* Added tokens are found before the prefix goes in, whatever the config says. */
    for (size_t id = 0; id < t->vocab.size; id++)
        t->vocab.tokens[id].flags &= ~OM_TOKEN_NORMALIZED;
    om_preset_ends(t, om_hf_flag(folder->config, "add_bos_token", true),
                   om_hf_flag(folder->config, "add_eos_token", false));
    return OMNI_OK;
}

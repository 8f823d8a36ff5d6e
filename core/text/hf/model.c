/* tokenizer.json: its outline, the BPE model and the added tokens. vocab.json is one member of it. */
#include "base/file.h"
#include "text/hf/hf.h"
#include "text/hf/scan.h"

/* A large member, left in the text until the model's type is known. */
typedef struct table {
    const char *start;
    size_t count;
} table;

typedef struct reader {
    omni_tokenizer *tokenizer;
    om_bytes file, string, outline;
    const char *copied; /* how much of the file `outline` stands for */
    om_scan scan;
    json_object *root, *model; /* all the other members */
    table vocab, merges;
    omni_error **error;
} reader;

static omni_status check(const reader *r)
{
    size_t at = r->scan.at - r->file.data;
    if (r->string.failed)
        return om_no_memory(r->error);
    if (r->scan.bad)
        return om_fail(r->error, OMNI_ERROR_FORMAT, "%s at byte %zu",
                       at == r->file.length ? "cut off" : "invalid or unexpected JSON", at);
    return OMNI_OK;
}

static omni_status read_key(reader *r)
{
    r->string.length = 0;
    om_scan_string(&r->scan, &r->string);
    om_scan_expect(&r->scan, ':');
    return check(r);
}

/* Finds the tables, and copies the text before each to `outline`, with 0 in its place. */
static omni_status find_tables(reader *r, bool in_model)
{
    for (size_t i = 0; om_scan_next(&r->scan, "{}", i); i++) {
        OM_TRY(read_key(r));
        const char *key = r->string.data, *start = r->scan.at;
        if (!in_model && strcmp(key, "model") == 0) {
            OM_TRY(find_tables(r, true));
            continue;
        }
        size_t count = om_scan_skip(&r->scan);
        OM_TRY(check(r));
        if (in_model && (strcmp(key, "vocab") == 0 || strcmp(key, "merges") == 0)) {
            *(*key == 'v' ? &r->vocab : &r->merges) = (table){start, OM_MIN(count, OM_MAX_TOKENS)};
            om_bytes_add(&r->outline, r->copied, start - r->copied);
            om_bytes_add_text(&r->outline, "0");
            r->copied = r->scan.at;
        }
    }
    return check(r);
}

static omni_status read_vocab(reader *r)
{
    om_vocab *vocab = &r->tokenizer->vocab;
    if (!om_vocab_reserve(vocab, r->vocab.count + 1))
        return om_no_memory(r->error);
    r->scan.at = r->vocab.start;
    for (size_t i = 0; om_scan_next(&r->scan, "{}", i); i++) {
        OM_TRY(read_key(r));
        int64_t id = om_scan_number(&r->scan);
        OM_TRY(check(r));
        OM_TRY(om_vocab_add(vocab, id, r->string.data, r->string.length, 0, r->error));
    }
    return check(r);
}

/* A merge is ["t", "o"] or, in older files, "t o". */
static omni_status read_merges(reader *r)
{
    om_bytes *text = &r->string;
    om_bpe *bpe = &r->tokenizer->bpe;
    const om_vocab *vocab = &r->tokenizer->vocab;
    if (!om_pairs_reserve(&bpe->merges, r->merges.count))
        return om_no_memory(r->error);
    r->scan.at = r->merges.start;
    for (int32_t rank = 0; om_scan_next(&r->scan, "[]", rank); rank++) {
        text->length = 0;
        bool pair = om_scan_take(&r->scan, '[');
        om_scan_string(&r->scan, text);
        size_t cut = text->length;
        if (pair) {
            om_scan_expect(&r->scan, ',');
            om_scan_string(&r->scan, text);
            om_scan_expect(&r->scan, ']');
        }
        OM_TRY(check(r));
        if (pair)
            OM_TRY(om_bpe_add_merge(bpe, vocab, text->data, cut, text->length, rank, r->error));
        else if (strncmp(text->data, "#version", 8) != 0)
            OM_TRY(om_bpe_add_spaced_merge(bpe, vocab, text->data, text->length, rank, r->error));
    }
    return check(r);
}

static omni_status read_model(reader *r)
{
    const char *type = om_json_text(r->model, "type");
    /* The oldest files name no type. */
    if (!type && r->vocab.start && !r->merges.start)
        type = om_json_get(r->model, "max_input_chars_per_word") ? "WordPiece" : "without merges";
    if (type && strcmp(type, "BPE") != 0)
        return om_fail(r->error, OMNI_ERROR_UNSUPPORTED, "model %s is not supported, only BPE", type);
    if (!r->vocab.start || !r->merges.start)
        return om_fail(r->error, OMNI_ERROR_FORMAT, "no model.%s",
                       r->vocab.start ? "merges" : "vocab");
    static const char *const unsupported[] = {"dropout", "continuing_subword_prefix",
                                              "end_of_word_suffix"};
    for (size_t i = 0; i < OM_COUNT(unsupported); i++)
        if (om_hf_flag(r->model, unsupported[i], false)) /* null, 0 and "" are false */
            return om_fail(r->error, OMNI_ERROR_UNSUPPORTED, "model.%s is not supported",
                           unsupported[i]);
    OM_TRY(read_vocab(r));
    OM_TRY(read_merges(r));

    om_bpe *bpe = &r->tokenizer->bpe;
    const char *unknown = om_json_text(r->model, "unk_token");
    if (unknown)
        bpe->unknown = om_vocab_find(&r->tokenizer->vocab, unknown, strlen(unknown));
    bpe->fuse_unknown = om_hf_flag(r->model, "fuse_unk", false);
    bpe->byte_fallback = om_hf_flag(r->model, "byte_fallback", false);
    bpe->whole_words = om_hf_flag(r->model, "ignore_merges", false);
    return OMNI_OK;
}

omni_status om_hf_add_token(omni_tokenizer *tokenizer, int64_t id, const json_object *token,
                            omni_error **error)
{
    const char *text = om_json_text(token, "content");
    if (!text)
        return om_fail(error, OMNI_ERROR_FORMAT, "an added token has no content");
    size_t length = json_object_get_string_len(om_json_get(token, "content"));
    bool control = om_hf_flag(token, "special", false);
    unsigned flags = OM_TOKEN_ADDED | (control ? OM_TOKEN_CONTROL : 0) |
                     (om_hf_flag(token, "normalized", !control) ? OM_TOKEN_NORMALIZED : 0) |
                     (om_hf_flag(token, "lstrip", false) ? OM_TOKEN_LSTRIP : 0) |
                     (om_hf_flag(token, "rstrip", false) ? OM_TOKEN_RSTRIP : 0) |
                     (om_hf_flag(token, "single_word", false) ? OM_TOKEN_SINGLE_WORD : 0);
    int32_t known = om_vocab_find(&tokenizer->vocab, text, length);
    if (!length)
        return OMNI_OK;
    return om_vocab_add(&tokenizer->vocab, known < 0 ? id : known, text, length, flags, error);
}

static omni_status check_end(reader *r)
{
    r->scan.at += strspn(r->scan.at, " \t\r\n");
    r->scan.bad = r->scan.at != r->scan.end;
    return check(r);
}

static omni_status read_vocab_alone(reader *r)
{
    r->vocab.start = r->file.data;
    OM_TRY(read_vocab(r));
    return check_end(r);
}

static omni_status read_all(reader *r)
{
    r->copied = r->file.data;
    OM_TRY(find_tables(r, false));
    OM_TRY(check_end(r));
    om_bytes_add_text(&r->outline, r->copied);
    if (r->outline.failed)
        return om_no_memory(r->error);
    OM_TRY(om_json_parse(r->outline.data, r->outline.length, &r->root, r->error));
    r->model = om_json_get(r->root, "model");
    OM_TRY(read_model(r));
    json_object *added = om_json_get(r->root, "added_tokens");
    if (added && !json_object_is_type(added, json_type_array))
        return om_fail(r->error, OMNI_ERROR_FORMAT, "added_tokens is not a list");
    for (size_t i = 0; i < om_json_length(added); i++) {
        json_object *token = json_object_array_get_idx(added, i), *id = om_json_get(token, "id");
        if (!json_object_is_type(id, json_type_int))
            return om_fail(r->error, OMNI_ERROR_FORMAT, "added token %zu has no id", i);
        OM_TRY(om_hf_add_token(r->tokenizer, json_object_get_int64(id), token, r->error));
    }
    return om_hf_read_components(r->tokenizer, r->root, r->error);
}

static omni_status read_file(omni_tokenizer *tokenizer, const char *path,
                             omni_status (*read)(reader *), omni_error **error)
{
    reader r = {.tokenizer = tokenizer, .error = error};
    OM_TRY(om_read_text(path, &r.file, error));
    r.scan = (om_scan){r.file.data, r.file.data + r.file.length, .bad = false};
    omni_status status = read(&r);
    if (status)
        om_error_prefix(error, "%s", path);
    json_object_put(r.root);
    om_bytes_free(&r.outline);
    om_bytes_free(&r.file);
    om_bytes_free(&r.string);
    return status;
}

omni_status om_hf_read_whole(omni_tokenizer *tokenizer, const om_hf_folder *folder, const char *path,
                             omni_error **error)
{
    OM_TRY(read_file(tokenizer, path, read_all, error));
    return om_hf_read_config(tokenizer, folder, false, error);
}

omni_status om_hf_read_vocab(omni_tokenizer *tokenizer, const char *path, omni_error **error)
{
    return read_file(tokenizer, path, read_vocab_alone, error);
}

/* vocab.json with merges.txt. They hold no steps, so the config's tokenizer_class stands for those.
 */
#include "base/file.h"
#include "text/hf/hf.h"
#include "text/presets.h"

static omni_status read_lines(omni_tokenizer *t, const om_bytes *file, omni_error **error)
{
    if (!om_pairs_reserve(&t->bpe.merges, t->vocab.size))
        return om_no_memory(error);
    int32_t rank = 0;
    for (size_t at = 0, length; at < file->length; at += length + 1) {
        const char *line = file->data + at;
        length = strcspn(line, "\r\n");
        if (length && strncmp(line, "#version", 8) != 0)
            OM_TRY(om_bpe_add_spaced_merge(&t->bpe, &t->vocab, line, length, rank++, error));
    }
    return OMNI_OK;
}

static omni_status read_merges(omni_tokenizer *t, const char *folder, omni_error **error)
{
    om_bytes file = {0};
    char *path = om_format("%s/merges.txt", folder);
    omni_status status = path ? om_read_text(path, &file, error) : om_no_memory(error);
    if (!status && (status = read_lines(t, &file, error)))
        om_error_prefix(error, "%s", path);
    om_bytes_free(&file);
    om_free(path);
    return status;
}

omni_status om_hf_read_merges(omni_tokenizer *t, const om_hf_folder *folder, const char *path,
                              omni_error **error)
{
    bool qwen = om_hf_is_class(folder, "Qwen2Tokenizer"), bos;
    const char *class = om_json_text(folder->config, "tokenizer_class");
    if (class && !qwen && !om_hf_is_class(folder, "GPT2Tokenizer"))
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%s: tokenizer_class %.100s is not supported without tokenizer.json", path,
                       class);
    OM_TRY(om_hf_read_vocab(t, path, error));
    OM_TRY(read_merges(t, folder->path, error));
    if (qwen)
        OM_TRY(OM_ADD_STEP(&t->normalizer, OM_STEP_NFC));
    if (om_hf_flag(folder->config, "add_prefix_space", false)) {
        if (qwen)
            return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                           "%s: add_prefix_space is not supported for %s", path, class);
        OM_TRY(OM_ADD_STEP(&t->splitter, OM_STEP_SPACES, .text = " "));
    }
    OM_TRY(om_preset_bytes(t, qwen ? "qwen2" : "gpt-2", &bos, error));
    const char *const names[] = {"eos_token", "unk_token", qwen ? "pad_token" : "bos_token"};
    for (size_t i = 0; i < OM_COUNT(names); i++)
        if (!json_object_object_get_ex(folder->config, names[i], NULL))
            OM_TRY(om_names_set(&t->named_tokens, names[i], "<|endoftext|>", error));
    OM_TRY(om_hf_read_config(t, folder, true, error));
    om_preset_ends(t, om_hf_flag(folder->config, "add_bos_token", bos),
                   om_hf_flag(folder->config, "add_eos_token", false));
    return OMNI_OK;
}

/* Finds a model's tokenizer files and chooses their reader. */
#include "base/file.h"
#include "formats/checkpoint.h"
#include "text/gguf.h"
#include "text/hf/hf.h"

#include <fnmatch.h>

typedef struct form {
    const char *name;
    omni_status (*read)(omni_tokenizer *tokenizer, const om_hf_folder *folder, const char *path,
                        omni_error **error);
} form;

/* In order of preference. */
enum { WHOLE, PIECES, MERGES };
static const form forms[] = {[WHOLE] = {"tokenizer.json", om_hf_read_whole},
                             [PIECES] = {"tokenizer.model", om_hf_read_pieces},
                             [MERGES] = {"vocab.json", om_hf_read_merges}};

static bool matches(const char *pattern, const char *path)
{
    return fnmatch(pattern, basename(path), 0) == 0;
}

/* The form of a file that is itself a tokenizer. Weights and settings have none. */
static omni_status file_form(const char *path, const form **found, omni_error **error)
{
    static const char *const settings[] = {"*config.json", "*.index.json", "special_tokens_map.json",
                                           "added_tokens.json", "chat_template.*"};
    for (size_t i = 0; i < OM_COUNT(settings); i++)
        if (matches(settings[i], path))
            return OMNI_OK;
    om_file file;
    char start[9] = {0};
    OM_TRY(om_file_open(path, &file, error));
    omni_status status = om_file_read(&file, 0, start, OM_MIN(file.size, sizeof start - 1), error);
    om_file_close(&file);
    /* A safetensors file can start with a brace too, but a NUL soon follows. */
    if (matches(forms[MERGES].name, path))
        *found = &forms[MERGES];
    else if (matches("*.json", path) || (*start == '{' && strlen(start) == sizeof start - 1))
        *found = &forms[WHOLE];
    else if (matches("*.model", path) || matches("*.model.v[0-9]*", path))
        *found = &forms[PIECES];
    return status;
}

/* Reads the file at `path` if it is a tokenizer, or else the folder's, if it has one. */
static omni_status read_files(omni_tokenizer *t, om_hf_folder *folder, const char *path,
                              om_bytes *file, omni_error **error)
{
    const form *found = NULL;
    if (!om_is_folder(path))
        OM_TRY(file_form(path, &found, error));
    for (size_t i = 0; i < OM_COUNT(forms) && !found; i++) {
        file->length = 0;
        om_bytes_printf(file, "%s/%s", folder->path, forms[i].name);
        if (file->failed)
            return om_no_memory(error);
        path = file->data;
        found = om_path_exists(path) ? &forms[i] : NULL;
    }
    if (!found)
        return OMNI_OK;
    OM_TRY(om_json_read(folder->path, "tokenizer_config.json", false, &folder->config, error));
    return found->read(t, folder, path, error);
}

/* Leaves the vocabulary empty if there is no tokenizer. */
static omni_status read_any(omni_tokenizer *t, const char *path, omni_error **error)
{
    char *gguf;
    OM_TRY(om_checkpoint_gguf(path, &gguf, error));
    if (gguf) {
        omni_status status = om_gguf_read_tokenizer(t, gguf, error);
        om_free(gguf);
        return status;
    }
    char *parent = om_folder_of(path);
    om_hf_folder folder = {parent, NULL};
    om_bytes file = {0};
    omni_status status = parent ? read_files(t, &folder, path, &file, error) : om_no_memory(error);
    json_object_put(folder.config);
    om_bytes_free(&file);
    om_free(parent);
    return status;
}

omni_status om_tokenizer_find(const char *path, omni_tokenizer **tokenizer, omni_error **error)
{
    if (!om_path_exists(path))
        return om_fail(error, OMNI_ERROR_IO, "%s: no such file or folder", path);
    omni_tokenizer *made = om_tokenizer_create();
    omni_status status = made ? read_any(made, path, error) : om_no_memory(error);
    if (!status && (status = om_tokenizer_finish(made, error)))
        om_error_prefix(error, "%s", path);
    if (status || !made->vocab.size) {
        omni_tokenizer_release(made);
        made = NULL;
    }
    if (!status)
        *tokenizer = made;
    return status;
}

omni_status omni_tokenizer_load(const char *path, omni_tokenizer **tokenizer, omni_error **error)
{
    OM_REQUIRE(path);
    OM_REQUIRE(tokenizer);
    omni_tokenizer *found;
    OM_TRY(om_tokenizer_find(path, &found, error));
    if (!found)
        return om_fail(error, OMNI_ERROR_IO,
                       "%s: no tokenizer.json, tokenizer.model, vocab.json or vocabulary in GGUF",
                       path);
    *tokenizer = found;
    return OMNI_OK;
}

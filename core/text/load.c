/* Finds a model's tokenizer files and chooses their reader. */
#include "base/file.h"
#include "text/hf/hf.h"

static omni_status read_folder(const char *folder, const char *file, omni_tokenizer **tokenizer,
                               omni_error **error)
{
    omni_tokenizer *made = om_tokenizer_create();
    omni_status status = made ? om_hf_read_tokenizer(made, file, error) : om_no_memory(error);
    if (!status)
        status = om_hf_read_config(made, folder, error);
    if (!status)
        status = om_tokenizer_finish(made, error);
    if (status)
        omni_tokenizer_release(made);
    else
        *tokenizer = made;
    return status;
}

static omni_status load(const char *path, bool required, omni_tokenizer **tokenizer,
                        omni_error **error)
{
    if (!om_path_exists(path))
        return om_fail(error, OMNI_ERROR_IO, "%s: no such file or folder", path);
    /* A file stands for the folder that holds it. */
    const char *slash = strrchr(path, '/');
    char *folder = om_is_folder(path) ? om_format("%s", path)
                   : slash            ? om_format("%.*s", (int)(slash - path), path)
                                      : om_format(".");
    char *file = folder ? om_format("%s/tokenizer.json", folder) : NULL;
    omni_status status = OMNI_OK;
    if (!file)
        status = om_no_memory(error);
    else if (required || om_path_exists(file))
        status = read_folder(folder, file, tokenizer, error);
    else
        *tokenizer = NULL;
    om_free(file);
    om_free(folder);
    return status;
}

omni_status om_tokenizer_find(const char *path, omni_tokenizer **tokenizer, omni_error **error)
{
    return load(path, false, tokenizer, error);
}

omni_status omni_tokenizer_load(const char *path, omni_tokenizer **tokenizer, omni_error **error)
{
    OM_REQUIRE(path);
    OM_REQUIRE(tokenizer);
    return load(path, true, tokenizer, error);
}

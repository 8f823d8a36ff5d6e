/* The folder of an exported model. The weights get their name last, so that the folder is no model
 * until it is whole, even if the process is killed. */
#include "model/export.h"

#include "api/options.h"
#include "formats/output.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const tokenizer_files[] = {
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "chat_template.jinja",
    "chat_template.json",
};
static const char more_templates[] = "additional_chat_templates";

typedef struct {
    const char *folder;
    om_headers headers;
    om_lora lora;
    om_file weights;
    char **made; /* the paths of the files and folders that this call has created, in order */
    size_t made_count, made_capacity;
} exporting;

/* Takes `path`, which is NULL if there was no memory for it. Without `file` it makes a folder. */
static omni_status create(exporting *self, char *path, om_file *file, omni_error **error)
{
    omni_status status = OMNI_OK;
    if (!path || !om_reserve(&self->made, &self->made_capacity, self->made_count + 1, sizeof path))
        status = om_no_memory(error);
    else if (file)
        status = om_output_create(path, false, file, error);
    else if (mkdir(path, 0777))
        status = om_file_error(path, error);
    if (status)
        om_free(path);
    else
        self->made[self->made_count++] = path;
    return status;
}

/* The name of the next entry other than "." and "..", or NULL. */
static const char *next_name(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return entry->d_name;
    return NULL;
}

static omni_status claim_folder(exporting *self, omni_error **error)
{
    DIR *listing = opendir(self->folder);
    if (!listing)
        return errno == ENOENT ? create(self, om_format("%s", self->folder), NULL, error)
                               : om_file_error(self->folder, error);
    bool empty = !next_name(listing);
    closedir(listing);
    return empty ? OMNI_OK
                 : om_fail(error, OMNI_ERROR_IO, "%s: not empty; export needs a new or empty folder",
                           self->folder);
}

static omni_status write_file(exporting *self, const char *name, const om_bytes *text,
                              omni_error **error)
{
    om_file file;
    OM_TRY(create(self, text->failed ? NULL : om_format("%s/%s", self->folder, name), &file, error));
    omni_status status = om_output_write(&file, OM_APPEND, text->data, text->length, error);
    if (!status)
        status = om_output_finish(&file, error);
    om_file_close(&file);
    return status;
}

/* Copies the file, if there is one. */
static omni_status carry(exporting *self, const char *from, const char *name, omni_error **error)
{
    char *path = name ? om_format("%s/%s", from, name) : NULL;
    om_bytes text = {0};
    omni_status status = path ? OMNI_OK : om_no_memory(error);
    if (path && om_path_exists(path)) {
        status = om_read_text(path, &text, error);
        if (!status)
            status = write_file(self, name, &text, error);
    }
    om_bytes_free(&text);
    om_free(path);
    return status;
}

static omni_status carry_templates(exporting *self, const char *from, omni_error **error)
{
    char *path = om_format("%s/%s", from, more_templates);
    if (!path)
        return om_no_memory(error);
    DIR *listing = opendir(path);
    omni_status status =
        listing || errno == ENOENT || errno == ENOTDIR ? OMNI_OK : om_file_error(path, error);
    om_free(path);
    if (!listing)
        return status;
    status = create(self, om_format("%s/%s", self->folder, more_templates), NULL, error);
    for (const char *entry; !status && (entry = next_name(listing));) {
        char *name = om_format("%s/%s", more_templates, entry);
        status = entry[0] == '.' ? OMNI_OK : carry(self, from, name, error);
        om_free(name);
    }
    closedir(listing);
    return status;
}

static omni_status carry_tokenizer(exporting *self, const char *from, bool required,
                                   omni_error **error)
{
    size_t before = self->made_count;
    for (size_t i = 0; i < OM_COUNT(tokenizer_files); i++)
        OM_TRY(carry(self, from, tokenizer_files[i], error));
    if (required && self->made_count == before)
        return om_fail(error, OMNI_ERROR_IO, "%s: no tokenizer files to copy", from);
    return carry_templates(self, from, error);
}

static omni_status write_small_files(exporting *self, const char *tokenizer, omni_error **error)
{
    om_bytes config = {0};
    om_export_config(&self->headers, om_export_ties(&self->headers.description, &self->lora),
                     &config);
    omni_status status = write_file(self, "config.json", &config, error);
    om_bytes_free(&config);
    OM_TRY(status);
    OM_TRY(carry(self, self->headers.folder, "generation_config.json", error));
    if (!tokenizer)
        return carry_tokenizer(self, self->headers.folder, false, error);
    char *from = om_folder_of(tokenizer);
    status = from ? carry_tokenizer(self, from, true, error) : om_no_memory(error);
    om_free(from);
    return status;
}

static omni_status write_weights(exporting *self, const omni_options *options, omni_error **error)
{
    om_file *file = &self->weights;
    OM_TRY(create(self, om_format("%s/model.safetensors.partial", self->folder), file, error));
    OM_TRY(om_export_weights(&self->headers, &self->lora, file, options, error));
    if (fdatasync(file->fd))
        return om_file_error(file->path, error);
    OM_TRY(om_output_finish(file, error));
    char *path = om_format("%s/model.safetensors", self->folder);
    if (!path)
        return om_no_memory(error);
    omni_status status =
        rename(self->made[self->made_count - 1], path) ? om_file_error(path, error) : OMNI_OK;
    om_free(path);
    return status;
}

static omni_status refuse_gguf(const char *path, omni_error **error)
{
    char *gguf;
    OM_TRY(om_checkpoint_gguf(path, &gguf, error));
    omni_status status = OMNI_OK;
    if (gguf)
        status = om_fail(error, OMNI_ERROR_UNSUPPORTED,
                         "%s: export takes safetensors and PyTorch files, and not GGUF", gguf);
    om_free(gguf);
    return status;
}

static omni_status run(exporting *self, const char *path, const char *adapter,
                       const omni_options *options, omni_error **error)
{
    const char *tokenizer = om_option_text(options, OM_OPT_TOKENIZER);
    OM_TRY(refuse_gguf(path, error));
    if (tokenizer && !om_is_folder(tokenizer))
        OM_TRY(refuse_gguf(tokenizer, error));
    OM_TRY(om_headers_read(path, options, &self->headers, error));
    OM_TRY(claim_folder(self, error));
    if (adapter)
        OM_TRY(om_lora_read(adapter, &self->headers.description, options, &self->lora, error));
    OM_TRY(write_small_files(self, tokenizer, error));
    return write_weights(self, options, error);
}

omni_status omni_model_export(const char *path, const char *adapter, const char *folder,
                              const omni_options *options, omni_error **error)
{
    OM_REQUIRE(path);
    OM_REQUIRE(folder);
    exporting self = {.folder = folder};
    omni_status status = run(&self, path, adapter, options, error);
    om_file_close(&self.weights);
    while (self.made_count--) {
        if (status)
            remove(self.made[self.made_count]);
        om_free(self.made[self.made_count]);
    }
    om_free(self.made);
    om_lora_free(&self.lora);
    om_headers_free(&self.headers);
    return status;
}

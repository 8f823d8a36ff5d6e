/* The files beside the vocabulary. Where two give the same thing, the one that transformers prefers
 * is read last. */
#include "base/file.h"
#include "text/affix.h"
#include "text/hf/hf.h"

#include <dirent.h>
#include <stdlib.h>

static json_object *object_or_null(json_object *json)
{
    return json_object_is_type(json, json_type_object) ? json : NULL;
}

static omni_status read_added(omni_tokenizer *t, json_object *tokens, bool bare, omni_error **error)
{
    if (!object_or_null(tokens))
        return OMNI_OK;
    json_object_object_foreach (tokens, key, token) {
        char *end;
        long long id = strtoll(key, &end, 10);
        if (end == key || *end)
            return om_fail(error, OMNI_ERROR_FORMAT, "added_tokens_decoder: %s is not an id", key);
        if (bare || id < 0 || (size_t)id >= t->vocab.size ||
            !(t->vocab.tokens[id].flags & OM_TOKEN_ADDED))
            OM_TRY(om_hf_add_token(t, id, token, error));
    }
    return OMNI_OK;
}

/* A token is a string, an object or null. */
static const char *token_text(json_object *token)
{
    return json_object_is_type(token, json_type_string) ? json_object_get_string(token)
                                                        : om_json_text(token, "content");
}

/* A template that writes a named token means its id, even if only the vocabulary lists it. */
static void make_control(omni_tokenizer *t, const char *text, bool bare)
{
    int32_t id = !text  ? -1
                 : bare ? om_vocab_search(&t->vocab, text)
                        : om_vocab_find(&t->vocab, text, strlen(text));
    uint16_t *flags = id < 0 ? NULL : &t->vocab.tokens[id].flags;
    if (flags && !(*flags & (bare ? OM_TOKEN_CONTROL : OM_TOKEN_ADDED)))
        *flags = (*flags & ~OM_TOKEN_NORMALIZED) | OM_TOKEN_ADDED | OM_TOKEN_CONTROL;
}

static omni_status read_named(omni_tokenizer *t, json_object *json, bool bare, omni_error **error)
{
    if (!object_or_null(json))
        return OMNI_OK;
    json_object_object_foreach (json, key, value) {
        if (om_ends_with(key, "_token") && token_text(value))
            OM_TRY(om_names_set(&t->named_tokens, key, token_text(value), error));
        if (!om_ends_with(key, "_special_tokens"))
            continue;
        OM_TRY(read_named(t, value, bare, error));
        for (size_t i = 0; i < om_json_length(value); i++)
            make_control(t, token_text(json_object_array_get_idx(value, i)), bare);
    }
    return OMNI_OK;
}

/* "chat_template" is a string, or a list of {"name", "template"}. */
static omni_status read_templates(omni_tokenizer *t, const json_object *json, omni_error **error)
{
    json_object *list = om_json_get(json, "chat_template");
    if (json_object_is_type(list, json_type_string))
        return om_names_set(&t->templates, "default", json_object_get_string(list), error);
    if (list && !json_object_is_type(list, json_type_array))
        return om_fail(error, OMNI_ERROR_FORMAT, "chat_template must be a string or a list");
    for (size_t i = 0; i < om_json_length(list); i++) {
        json_object *entry = json_object_array_get_idx(list, i);
        const char *name = om_json_text(entry, "name"), *source = om_json_text(entry, "template");
        if (!name || !source)
            return om_fail(error, OMNI_ERROR_FORMAT, "chat_template %zu lacks its name or template",
                           i);
        OM_TRY(om_names_set(&t->templates, name, source, error));
    }
    return OMNI_OK;
}

static omni_status read_members(omni_tokenizer *t, json_object *json, bool bare, omni_error **error)
{
    OM_TRY(read_added(t, om_json_get(json, "added_tokens_decoder"), bare, error));
    OM_TRY(read_named(t, json, bare, error));
    return read_templates(t, json, error);
}

/* added_tokens.json, from each token's text to its id. */
static omni_status read_ids(omni_tokenizer *t, json_object *json, bool bare, omni_error **error)
{
    (void)bare;
    json_object_object_foreach (json, text, id) {
        if (!json_object_is_type(id, json_type_int))
            return om_fail(error, OMNI_ERROR_FORMAT, "%.200s has no id", text);
        OM_TRY(om_vocab_add(&t->vocab, json_object_get_int64(id), text, strlen(text),
                            OM_TOKEN_ADDED | OM_TOKEN_NORMALIZED, error));
    }
    return OMNI_OK;
}

static omni_status read_jinja(omni_tokenizer *t, const char *folder, const char *file,
                              const char *name, omni_error **error)
{
    char *path = om_format("%s/%s", folder, file);
    if (!path)
        return om_no_memory(error);
    om_bytes source = {0};
    omni_status status = om_path_exists(path) ? om_read_text(path, &source, error) : OMNI_OK;
    if (!status && source.data && strlen(source.data) < source.length)
        status = om_fail(error, OMNI_ERROR_FORMAT, "%s: not text: it holds a NUL", path);
    if (!status && source.data)
        status = om_names_set(&t->templates, name, source.data, error);
    om_bytes_free(&source);
    om_free(path);
    return status;
}

static omni_status read_jinja_folder(omni_tokenizer *t, const char *parent, omni_error **error)
{
    char *folder = om_format("%s/additional_chat_templates", parent);
    if (!folder)
        return om_no_memory(error);
    omni_status status = OMNI_OK;
    DIR *listing = opendir(folder);
    if (!listing && om_is_folder(folder))
        status = om_fail(error, OMNI_ERROR_IO, "%s: cannot be listed", folder);
    for (const struct dirent *entry; listing && !status && (entry = readdir(listing));) {
        if (*entry->d_name == '.' || !om_ends_with(entry->d_name, ".jinja"))
            continue;
        char *name =
            om_format("%.*s", (int)(strlen(entry->d_name) - strlen(".jinja")), entry->d_name);
        status = name ? read_jinja(t, folder, entry->d_name, name, error) : om_no_memory(error);
        om_free(name);
    }
    if (listing)
        closedir(listing);
    om_free(folder);
    return status;
}

omni_status om_hf_read_config(omni_tokenizer *t, const om_hf_folder *folder, bool bare,
                              omni_error **error)
{
    /* Before the config listed the added tokens, they had a file, and the map overrode the config. */
    bool old = !om_json_get(folder->config, "added_tokens_decoder");
    const struct {
        const char *name;
        bool wanted;
        omni_status (*read)(omni_tokenizer *t, json_object *json, bool bare, omni_error **error);
    } files[] = {{"added_tokens.json", old && bare, read_ids},
                 {"special_tokens_map.json", !old, read_members},
                 {"chat_template.json", true, read_members},
                 {"tokenizer_config.json", true, read_members},
                 {"special_tokens_map.json", old, read_members}};
    for (size_t i = 0; i < OM_COUNT(files); i++) {
        json_object *json = NULL;
        if (strcmp(files[i].name, "tokenizer_config.json") == 0)
            json = json_object_get(folder->config);
        else if (files[i].wanted)
            OM_TRY(om_json_read(folder->path, files[i].name, false, &json, error));
        omni_status status = json ? files[i].read(t, json, bare, error) : OMNI_OK;
        json_object_put(json);
        if (status) {
            om_error_prefix(error, "%s/%s", folder->path, files[i].name);
            return status;
        }
    }
    for (size_t i = 0; i < t->named_tokens.count; i++)
        make_control(t, t->named_tokens.at[i].text, bare);
    OM_TRY(read_jinja(t, folder->path, "chat_template.jinja", "default", error));
    return read_jinja_folder(t, folder->path, error);
}

/* The files beside tokenizer.json. Where two give the same thing, the one that transformers prefers
 * is read last. */
#include "base/file.h"
#include "text/hf/hf.h"

#include <dirent.h>
#include <stdlib.h>

static json_object *object_or_null(json_object *json)
{
    return json_object_is_type(json, json_type_object) ? json : NULL;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* tokenizer.json has the last word on the tokens that it lists. */
static omni_status read_added(omni_tokenizer *t, json_object *tokens, omni_error **error)
{
    if (!object_or_null(tokens))
        return OMNI_OK;
    json_object_object_foreach (tokens, key, token) {
        char *end;
        long long id = strtoll(key, &end, 10);
        if (end == key || *end)
            return om_fail(error, OMNI_ERROR_FORMAT, "added_tokens_decoder: %s is not an id", key);
        if (id < 0 || (size_t)id >= t->vocab.size || !(t->vocab.tokens[id].flags & OM_TOKEN_ADDED))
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
static omni_status make_control(omni_tokenizer *t, const char *text, omni_error **error)
{
    int32_t id = text ? om_vocab_find(&t->vocab, text, strlen(text)) : -1;
    if (id < 0 || t->vocab.tokens[id].flags & OM_TOKEN_ADDED)
        return OMNI_OK;
    return om_vocab_add(&t->vocab, id, text, strlen(text), OM_TOKEN_ADDED | OM_TOKEN_CONTROL, error);
}

static omni_status read_named(omni_tokenizer *t, json_object *json, omni_error **error)
{
    if (!object_or_null(json))
        return OMNI_OK;
    json_object_object_foreach (json, key, value) {
        if (ends_with(key, "_token") && token_text(value))
            OM_TRY(om_names_set(&t->named_tokens, key, token_text(value), error));
        if (!ends_with(key, "_special_tokens"))
            continue;
        OM_TRY(read_named(t, value, error));
        for (size_t i = 0; i < om_json_length(value); i++)
            OM_TRY(make_control(t, token_text(json_object_array_get_idx(value, i)), error));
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

static omni_status read_json(omni_tokenizer *t, const char *folder, const char *name,
                             bool *lists_added, omni_error **error)
{
    json_object *json;
    OM_TRY(om_json_read(folder, name, false, &json, error));
    json_object *added = om_json_get(json, "added_tokens_decoder");
    *lists_added = added;
    omni_status status = read_added(t, added, error);
    if (!status)
        status = read_named(t, json, error);
    if (!status)
        status = read_templates(t, json, error);
    if (status)
        om_error_prefix(error, "%s/%s", folder, name);
    json_object_put(json);
    return status;
}

static omni_status read_jinja(omni_tokenizer *t, const char *folder, const char *file,
                              const char *name, omni_error **error)
{
    char *path = om_format("%s/%s", folder, file);
    if (!path)
        return om_no_memory(error);
    om_bytes source = {0};
    omni_status status = om_path_exists(path) ? om_read_text(path, &source, error) : OMNI_OK;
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
        if (!ends_with(entry->d_name, ".jinja"))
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

omni_status om_hf_read_config(omni_tokenizer *t, const char *folder, omni_error **error)
{
    bool modern, unused;
    OM_TRY(read_json(t, folder, "special_tokens_map.json", &unused, error));
    OM_TRY(read_json(t, folder, "chat_template.json", &unused, error));
    OM_TRY(read_json(t, folder, "tokenizer_config.json", &modern, error));
    /* Before the config listed the added tokens, the map overrode it. */
    if (!modern)
        OM_TRY(read_json(t, folder, "special_tokens_map.json", &unused, error));
    for (size_t i = 0; i < t->named_tokens.count; i++)
        OM_TRY(make_control(t, t->named_tokens.at[i].text, error));
    OM_TRY(read_jinja(t, folder, "chat_template.jinja", "default", error));
    return read_jinja_folder(t, folder, error);
}

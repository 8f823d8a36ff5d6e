#include "model/headers.h"

#include "api/options.h"
#include "model/infer.h"

#include <fnmatch.h>
#include <string.h>

/* Links are not resolved: in a Hugging Face cache they lead away from the model's other files. */
static omni_status open_weights(const char *path, om_headers *headers, omni_error **error)
{
    const char *name = NULL;
    if (om_is_folder(path)) {
        size_t length = strlen(path);
        headers->folder =
            om_format("%.*s", (int)(length - (length > 1 && path[length - 1] == '/')), path);
    } else {
        om_file file;
        OM_TRY(om_file_open(path, &file, error));
        om_file_close(&file);
        name = basename(path);
        headers->folder = om_folder_of(path);
        name = strcmp(name, "config.json") == 0 ? NULL : name;
    }
    if (!headers->folder)
        return om_no_memory(error);
    return om_checkpoint_open(headers->folder, name, &headers->plan.checkpoint, error);
}

static omni_status parse_changes(const char *text, json_object **changes, omni_error **error)
{
    omni_error *why = NULL;
    omni_status status = om_json_parse(text, strlen(text), changes, &why);
    if (status)
        status = om_fail(error, status == OMNI_ERROR_MEMORY ? status : OMNI_ERROR_ARGUMENT,
                         "option config: %s", omni_error_message(why));
    else if (!json_object_is_type(*changes, json_type_object))
        status = om_fail(error, OMNI_ERROR_ARGUMENT, "option config: not a JSON object");
    omni_error_release(why);
    return status;
}

static omni_status apply_changes(const json_object *changes, json_object *json, omni_error **error)
{
    if (!changes || !json_object_is_type(json, json_type_object))
        return OMNI_OK;
    json_object_iter change;
    json_object_object_foreachC (changes, change)
        if (json_object_object_add(json, change.key, json_object_get(change.val))) {
            json_object_put(change.val);
            return om_no_memory(error);
        }
    return OMNI_OK;
}

/* Leaves `json` NULL for a bare state dict. Other weights that have lost their config.json need the
 * caller's word, since a guess would give wrong answers. */
static omni_status read_configs(om_headers *headers, bool changed, omni_error **error)
{
    const om_checkpoint *checkpoint = &headers->plan.checkpoint;
    const char *path = checkpoint->files[0].path;
    if (checkpoint->config) {
        headers->json = json_object_get(checkpoint->config);
    } else {
        bool optional = changed || fnmatch("*.pth", path, 0) == 0 || fnmatch("*.pt", path, 0) == 0;
        OM_TRY(om_json_read(headers->folder, "config.json", !optional, &headers->json, error));
        OM_TRY(om_json_read(headers->folder, "generation_config.json", false, &headers->generation,
                            error));
    }
    const char *suffix = changed ? " with the config option" : "";
    headers->source = headers->json && !checkpoint->config
                          ? om_format("%s/config.json%s", headers->folder, suffix)
                          : om_format("%s%s", path, suffix);
    return headers->source ? OMNI_OK : om_no_memory(error);
}

static omni_status interpret(om_headers *headers, const json_object *changes, omni_error **error)
{
    const om_checkpoint *checkpoint = &headers->plan.checkpoint;
    bool bare = !headers->json;
    if (bare)
        headers->json = json_object_new_object();
    if (!headers->json)
        return om_no_memory(error);
    OM_TRY(apply_changes(changes, headers->json, error));
    if (bare)
        OM_TRY(om_infer_config(checkpoint, headers->json, error));
    const om_architecture *architecture;
    OM_TRY(om_config_architecture(headers->json, checkpoint, &architecture, error));
    /* A section that the option has replaced would come to hold itself. */
    if (architecture->section && !om_json_get(changes, architecture->section))
        OM_TRY(apply_changes(changes, om_json_get(headers->json, architecture->section), error));
    OM_TRY(om_config_parse(headers->json, architecture, &headers->config, error));
    return om_outline(&headers->config, &headers->description, error);
}

static omni_status read_all(const char *path, const json_object *changes, om_headers *headers,
                            omni_error **error)
{
    OM_TRY(open_weights(path, headers, error));
    OM_TRY(read_configs(headers, changes != NULL, error));
    omni_status status = interpret(headers, changes, error);
    if (status)
        om_error_prefix(error, "%s", headers->source);
    return status;
}

omni_status om_headers_read(const char *path, const omni_options *options, om_headers *headers,
                            omni_error **error)
{
    const char *text = om_option_text(options, OM_OPT_CONFIG);
    json_object *changes = NULL;
    omni_status status = text ? parse_changes(text, &changes, error) : OMNI_OK;
    if (!status)
        status = read_all(path, changes, headers, error);
    json_object_put(changes);
    OM_TRY(status);
    return om_plan_weights(&headers->plan, &headers->config, om_option_text(options, OM_OPT_WEIGHTS),
                           &headers->description, error);
}

void om_headers_free(om_headers *headers)
{
    om_description_free(&headers->description);
    om_plan_free(&headers->plan);
    json_object_put(headers->json);
    json_object_put(headers->generation);
    om_free(headers->source);
    om_free(headers->folder);
}

#include "model.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* Whether a name of the form owner/name is more likely a path with a typing mistake in it. */
static bool looks_local(const char *name)
{
    OWNED char *owner = must(strndup(name, strcspn(name, "/")));
    const char *extension = strrchr(name, '.');
    struct stat info;
    return (stat(owner, &info) == 0 && S_ISDIR(info.st_mode)) ||
           (extension && has_word(".gguf .safetensors .pth .bin .json", extension));
}

char *model_path(const args *line, hub_part part)
{
    const char *name = line->model;
    struct stat info;
    if (stat(name, &info) == 0)
        return format("%s", name);
    if (errno != ENOENT && errno != ENOTDIR)
        die_errno(name);
    if (!hub_is_name(name))
        die("%s: no such file or folder%s", name,
            strchr(name, '/') ? "" : "; a model on the hub is named owner/name");
    if (looks_local(name) && !hub_is_known(name))
        die("%s: no such file or folder; for a model on the hub, run 'omni pull %s' first", name,
            name);
    return hub_get(name, part);
}

/* Of the line's options only the backend applies to it. */
static omni_model *load_draft(const args *line, omni_runtime *runtime)
{
    args own = *line;
    own.model = args_text(line, "draft");
    if (!own.model)
        return NULL;
    OWNED char *path = model_path(&own, HUB_MODEL);
    omni_options *options;
    omni_model *draft;
    CHECK(omni_options_create(&options, &error));
    if (args_text(line, "backend"))
        CHECK(omni_options_set(options, "backend", args_text(line, "backend"), &error));
    CHECK(omni_model_load(runtime, path, options, &draft, &error));
    omni_options_release(options);
    return draft;
}

omni_model *model_load(const args *line)
{
    return model_load_with_draft(line, NULL);
}

omni_model *model_load_with_draft(const args *line, omni_model **draft)
{
    omni_runtime *runtime;
    omni_model *model;
    OWNED char *path = model_path(line, HUB_MODEL);
    CHECK(omni_runtime_create(line->options, &runtime, &error));
    progress_attach(line->options, "loading");
    CHECK(omni_model_load(runtime, path, line->options, &model, &error));
    if (args_text(line, "lora")) {
        omni_adapter *adapter;
        CHECK(omni_adapter_load(model, args_text(line, "lora"), line->options, &adapter, &error));
        omni_options_set_adapter(line->options, adapter);
        omni_adapter_release(adapter);
    }
    progress_attach(line->options, NULL);
    if (draft)
        *draft = load_draft(line, runtime);
    omni_runtime_release(runtime);
    return model;
}

json_object *model_description(const omni_model *model)
{
    omni_buffer *text;
    CHECK(omni_model_describe(model, &text, &error));
    return take_json(text);
}

size_t model_context(const args *line, const omni_model *model)
{
    json_object *description = model_description(model);
    int64_t own = json_object_get_int64(json_object_object_get(description, "context"));
    int64_t given = args_int(line, "context", 0, 0, INT32_MAX);
    json_object_put(description);
    return (size_t)(given ? given : own);
}

const omni_tokenizer *model_tokenizer(const args *line, const omni_model *model)
{
    const omni_tokenizer *tokenizer = omni_model_tokenizer(model);
    if (!tokenizer)
        die("%s has no tokenizer, so it takes token ids only, as in 'omni eval --tokens'",
            line->model);
    return tokenizer;
}

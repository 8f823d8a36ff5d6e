/* The model handle: from a path to a description, weights on a device and a tokenizer. */
#include "model/model.h"

#include "api/options.h"
#include "model/defaults.h"
#include "model/import.h"
#include "model/rope.h"
#include "text/tokenizer.h"

#include <string.h>

/* What is needed only while loading. */
typedef struct {
    char *folder;
    const char *weights_name; /* the file that the path names, or NULL for the folder's own */
    om_config config;
    om_plan plan;
    omni_tokenizer *tokenizer;
    omni_status tokenizer_status;
    omni_error *tokenizer_error;
    atomic_bool stop; /* the load has failed, so the rest of the weights need not be read */
} loading;

/* Links are not resolved: in a Hugging Face cache they lead away from the model's other files. */
static omni_status locate(const char *path, loading *load, omni_error **error)
{
    if (om_is_folder(path)) {
        size_t length = strlen(path);
        load->folder =
            om_format("%.*s", (int)(length - (length > 1 && path[length - 1] == '/')), path);
    } else {
        om_file file;
        OM_TRY(om_file_open(path, &file, error));
        om_file_close(&file);
        const char *name = basename(path);
        load->folder =
            name == path ? om_format(".") : om_format("%.*s", (int)(name - path - 1), path);
        load->weights_name = strcmp(name, "config.json") == 0 ? NULL : name;
    }
    return load->folder ? OMNI_OK : om_no_memory(error);
}

static omni_status apply_config(const json_object *json, loading *load, omni_model *model,
                                omni_error **error)
{
    OM_TRY(om_config_parse(json, &load->config, error));
    model->architecture = load->config.architecture->name;
    om_plan_sizes(&load->config, &model->description);
    OM_TRY(om_rope_configure(json, &load->config, &model->description, error));
    OM_TRY(om_config_check_window(json, &load->config, model->description.context, error));
    return om_defaults_add_stops(json, model->description.vocab_size, model->defaults, error);
}

static omni_status apply_generation(const json_object *json, loading *load, omni_model *model,
                                    omni_error **error)
{
    (void)load;
    OM_TRY(om_defaults_sampling(json, model->defaults, error));
    return om_defaults_add_stops(json, model->description.vocab_size, model->defaults, error);
}

static const struct {
    const char *name;
    bool required;
    omni_status (*apply)(const json_object *, loading *, omni_model *, omni_error **);
} config_files[] = {
    {"config.json", true, apply_config},
    {"generation_config.json", false, apply_generation},
};

/* Everything but the weights' values and the tokenizer. */
static omni_status read_headers(const char *path, const omni_options *options, loading *load,
                                omni_model *model, omni_error **error)
{
    OM_TRY(locate(path, load, error));
    OM_TRY(omni_options_create(&model->defaults, error));
    /* A named file comes first, so that one of another format is refused as that. */
    if (load->weights_name)
        OM_TRY(om_checkpoint_open(load->folder, load->weights_name, &load->plan.checkpoint, error));
    for (size_t i = 0; i < OM_COUNT(config_files); i++) {
        json_object *json;
        OM_TRY(
            om_json_read(load->folder, config_files[i].name, config_files[i].required, &json, error));
        omni_status status = config_files[i].apply(json, load, model, error);
        json_object_put(json);
        if (status) {
            om_error_prefix(error, "%s/%s", load->folder, config_files[i].name);
            return status;
        }
    }
    if (!load->weights_name)
        OM_TRY(om_checkpoint_open(load->folder, NULL, &load->plan.checkpoint, error));
    return om_plan_weights(&load->plan, &load->config, om_option_text(options, OM_OPT_WEIGHTS),
                           &model->description, error);
}

static void read_tokenizer(void *argument)
{
    loading *load = argument;
    load->tokenizer_status =
        om_tokenizer_find(load->folder, &load->tokenizer, &load->tokenizer_error);
    if (load->tokenizer_status)
        load->stop = true;
}

static omni_status finish_stops(const loading *load, omni_model *model, omni_error **error)
{
    size_t vocab_size = model->description.vocab_size;
    if (model->tokenizer)
        OM_TRY(om_defaults_add_stop(om_tokenizer_eos(model->tokenizer), vocab_size, model->defaults,
                                    error));
    if (om_option_given(model->defaults, OM_OPT_STOP_TOKENS))
        return OMNI_OK;
    return om_defaults_add_stop((int64_t)load->config.values[OM_SET_EOS], vocab_size, model->defaults,
                                error);
}

/* Reads the weights too if the model has a runtime, and the tokenizer meanwhile. */
static omni_status read_model(const char *path, const omni_options *options, loading *load,
                              omni_model *model, omni_error **error)
{
    OM_TRY(read_headers(path, options, load, model, error));
    omni_thread *thread = NULL;
    omni_status status = OMNI_OK;
    if (model->runtime) {
        OM_TRY(om_runtime_device(model->runtime, om_option_text(options, OM_OPT_BACKEND),
                                 &model->device, error));
        thread = om_thread_start(read_tokenizer, load);
        status = om_import(&load->plan, &model->description, model->device, options, &load->stop,
                           &model->weights, error);
    }
    if (thread)
        om_thread_join(thread);
    else if (!status)
        read_tokenizer(load);
    model->tokenizer = load->tokenizer;
    OM_TRY(status);
    if (load->tokenizer_status && error) {
        *error = load->tokenizer_error;
        load->tokenizer_error = NULL;
    }
    OM_TRY(load->tokenizer_status);
    return finish_stops(load, model, error);
}

static omni_status create(omni_runtime *runtime, const char *path, const omni_options *options,
                          omni_model **model, omni_error **error)
{
    omni_model *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->refs = 1;
    made->runtime = runtime ? om_runtime_retain(runtime) : NULL;
    loading load = {0};
    omni_status status = read_model(path, options, &load, made, error);
    omni_error_release(load.tokenizer_error);
    om_plan_free(&load.plan);
    om_free(load.folder);
    if (status)
        omni_model_release(made);
    else
        *model = made;
    return status;
}

omni_status omni_model_load(omni_runtime *runtime, const char *path, const omni_options *options,
                            omni_model **model, omni_error **error)
{
    OM_REQUIRE(runtime);
    OM_REQUIRE(path);
    OM_REQUIRE(model);
    return create(runtime, path, options, model, error);
}

omni_status omni_model_inspect(const char *path, const omni_options *options, omni_buffer **json,
                               omni_error **error)
{
    OM_REQUIRE(path);
    OM_REQUIRE(json);
    omni_model *model;
    OM_TRY(create(NULL, path, options, &model, error));
    omni_status status = om_model_json(model, options, json, error);
    omni_model_release(model);
    return status;
}

omni_status omni_model_describe(const omni_model *model, omni_buffer **json, omni_error **error)
{
    OM_REQUIRE(model);
    OM_REQUIRE(json);
    return om_model_json(model, NULL, json, error);
}

size_t omni_model_vocab_size(const omni_model *model)
{
    return model ? model->description.vocab_size : 0;
}

const omni_tokenizer *omni_model_tokenizer(const omni_model *model)
{
    return model ? model->tokenizer : NULL;
}

void omni_model_release(omni_model *model)
{
    if (!model || !om_unref(&model->refs))
        return;
    if (model->weights)
        model->device->backend->weights_destroy(model->weights);
    om_description_free(&model->description);
    omni_tokenizer_release(model->tokenizer);
    omni_options_release(model->defaults);
    omni_runtime_release(model->runtime);
    om_free(model);
}

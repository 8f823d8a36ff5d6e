/* The model handle: from a path to a description, weights on a device and a tokenizer. */
#include "model/model.h"

#include "api/options.h"
#include "model/copy.h"
#include "model/defaults.h"
#include "model/fingerprint.h"
#include "model/headers.h"
#include "model/import.h"
#include "text/tokenizer.h"

/* What is needed only while loading. */
typedef struct {
    om_headers headers;
    const char *tokenizer_path; /* the option, or NULL */
    omni_tokenizer *tokenizer;
    omni_status tokenizer_status;
    omni_error *tokenizer_error;
    atomic_bool stop; /* the load has failed, so the rest of the weights need not be read */
} loading;

static omni_status read_defaults(const om_headers *headers, omni_model *model, omni_error **error)
{
    size_t vocab_size = model->description.vocab_size;
    OM_TRY(omni_options_create(&model->defaults, error));
    omni_status status = om_defaults_add_stops(headers->json, vocab_size, model->defaults, error);
    if (!status)
        status = om_defaults_add_stops(headers->config.json, vocab_size, model->defaults, error);
    if (!status && headers->plan.checkpoint.config)
        status = om_defaults_sampling(headers->json, model->defaults, error);
    if (status) {
        om_error_prefix(error, "%s", headers->source);
        return status;
    }
    status = om_defaults_sampling(headers->generation, model->defaults, error);
    if (!status)
        status = om_defaults_add_stops(headers->generation, vocab_size, model->defaults, error);
    if (status)
        om_error_prefix(error, "%s/generation_config.json", headers->folder);
    return status;
}

static void read_tokenizer(void *argument)
{
    loading *load = argument;
    const om_checkpoint *checkpoint = &load->headers.plan.checkpoint;
    const char *own = checkpoint->config ? checkpoint->files[0].path : load->headers.folder;
    load->tokenizer_status =
        load->tokenizer_path
            ? omni_tokenizer_load(load->tokenizer_path, &load->tokenizer, &load->tokenizer_error)
            : om_tokenizer_find(own, &load->tokenizer, &load->tokenizer_error);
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
    return om_defaults_add_stop((int64_t)load->headers.config.values[OM_SET_EOS], vocab_size,
                                model->defaults, error);
}

static void invite_packing(om_description *model)
{
    for (omni_weight_desc *weight = model->weights; weight < model->weights + model->weight_count;
         weight++)
        if (weight->format.type == OMNI_BF16)
            weight->format.bits = 12;
}

/* Reads the weights too if the model has a runtime, and the tokenizer meanwhile. */
static omni_status read_model(const char *path, const omni_options *options, loading *load,
                              omni_model *model, omni_error **error)
{
    OM_TRY(om_headers_read(path, options, &load->headers, error));
    model->architecture = load->headers.config.architecture->name;
    model->description = load->headers.description;
    load->headers.description = (om_description){0};
    OM_TRY(read_defaults(&load->headers, model, error));
    omni_thread *thread = NULL;
    omni_status status = OMNI_OK;
    if (model->runtime) {
        OM_TRY(om_runtime_device(model->runtime, om_option_text(options, OM_OPT_BACKEND),
                                 om_model_device_bytes(&model->description, options), &model->device,
                                 error));
        if (om_option_int(options, OM_OPT_SHORTCUTS) && om_option_int(options, OM_OPT_PACK_BF16))
            invite_packing(&model->description);
        thread = om_thread_start(read_tokenizer, load);
        status = om_import(&load->headers.plan, &model->description, model->device, options,
                           &load->stop, &model->weights, error);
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
    if (model->runtime)
        OM_TRY(om_model_fingerprint(&load->headers.plan, &model->description, &model->fingerprint,
                                    error));
    const char *turns = load->headers.config.architecture->chat_template;
    if (model->tokenizer && turns)
        OM_TRY(om_tokenizer_fallback_template(model->tokenizer, turns, error));
    OM_TRY(finish_stops(load, model, error));
    model->copy_bytes = om_copy_bytes(model, options);
    return model->runtime && model->copy_bytes
               ? om_copy_create(model, &load->headers.plan, options, error)
               : OMNI_OK;
}

static omni_status create(omni_runtime *runtime, const char *path, const omni_options *options,
                          omni_model **model, omni_error **error)
{
    omni_model *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->refs = 1;
    made->runtime = runtime ? om_runtime_retain(runtime) : NULL;
    loading load = {.tokenizer_path = om_option_text(options, OM_OPT_TOKENIZER)};
    omni_status status = read_model(path, options, &load, made, error);
    omni_error_release(load.tokenizer_error);
    om_headers_free(&load.headers);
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
    om_copy_free(model->copy);
    if (model->weights)
        model->device->backend->weights_destroy(model->weights);
    om_description_free(&model->description);
    omni_tokenizer_release(model->tokenizer);
    omni_options_release(model->defaults);
    omni_runtime_release(model->runtime);
    om_free(model);
}

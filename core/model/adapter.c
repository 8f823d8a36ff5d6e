#include "model/adapter.h"

#include "model/fingerprint.h"
#include "model/model.h"

/* Gives each changed weight its own A, and its own rows of B. */
static omni_status upload(omni_adapter *adapter, const om_lora *lora, omni_error **error)
{
    const om_description *model = &adapter->model->description;
    const om_device *device = adapter->model->device;
    int32_t *pairs = om_alloc(model->weight_count, sizeof *pairs), count = 0;
    adapter->desc.pairs = pairs;
    adapter->fingerprint = om_lora_fingerprint(lora, model);
    omni_weight_desc *descs = adapter->descs = om_alloc(model->weight_count, 2 * sizeof *descs);
    if (!pairs || !descs)
        return om_no_memory(error);
    for (uint32_t i = 0; i < model->weight_count; i++) {
        pairs[i] = lora->by_weight[i] == OMNI_NONE ? OMNI_NONE : count;
        if (pairs[i] == OMNI_NONE)
            continue;
        uint32_t rank = lora->modules[lora->by_weight[i]].rank;
        descs[count++] =
            (omni_weight_desc){1, rank, model->weights[i].columns, .format.type = OMNI_F32};
        descs[count++] = (omni_weight_desc){1, model->weights[i].rows, rank, .format.type = OMNI_F32};
    }
    omni_message why = {{0}};
    void *weights = NULL;
    int32_t result = device->backend->weights_create(device->handle, descs, count, &weights, &why);
    OM_TRY(om_device_check(device, result, &why, error));
    adapter->desc.weights = weights;
    for (uint32_t i = 0; i < model->weight_count; i++) {
        if (pairs[i] == OMNI_NONE)
            continue;
        const om_lora_module *module = &lora->modules[lora->by_weight[i]];
        const float *halves[] = {module->a,
                                 module->b + (size_t)model->origins[i].first_row * module->rank};
        for (int32_t half = 0; half < 2; half++) {
            omni_weight_chunk chunk = {.rows = descs[pairs[i] + half].rows, .data = halves[half]};
            result = device->backend->weights_write(weights, pairs[i] + half, &chunk, &why);
            OM_TRY(om_device_check(device, result, &why, error));
        }
    }
    return OMNI_OK;
}

omni_status omni_adapter_load(omni_model *model, const char *path, const omni_options *options,
                              omni_adapter **adapter, omni_error **error)
{
    OM_REQUIRE(model);
    OM_REQUIRE(path);
    OM_REQUIRE(adapter);
    omni_adapter *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->refs = 1;
    made->model = model;
    om_retain(&model->refs);
    om_lora lora = {0};
    omni_status status = om_lora_read(path, &model->description, options, &lora, error);
    if (!status)
        status = upload(made, &lora, error);
    om_lora_free(&lora);
    if (status)
        omni_adapter_release(made);
    else
        *adapter = made;
    return status;
}

void omni_adapter_release(omni_adapter *adapter)
{
    if (!adapter || !om_unref(&adapter->refs))
        return;
    if (adapter->desc.weights)
        adapter->model->device->backend->weights_destroy(adapter->desc.weights);
    om_free((void *)adapter->desc.pairs);
    om_free(adapter->descs);
    omni_model_release(adapter->model);
    om_free(adapter);
}

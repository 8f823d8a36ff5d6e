#include "model/adapter.h"

#include "model/model.h"

void omni_adapter_release(omni_adapter *adapter)
{
    if (!adapter || !om_unref(&adapter->refs))
        return;
    if (adapter->desc.weights)
        adapter->model->device->backend->weights_destroy(adapter->desc.weights);
    om_free((void *)adapter->desc.pairs);
    omni_model_release(adapter->model);
    om_free(adapter);
}

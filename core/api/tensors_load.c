#include "api/tensors.h"
#include "formats/safetensors.h"
#include "quant/floats.h"

#include <math.h>

static omni_status add_floats(omni_tensors *tensors, const om_file *file, const om_tensor *tensor,
                              omni_error **error)
{
    int64_t shape[OM_MAX_RANK + 1];
    size_t rank = tensor->rank, count = tensor->bytes / tensor->type->bytes;
    if (rank > OM_MAX_RANK)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s: tensor %.200s has more than %d dimensions",
                       file->path, tensor->name, OM_MAX_RANK);
    for (size_t i = 0; i <= rank; i++)
        shape[i] = i < rank ? (int64_t)OM_MIN(tensor->shape[i], INT64_MAX) : -1;
    float *data;
    OM_TRY(om_tensors_add(tensors, tensor->name, shape, &data, error));
    void *raw = om_alloc(tensor->bytes, 1);
    omni_status status =
        raw ? om_file_read(file, tensor->offset, raw, tensor->bytes, error) : om_no_memory(error);
    if (!status && isinf(om_floats_peak(tensor->type->weight_type, raw, count)))
        status = om_fail(error, OMNI_ERROR_NUMERIC, "%s: tensor %.200s holds NaN or infinity",
                         file->path, tensor->name);
    if (!status)
        om_floats_widen(tensor->type->weight_type, raw, 1, count, count, data);
    om_free(raw);
    return status;
}

static omni_status add_all(omni_tensors *tensors, om_checkpoint *checkpoint, const char *path,
                           omni_error **error)
{
    OM_TRY(om_checkpoint_add_file(checkpoint, om_format("%s", path), error));
    OM_TRY(om_safetensors_read(checkpoint, error));
    for (size_t i = 0; i < checkpoint->count; i++)
        if (checkpoint->tensors[i].type->weight_type != OMNI_NONE)
            OM_TRY(add_floats(tensors, checkpoint->files, &checkpoint->tensors[i], error));
    return OMNI_OK;
}

omni_status omni_tensors_load(const char *path, omni_tensors **tensors, omni_error **error)
{
    OM_REQUIRE(path);
    OM_REQUIRE(tensors);
    om_checkpoint checkpoint = {0};
    omni_tensors *made = om_tensors_create();
    omni_status status = made ? add_all(made, &checkpoint, path, error) : om_no_memory(error);
    om_checkpoint_close(&checkpoint);
    if (status)
        omni_tensors_release(made);
    else
        *tensors = made;
    return status;
}

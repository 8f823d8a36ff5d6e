#include "model/reading.h"

#include "api/options.h"
#include "model/import.h"

#include <sched.h>

enum { MAX_DEFAULT_THREADS = 8 };

typedef struct {
    om_rows_fn *take;
    void *user;
    om_plan plan; /* borrows its checkpoint */
    om_description description;
    atomic_bool stop;
    _Atomic(omni_status) status;
    omni_error *error;
} reading;

static int32_t create(void *device, const omni_weight_desc *descs, uint32_t count, void **weights,
                      omni_message *why)
{
    (void)descs, (void)count, (void)why;
    *weights = device;
    return OMNI_PLUGIN_OK;
}

static int32_t pass_on(void *weights, uint32_t index, const omni_weight_chunk *chunk,
                       omni_message *why)
{
    (void)why;
    reading *self = weights;
    omni_error *error = NULL;
    size_t first = (size_t)chunk->matrix * self->description.weights[index].rows + chunk->first_row;
    omni_status status = self->take(self->user, index, first, chunk->rows, chunk->data, &error);
    if (status && atomic_compare_exchange_strong(&self->status, &(omni_status){OMNI_OK}, status)) {
        self->error = error;
        self->stop = true;
    } else {
        omni_error_release(error);
    }
    return OMNI_PLUGIN_OK;
}

static omni_status add_item(reading *self, om_read_item item, omni_error **error)
{
    const om_tensor *tensor = item.tensor;
    uint64_t shape[3] = {1, 1, 1}, strides[3] = {0, 1, 1};
    for (size_t i = 0; i < tensor->rank; i++) {
        shape[3 - tensor->rank + i] = tensor->shape[i];
        strides[3 - tensor->rank + i] = tensor->strides[i];
    }
    if (tensor->type->weight_type == OMNI_NONE || tensor->type->blocks ||
        (strides[1] != 1 && strides[2] != 1))
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%s: tensor %.200s (%s) is not F32, F16 or BF16 with whole rows or columns",
                       self->plan.checkpoint.files[tensor->file].path, tensor->name,
                       tensor->type->name);
    om_plan *plan = &self->plan;
    if (!om_reserve(&plan->sources, &plan->capacity, plan->count + shape[0], sizeof(om_source)))
        return om_no_memory(error);
    uint32_t weight = self->description.weight_count++;
    self->description.weights[weight] =
        (omni_weight_desc){shape[0], shape[1], shape[2], .format.type = item.type};
    for (uint32_t matrix = 0; matrix < shape[0]; matrix++)
        plan->sources[plan->count++] = (om_source){
            .weight = weight,
            .matrix = matrix,
            .tensor = tensor,
            .offset = tensor->offset + matrix * strides[0] * tensor->type->bytes,
            .row_stride = strides[1],
            .column_stride = strides[2],
        };
    return OMNI_OK;
}

static omni_status run(reading *self, const om_read_item *items, size_t count,
                       const omni_options *options, omni_error **error)
{
    static const omni_backend backend = {.weights_create = create, .weights_write = pass_on};
    for (size_t i = 0; i < count; i++)
        OM_TRY(add_item(self, items[i], error));
    om_device device = {.backend = &backend, .handle = self};
    device.info.threads = om_option_int(options, OM_OPT_THREADS);
    cpu_set_t allowed;
    if (!device.info.threads && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        device.info.threads = OM_MIN(CPU_COUNT(&allowed), MAX_DEFAULT_THREADS);
    void *weights;
    OM_TRY(
        om_import(&self->plan, &self->description, &device, options, &self->stop, &weights, error));
    return self->status ? om_fail(error, self->status, "%s", omni_error_message(self->error))
                        : OMNI_OK;
}

omni_status om_read_tensors(const om_checkpoint *checkpoint, const om_read_item *items, size_t count,
                            om_rows_fn *take, void *user, const omni_options *options,
                            omni_error **error)
{
    reading self = {take, user, .plan.checkpoint = *checkpoint};
    self.description.weights = om_alloc(count, sizeof(omni_weight_desc));
    omni_status status =
        self.description.weights ? run(&self, items, count, options, error) : om_no_memory(error);
    omni_error_release(self.error);
    om_free(self.description.weights);
    om_free(self.plan.sources);
    return status;
}

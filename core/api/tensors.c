#include "api/tensors.h"

#include <math.h>
#include <string.h>

typedef struct {
    char *name;
    int64_t shape[OM_MAX_RESULT_RANK];
    size_t rank, count;
    float *data;
} tensor;

struct omni_tensors {
    tensor *items;
    size_t count, capacity;
};

omni_tensors *om_tensors_create(void)
{
    return om_alloc(1, sizeof(omni_tensors));
}

omni_status om_tensors_add(omni_tensors *tensors, const char *name, const int64_t *shape,
                           float **data, omni_error **error)
{
    tensor made = {.count = 1};
    bool overflow = false;
    for (; made.rank < OM_MAX_RESULT_RANK && shape[made.rank] >= 0; made.rank++) {
        made.shape[made.rank] = shape[made.rank];
        overflow |= __builtin_mul_overflow(made.count, shape[made.rank], &made.count);
    }
    if (!overflow && om_reserve(&tensors->items, &tensors->capacity, tensors->count + 1, sizeof made))
        made.data = om_alloc(made.count, sizeof *made.data);
    if (!made.data || !(made.name = om_format("%s", name))) {
        om_free(made.data);
        return om_fail(error, OMNI_ERROR_MEMORY, "out of memory for the tensor %.200s", name);
    }
    tensors->items[tensors->count++] = made;
    *data = made.data;
    return OMNI_OK;
}

omni_status om_tensors_check(const omni_tensors *tensors, omni_error **error)
{
    for (size_t i = 0; i < tensors->count; i++) {
        const tensor *item = &tensors->items[i];
        int faults = 0;
        for (size_t j = 0; j < item->count; j++)
            faults |= !isfinite(item->data[j]);
        if (faults)
            return om_fail(error, OMNI_ERROR_NUMERIC, "NaN or infinity in %s", item->name);
    }
    return OMNI_OK;
}

const char *omni_tensors_name(const omni_tensors *tensors, size_t index)
{
    return tensors && index < tensors->count ? tensors->items[index].name : NULL;
}

const float *omni_tensors_get(const omni_tensors *tensors, const char *name, const int64_t **shape,
                              size_t *rank)
{
    for (size_t i = 0; tensors && name && i < tensors->count; i++) {
        const tensor *item = &tensors->items[i];
        if (strcmp(item->name, name) != 0)
            continue;
        if (shape)
            *shape = item->shape;
        if (rank)
            *rank = item->rank;
        return item->data;
    }
    return NULL;
}

void omni_tensors_release(omni_tensors *tensors)
{
    if (!tensors)
        return;
    for (size_t i = 0; i < tensors->count; i++) {
        om_free(tensors->items[i].name);
        om_free(tensors->items[i].data);
    }
    om_free(tensors->items);
    om_free(tensors);
}

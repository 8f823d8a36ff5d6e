/* Each tensor that the model uses keeps its shape and type. It streams through in chunks, and only
 * one that an adapter changes is widened to f32 and rounded again. */
#include "model/export.h"

#include "formats/output.h"
#include "model/merge.h"
#include "model/reading.h"
#include "quant/floats.h"

#include <stdio.h>

/* A tensor [rows, columns] gains left [rows, rank] times right [rank, columns]. */
typedef struct {
    uint64_t offset;     /* from the end of the header */
    size_t rank;         /* 0 for no change */
    float *left, *right; /* owned if `transposed` */
    bool transposed;
} entry;

typedef struct {
    const om_headers *headers;
    const om_lora *lora;
    const om_file *file;
    om_safetensors_header header;
    om_read_item *items;
    entry *entries;
    size_t count;
    bool *listed; /* by tensor of the checkpoint */
} exporting;

static omni_status take_rows(void *user, size_t item, size_t first, size_t rows, const void *data,
                             omni_error **error)
{
    const exporting *self = user;
    const entry *own = &self->entries[item];
    const om_tensor *tensor = self->items[item].tensor;
    size_t columns = tensor->shape[tensor->rank - 1], size = tensor->type->bytes;
    int64_t offset = (int64_t)(self->header.text.length + own->offset + first * columns * size);
    size_t count = rows * columns;
    if (!own->rank)
        return om_output_write(self->file, offset, data, count * size, error);
    float *values = om_realloc(NULL, count, sizeof(float) + sizeof(uint16_t));
    if (!values)
        return om_no_memory(error);
    float *out = size == sizeof(float) ? values : values + count;
    om_product change = {own->left + first * own->rank, own->right, rows, own->rank, columns};
    omni_status status =
        om_merge(&change, tensor->type->weight_type, data, values, out)
            ? om_output_write(self->file, offset, out, count * size, error)
            : om_fail(error, OMNI_ERROR_NUMERIC, "with the adapter, tensor %s overflows %s",
                      tensor->name, tensor->type->name);
    om_free(values);
    return status;
}

/* `module` changes the tensor, or is NULL. */
static omni_status add_entry(exporting *self, const om_tensor *tensor, const char *name,
                             const om_lora_module *module, omni_error **error)
{
    const om_tensor_names *names = self->headers->config.architecture->tensors;
    bool is_head = strcmp(name, "lm_head.weight") == 0;
    char *full = om_format("%s%s",
                           is_head                   ? ""
                           : names == &om_gpt2_names ? "transformer."
                                                     : "model.",
                           name);
    if (!full)
        return om_no_memory(error);
    self->items[self->count] = (om_read_item){tensor, tensor->type->weight_type};
    entry *own = &self->entries[self->count++];
    own->offset = om_safetensors_add(&self->header, full, tensor->type, tensor->shape, tensor->rank);
    om_free(full);
    if (!module)
        return OMNI_OK;
    *own = (entry){own->offset, module->rank, module->b, module->a, names->transposed && !is_head};
    if (!own->transposed)
        return OMNI_OK;
    own->left = om_alloc(module->columns, module->rank * sizeof(float));
    own->right = om_alloc(module->rows, module->rank * sizeof(float));
    if (!own->left || !own->right)
        return om_no_memory(error);
    om_floats_transpose(OMNI_F32, module->a, module->rank, module->columns, own->left, module->rank);
    om_floats_transpose(OMNI_F32, module->b, module->rows, module->rank, own->right, module->rows);
    return OMNI_OK;
}

/* The embedding may have been saved under the name of the head that it is tied to. */
static omni_status add_embedding(exporting *self, const om_tensor *tensor, omni_error **error)
{
    const om_headers *headers = self->headers;
    om_found found = om_names_find(headers->config.architecture->tensors, &headers->plan.checkpoint,
                                   (om_wanted){.role = OM_ROLE_EMBEDDING});
    char name[OM_NAME_SIZE + sizeof ".weight"];
    snprintf(name, sizeof name, "%s.weight", found.module);
    OM_TRY(add_entry(self, tensor, name, NULL, error));
    const om_lora_module *head = om_export_change(self->lora, headers->description.embedding);
    return head ? add_entry(self, tensor, "lm_head.weight", head, error) : OMNI_OK;
}

static omni_status add_source(exporting *self, const om_source *source, omni_error **error)
{
    const om_tensor *tensor = source->tensor;
    bool *listed = &self->listed[tensor - self->headers->plan.checkpoint.tensors];
    if (*listed)
        return OMNI_OK;
    *listed = true;
    int32_t weight = (int32_t)source->weight;
    return weight == self->headers->description.embedding
               ? add_embedding(self, tensor, error)
               : add_entry(self, tensor, om_names_strip(tensor->name),
                           om_export_change(self->lora, weight), error);
}

static omni_status run(exporting *self, const omni_options *options, omni_error **error)
{
    const om_plan *plan = &self->headers->plan;
    if (!self->items || !self->entries || !self->listed)
        return om_no_memory(error);
    /* Wider types go first, so that every tensor is aligned. */
    for (size_t size = sizeof(float); size >= sizeof(uint16_t); size /= 2)
        for (size_t i = 0; i < plan->count; i++)
            if (plan->sources[i].tensor->type->bytes == size)
                OM_TRY(add_source(self, &plan->sources[i], error));
    OM_TRY(om_safetensors_start(&self->header, self->file, error));
    return om_read_tensors(&plan->checkpoint, self->items, self->count, take_rows, self, options,
                           error);
}

omni_status om_export_weights(const om_headers *headers, const om_lora *lora, const om_file *file,
                              const omni_options *options, omni_error **error)
{
    size_t most = headers->plan.checkpoint.count + 1;
    exporting self = {
        .headers = headers,
        .lora = lora,
        .file = file,
        .items = om_alloc(most, sizeof(om_read_item)),
        .entries = om_alloc(most, sizeof(entry)),
        .listed = om_alloc(most, sizeof(bool)),
    };
    omni_status status = run(&self, options, error);
    for (size_t i = 0; i < self.count; i++)
        if (self.entries[i].transposed) {
            om_free(self.entries[i].left);
            om_free(self.entries[i].right);
        }
    om_bytes_free(&self.header.text);
    om_free(self.items);
    om_free(self.entries);
    om_free(self.listed);
    return status;
}

#include "model/lora.h"

#include "model/names.h"
#include "model/peft.h"
#include "model/reading.h"
#include "text/affix.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static const char config_name[] = "adapter_config.json";
static const char *const weight_names[] = {"adapter_model.safetensors", "adapter_model.bin"};

/* What follows a module's name. A PEFT state dict that was saved by hand names its adapter too. */
static const struct {
    const char *a, *b;
} spellings[] = {
    {".lora_A.weight", ".lora_B.weight"},
    {".lora_A.default.weight", ".lora_B.default.weight"},
    {".lora.A.weight", ".lora.B.weight"},
};
/* With an adapter on the head, PEFT also saves the head's frozen weights. */
static const char frozen_head[] = "lm_head.base_layer.weight";
static const char peft_prefix[] = "base_model.model.";
/* What training puts around a model, in any order. */
static const char *const wrappers[] = {peft_prefix, "module.", "_orig_mod."};

typedef struct {
    const om_description *model;
    om_lora *lora;
    char *folder;
    json_object *config; /* or NULL */
    om_peft peft;
    om_checkpoint checkpoint;
    om_read_item *items; /* A and B of each module */
    float *scales;       /* by module */
} loading;

static const char *unwrapped(const char *name)
{
    for (size_t i = 0; i < OM_COUNT(wrappers);)
        i = om_take_start(&name, wrappers[i]) ? 0 : i + 1;
    return om_names_strip(name);
}

static omni_status open_files(loading *self, const char *path, omni_error **error)
{
    const char *name = om_is_folder(path) ? NULL : basename(path);
    self->folder = om_folder_of(path);
    if (!self->folder)
        return om_no_memory(error);
    if (name && strcmp(name, config_name) != 0)
        return om_checkpoint_open(self->folder, name, &self->checkpoint, error);
    for (size_t i = 0; i < OM_COUNT(weight_names); i++) {
        char *file = om_format("%s/%s", self->folder, weight_names[i]);
        if (!file)
            return om_no_memory(error);
        bool exists = om_path_exists(file);
        om_free(file);
        if (exists)
            return om_checkpoint_open(self->folder, weight_names[i], &self->checkpoint, error);
    }
    return om_fail(error, OMNI_ERROR_IO, "%s: no adapter: neither %s nor %s", self->folder,
                   weight_names[0], weight_names[1]);
}

static omni_status in_config(const loading *self, omni_status status, omni_error **error)
{
    if (status)
        om_error_prefix(error, "%s/%s", self->folder, config_name);
    return status;
}

/* omni's own files have no config, and may lie beside another adapter's. */
static omni_status read_config(loading *self, omni_error **error)
{
    const char *name = basename(self->checkpoint.files->path);
    bool peft = om_take_start(&name, "adapter_model.");
    for (size_t i = 0; i < self->checkpoint.count; i++)
        peft |= strstr(self->checkpoint.tensors[i].name, ".lora_") != NULL;
    if (!peft)
        return OMNI_OK;
    OM_TRY(om_json_read(self->folder, config_name, true, &self->config, error));
    return in_config(self, om_peft_read(self->config, &self->peft, error), error);
}

static omni_status refuse(const loading *self, omni_status status, const om_tensor *tensor,
                          const char *why, omni_error **error)
{
    return om_fail(error, status, "%s: tensor %.200s %s", self->checkpoint.files[tensor->file].path,
                   tensor->name, why);
}

/* Marks the weights that the module is made of, and finds its size. */
static omni_status claim_weights(loading *self, const char *name, const om_tensor *a,
                                 om_lora_module *module, omni_error **error)
{
    const om_description *model = self->model;
    bool is_head = strcmp(name, "lm_head") == 0;
    for (int32_t i = 0; i < (int32_t)model->weight_count; i++) {
        const om_origin *origin = &model->origins[i];
        bool is_table = i == model->embedding || i == model->position_embedding;
        if (is_head ? i != model->head.weight
                    : is_table || !origin->module || strcmp(origin->module, name) != 0)
            continue;
        if (self->lora->by_weight[i] != OMNI_NONE)
            return refuse(self, OMNI_ERROR_FORMAT, a, "is a second adapter for its module", error);
        self->lora->by_weight[i] = (int32_t)self->lora->count;
        module->rows += model->weights[i].rows;
        module->columns = model->weights[i].columns;
    }
    if (module->rows)
        return OMNI_OK;
    if (strstr(name, ".experts."))
        return refuse(self, OMNI_ERROR_UNSUPPORTED, a, "adapts an expert, which is not implemented",
                      error);
    return refuse(self, OMNI_ERROR_FORMAT, a, "adapts a module that this model does not have", error);
}

static omni_status add_module(loading *self, const char *name, const om_tensor *a, const om_tensor *b,
                              omni_error **error)
{
    om_lora *lora = self->lora;
    om_lora_module *module = &lora->modules[lora->count];
    OM_TRY(claim_weights(self, unwrapped(name), a, module, error));
    const char *path = self->checkpoint.files->path;
    if (a->rank != 2 || b->rank != 2 || !a->shape[0] || a->shape[0] != b->shape[1] ||
        a->shape[1] != module->columns || b->shape[0] != module->rows)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "%s: made for another model: %.200s has A [%" PRIu64 ", %" PRIu64
                       "] and B [%" PRIu64 ", %" PRIu64 "], for a matrix of [%u, %u]",
                       path, name, a->shape[0], a->shape[1], b->shape[0], b->shape[1], module->rows,
                       module->columns);
    if (a->shape[0] > OMNI_MAX_ADAPTER_RANK)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s: the rank of %.200s is past the limit of %d",
                       path, name, OMNI_MAX_ADAPTER_RANK);
    module->rank = a->shape[0];
    size_t index = lora->count++;
    self->items[2 * index] = (om_read_item){a, OMNI_F32};
    self->items[2 * index + 1] = (om_read_item){b, OMNI_F32};
    module->a = om_alloc(module->rank, module->columns * sizeof(float));
    module->b = om_alloc(module->rank, module->rows * sizeof(float));
    if (!module->a || !module->b)
        return om_no_memory(error);
    float *scale = &self->scales[index];
    *scale = 1;
    om_take_start(&name, peft_prefix);
    return self->config
               ? in_config(self, om_peft_scale(&self->peft, name, module->rank, scale, error), error)
               : OMNI_OK;
}

/* A module is added at its A. `own` ends this tensor's name, and `other` its partner's. */
static omni_status add_half(loading *self, const om_tensor *tensor, const char *own,
                            const char *other, bool is_a, omni_error **error)
{
    int length = (int)(strlen(tensor->name) - strlen(own));
    char *name = om_format("%.*s%s", length, tensor->name, other);
    if (!name)
        return om_no_memory(error);
    const om_tensor *partner = om_checkpoint_find(&self->checkpoint, name);
    name[length] = 0;
    omni_status status = OMNI_OK;
    if (!partner)
        status = refuse(self, OMNI_ERROR_FORMAT, tensor, is_a ? "has no B" : "has no A", error);
    else if (is_a)
        status = add_module(self, name, tensor, partner, error);
    om_free(name);
    return status;
}

static omni_status add_tensor(loading *self, const om_tensor *tensor, omni_error **error)
{
    for (size_t i = 0; i < OM_COUNT(spellings); i++) {
        if (om_ends_with(tensor->name, spellings[i].a))
            return add_half(self, tensor, spellings[i].a, spellings[i].b, true, error);
        if (om_ends_with(tensor->name, spellings[i].b))
            return add_half(self, tensor, spellings[i].b, spellings[i].a, false, error);
    }
    if (strcmp(unwrapped(tensor->name), frozen_head) == 0)
        return OMNI_OK;
    return refuse(self, OMNI_ERROR_UNSUPPORTED, tensor,
                  "is not the A or B of a linear layer's LoRA, and nothing else is implemented",
                  error);
}

static omni_status take_rows(void *user, size_t item, size_t first, size_t rows, const void *data,
                             omni_error **error)
{
    const loading *self = user;
    const om_lora_module *module = &self->lora->modules[item / 2];
    size_t columns = item % 2 ? module->rank : module->columns;
    float *out = (item % 2 ? module->b : module->a) + first * columns;
    float scale = item % 2 ? self->scales[item / 2] : 1;
    int faults = 0;
    for (size_t i = 0; i < rows * columns; i++) {
        out[i] = ((const float *)data)[i] * scale;
        faults |= !isfinite(out[i]);
    }
    return faults ? refuse(self, OMNI_ERROR_NUMERIC, self->items[item].tensor,
                           "overflows when it is scaled", error)
                  : OMNI_OK;
}

static omni_status load(loading *self, const char *path, const omni_options *options,
                        omni_error **error)
{
    OM_TRY(open_files(self, path, error));
    OM_TRY(read_config(self, error));
    om_lora *lora = self->lora;
    size_t most = self->model->weight_count + 1;
    lora->modules = om_alloc(most, sizeof *lora->modules);
    lora->by_weight = om_alloc(most, sizeof *lora->by_weight);
    self->items = om_alloc(2 * most, sizeof *self->items);
    self->scales = om_alloc(most, sizeof *self->scales);
    if (!lora->modules || !lora->by_weight || !self->items || !self->scales)
        return om_no_memory(error);
    for (size_t i = 0; i < most; i++)
        lora->by_weight[i] = OMNI_NONE;
    for (size_t i = 0; i < self->checkpoint.count; i++)
        OM_TRY(add_tensor(self, &self->checkpoint.tensors[i], error));
    if (!lora->count)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: it adapts nothing", path);
    return om_read_tensors(&self->checkpoint, self->items, 2 * lora->count, take_rows, self, options,
                           error);
}

omni_status om_lora_read(const char *path, const om_description *model, const omni_options *options,
                         om_lora *lora, omni_error **error)
{
    loading self = {.model = model, .lora = lora};
    omni_status status = load(&self, path, options, error);
    om_free(self.folder);
    json_object_put(self.config);
    om_peft_free(&self.peft);
    om_checkpoint_close(&self.checkpoint);
    om_free(self.items);
    om_free(self.scales);
    return status;
}

void om_lora_free(om_lora *lora)
{
    for (size_t i = 0; i < lora->count; i++) {
        om_free(lora->modules[i].a);
        om_free(lora->modules[i].b);
    }
    om_free(lora->modules);
    om_free(lora->by_weight);
    *lora = (om_lora){0};
}

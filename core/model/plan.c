#include "model/plan.h"

#include "quant/quantise.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { NAME_SIZE = 160 };

typedef enum { ONE, HIDDEN, VOCAB, CONTEXT, QUERIES, KEYS, HEAD, FFN, DIMENSION_COUNT } dimension;
/* What quantising does to a weight. The vocabulary's matrices suffer most from few bits. */
typedef enum { VECTOR, EXACT, SENSITIVE, ORDINARY } weight_class;

static const struct {
    dimension rows, columns;
    weight_class class;
    om_setting present, biased;
} roles[OM_ROLE_COUNT] = {
    [OM_ROLE_EMBEDDING] = {VOCAB, HIDDEN, SENSITIVE, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_POSITIONS] = {CONTEXT, HIDDEN, EXACT, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_FINAL_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_LAYER_NORM},
    [OM_ROLE_HEAD] = {VOCAB, HIDDEN, SENSITIVE, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_ATTENTION_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_LAYER_NORM},
    [OM_ROLE_Q] = {QUERIES, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_QKV_BIAS},
    [OM_ROLE_K] = {KEYS, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_QKV_BIAS},
    [OM_ROLE_V] = {KEYS, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_QKV_BIAS},
    [OM_ROLE_O] = {HIDDEN, QUERIES, ORDINARY, OM_SET_ALWAYS, OM_SET_O_BIAS},
    [OM_ROLE_Q_NORM] = {HEAD, ONE, VECTOR, OM_SET_QK_NORM, OM_SET_END},
    [OM_ROLE_K_NORM] = {HEAD, ONE, VECTOR, OM_SET_QK_NORM, OM_SET_END},
    [OM_ROLE_FFN_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_LAYER_NORM},
    [OM_ROLE_GATE] = {FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
    [OM_ROLE_UP] = {FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
    [OM_ROLE_DOWN] = {HIDDEN, FFN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
};

typedef struct {
    om_plan *plan;
    om_description *model;
    size_t weight_capacity;
    const double *settings;
    const om_tensor_names *names;
    uint32_t sizes[DIMENSION_COUNT];
    uint32_t bits[ORDINARY + 1]; /* by class; 0 keeps the file's precision */
    bool *used;                  /* by tensor */
    uint32_t layer;
    omni_error **error;
} planner;

void om_plan_sizes(const om_config *config, om_description *model)
{
    const double *values = config->values;
    model->vocab_size = (uint32_t)values[OM_SET_VOCAB];
    model->hidden_size = (uint32_t)values[OM_SET_HIDDEN];
    model->heads = (uint32_t)values[OM_SET_HEADS];
    model->kv_heads = (uint32_t)values[OM_SET_KV_HEADS];
    model->head_size = (uint32_t)values[OM_SET_HEAD_SIZE];
    model->context = (uint32_t)values[OM_SET_CONTEXT];
    model->layer_count = (uint32_t)values[OM_SET_LAYERS];
    model->centred_norms = values[OM_SET_LAYER_NORM] != 0;
    model->epsilon = (float)values[OM_SET_EPSILON];
    model->embedding_scale = model->input_scale = model->residual_scale = model->logit_scale = 1;
    model->activation = (uint32_t)values[OM_SET_ACTIVATION];
    model->attention_scale = values[OM_SET_SCALE_ATTENTION] ? (float)(1 / sqrt(model->head_size)) : 1;
}

static void spell(const planner *p, const char *prefix, om_role role, const char *suffix, char *name)
{
    if (role < OM_ROLE_ATTENTION_NORM)
        snprintf(name, NAME_SIZE, "%s%s.%s", prefix, p->names->roles[role], suffix);
    else
        snprintf(name, NAME_SIZE, "%s%s%u.%s.%s", prefix, p->names->layers, p->layer,
                 p->names->roles[role], suffix);
}

static const om_tensor *find(const planner *p, om_role role, const char *suffix)
{
    const om_tensor *tensor = NULL;
    for (const char *const *prefix = om_name_prefixes; *prefix && !tensor; prefix++) {
        char name[NAME_SIZE];
        spell(p, *prefix, role, suffix, name);
        tensor = om_checkpoint_find(&p->plan->checkpoint, name);
    }
    return tensor;
}

static const om_file *file_of(const planner *p, const om_tensor *tensor)
{
    return &p->plan->checkpoint.files[tensor->file];
}

static void spell_shape(const uint64_t *shape, size_t rank, char *text)
{
    *text = 0;
    for (size_t i = 0; i < OM_MIN(rank, OM_MAX_RANK); i++)
        text += sprintf(text, "%s%" PRIu64, i ? ", " : "", shape[i]);
}

static omni_status check_tensor(const planner *p, const om_tensor *tensor, const uint64_t *shape,
                                size_t rank)
{
    const char *path = file_of(p, tensor)->path;
    if (tensor->type->weight_type == OMNI_NONE)
        return om_fail(p->error, OMNI_ERROR_UNSUPPORTED,
                       "%s: tensor %s: the type %s is not supported", path, tensor->name,
                       tensor->type->name);
    if (tensor->rank == rank && memcmp(tensor->shape, shape, rank * sizeof *shape) == 0)
        return OMNI_OK;
    char found[NAME_SIZE], wanted[NAME_SIZE];
    spell_shape(tensor->shape, tensor->rank, found);
    spell_shape(shape, rank, wanted);
    return om_fail(p->error, OMNI_ERROR_FORMAT,
                   "%s: tensor %s has the shape [%s], but config.json gives [%s]", path, tensor->name,
                   found, wanted);
}

/* The rows of the tensor that holds `role`, and which of them is the role's first. */
static uint64_t fused_rows(const planner *p, om_role role, uint64_t *first)
{
    uint64_t rows = 0;
    for (om_role other = 0; other < OM_ROLE_COUNT; other++) {
        const char *name = p->names->roles[other];
        if (other == role)
            *first = rows;
        if (other == role || (name && strcmp(name, p->names->roles[role]) == 0))
            rows += p->sizes[roles[other].rows];
    }
    return rows;
}

static omni_status add_weight(planner *p, om_role role, bool is_bias, const om_tensor *tensor,
                              int32_t *index)
{
    om_description *model = p->model;
    om_plan *plan = p->plan;
    if (!tensor) {
        char name[NAME_SIZE];
        spell(p, "", role, is_bias ? "bias" : "weight", name);
        return om_fail(p->error, OMNI_ERROR_FORMAT, "%s%s: no tensor %s, which config.json calls for",
                       plan->checkpoint.files[0].path,
                       plan->checkpoint.file_count > 1 ? " and the other shards" : "", name);
    }
    weight_class class = is_bias ? VECTOR : roles[role].class;
    uint32_t rows = p->sizes[roles[role].rows], columns = p->sizes[roles[role].columns];
    size_t out = class == ORDINARY && p->names->transposed; /* the dimension of the outputs */
    uint64_t shape[2], first = 0;
    shape[out] = fused_rows(p, role, &first);
    shape[!out] = columns;
    OM_TRY(check_tensor(p, tensor, shape, class == VECTOR ? 1 : 2));

    om_source source = {.weight = model->weight_count,
                        .tensor = tensor,
                        .offset = tensor->offset + first * tensor->strides[out] * tensor->type->bytes,
                        .row_stride = class == VECTOR ? rows : tensor->strides[out],
                        .column_stride = tensor->strides[class == VECTOR ? 0 : !out]};
    omni_weight_desc weight = {1, rows, columns, false, {.type = tensor->type->weight_type}};
    if (class == VECTOR)
        weight = (omni_weight_desc){1, 1, rows, true, {.type = OMNI_F32}};
    else if (p->bits[class])
        weight.format = om_quant_format(p->bits[class]);
    if (!om_reserve(&plan->sources, &plan->capacity, plan->count + 1, sizeof source) ||
        !om_reserve(&model->weights, &p->weight_capacity, model->weight_count + 1, sizeof weight))
        return om_no_memory(p->error);
    plan->sources[plan->count++] = source;
    *index = (int32_t)model->weight_count;
    model->weights[model->weight_count++] = weight;
    p->used[tensor - plan->checkpoint.tensors] = true;
    return OMNI_OK;
}

static omni_status add_affine(planner *p, om_role role, om_affine *affine)
{
    *affine = (om_affine){OMNI_NONE, OMNI_NONE};
    if (!p->names->roles[role] || !p->settings[roles[role].present])
        return OMNI_OK;
    OM_TRY(add_weight(p, role, false, find(p, role, "weight"), &affine->weight));
    if (p->settings[roles[role].biased])
        OM_TRY(add_weight(p, role, true, find(p, role, "bias"), &affine->bias));
    return OMNI_OK;
}

static omni_status add_layer(planner *p, om_layer *layer)
{
    om_affine *slots[OM_ROLE_COUNT] = {
        [OM_ROLE_ATTENTION_NORM] = &layer->attention_norm,
        [OM_ROLE_Q] = &layer->q,
        [OM_ROLE_K] = &layer->k,
        [OM_ROLE_V] = &layer->v,
        [OM_ROLE_O] = &layer->o,
        [OM_ROLE_Q_NORM] = &layer->q_norm,
        [OM_ROLE_K_NORM] = &layer->k_norm,
        [OM_ROLE_FFN_NORM] = &layer->ffn_norm,
        [OM_ROLE_GATE] = &layer->ffn.gate,
        [OM_ROLE_UP] = &layer->ffn.up,
        [OM_ROLE_DOWN] = &layer->ffn.down,
    };
    layer->attention_post_norm = layer->ffn_post_norm = layer->router =
        (om_affine){OMNI_NONE, OMNI_NONE};
    layer->rope = p->model->rope_count ? 0 : OMNI_NONE;
    for (om_role role = OM_ROLE_ATTENTION_NORM; role < OM_ROLE_COUNT; role++)
        OM_TRY(add_affine(p, role, slots[role]));
    return OMNI_OK;
}

/* A config may call two matrices tied that were trained apart, and transformers then keeps both.
 * Such matrices differ throughout, so samples tell them from copies without reading either whole. */
static omni_status are_copies(const planner *p, const om_tensor *a, const om_tensor *b, bool *copies)
{
    enum { SAMPLES = 16, SAMPLE_BYTES = 1024 };
    *copies = a->type == b->type && a->bytes == b->bytes;
    size_t bytes = OM_MIN(a->bytes, SAMPLE_BYTES);
    for (uint64_t i = 0; *copies && i < SAMPLES; i++) {
        char left[SAMPLE_BYTES], right[SAMPLE_BYTES];
        uint64_t at = (a->bytes - bytes) * i / (SAMPLES - 1);
        OM_TRY(om_file_read(file_of(p, a), a->offset + at, left, bytes, p->error));
        OM_TRY(om_file_read(file_of(p, b), b->offset + at, right, bytes, p->error));
        *copies = memcmp(left, right, bytes) == 0;
    }
    return OMNI_OK;
}

static omni_status add_vocabulary(planner *p)
{
    om_description *model = p->model;
    const om_tensor *embedding = find(p, OM_ROLE_EMBEDDING, "weight");
    const om_tensor *head = find(p, OM_ROLE_HEAD, "weight");
    bool tied = p->settings[OM_SET_TIED] != 0;
    if (tied && embedding && head)
        OM_TRY(are_copies(p, embedding, head, &tied));
    OM_TRY(add_weight(p, OM_ROLE_EMBEDDING, false, tied && !embedding ? head : embedding,
                      &model->embedding));
    model->head = (om_affine){model->embedding, OMNI_NONE};
    return tied ? OMNI_OK : add_affine(p, OM_ROLE_HEAD, &model->head);
}

static bool is_weight(const planner *p, const char *name)
{
    for (const char *const *pattern = om_buffer_names; *pattern; pattern++)
        if (fnmatch(*pattern, name, 0) == 0)
            return false;
    for (const char *const *prefix = om_name_prefixes; *prefix; prefix++) {
        char pattern[NAME_SIZE];
        snprintf(pattern, sizeof pattern, "%s%s*", *prefix, p->names->layers);
        bool found = fnmatch(pattern, name, 0) == 0;
        for (om_role role = 0; !found && role < OM_ROLE_ATTENTION_NORM; role++)
            if (p->names->roles[role]) {
                spell(p, *prefix, role, "bias", pattern);
                found = strcmp(pattern, name) == 0;
            }
        if (found)
            return true;
    }
    return false;
}

/* A layer or a bias that the config leaves out means that the two describe different models. Other
 * tensors, such as a value head, are no part of the language model. */
static omni_status check_unused(const planner *p)
{
    const om_checkpoint *checkpoint = &p->plan->checkpoint;
    for (size_t i = 0; i < checkpoint->count; i++) {
        const om_tensor *tensor = &checkpoint->tensors[i];
        if (!p->used[i] && is_weight(p, tensor->name))
            return om_fail(p->error, OMNI_ERROR_FORMAT,
                           "%s: tensor %.200s has no place in the model that config.json describes",
                           file_of(p, tensor)->path, tensor->name);
    }
    return OMNI_OK;
}

static omni_status add_all(planner *p)
{
    om_description *model = p->model;
    om_affine positions;
    OM_TRY(add_vocabulary(p));
    OM_TRY(add_affine(p, OM_ROLE_POSITIONS, &positions));
    model->position_embedding = positions.weight;
    for (; p->layer < model->layer_count; p->layer++)
        OM_TRY(add_layer(p, &model->layers[p->layer]));
    OM_TRY(add_affine(p, OM_ROLE_FINAL_NORM, &model->final_norm));
    return check_unused(p);
}

omni_status om_plan_weights(om_plan *plan, const om_config *config, const char *precision,
                            om_description *model, omni_error **error)
{
    uint32_t bits = strcmp(precision, "q8") == 0 ? 8 : strcmp(precision, "q4") == 0 ? 4 : 0;
    planner p = {
        .plan = plan,
        .model = model,
        .settings = config->values,
        .names = config->architecture->tensors,
        .sizes = {[ONE] = 1,
                  [HIDDEN] = model->hidden_size,
                  [VOCAB] = model->vocab_size,
                  [CONTEXT] = model->context,
                  [QUERIES] = model->heads * model->head_size,
                  [KEYS] = model->kv_heads * model->head_size,
                  [HEAD] = model->head_size,
                  [FFN] = (uint32_t)config->values[OM_SET_FFN]},
        .bits = {[SENSITIVE] = bits ? OM_MAX(bits, 6) : 0, [ORDINARY] = bits},
        .used = om_alloc(plan->checkpoint.count, sizeof(bool)),
        .error = error,
    };
    model->layers = om_alloc(model->layer_count, sizeof *model->layers);
    omni_status status = p.used && model->layers ? add_all(&p) : om_no_memory(error);
    om_free(p.used);
    return status;
}

void om_plan_free(om_plan *plan)
{
    om_checkpoint_close(&plan->checkpoint);
    om_free(plan->sources);
}

void om_description_free(om_description *model)
{
    for (uint32_t i = 0; i < model->rope_count; i++)
        om_free(model->ropes[i].frequencies);
    om_free(model->layers);
    om_free(model->weights);
}

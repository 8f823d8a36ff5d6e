#include "model/plan.h"

#include "quant/quantise.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef enum {
    ONE,
    HIDDEN,
    VOCAB,
    CONTEXT,
    QUERIES,
    KEYS,
    HEAD,
    FFN,
    SHARED_FFN,
    EXPERT_FFN,
    EXPERTS,
    DIMENSION_COUNT
} dimension;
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
    [OM_ROLE_ATTENTION_POST_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_FFN_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_LAYER_NORM},
    [OM_ROLE_FFN_POST_NORM] = {HIDDEN, ONE, VECTOR, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_ROUTER] = {EXPERTS, HIDDEN, EXACT, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_GATE] = {FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
    [OM_ROLE_UP] = {FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
    [OM_ROLE_DOWN] = {HIDDEN, FFN, ORDINARY, OM_SET_ALWAYS, OM_SET_FFN_BIAS},
    [OM_ROLE_SHARED_GATE] = {SHARED_FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_SHARED_UP] = {SHARED_FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_SHARED_DOWN] = {HIDDEN, SHARED_FFN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_EXPERT_GATE] = {EXPERT_FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_EXPERT_UP] = {EXPERT_FFN, HIDDEN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
    [OM_ROLE_EXPERT_DOWN] = {HIDDEN, EXPERT_FFN, ORDINARY, OM_SET_ALWAYS, OM_SET_END},
};

static const om_affine absent = {OMNI_NONE, OMNI_NONE};

typedef struct {
    om_plan *plan;
    om_description *model;
    size_t weight_capacity, origin_capacity;
    const om_config *config;
    const om_tensor_names *names;
    uint32_t sizes[DIMENSION_COUNT];
    uint32_t bits[ORDINARY + 1]; /* by class; 0 keeps the file's precision */
    bool *used;                  /* by tensor */
    omni_error **error;
} planner;

static om_found find(const planner *p, om_wanted wanted)
{
    return om_names_find(p->names, &p->plan->checkpoint, wanted);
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
    char found[OM_NAME_SIZE], wanted[OM_NAME_SIZE];
    spell_shape(tensor->shape, tensor->rank, found);
    spell_shape(shape, rank, wanted);
    return om_fail(p->error, OMNI_ERROR_FORMAT,
                   "%s: tensor %s has the shape [%s], but the config gives [%s]", path, tensor->name,
                   found, wanted);
}

/* The rows of the tensor that holds `role`, and which of them is the role's first. */
static uint32_t fused_rows(const planner *p, const om_tensor_names *table, om_role role,
                           uint32_t *first)
{
    const char *name = table->roles[role];
    uint32_t rows = 0;
    for (om_role other = 0; other < OM_ROLE_COUNT; other++) {
        if (other == role)
            *first = rows;
        if (name && table->roles[other] && strcmp(table->roles[other], name) == 0)
            rows += p->sizes[roles[other].rows];
    }
    return rows;
}

static weight_class class_of(om_wanted wanted)
{
    return wanted.is_bias ? VECTOR : roles[wanted.role].class;
}

/* Adds the source of one matrix of the next weight, and says where that lies in its module. */
static omni_status add_source(planner *p, om_wanted wanted, const om_found *found, om_origin *origin)
{
    om_plan *plan = p->plan;
    const om_tensor *tensor = found->tensor;
    if (!tensor)
        return om_fail(p->error, OMNI_ERROR_FORMAT,
                       "%s%s: no tensor %s.%s, which the config calls for",
                       plan->checkpoint.files[0].path,
                       plan->checkpoint.file_count > 1 ? " and the other shards" : "", found->module,
                       wanted.is_bias ? "bias" : "weight");
    om_role role = wanted.role;
    bool is_vector = class_of(wanted) == VECTOR, is_expert = role >= OM_ROLE_EXPERT_GATE;
    /* The dimensions of the outputs and of the inputs, which come after that of a stack. */
    size_t stacked = is_expert && !strchr(found->table->roles[role], '#');
    bool transposed = class_of(wanted) == ORDINARY && p->names->transposed;
    size_t out = stacked + transposed, in = stacked + !transposed;
    uint64_t shape[3] = {p->sizes[EXPERTS]};
    shape[out] = origin->rows = fused_rows(p, found->table, role, &origin->first_row);
    shape[in] = p->sizes[roles[role].columns];
    OM_TRY(check_tensor(p, tensor, shape, is_vector ? 1 : stacked + 2));

    const uint64_t *strides = tensor->strides;
    if (is_vector ? tensor->type->blocks != NULL : strides[out] != 1 && strides[in] != 1)
        return om_fail(p->error, OMNI_ERROR_UNSUPPORTED, "%s: tensor %s: its layout is not supported",
                       file_of(p, tensor)->path, tensor->name);
    uint64_t first = stacked * wanted.expert * strides[0] + origin->first_row * strides[out];
    om_source source = {
        .weight = p->model->weight_count,
        .matrix = is_expert ? wanted.expert : 0,
        .tensor = tensor,
        .offset = tensor->offset + om_element_bytes(tensor->type, first),
        .row_stride = is_vector ? p->sizes[roles[role].rows] : strides[out],
        .column_stride = strides[is_vector ? 0 : in],
    };
    if (is_vector && !wanted.is_bias && !plan->checkpoint.config)
        source.addend = (float)p->config->values[OM_SET_NORM_ADDEND];
    if (!om_reserve(&plan->sources, &plan->capacity, plan->count + 1, sizeof source))
        return om_no_memory(p->error);
    plan->sources[plan->count++] = source;
    p->used[tensor - plan->checkpoint.tensors] = true;
    return OMNI_OK;
}

static omni_status add_other_experts(planner *p, om_wanted wanted, const om_tensor *first)
{
    for (wanted.expert = 1; wanted.expert < p->sizes[EXPERTS]; wanted.expert++) {
        om_found found = find(p, wanted);
        OM_TRY(add_source(p, wanted, &found, &(om_origin){0}));
        if (strcmp(found.tensor->type->name, first->type->name) != 0)
            return om_fail(p->error, OMNI_ERROR_UNSUPPORTED, "%s: tensor %s is %s, and %s is %s",
                           file_of(p, found.tensor)->path, found.tensor->name,
                           found.tensor->type->name, first->name, first->type->name);
    }
    return OMNI_OK;
}

static omni_status add_weight(planner *p, om_wanted wanted, int32_t *index)
{
    om_description *model = p->model;
    om_found found = find(p, wanted);
    om_origin origin = {0};
    OM_TRY(add_source(p, wanted, &found, &origin));
    weight_class class = class_of(wanted);
    omni_weight_desc weight = {1, p->sizes[roles[wanted.role].rows],
                               p->sizes[roles[wanted.role].columns], false,
                               om_element_format(found.tensor->type)};
    if (class == VECTOR)
        weight = (omni_weight_desc){1, 1, weight.rows, true, {.type = OMNI_F32}};
    else if (p->bits[class] && weight.format.type != OMNI_CODES)
        weight.format = om_quant_format(p->bits[class]);
    bool is_stack = wanted.role >= OM_ROLE_EXPERT_GATE;
    if (is_stack) {
        weight.stack = p->sizes[EXPERTS];
        OM_TRY(add_other_experts(p, wanted, found.tensor));
    }
    size_t count = model->weight_count + 1;
    if (!om_reserve(&model->weights, &p->weight_capacity, count, sizeof weight) ||
        !om_reserve(&model->origins, &p->origin_capacity, count, sizeof origin))
        return om_no_memory(p->error);
    if (class != VECTOR && !is_stack) {
        origin.module = om_format("%s", found.module);
        if (!origin.module)
            return om_no_memory(p->error);
    }
    *index = (int32_t)model->weight_count++;
    model->weights[*index] = weight;
    model->origins[*index] = origin;
    return OMNI_OK;
}

static omni_status add_affine(planner *p, om_wanted wanted, om_affine *affine)
{
    const double *settings = p->config->values;
    *affine = absent;
    if (!settings[roles[wanted.role].present] || !find(p, wanted).table)
        return OMNI_OK;
    OM_TRY(add_weight(p, wanted, &affine->weight));
    wanted.is_bias = true;
    return settings[roles[wanted.role].biased] ? add_weight(p, wanted, &affine->bias) : OMNI_OK;
}

/* `wanted` is its gate. */
static omni_status add_ffn(planner *p, om_wanted wanted, om_ffn *ffn)
{
    om_affine *parts[] = {&ffn->gate, &ffn->up, &ffn->down};
    for (size_t i = 0; i < OM_COUNT(parts); i++, wanted.role++)
        OM_TRY(add_affine(p, wanted, parts[i]));
    return OMNI_OK;
}

static omni_status add_layer(planner *p, uint32_t number, om_layer *layer)
{
    om_affine *slots[OM_ROLE_ROUTER] = {
        [OM_ROLE_ATTENTION_NORM] = &layer->attention_norm,
        [OM_ROLE_Q] = &layer->q,
        [OM_ROLE_K] = &layer->k,
        [OM_ROLE_V] = &layer->v,
        [OM_ROLE_O] = &layer->o,
        [OM_ROLE_Q_NORM] = &layer->q_norm,
        [OM_ROLE_K_NORM] = &layer->k_norm,
        [OM_ROLE_ATTENTION_POST_NORM] = &layer->attention_post_norm,
        [OM_ROLE_FFN_NORM] = &layer->ffn_norm,
        [OM_ROLE_FFN_POST_NORM] = &layer->ffn_post_norm,
    };
    for (om_role role = OM_ROLE_ATTENTION_NORM; role < OM_ROLE_ROUTER; role++)
        OM_TRY(add_affine(p, (om_wanted){role, .layer = number}, slots[role]));
    layer->router = absent;
    layer->ffn = layer->experts = (om_ffn){absent, absent, absent};
    if (!om_outline_routes(p->config, number))
        return add_ffn(p, (om_wanted){OM_ROLE_GATE, .layer = number}, &layer->ffn);

    OM_TRY(add_affine(p, (om_wanted){OM_ROLE_ROUTER, .layer = number}, &layer->router));
    OM_TRY(add_ffn(p, (om_wanted){OM_ROLE_EXPERT_GATE, .layer = number}, &layer->experts));
    const double *settings = p->config->values;
    uint32_t shared = settings[OM_SET_SHARED_WIDTH] ? 1 : (uint32_t)settings[OM_SET_SHARED_COUNT];
    for (uint32_t i = 0; i < shared; i++)
        OM_TRY(add_ffn(p, (om_wanted){OM_ROLE_SHARED_GATE, number, .expert = i},
                       i ? &layer->more_ffns[layer->more_ffn_count++] : &layer->ffn));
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
    const om_tensor *embedding = find(p, (om_wanted){.role = OM_ROLE_EMBEDDING}).tensor;
    const om_tensor *head = find(p, (om_wanted){.role = OM_ROLE_HEAD}).tensor;
    bool tied = p->config->values[OM_SET_TIED] != 0;
    if (tied && embedding && head)
        OM_TRY(are_copies(p, embedding, head, &tied));
    om_role role = tied && head && !embedding ? OM_ROLE_HEAD : OM_ROLE_EMBEDDING;
    OM_TRY(add_weight(p, (om_wanted){.role = role}, &model->embedding));
    model->head = (om_affine){model->embedding, OMNI_NONE};
    return tied ? OMNI_OK : add_affine(p, (om_wanted){.role = OM_ROLE_HEAD}, &model->head);
}

/* A layer or a bias that the config leaves out means that the two describe different models. Other
 * tensors, such as a value head, are no part of the language model. */
static omni_status check_unused(const planner *p)
{
    const om_checkpoint *checkpoint = &p->plan->checkpoint;
    for (size_t i = 0; i < checkpoint->count; i++) {
        const om_tensor *tensor = &checkpoint->tensors[i];
        if (!p->used[i] && om_names_claim(p->names, tensor->name))
            return om_fail(p->error, OMNI_ERROR_FORMAT,
                           "%s: tensor %.200s has no place in the model that the config describes",
                           file_of(p, tensor)->path, tensor->name);
    }
    return OMNI_OK;
}

static omni_status add_all(planner *p)
{
    om_description *model = p->model;
    om_affine positions;
    OM_TRY(add_vocabulary(p));
    OM_TRY(add_affine(p, (om_wanted){.role = OM_ROLE_POSITIONS}, &positions));
    model->position_embedding = positions.weight;
    for (uint32_t i = 0; i < model->layer_count; i++)
        OM_TRY(add_layer(p, i, &model->layers[i]));
    OM_TRY(add_affine(p, (om_wanted){.role = OM_ROLE_FINAL_NORM}, &model->final_norm));
    return check_unused(p);
}

omni_status om_plan_weights(om_plan *plan, const om_config *config, const char *precision,
                            om_description *model, omni_error **error)
{
    uint32_t bits = strcmp(precision, "q8") == 0 ? 8 : strcmp(precision, "q4") == 0 ? 4 : 0;
    uint32_t expert_ffn = (uint32_t)config->values[OM_SET_EXPERT_FFN];
    planner p = {
        .plan = plan,
        .model = model,
        .config = config,
        .names = config->architecture->tensors,
        .sizes = {[ONE] = 1,
                  [HIDDEN] = model->hidden_size,
                  [VOCAB] = model->vocab_size,
                  [CONTEXT] = model->context,
                  [QUERIES] = model->heads * model->head_size,
                  [KEYS] = model->kv_heads * model->head_size,
                  [HEAD] = model->head_size,
                  [FFN] = (uint32_t)config->values[OM_SET_FFN],
                  [SHARED_FFN] =
                      expert_ffn * OM_MAX((uint32_t)config->values[OM_SET_SHARED_WIDTH], 1),
                  [EXPERT_FFN] = expert_ffn,
                  [EXPERTS] = model->expert_count},
        .bits = {[SENSITIVE] = bits ? OM_MAX(bits, 6) : 0, [ORDINARY] = bits},
        .used = om_alloc(plan->checkpoint.count, sizeof(bool)),
        .error = error,
    };
    omni_status status = p.used ? add_all(&p) : om_no_memory(error);
    om_free(p.used);
    return status;
}

void om_plan_free(om_plan *plan)
{
    om_checkpoint_close(&plan->checkpoint);
    om_free(plan->sources);
}

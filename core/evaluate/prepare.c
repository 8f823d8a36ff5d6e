/* From an evaluation's options to its empty results. */
#include "api/options.h"
#include "api/tensors.h"
#include "evaluate/evaluation.h"

#include <string.h>

static const char *const output_names[OM_OUT_COUNT] = {
    "logits",      "hidden",     "hidden_states", "logprobs", "pooled_mean",
    "pooled_last", "attentions", "keys",          "values",   "aux_loss",
};

static omni_status per_token(const om_evaluation *e, const omni_options *options, om_option id,
                             const char *key, const int32_t **values, omni_error **error)
{
    size_t given;
    *values = om_option_list(options, id, &given);
    if (*values && given != e->batch * e->count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "option %s has %zu values for %zu tokens", key,
                       given, e->batch * e->count);
    return OMNI_OK;
}

static omni_status add_loss(om_evaluation *e, omni_tensors *results, omni_error **error)
{
    for (size_t i = 0; i < e->batch * e->count; i++) {
        if (i % e->count == 0 || e->labels[i] == OM_IGNORED_LABEL)
            continue;
        if ((uint32_t)e->labels[i] >= e->model->vocab_size)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "label %d at index %zu is outside the vocabulary of %u", e->labels[i], i,
                           e->model->vocab_size);
        e->loss_count++;
    }
    if (!e->loss_count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "option labels: no label after the first counts");
    return om_tensors_add(results, "loss", OM_SHAPE(1), &e->loss, error);
}

static omni_status choose_kept(om_evaluation *e, const omni_options *options, omni_error **error)
{
    size_t last = om_option_int(options, OM_OPT_KEEP);
    const int32_t *list = om_option_list(options, OM_OPT_KEEP_AT, &e->kept_count);
    if (list && last)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "give option keep or keep_at, not both");
    if (!list)
        e->kept_count = last ? OM_MIN(last, e->count) : e->count;
    e->kept = om_alloc(e->count + e->kept_count, sizeof *e->kept);
    if (!e->kept)
        return om_no_memory(error);
    e->kept_again = e->kept + e->count;
    memset(e->kept, OMNI_NONE, e->count * sizeof *e->kept);
    for (size_t row = 0; row < e->kept_count; row++) {
        size_t t =
            !list ? e->count - e->kept_count + row : list[row] + (list[row] < 0 ? e->count : 0);
        if (list && t >= e->count)
            return om_fail(error, OMNI_ERROR_ARGUMENT, "option keep_at: %d is outside %zu tokens",
                           list[row], e->count);
        e->kept_again[row] = e->kept[t];
        e->kept[t] = (int32_t)row;
    }
    return OMNI_OK;
}

static omni_status add_output(om_evaluation *e, om_output which, omni_tensors *results,
                              omni_error **error)
{
    const om_description *model = e->model;
    int64_t batch = (int64_t)e->batch, count = (int64_t)e->count, slots = (int64_t)e->slots;
    const int64_t *pooled = OM_SHAPE(batch, model->hidden_size);
    const int64_t *stored =
        OM_SHAPE(batch, model->layer_count, model->kv_heads, slots, model->head_size);
    const int64_t *shapes[OM_OUT_COUNT] = {
        [OM_OUT_LOGITS] = OM_SHAPE(batch, e->kept_count, model->vocab_size),
        [OM_OUT_HIDDEN] = OM_SHAPE(batch, count, model->hidden_size),
        [OM_OUT_HIDDEN_STATES] = OM_SHAPE(batch, model->layer_count + 1, count, model->hidden_size),
        [OM_OUT_LOGPROBS] = OM_SHAPE(batch, count),
        [OM_OUT_POOLED_MEAN] = pooled,
        [OM_OUT_POOLED_LAST] = pooled,
        [OM_OUT_ATTENTIONS] = OM_SHAPE(batch, model->layer_count, model->heads, count, slots),
        [OM_OUT_KEYS] = stored,
        [OM_OUT_VALUES] = stored,
        [OM_OUT_AUX_LOSS] = OM_SHAPE(1),
    };
    bool whole = e->batched || which == OM_OUT_AUX_LOSS;
    if (e->outputs[which] || (which == OM_OUT_AUX_LOSS && !model->expert_count))
        return OMNI_OK;
    return om_tensors_add(results, output_names[which], shapes[which] + !whole, &e->outputs[which],
                          error);
}

static omni_status add_outputs(om_evaluation *e, const char *names, omni_tensors *results,
                               omni_error **error)
{
    while (*(names += strspn(names, ", "))) {
        size_t length = strcspn(names, ", ");
        om_output which = 0;
        while (strncmp(output_names[which], names, length) != 0 || output_names[which][length])
            if (++which == OM_OUT_COUNT)
                return om_fail(error, OMNI_ERROR_ARGUMENT, "option outputs: unknown tensor \"%.*s\"",
                               (int)length, names);
        OM_TRY(add_output(e, which, results, error));
        names += length;
    }
    return OMNI_OK;
}

/* The floats in a row of a tap, or 0 if it is not wanted. */
static size_t tap_width(const om_evaluation *e, om_tap_kind kind, uint32_t layer)
{
    const om_description *model = e->model;
    float *const *out = e->outputs;
    bool one_layer = out[OM_OUT_HIDDEN] || out[OM_OUT_POOLED_MEAN] || out[OM_OUT_POOLED_LAST];
    if (kind == OM_TAP_HIDDEN)
        return out[OM_OUT_HIDDEN_STATES] || (one_layer && layer == e->layer) ? model->hidden_size : 0;
    if (layer == model->layer_count)
        return 0;
    if (kind == OM_TAP_ATTENTION)
        return out[OM_OUT_ATTENTIONS] ? model->heads * e->slots : 0;
    return out[OM_OUT_AUX_LOSS] && model->layers[layer].router.weight != OMNI_NONE
               ? om_route_width(model)
               : 0;
}

/* Returns the floats that they take for each row, and places them if there is room. */
static size_t place_taps(const om_evaluation *e, size_t rows)
{
    size_t total = 0;
    for (om_tap_kind kind = 0; kind < OM_TAP_KINDS; kind++)
        for (uint32_t layer = 0; layer <= e->model->layer_count; layer++) {
            size_t width = tap_width(e, kind, layer);
            e->cache->taps[om_tap(e->model, kind, layer)] =
                width && e->tap_space ? e->tap_space + total * rows : NULL;
            total += width;
        }
    return total;
}

omni_status om_evaluation_prepare(om_evaluation *e, const omni_options *options,
                                  omni_tensors *results, omni_error **error)
{
    const om_description *model = e->model;
    int64_t layer = om_option_int(options, OM_OPT_LAYER);
    e->layer = layer + (layer < 0 ? model->layer_count + 1 : 0);
    if (e->layer > model->layer_count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "option layer: the model has %u layers",
                       model->layer_count);
    OM_TRY(per_token(e, options, OM_OPT_LABELS, "labels", &e->labels, error));
    OM_TRY(per_token(e, options, OM_OPT_MASK, "mask", &e->mask, error));
    OM_TRY(per_token(e, options, OM_OPT_POSITIONS, "positions", &e->positions, error));
    OM_TRY(choose_kept(e, options, error));
    OM_TRY(add_outputs(e, om_option_text(options, OM_OPT_OUTPUTS), results, error));
    if (e->labels)
        OM_TRY(add_loss(e, results, error));

    size_t rows = OM_MIN(e->batch * e->count, e->cache->limits.chunk), width = place_taps(e, rows);
    e->tapped = width;
    e->tap_space = om_alloc(rows, width * sizeof(float));
    e->usage = om_alloc((size_t)model->layer_count * model->expert_count, 2 * sizeof(double));
    bool scored = e->labels || e->outputs[OM_OUT_LOGPROBS];
    if (!e->tap_space || !e->usage || (scored && !om_row_reserve(&e->row, model->vocab_size)))
        return om_no_memory(error);
    place_taps(e, rows);
    return OMNI_OK;
}

void om_evaluation_free(om_evaluation *e)
{
    om_free(e->kept);
    om_free(e->usage);
    om_free(e->tap_space);
    om_row_free(&e->row);
}

/* From each step's logits and taps to an evaluation's results. */
#include "evaluate/evaluation.h"

#include <math.h>
#include <string.h>

/* ---- Logits ---- */

static bool is_labelled(const om_evaluation *e, size_t index)
{
    return e->labels && index % e->count && e->labels[index] != OM_IGNORED_LABEL;
}

static bool has_logprob(const om_evaluation *e, size_t index)
{
    return e->outputs[OM_OUT_LOGPROBS] && e->tokens[index] != OMNI_NONE;
}

static bool scores_next(const om_evaluation *e, size_t index)
{
    return (index + 1) % e->count && (is_labelled(e, index + 1) || has_logprob(e, index + 1));
}

bool om_evaluation_needs_logits(const om_evaluation *e, size_t index)
{
    return (e->outputs[OM_OUT_LOGITS] && e->kept[index % e->count] != OMNI_NONE) ||
           scores_next(e, index);
}

void om_evaluation_score(om_evaluation *e, size_t index, const float *logits)
{
    om_row_open(&e->row, logits, e->model->vocab_size);
    om_row_scan(&e->row);
    double total =
        isfinite(e->row.best) ? e->row.best + log(om_row_weigh(&e->row, -INFINITY, 1)) : NAN;
    if (is_labelled(e, index))
        e->loss_sum += total - logits[e->labels[index]];
    if (has_logprob(e, index))
        e->outputs[OM_OUT_LOGPROBS][index] = (float)(logits[e->tokens[index]] - total);
}

void om_evaluation_take_logits(om_evaluation *e, size_t index, const float *logits)
{
    size_t width = e->model->vocab_size, first = index / e->count * e->kept_count;
    float *out = e->outputs[OM_OUT_LOGITS];
    for (int32_t row = e->kept[index % e->count]; out && row != OMNI_NONE; row = e->kept_again[row])
        memcpy(out + (first + row) * width, logits, width * sizeof *out);
    if (scores_next(e, index))
        om_evaluation_score(e, index + 1, logits);
}

/* ---- Taps ---- */

static bool is_visible(const om_evaluation *e, size_t index)
{
    return !e->mask || e->mask[index];
}

/* transformers leaves padding out of aux_loss, and the authors of the other forms count it. */
static bool is_routed(const om_evaluation *e, size_t index)
{
    return !e->model->aux_pooled || is_visible(e, index);
}

static void take_hidden(om_evaluation *e, size_t index, const float *hidden)
{
    size_t width = e->model->hidden_size, pooled = index / e->count * width;
    if (e->outputs[OM_OUT_HIDDEN])
        memcpy(e->outputs[OM_OUT_HIDDEN] + index * width, hidden, width * sizeof *hidden);
    if (!is_visible(e, index))
        return;
    if (e->outputs[OM_OUT_POOLED_LAST])
        memcpy(e->outputs[OM_OUT_POOLED_LAST] + pooled, hidden, width * sizeof *hidden);
    for (size_t i = 0; e->outputs[OM_OUT_POOLED_MEAN] && i < width; i++)
        e->outputs[OM_OUT_POOLED_MEAN][pooled + i] += hidden[i];
}

static void take_hidden_states(om_evaluation *e, size_t index, size_t row)
{
    size_t width = e->model->hidden_size, layers = (size_t)e->model->layer_count + 1;
    float *out = e->outputs[OM_OUT_HIDDEN_STATES];
    for (uint32_t layer = 0; out && layer < layers; layer++)
        memcpy(out + ((index / e->count * layers + layer) * e->count + index % e->count) * width,
               e->cache->taps[om_tap(e->model, OM_TAP_HIDDEN, layer)] + row * width,
               width * sizeof *out);
}

static void take_attention(om_evaluation *e, size_t index, size_t layer, const float *shares)
{
    size_t first = (index / e->count * e->model->layer_count + layer) * e->model->heads;
    for (size_t head = 0; head < e->model->heads; head++)
        memcpy(e->outputs[OM_OUT_ATTENTIONS] +
                   ((first + head) * e->count + index % e->count) * e->slots,
               shares + head * e->slots, e->slots * sizeof *shares);
}

static void take_route(om_evaluation *e, size_t layer, const float *route)
{
    size_t choices = e->model->expert_choices, count = e->model->expert_count;
    double *usage = e->usage + (e->model->aux_pooled ? 0 : layer * count * 2);
    for (size_t i = 0; i < choices; i++)
        usage[2 * (size_t)route[i]]++;
    for (size_t expert = 0; expert < count; expert++)
        usage[2 * expert + 1] += route[2 * choices + expert];
}

void om_evaluation_take_taps(om_evaluation *e, size_t first, size_t rows)
{
    const om_description *model = e->model;
    float *const *taps = e->cache->taps;
    const float *hidden = taps[om_tap(model, OM_TAP_HIDDEN, e->layer)];
    for (size_t row = 0, index = first; row < rows; row++, index++) {
        if (hidden)
            take_hidden(e, index, hidden + row * model->hidden_size);
        take_hidden_states(e, index, row);
        size_t routed_layers = 0;
        for (uint32_t layer = 0; layer < model->layer_count; layer++) {
            const float *shares = taps[om_tap(model, OM_TAP_ATTENTION, layer)];
            const float *routes = taps[om_tap(model, OM_TAP_ROUTES, layer)];
            if (shares)
                take_attention(e, index, layer, shares + row * model->heads * e->slots);
            if (routes && is_routed(e, index)) {
                take_route(e, layer, routes + row * om_route_width(model));
                routed_layers++;
            }
        }
        e->routed_tokens += model->aux_pooled ? routed_layers : 1;
    }
}

/* ---- Totals ---- */

omni_status om_evaluation_take_sequence(om_evaluation *e, size_t sequence, omni_session *session,
                                        omni_error **error)
{
    const om_description *model = e->model;
    size_t visible = 0;
    for (size_t t = 0; t < e->count; t++)
        visible += is_visible(e, sequence * e->count + t);
    for (size_t i = 0; e->outputs[OM_OUT_POOLED_MEAN] && visible && i < model->hidden_size; i++)
        e->outputs[OM_OUT_POOLED_MEAN][sequence * model->hidden_size + i] /= (float)visible;

    float *keys = e->outputs[OM_OUT_KEYS], *values = e->outputs[OM_OUT_VALUES];
    for (uint32_t layer = 0; (keys || values) && layer < model->layer_count; layer++) {
        size_t at =
            (sequence * model->layer_count + layer) * model->kv_heads * e->slots * model->head_size;
        OM_TRY(om_session_read(session, layer, e->slots, keys ? keys + at : NULL,
                               values ? values + at : NULL, error));
    }
    return OMNI_OK;
}

void om_evaluation_finish(om_evaluation *e)
{
    if (e->loss)
        *e->loss = (float)(e->loss_sum / (double)e->loss_count);
    if (!e->outputs[OM_OUT_AUX_LOSS] || !e->routed_tokens)
        return;
    double sum = 0, tokens = (double)e->routed_tokens;
    for (size_t i = 0; i < (size_t)e->model->layer_count * e->model->expert_count; i++)
        sum += e->usage[2 * i] * e->usage[2 * i + 1];
    *e->outputs[OM_OUT_AUX_LOSS] = (float)(e->model->aux_weight * sum / (tokens * tokens));
}

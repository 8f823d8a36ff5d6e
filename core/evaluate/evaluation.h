/* A training-style forward call over [batch, count] tokens. A flat index counts over all of them. */
#ifndef OM_EVALUATE_EVALUATION_H
#define OM_EVALUATE_EVALUATION_H

#include "cache/internal.h"
#include "sampling/row.h"

enum { OM_IGNORED_LABEL = -100 };

typedef enum om_output {
    OM_OUT_LOGITS,
    OM_OUT_HIDDEN,
    OM_OUT_HIDDEN_STATES,
    OM_OUT_LOGPROBS,
    OM_OUT_POOLED_MEAN,
    OM_OUT_POOLED_LAST,
    OM_OUT_ATTENTIONS,
    OM_OUT_KEYS,
    OM_OUT_VALUES,
    OM_OUT_AUX_LOSS,
    OM_OUT_COUNT
} om_output;

typedef struct om_evaluation {
    omni_cache *cache;
    const om_description *model;
    size_t batch, count;
    bool batched; /* whether shapes start with `batch` */
    size_t slots; /* the longest that a sequence gets */
    const int32_t *tokens, *labels, *mask, *positions;
    const float *embeddings;
    uint32_t layer; /* of the hidden states */

    /* Row kept[t] of a sequence's logits is token t's, and so is each row after it in `kept_again`.
     * Both hold OMNI_NONE for none. */
    int32_t *kept, *kept_again;
    size_t kept_count;

    float *outputs[OM_OUT_COUNT], *loss;
    double loss_sum;
    size_t loss_count;
    double *usage; /* [layer][expert][2]: the tokens that chose it, and its summed probability */
    size_t routed_tokens;

    bool tapped;      /* whether any tap is wanted, so that every row is an output row */
    float *tap_space; /* for one step */
    om_row row;
} om_evaluation;

/* ---- prepare.c ---- */

/* Reads the options, makes the results and points the cache's taps at room for them. */
omni_status om_evaluation_prepare(om_evaluation *e, const omni_options *options,
                                  omni_tensors *results, omni_error **error);
void om_evaluation_free(om_evaluation *e);

/* ---- collect.c ---- */

bool om_evaluation_needs_logits(const om_evaluation *e, size_t index);
void om_evaluation_take_logits(om_evaluation *e, size_t index, const float *logits);
/* Scores the token at `index` by the logits before it. */
void om_evaluation_score(om_evaluation *e, size_t index, const float *logits);
/* The taps of a step whose rows start at `first`. */
void om_evaluation_take_taps(om_evaluation *e, size_t first, size_t rows);
/* What is left to read of a sequence, once it has been computed. */
omni_status om_evaluation_take_sequence(om_evaluation *e, size_t sequence, omni_session *session,
                                        omni_error **error);
void om_evaluation_finish(om_evaluation *e);

static inline size_t om_route_width(const om_description *model)
{
    return (size_t)2 * model->expert_choices + model->expert_count;
}

#endif

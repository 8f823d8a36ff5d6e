/* What a model computes, with no trace of the files or the family that it came from. The forward pass
 * is recorded from this alone. */
#ifndef OM_MODEL_DESCRIPTION_H
#define OM_MODEL_DESCRIPTION_H

#include "base/base.h"

/* Indexes into the model's weights. Either is OMNI_NONE when absent. */
typedef struct om_affine {
    int32_t weight, bias;
} om_affine;

/* down(activation(gate x) * up x), or down(activation(up x)) without a gate. */
typedef struct om_ffn {
    om_affine gate, up, down;
} om_ffn;

typedef struct om_layer {
    om_affine attention_norm, q, k, v, o;
    om_affine q_norm, k_norm; /* RMS norms of each head, before RoPE */
    om_affine ffn_norm;
    om_ffn ffn;
    int32_t rope; /* an index into `ropes`, or OMNI_NONE */
    bool windowed;
} om_layer;

/* Rotary position embedding, reduced to one frequency for each pair of elements. */
typedef struct om_rope {
    double *frequencies; /* [rope_size / 2], with any scaling applied */
    double magnitude;    /* multiplies cosines and sines */
} om_rope;

typedef struct om_description {
    uint32_t vocab_size, hidden_size, heads, kv_heads, head_size;
    uint32_t context; /* the length that it was trained for */
    uint32_t window;  /* the tokens that a windowed layer sees, its own included */

    om_layer *layers;
    uint32_t layer_count;
    int32_t embedding;          /* [vocab_size, hidden_size] */
    int32_t position_embedding; /* [context, hidden_size], or OMNI_NONE */
    om_affine final_norm;
    om_affine head; /* its weight is `embedding` when they are tied */

    omni_weight_desc *weights;
    uint32_t weight_count;

    bool centred_norms; /* LayerNorm in place of RMSNorm */
    float epsilon;
    uint32_t activation;
    float attention_scale;

    om_rope ropes[OMNI_MAX_ROPES];
    uint32_t rope_count, rope_size;
} om_description;

#endif

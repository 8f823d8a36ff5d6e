/* What a model computes, with no trace of the files or the family that it came from. The forward pass
 * is recorded from this alone. */
#ifndef OM_MODEL_DESCRIPTION_H
#define OM_MODEL_DESCRIPTION_H

#include "base/base.h"

enum { OM_MAX_SHARED_EXPERTS = 8 };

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
    om_affine attention_post_norm, ffn_post_norm; /* of a block's result, before it is added */
    om_ffn ffn;                                   /* in a routed layer, the shared expert or absent */
    om_ffn more_ffns[OM_MAX_SHARED_EXPERTS - 1];  /* further shared experts, each added in turn */
    uint32_t more_ffn_count;
    om_affine router; /* absent in a dense layer */
    om_ffn experts;   /* stacks, gated and without biases */
    int32_t rope;     /* an index into `ropes`, or OMNI_NONE */
    bool windowed;
} om_layer;

/* Rotary position embedding, reduced to one frequency for each pair of elements. */
typedef struct om_rope {
    double *frequencies;      /* [rope_size / 2], with any scaling applied */
    double magnitude;         /* multiplies cosines and sines */
    uint32_t fixed_length;    /* the angles depend on a length past this one; 0 if they never do */
    double *long_frequencies; /* past it, these take over; or if this is NULL... */
    double growth;            /* ...theta grows with the length, this fast */
} om_rope;

/* Where a matrix was saved, which is how an adapter names it. */
typedef struct om_origin {
    char *module;             /* such as "layers.0.self_attn.q_proj"; NULL for vectors and stacks */
    uint32_t first_row, rows; /* its first among the module's outputs, and how many those are */
} om_origin;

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
    om_origin *origins; /* by weight */
    uint32_t weight_count;

    bool centred_norms; /* LayerNorm in place of RMSNorm */
    float epsilon;
    uint32_t activation;
    float attention_scale;
    float attention_cap, logit_cap; /* 0 for none */
    float embedding_scale;          /* multiplies the embedding of a token */
    float input_scale;              /* multiplies one that the caller gives */
    float residual_scale;           /* multiplies the result of a dense block without a post-norm */
    float logit_scale;

    uint32_t expert_count, expert_choices; /* of a routed layer; 0 in a dense model */
    bool normalise_choices;
    /* aux_loss = aux_weight * the sum over routed layers and experts of the share of tokens that
     * chose the expert times its mean probability. `aux_pooled` takes both means over all layers'
     * tokens together, as transformers does, and then sums over experts alone. */
    double aux_weight;
    bool aux_pooled;

    om_rope ropes[OMNI_MAX_ROPES];
    uint32_t rope_count, rope_size;
} om_description;

#endif

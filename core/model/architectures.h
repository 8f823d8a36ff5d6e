/* An architecture is data: where its config keeps each setting, and what it calls each tensor. */
#ifndef OM_MODEL_ARCHITECTURES_H
#define OM_MODEL_ARCHITECTURES_H

#include "model/names.h"

/* One that an architecture does not mention is 0. */
typedef enum om_setting {
    OM_SET_END, /* ends a list; as a condition, it never holds */
    OM_SET_ALWAYS,
    OM_SET_VOCAB,
    OM_SET_HIDDEN,
    OM_SET_LAYERS,
    OM_SET_HEADS,
    OM_SET_KV_HEADS,  /* 0: as many as heads */
    OM_SET_HEAD_SIZE, /* 0: hidden / heads */
    OM_SET_FFN,       /* 0: hidden * FFN_RATIO, rounded up to a multiple of FFN_STEP */
    OM_SET_FFN_RATIO,
    OM_SET_FFN_STEP,
    OM_SET_CONTEXT,
    OM_SET_EOS, /* for a model whose files name none; negative for none */

    OM_SET_EPSILON,
    OM_SET_ACTIVATION,
    OM_SET_LAYER_NORM,  /* in place of RMSNorm */
    OM_SET_NORM_ADDEND, /* norms are saved with this taken from their weights */
    OM_SET_TIED,
    OM_SET_QKV_BIAS,
    OM_SET_O_BIAS,
    OM_SET_FFN_BIAS,
    OM_SET_QK_NORM,

    /* A scale of 0 stands for 1. */
    OM_SET_SCALE_ATTENTION, /* whether scores are divided by the root of... */
    OM_SET_QUERY_SIZE,      /* ...this, or of the head size if it is 0 */
    OM_SET_ATTENTION_SCALE,
    OM_SET_SCALE_EMBEDDING, /* whether a token's embedding is multiplied by the root of hidden */
    OM_SET_INPUT_SCALE,
    OM_SET_RESIDUAL_SCALE,
    OM_SET_LOGIT_DIVISOR,
    OM_SET_ATTENTION_CAP,
    OM_SET_LOGIT_CAP,

    OM_SET_ROPE,             /* whether it has RoPE */
    OM_SET_THETA,            /* unless the RoPE parameters state it */
    OM_SET_WINDOW_THETA,     /* if not 0, sliding layers have a table of their own */
    OM_SET_ORIGINAL_CONTEXT, /* unless the config states it; 0: the context */
    OM_SET_PARTIAL_ROPE,     /* whether only a part of each head may rotate */
    OM_SET_NAMED_NTK,        /* whether the scaling may be the string "NTK" */
    OM_SET_OWN_ROPE,         /* the config's RoPE scaling is ignored... */
    OM_SET_FIXED_YARN,       /* ...and this turns on a YaRN of fixed parameters */
    OM_SET_ROPELESS_PERIOD,  /* every n-th layer has none, unless "no_rope_layers" says which */

    OM_SET_WINDOWS, /* whether a window may be in use */
    OM_SET_USE_WINDOW,
    OM_SET_WINDOW,
    /* Without "layer_types", these say which layers slide. */
    OM_SET_FIRST_WINDOW_LAYER,
    OM_SET_FULL_PERIOD,    /* every n-th layer does not */
    OM_SET_SLIDE_ROPELESS, /* only those without RoPE do */

    OM_SET_USE_EXPERTS,
    OM_SET_EXPERTS,
    OM_SET_CHOICES,
    OM_SET_EXPERT_FFN,    /* 0: as FFN */
    OM_SET_NORMALISE,     /* the chosen experts' shares, when there are several... */
    OM_SET_NORMALISE_ONE, /* ...or even one */
    OM_SET_SHARED_COUNT,  /* shared experts, each an FFN of its own... */
    OM_SET_SHARED_WIDTH,  /* ...or one FFN as wide as this many */
    /* Layer i is routed from the first on, where the period divides i + phase. */
    OM_SET_FIRST_ROUTED_LAYER,
    OM_SET_ROUTED_PERIOD,
    OM_SET_ROUTED_PHASE,
    OM_SET_DENSE_LIST, /* whether "mlp_only_layers" makes exceptions */
    OM_SET_AUX_WEIGHT,
    OM_SET_AUX_PER_CHOICE, /* whether it is divided by the number of choices */
    OM_SET_AUX_POOLED,
    OM_SET_COUNT
} om_setting;

typedef struct om_setting_row {
    om_setting id;
    const char *key; /* NULL for a fixed value */
    double fallback;
} om_setting_row;

/* Two keys of one meaning. A row names the first. */
typedef struct om_alias {
    const char *key, *other;
} om_alias;

/* A config key whose arithmetic is missing, unless the architecture has a row for it. It may be
 * absent, null, or equal to `neutral` or `neutral_text`. */
typedef struct om_refusal {
    const char *key;
    double neutral;
    const char *neutral_text;
} om_refusal;

typedef struct om_architecture {
    const char *name;                  /* its "model_type" */
    const om_setting_row *settings[3]; /* lists, of which later ones override earlier ones */
    const om_tensor_names *tensors;
    const char *section;       /* the member of the config that holds the settings, or NULL */
    const char *chat_template; /* for a tokenizer that has none, or NULL */
    bool without_qk_norm;      /* weights that have one take the next row of this name */
    bool inferable;            /* its sizes can be taken from a bare state dict */
} om_architecture;

/* Each ends with a NULL name or key. */
extern const om_architecture om_architectures[];
extern const om_alias om_aliases[];
extern const om_refusal om_refusals[];

#endif

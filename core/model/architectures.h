/* An architecture is data: where its config keeps each setting, and what it calls each tensor. */
#ifndef OM_MODEL_ARCHITECTURES_H
#define OM_MODEL_ARCHITECTURES_H

#include "base/base.h"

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
    OM_SET_EPSILON,
    OM_SET_ACTIVATION,
    OM_SET_LAYER_NORM, /* in place of RMSNorm */
    OM_SET_SCALE_ATTENTION,
    OM_SET_TIED,
    OM_SET_QKV_BIAS,
    OM_SET_O_BIAS,
    OM_SET_FFN_BIAS,
    OM_SET_QK_NORM,
    OM_SET_ROPE,       /* whether it has RoPE */
    OM_SET_THETA,      /* unless the RoPE parameters state it */
    OM_SET_OWN_ROPE,   /* the config's RoPE scaling is ignored... */
    OM_SET_FIXED_YARN, /* ...and this turns on a YaRN of fixed parameters */
    OM_SET_USE_WINDOW,
    OM_SET_WINDOW,
    OM_SET_FIRST_WINDOW_LAYER,
    OM_SET_EOS, /* for a model whose files name none; negative for none */
    OM_SET_COUNT
} om_setting;

typedef struct om_setting_row {
    om_setting id;
    const char *key; /* NULL for a fixed value */
    double fallback;
} om_setting_row;

typedef enum om_role {
    OM_ROLE_EMBEDDING,
    OM_ROLE_POSITIONS,
    OM_ROLE_FINAL_NORM,
    OM_ROLE_HEAD,
    OM_ROLE_ATTENTION_NORM, /* from here on, one in each layer */
    OM_ROLE_Q,
    OM_ROLE_K,
    OM_ROLE_V,
    OM_ROLE_O,
    OM_ROLE_Q_NORM,
    OM_ROLE_K_NORM,
    OM_ROLE_FFN_NORM,
    OM_ROLE_GATE,
    OM_ROLE_UP,
    OM_ROLE_DOWN,
    OM_ROLE_COUNT
} om_role;

/* Roles of a layer that share a name are fused: the tensor holds their rows in the order above. */
typedef struct om_tensor_names {
    const char *layers;               /* what comes before a layer's number */
    const char *roles[OM_ROLE_COUNT]; /* without ".weight" or ".bias"; NULL if it has none */
    bool transposed;                  /* the matrices of layers are stored as [in, out] */
} om_tensor_names;

/* A config key whose arithmetic is not implemented. It may be absent, null, or equal to `neutral`. */
typedef struct om_refusal {
    const char *key;
    double neutral;
} om_refusal;

typedef struct om_architecture {
    const char *name;                  /* its "model_type" */
    const om_setting_row *settings[3]; /* lists, of which later ones override earlier ones */
    const om_tensor_names *tensors;
} om_architecture;

/* Each ends with a NULL name or key. */
extern const om_architecture om_architectures[];
extern const om_refusal om_refusals[];
/* What may come before any tensor's name. The first is empty. */
extern const char *const om_name_prefixes[];
/* Patterns of tensors that are saved within layers and are not weights. */
extern const char *const om_buffer_names[];

#endif

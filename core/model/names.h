/* What checkpoints call each tensor. */
#ifndef OM_MODEL_NAMES_H
#define OM_MODEL_NAMES_H

#include "formats/checkpoint.h"

enum { OM_NAME_SIZE = 160 };

typedef enum om_role {
    OM_ROLE_EMBEDDING,
    OM_ROLE_POSITIONS,
    OM_ROLE_FINAL_NORM,
    OM_ROLE_HEAD,
    OM_ROLE_ATTENTION_NORM, /* from here on, within a layer */
    OM_ROLE_Q,
    OM_ROLE_K,
    OM_ROLE_V,
    OM_ROLE_O,
    OM_ROLE_Q_NORM,
    OM_ROLE_K_NORM,
    OM_ROLE_ATTENTION_POST_NORM,
    OM_ROLE_FFN_NORM,
    OM_ROLE_FFN_POST_NORM,
    OM_ROLE_ROUTER,
    OM_ROLE_GATE, /* each FFN is a gate, an up and a down, in that order */
    OM_ROLE_UP,
    OM_ROLE_DOWN,
    OM_ROLE_SHARED_GATE,
    OM_ROLE_SHARED_UP,
    OM_ROLE_SHARED_DOWN,
    OM_ROLE_EXPERT_GATE,
    OM_ROLE_EXPERT_UP,
    OM_ROLE_EXPERT_DOWN,
    OM_ROLE_COUNT
} om_role;

/* Roles of a table that share a name are fused: the tensor holds their rows in the order above. "#"
 * stands for an expert's number, and routed experts without it are stacked as [experts, out, in]. */
typedef struct om_tensor_names {
    const char *roles[OM_ROLE_COUNT];       /* without ".weight" or ".bias"; NULL if it has none */
    const struct om_tensor_names *fallback; /* the table to try next */
    /* Only the first table of a chain states these. */
    const char *layers; /* what comes before a layer's number */
    bool transposed;    /* the matrices of layers are stored as [in, out] */
} om_tensor_names;

extern const om_tensor_names om_llama_names, om_gemma_names, om_gpt2_names, om_mixtral_names,
    om_ndl_names, om_phi3_names;

typedef struct om_wanted {
    om_role role;
    uint32_t layer, expert;
    bool is_bias;
} om_wanted;

typedef struct om_found {
    const om_tensor *tensor; /* or NULL */
    /* The table that has its name, or else the first with such a role. NULL if none has. */
    const om_tensor_names *table;
    char module[OM_NAME_SIZE]; /* its name in that table, without a prefix or a suffix */
} om_found;

om_found om_names_find(const om_tensor_names *names, const om_checkpoint *checkpoint,
                       om_wanted wanted);
/* A saved name without what its wrappers put before it, such as "model.". */
const char *om_names_strip(const char *name);
/* Whether a tensor of this name would belong to the language model's arithmetic. */
bool om_names_claim(const om_tensor_names *names, const char *name);

#endif

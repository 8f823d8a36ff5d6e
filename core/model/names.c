#include "model/names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const om_tensor_names fused_experts = {
    .roles =
        {
            [OM_ROLE_EXPERT_GATE] = "mlp.experts.gate_up_proj",
            [OM_ROLE_EXPERT_UP] = "mlp.experts.gate_up_proj",
        },
};

static const om_tensor_names stacked_experts = {
    .roles =
        {
            [OM_ROLE_EXPERT_GATE] = "mlp.experts.gate_proj",
            [OM_ROLE_EXPERT_UP] = "mlp.experts.up_proj",
            [OM_ROLE_EXPERT_DOWN] = "mlp.experts.down_proj",
        },
    .fallback = &fused_experts,
};

const om_tensor_names om_llama_names = {
    .roles =
        {
            [OM_ROLE_EMBEDDING] = "embed_tokens",
            [OM_ROLE_FINAL_NORM] = "norm",
            [OM_ROLE_HEAD] = "lm_head",
            [OM_ROLE_ATTENTION_NORM] = "input_layernorm",
            [OM_ROLE_Q] = "self_attn.q_proj",
            [OM_ROLE_K] = "self_attn.k_proj",
            [OM_ROLE_V] = "self_attn.v_proj",
            [OM_ROLE_O] = "self_attn.o_proj",
            [OM_ROLE_Q_NORM] = "self_attn.q_norm",
            [OM_ROLE_K_NORM] = "self_attn.k_norm",
            [OM_ROLE_FFN_NORM] = "post_attention_layernorm",
            [OM_ROLE_ROUTER] = "mlp.gate",
            [OM_ROLE_GATE] = "mlp.gate_proj",
            [OM_ROLE_UP] = "mlp.up_proj",
            [OM_ROLE_DOWN] = "mlp.down_proj",
            [OM_ROLE_SHARED_GATE] = "mlp.shared_experts.#.gate_proj",
            [OM_ROLE_SHARED_UP] = "mlp.shared_experts.#.up_proj",
            [OM_ROLE_SHARED_DOWN] = "mlp.shared_experts.#.down_proj",
            [OM_ROLE_EXPERT_GATE] = "mlp.experts.#.gate_proj",
            [OM_ROLE_EXPERT_UP] = "mlp.experts.#.up_proj",
            [OM_ROLE_EXPERT_DOWN] = "mlp.experts.#.down_proj",
        },
    .fallback = &stacked_experts,
    .layers = "layers.",
};

const om_tensor_names om_gemma_names = {
    .roles =
        {
            [OM_ROLE_ATTENTION_POST_NORM] = "post_attention_layernorm",
            [OM_ROLE_FFN_NORM] = "pre_feedforward_layernorm",
            [OM_ROLE_FFN_POST_NORM] = "post_feedforward_layernorm",
        },
    .fallback = &om_llama_names,
    .layers = "layers.",
};

const om_tensor_names om_mixtral_names = {
    .roles =
        {
            [OM_ROLE_ROUTER] = "block_sparse_moe.gate",
            [OM_ROLE_EXPERT_GATE] = "block_sparse_moe.experts.#.w1",
            [OM_ROLE_EXPERT_UP] = "block_sparse_moe.experts.#.w3",
            [OM_ROLE_EXPERT_DOWN] = "block_sparse_moe.experts.#.w2",
        },
    .fallback = &om_llama_names,
    .layers = "layers.",
};

const om_tensor_names om_ndl_names = {
    .roles =
        {
            [OM_ROLE_Q] = "self_attn.q",
            [OM_ROLE_K] = "self_attn.k",
            [OM_ROLE_V] = "self_attn.v",
            [OM_ROLE_O] = "self_attn.o",
            [OM_ROLE_GATE] = "mlp.ffn2_proj",
            [OM_ROLE_UP] = "mlp.ffn1_proj",
            [OM_ROLE_DOWN] = "mlp.o_proj",
            [OM_ROLE_SHARED_GATE] = "mlp.shared_experts.ffn2_proj",
            [OM_ROLE_SHARED_UP] = "mlp.shared_experts.ffn1_proj",
            [OM_ROLE_SHARED_DOWN] = "mlp.shared_experts.o_proj",
            [OM_ROLE_EXPERT_GATE] = "mlp.experts.#.ffn2_proj",
            [OM_ROLE_EXPERT_UP] = "mlp.experts.#.ffn1_proj",
            [OM_ROLE_EXPERT_DOWN] = "mlp.experts.#.o_proj",
        },
    .fallback = &om_llama_names,
    .layers = "layers.",
};

const om_tensor_names om_phi3_names = {
    .roles =
        {
            [OM_ROLE_Q] = "self_attn.qkv_proj",
            [OM_ROLE_K] = "self_attn.qkv_proj",
            [OM_ROLE_V] = "self_attn.qkv_proj",
            [OM_ROLE_GATE] = "mlp.gate_up_proj",
            [OM_ROLE_UP] = "mlp.gate_up_proj",
        },
    .fallback = &om_llama_names,
    .layers = "layers.",
};

const om_tensor_names om_gpt2_names = {
    .roles =
        {
            [OM_ROLE_EMBEDDING] = "wte",
            [OM_ROLE_POSITIONS] = "wpe",
            [OM_ROLE_FINAL_NORM] = "ln_f",
            [OM_ROLE_HEAD] = "lm_head",
            [OM_ROLE_ATTENTION_NORM] = "ln_1",
            [OM_ROLE_Q] = "attn.c_attn",
            [OM_ROLE_K] = "attn.c_attn",
            [OM_ROLE_V] = "attn.c_attn",
            [OM_ROLE_O] = "attn.c_proj",
            [OM_ROLE_FFN_NORM] = "ln_2",
            [OM_ROLE_UP] = "mlp.c_fc",
            [OM_ROLE_DOWN] = "mlp.c_proj",
        },
    .layers = "h.",
    .transposed = true,
};

/* What may come before any name. torch.compile and data-parallel training add the last ones. */
static const char *const prefixes[] = {
    "model.",
    "",
    "transformer.",
    "language_model.",
    "language_model.model.",
    "model.language_model.",
    "_orig_mod.",
    "_orig_mod.model.",
    "module.",
    "module.model.",
};

/* Tensors that are saved within layers and are not weights. */
static const char *const buffers[] = {"*.rotary_emb.*", "*.attn.bias", "*.attn.masked_bias"};

static void spell(const char *layers, const char *role, om_wanted wanted, char *module)
{
    if (wanted.role >= OM_ROLE_ATTENTION_NORM)
        module += sprintf(module, "%s%u.", layers, wanted.layer);
    const char *mark = strchr(role, '#');
    if (mark)
        sprintf(module, "%.*s%u%s", (int)(mark - role), role, wanted.expert, mark + 1);
    else
        sprintf(module, "%s", role);
}

static const om_tensor *find(const om_checkpoint *checkpoint, const char *module, const char *suffix)
{
    const om_tensor *tensor = NULL;
    for (size_t i = 0; i < OM_COUNT(prefixes) && !tensor; i++) {
        char name[2 * OM_NAME_SIZE];
        snprintf(name, sizeof name, "%s%s%s", prefixes[i], module, suffix);
        tensor = om_checkpoint_find(checkpoint, name);
    }
    return tensor;
}

om_found om_names_find(const om_tensor_names *names, const om_checkpoint *checkpoint,
                       om_wanted wanted)
{
    om_found first = {0};
    for (const om_tensor_names *table = names; table; table = table->fallback) {
        if (!table->roles[wanted.role])
            continue;
        om_found found = {.table = table};
        spell(names->layers, table->roles[wanted.role], wanted, found.module);
        found.tensor = find(checkpoint, found.module, wanted.is_bias ? ".bias" : ".weight");
        /* transformers holds stacks as parameters, which have no suffix. */
        if (!found.tensor && wanted.role >= OM_ROLE_EXPERT_GATE)
            found.tensor = find(checkpoint, found.module, "");
        if (found.tensor)
            return found;
        if (!first.table)
            first = found;
    }
    return first;
}

static bool is_outer_bias(const om_tensor_names *names, const char *name)
{
    for (; names; names = names->fallback)
        for (om_role role = 0; role < OM_ROLE_ATTENTION_NORM; role++) {
            const char *module = names->roles[role];
            if (module && strncmp(name, module, strlen(module)) == 0 &&
                strcmp(name + strlen(module), ".bias") == 0)
                return true;
        }
    return false;
}

const char *om_names_strip(const char *name)
{
    size_t longest = 0;
    for (size_t i = 0; i < OM_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            longest = OM_MAX(longest, strlen(prefixes[i]));
    return name + longest;
}

bool om_names_claim(const om_tensor_names *names, const char *name)
{
    for (size_t i = 0; i < OM_COUNT(buffers); i++)
        if (fnmatch(buffers[i], name, 0) == 0)
            return false;
    name = om_names_strip(name);
    return strncmp(name, names->layers, strlen(names->layers)) == 0 || is_outer_bias(names, name);
}

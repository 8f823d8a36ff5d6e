#include "model/architectures.h"

#include <math.h>

static const om_setting_row llama[] = {
    {OM_SET_VOCAB, "vocab_size", 32000},
    {OM_SET_HIDDEN, "hidden_size", 4096},
    {OM_SET_LAYERS, "num_hidden_layers", 32},
    {OM_SET_HEADS, "num_attention_heads", 32},
    {OM_SET_KV_HEADS, "num_key_value_heads", 0},
    {OM_SET_HEAD_SIZE, "head_dim", 0},
    {OM_SET_FFN, "intermediate_size", 11008},
    {OM_SET_CONTEXT, "max_position_embeddings", 2048},
    {OM_SET_EPSILON, "rms_norm_eps", 1e-6},
    {OM_SET_ACTIVATION, "hidden_act", OMNI_SILU},
    {OM_SET_SCALE_ATTENTION, NULL, 1},
    {OM_SET_TIED, "tie_word_embeddings", 0},
    {OM_SET_QKV_BIAS, "attention_bias", 0},
    {OM_SET_O_BIAS, "attention_bias", 0},
    {OM_SET_FFN_BIAS, "mlp_bias", 0},
    {OM_SET_ROPE, NULL, 1},
    {OM_SET_THETA, "rope_theta", 1e4},
    {OM_SET_USE_WINDOW, "use_sliding_window", 1},
    {OM_SET_WINDOW, "sliding_window", 0},
    {OM_SET_EOS, NULL, 2},
    {0},
};

static const om_setting_row qwen[] = {
    {OM_SET_VOCAB, "vocab_size", 151936},
    {OM_SET_KV_HEADS, "num_key_value_heads", 32},
    {OM_SET_FFN, "intermediate_size", 22016},
    {OM_SET_CONTEXT, "max_position_embeddings", 32768},
    {OM_SET_FFN_BIAS, NULL, 0},
    {OM_SET_USE_WINDOW, "use_sliding_window", 0},
    {OM_SET_WINDOW, "sliding_window", 4096},
    {OM_SET_FIRST_WINDOW_LAYER, "max_window_layers", 28},
    {OM_SET_EOS, NULL, -1},
    {0},
};

static const om_setting_row qwen2[] = {
    {OM_SET_QKV_BIAS, NULL, 1},
    {OM_SET_O_BIAS, NULL, 0},
    {0},
};

static const om_setting_row qwen3[] = {
    {OM_SET_HEAD_SIZE, "head_dim", 128},
    {OM_SET_QK_NORM, NULL, 1},
    {0},
};

static const om_setting_row omni[] = {
    {OM_SET_VOCAB, "vocab_size", 6400},
    {OM_SET_HIDDEN, "hidden_size", 768},
    {OM_SET_LAYERS, "num_hidden_layers", 8},
    {OM_SET_HEADS, "num_attention_heads", 8},
    {OM_SET_KV_HEADS, "num_key_value_heads", 4},
    {OM_SET_FFN, "intermediate_size", 0},
    {OM_SET_FFN_RATIO, NULL, M_PI},
    {OM_SET_FFN_STEP, NULL, 64},
    {OM_SET_CONTEXT, "max_position_embeddings", 32768},
    {OM_SET_TIED, "tie_word_embeddings", 1},
    {OM_SET_QKV_BIAS, NULL, 0},
    {OM_SET_O_BIAS, NULL, 0},
    {OM_SET_FFN_BIAS, NULL, 0},
    {OM_SET_QK_NORM, NULL, 1},
    {OM_SET_THETA, "rope_theta", 1e6},
    {OM_SET_OWN_ROPE, NULL, 1},
    {OM_SET_FIXED_YARN, "inference_rope_scaling", 0},
    {OM_SET_USE_WINDOW, NULL, 0},
    {0},
};

static const om_setting_row gpt2[] = {
    {OM_SET_VOCAB, "vocab_size", 50257},
    {OM_SET_HIDDEN, "n_embd", 768},
    {OM_SET_LAYERS, "n_layer", 12},
    {OM_SET_HEADS, "n_head", 12},
    {OM_SET_FFN, "n_inner", 0},
    {OM_SET_FFN_RATIO, NULL, 4},
    {OM_SET_CONTEXT, "n_positions", 1024},
    {OM_SET_EPSILON, "layer_norm_epsilon", 1e-5},
    {OM_SET_ACTIVATION, "activation_function", OMNI_GELU_TANH},
    {OM_SET_LAYER_NORM, NULL, 1},
    {OM_SET_SCALE_ATTENTION, "scale_attn_weights", 1},
    {OM_SET_TIED, "tie_word_embeddings", 1},
    {OM_SET_QKV_BIAS, NULL, 1},
    {OM_SET_O_BIAS, NULL, 1},
    {OM_SET_FFN_BIAS, NULL, 1},
    {OM_SET_EOS, NULL, 50256},
    {0},
};

static const om_tensor_names llama_names = {
    .layers = "layers.",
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
            [OM_ROLE_GATE] = "mlp.gate_proj",
            [OM_ROLE_UP] = "mlp.up_proj",
            [OM_ROLE_DOWN] = "mlp.down_proj",
        },
};

static const om_tensor_names gpt2_names = {
    .layers = "h.",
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
    .transposed = true,
};

const om_architecture om_architectures[] = {
    {"gpt2", {gpt2}, &gpt2_names},
    {"llama", {llama}, &llama_names},
    {"minimind", {llama, omni}, &llama_names},
    {"omni", {llama, omni}, &llama_names},
    {"qwen2", {llama, qwen, qwen2}, &llama_names},
    {"qwen3", {llama, qwen, qwen3}, &llama_names},
    {0},
};

const om_refusal om_refusals[] = {
    {"quantization_config", 0},
    {"quantization", 0},
    {"use_moe", 0},
    {"num_local_experts", 0},
    {"rope_interleaved", 0},
    {"attn_logit_softcapping", 0},
    {"final_logit_softcapping", 0},
    {"dual_chunk_attention_config", 0},
    {"scale_attn_by_inverse_layer_idx", 0},
    {"add_cross_attention", 0},
    {"per_layer_config", 0},
    {"pruned_heads", 0},
    {"is_causal", 1},
    {0},
};

const char *const om_name_prefixes[] = {"", "model.", "transformer.", NULL};

const char *const om_buffer_names[] = {"*.rotary_emb.*", "*.attn.bias", "*.attn.masked_bias", NULL};

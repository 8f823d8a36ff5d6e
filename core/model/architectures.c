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
    {OM_SET_WINDOWS, NULL, 1},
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

static const om_setting_row qwen3_moe[] = {
    {OM_SET_HIDDEN, "hidden_size", 2048},
    {OM_SET_LAYERS, "num_hidden_layers", 24},
    {OM_SET_KV_HEADS, "num_key_value_heads", 4},
    {OM_SET_FFN, "intermediate_size", 6144},
    {OM_SET_QK_NORM, NULL, 1},
    {OM_SET_FIRST_WINDOW_LAYER, NULL, 0},
    {OM_SET_USE_EXPERTS, NULL, 1},
    {OM_SET_EXPERTS, "num_experts", 128},
    {OM_SET_CHOICES, "num_experts_per_tok", 8},
    {OM_SET_EXPERT_FFN, "moe_intermediate_size", 768},
    {OM_SET_NORMALISE, "norm_topk_prob", 0},
    {OM_SET_NORMALISE_ONE, NULL, 1},
    {OM_SET_ROUTED_PERIOD, "decoder_sparse_step", 1},
    {OM_SET_ROUTED_PHASE, NULL, 1},
    {OM_SET_DENSE_LIST, NULL, 1},
    {OM_SET_AUX_WEIGHT, NULL, 1},
    {OM_SET_AUX_POOLED, NULL, 1},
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
    {OM_SET_USE_EXPERTS, "use_moe", 0},
    {OM_SET_EXPERTS, "num_experts", 4},
    {OM_SET_CHOICES, "num_experts_per_tok", 1},
    {OM_SET_EXPERT_FFN, "moe_intermediate_size", 0},
    {OM_SET_NORMALISE, "norm_topk_prob", 1},
    {OM_SET_NORMALISE_ONE, NULL, 1},
    {OM_SET_AUX_WEIGHT, "router_aux_loss_coef", 5e-4},
    {0},
};

static const om_setting_row minimind2[] = {
    {OM_SET_HIDDEN, "hidden_size", 512},
    {OM_SET_KV_HEADS, "num_key_value_heads", 2},
    {OM_SET_FFN_RATIO, NULL, 8.0 / 3},
    {OM_SET_EPSILON, "rms_norm_eps", 1e-5},
    {OM_SET_QK_NORM, NULL, 0},
    {OM_SET_EXPERTS, "n_routed_experts", 4},
    {OM_SET_CHOICES, "num_experts_per_tok", 2},
    {OM_SET_NORMALISE_ONE, NULL, 0},
    {OM_SET_SHARED_COUNT, "n_shared_experts", 1},
    {OM_SET_AUX_WEIGHT, "aux_loss_alpha", 0.01},
    {OM_SET_AUX_PER_CHOICE, NULL, 1},
    {0},
};

static const om_setting_row ndl[] = {
    {OM_SET_VOCAB, "vocab_size", 60930},
    {OM_SET_HIDDEN, "hidden_size", 1600},
    {OM_SET_LAYERS, "num_hidden_layers", 12},
    {OM_SET_HEADS, "num_attention_heads", 16},
    {OM_SET_FFN, "intermediate_size", 7800},
    {OM_SET_CONTEXT, "max_position_embeddings", 512},
    {OM_SET_EOS, NULL, 1},
    {OM_SET_FFN_BIAS, NULL, 0},
    {OM_SET_NAMED_NTK, NULL, 1},
    {0},
};

static const om_setting_row ndl_moe[] = {
    {OM_SET_HEADS, "num_attention_heads", 32},
    {OM_SET_FFN, "intermediate_size", 14336},
    {OM_SET_CONTEXT, "max_position_embeddings", 1024},
    {OM_SET_USE_EXPERTS, NULL, 1},
    {OM_SET_EXPERTS, "n_routed_experts", 15},
    {OM_SET_CHOICES, "num_experts_per_tok", 4},
    {OM_SET_EXPERT_FFN, "moe_intermediate_size", 1024},
    {OM_SET_NORMALISE, "norm_topk_prob", 0},
    {OM_SET_SHARED_WIDTH, "n_shared_experts", 2},
    {OM_SET_FIRST_ROUTED_LAYER, "first_k_dense_replace", 1},
    {OM_SET_ROUTED_PERIOD, "moe_layer_freq", 1},
    {OM_SET_AUX_WEIGHT, "aux_loss_alpha", 1e-3},
    {OM_SET_AUX_PER_CHOICE, NULL, 1},
    {0},
};

static const om_setting_row mistral[] = {
    {OM_SET_KV_HEADS, "num_key_value_heads", 8},
    {OM_SET_FFN, "intermediate_size", 14336},
    {OM_SET_CONTEXT, "max_position_embeddings", 131072},
    {OM_SET_WINDOWS, NULL, 1},
    {OM_SET_USE_WINDOW, NULL, 1},
    {OM_SET_WINDOW, "sliding_window", 4096},
    {0},
};

static const om_setting_row mixtral[] = {
    {OM_SET_EPSILON, "rms_norm_eps", 1e-5},
    {OM_SET_THETA, "rope_theta", 1e6},
    {OM_SET_WINDOW, "sliding_window", 0},
    {OM_SET_USE_EXPERTS, NULL, 1},
    {OM_SET_EXPERTS, "num_experts", 8},
    {OM_SET_CHOICES, "num_experts_per_tok", 2},
    {OM_SET_NORMALISE, NULL, 1},
    {OM_SET_NORMALISE_ONE, NULL, 1},
    {OM_SET_AUX_WEIGHT, NULL, 1},
    {OM_SET_AUX_POOLED, NULL, 1},
    {0},
};

static const om_setting_row gemma[] = {
    {OM_SET_HIDDEN, "hidden_size", 2304},
    {OM_SET_LAYERS, "num_hidden_layers", 26},
    {OM_SET_HEADS, "num_attention_heads", 8},
    {OM_SET_KV_HEADS, "num_key_value_heads", 4},
    {OM_SET_HEAD_SIZE, "head_dim", 256},
    {OM_SET_FFN, "intermediate_size", 9216},
    {OM_SET_EOS, NULL, 1},
    {OM_SET_ACTIVATION, "hidden_activation", OMNI_GELU_TANH},
    {OM_SET_NORM_ADDEND, NULL, 1},
    {OM_SET_TIED, "tie_word_embeddings", 1},
    {OM_SET_QUERY_SIZE, "query_pre_attn_scalar", 256},
    {OM_SET_SCALE_EMBEDDING, NULL, 1},
    {OM_SET_WINDOWS, NULL, 1},
    {OM_SET_USE_WINDOW, NULL, 1},
    {OM_SET_WINDOW, "sliding_window", 4096},
    {0},
};

static const om_setting_row gemma2[] = {
    {OM_SET_VOCAB, "vocab_size", 256000},
    {OM_SET_CONTEXT, "max_position_embeddings", 8192},
    {OM_SET_ATTENTION_CAP, "attn_logit_softcapping", 50},
    {OM_SET_LOGIT_CAP, "final_logit_softcapping", 30},
    {OM_SET_FULL_PERIOD, NULL, 2},
    {0},
};

static const om_setting_row gemma3[] = {
    {OM_SET_VOCAB, "vocab_size", 262208},
    {OM_SET_CONTEXT, "max_position_embeddings", 131072},
    {OM_SET_QK_NORM, NULL, 1},
    {OM_SET_LOGIT_CAP, "final_logit_softcapping", 0},
    {OM_SET_THETA, "rope_theta", 1e6},
    {OM_SET_WINDOW_THETA, "rope_local_base_freq", 1e4},
    {OM_SET_FULL_PERIOD, "sliding_window_pattern", 6},
    {0},
};

static const om_setting_row phi3[] = {
    {OM_SET_VOCAB, "vocab_size", 32064},
    {OM_SET_HIDDEN, "hidden_size", 3072},
    {OM_SET_FFN, "intermediate_size", 8192},
    {OM_SET_CONTEXT, "max_position_embeddings", 4096},
    {OM_SET_EOS, NULL, 32000},
    {OM_SET_EPSILON, "rms_norm_eps", 1e-5},
    {OM_SET_QKV_BIAS, NULL, 0},
    {OM_SET_O_BIAS, NULL, 0},
    {OM_SET_FFN_BIAS, NULL, 0},
    {OM_SET_ORIGINAL_CONTEXT, NULL, 4096},
    {OM_SET_PARTIAL_ROPE, NULL, 1},
    {OM_SET_WINDOWS, NULL, 1},
    {OM_SET_USE_WINDOW, NULL, 1},
    {0},
};

static const om_setting_row smollm3[] = {
    {OM_SET_VOCAB, "vocab_size", 128256},
    {OM_SET_HIDDEN, "hidden_size", 2048},
    {OM_SET_LAYERS, "num_hidden_layers", 36},
    {OM_SET_HEADS, "num_attention_heads", 16},
    {OM_SET_KV_HEADS, "num_key_value_heads", 4},
    {OM_SET_CONTEXT, "max_position_embeddings", 32768},
    {OM_SET_EOS, NULL, 128001},
    {OM_SET_TIED, "tie_word_embeddings", 1},
    {OM_SET_THETA, "rope_theta", 2e6},
    {OM_SET_ROPELESS_PERIOD, "no_rope_layer_interval", 4},
    {OM_SET_WINDOWS, NULL, 1},
    {OM_SET_USE_WINDOW, "use_sliding_window", 0},
    {OM_SET_SLIDE_ROPELESS, NULL, 1},
    {0},
};

static const om_setting_row granite[] = {
    {OM_SET_SCALE_ATTENTION, NULL, 0},
    {OM_SET_ATTENTION_SCALE, "attention_multiplier", 1},
    {OM_SET_INPUT_SCALE, "embedding_multiplier", 1},
    {OM_SET_RESIDUAL_SCALE, "residual_multiplier", 1},
    {OM_SET_LOGIT_DIVISOR, "logits_scaling", 1},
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

static const char ndl_turns[] = "{% if messages[0].role != 'system' %}"
                                "{{ '[BOS]system\\nYou are a helpful assistant.[EOS]\\n' }}"
                                "{% endif %}"
                                "{% for message in messages %}"
                                "{{ '[BOS]' + message.role + '\\n' + message.content + '[EOS]\\n' }}"
                                "{% endfor %}"
                                "{% if add_generation_prompt %}{{ '[BOS]assistant\\n' }}{% endif %}";

const om_architecture om_architectures[] = {
    {"gemma2", {llama, gemma, gemma2}, .tensors = &om_gemma_names},
    {"gemma3", {llama, gemma, gemma3}, .tensors = &om_gemma_names, .section = "text_config"},
    {"gemma3_text", {llama, gemma, gemma3}, .tensors = &om_gemma_names},
    {"gpt2", {gpt2}, .tensors = &om_gpt2_names},
    {"granite", {llama, granite}, .tensors = &om_llama_names},
    {"llama", {llama}, .tensors = &om_llama_names},
    {"minimind",
     {llama, omni, minimind2},
     .tensors = &om_llama_names,
     .without_qk_norm = true,
     .inferable = true},
    {"minimind", {llama, omni}, .tensors = &om_llama_names, .inferable = true},
    {"mistral", {llama, mistral}, .tensors = &om_llama_names},
    {"mixtral", {llama, mistral, mixtral}, .tensors = &om_mixtral_names},
    {"Ndl", {llama, ndl}, .tensors = &om_ndl_names, .chat_template = ndl_turns},
    {"NdlMOE", {llama, ndl, ndl_moe}, .tensors = &om_ndl_names, .chat_template = ndl_turns},
    {"omni", {llama, omni}, .tensors = &om_llama_names, .inferable = true},
    {"omni-o", {llama, omni}, .tensors = &om_llama_names, .inferable = true},
    {"omni-v", {llama, omni}, .tensors = &om_llama_names, .inferable = true},
    {"phi3", {llama, phi3}, .tensors = &om_phi3_names},
    {"qwen2", {llama, qwen, qwen2}, .tensors = &om_llama_names},
    {"qwen3", {llama, qwen, qwen3}, .tensors = &om_llama_names},
    {"qwen3_moe", {llama, qwen, qwen3_moe}, .tensors = &om_llama_names},
    {"smollm3", {llama, smollm3}, .tensors = &om_llama_names},
    {0},
};

const om_alias om_aliases[] = {
    {"num_experts", "num_local_experts"},
    {0},
};

const om_refusal om_refusals[] = {
    {"quantization_config", 0, NULL},
    {"quantization", 0, NULL},
    {"use_moe", 0, NULL},
    {"num_local_experts", 0, NULL},
    {"scoring_func", NAN, "softmax"},
    {"rope_interleaved", 0, NULL},
    {"attn_logit_softcapping", 0, NULL},
    {"final_logit_softcapping", 0, NULL},
    {"dual_chunk_attention_config", 0, NULL},
    {"scale_attn_by_inverse_layer_idx", 0, NULL},
    {"add_cross_attention", 0, NULL},
    {"use_bidirectional_attention", 0, NULL},
    {"per_layer_config", 0, NULL},
    {"pruned_heads", 0, NULL},
    {"is_causal", 1, NULL},
    {0},
};

#include "formats/gguf_model.h"

static const om_gguf_name llama_keys[] = {
    {"embedding_length", "hidden_size"},
    {"block_count", "num_hidden_layers"},
    {"attention.head_count", "num_attention_heads"},
    {"attention.head_count_kv", "num_key_value_heads"},
    {"attention.key_length", "head_dim"},
    {"feed_forward_length", "intermediate_size"},
    {"context_length", "max_position_embeddings"},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"},
    {"attention.sliding_window", "sliding_window"},
    {"rope.freq_base", "rope_theta"},
    {0},
};

static const om_gguf_name mixtral_keys[] = {
    {"expert_count", "num_local_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {0},
};

static const om_gguf_name qwen3moe_keys[] = {
    {"expert_count", "num_experts"},
    {"expert_used_count", "num_experts_per_tok"},
    {"expert_feed_forward_length", "moe_intermediate_size"},
    {0},
};

static const om_gguf_name gemma2_keys[] = {
    {"attn_logit_softcapping", "attn_logit_softcapping"},
    {"final_logit_softcapping", "final_logit_softcapping"},
    {0},
};

static const om_gguf_name gemma3_keys[] = {
    {"final_logit_softcapping", "final_logit_softcapping"},
    {"rope.freq_base_swa", "rope_local_base_freq"},
    {0},
};

static const om_gguf_name granite_keys[] = {
    {"attention.scale", "attention_multiplier"},
    {"embedding_scale", "embedding_multiplier"},
    {"residual_scale", "residual_multiplier"},
    {"logit_scale", "logits_scaling"},
    {0},
};

static const om_gguf_name gpt2_keys[] = {
    {"embedding_length", "n_embd"},
    {"block_count", "n_layer"},
    {"attention.head_count", "n_head"},
    {"context_length", "n_positions"},
    {"feed_forward_length", "n_inner"},
    {"attention.layer_norm_epsilon", "layer_norm_epsilon"},
    {0},
};

static const om_gguf_name llama_tensors[] = {
    {"token_embd", "embed_tokens"},
    {"output_norm", "norm"},
    {"output", "lm_head"},
    {"rope_freqs", "rope_freqs"},
    {"rope_factors_long", "rope_factors_long"},
    {"rope_factors_short", "rope_factors_short"},
    {"blk.#.attn_norm", "layers.#.input_layernorm"},
    {"blk.#.attn_q", "layers.#.self_attn.q_proj"},
    {"blk.#.attn_k", "layers.#.self_attn.k_proj"},
    {"blk.#.attn_v", "layers.#.self_attn.v_proj"},
    {"blk.#.attn_output", "layers.#.self_attn.o_proj"},
    {"blk.#.attn_q_norm", "layers.#.self_attn.q_norm"},
    {"blk.#.attn_k_norm", "layers.#.self_attn.k_norm"},
    {"blk.#.ffn_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_gate", "layers.#.mlp.gate_proj"},
    {"blk.#.ffn_up", "layers.#.mlp.up_proj"},
    {"blk.#.ffn_down", "layers.#.mlp.down_proj"},
    {"blk.#.ffn_gate_inp", "layers.#.mlp.gate"},
    {"blk.#.ffn_gate_exps", "layers.#.mlp.experts.gate_proj"},
    {"blk.#.ffn_up_exps", "layers.#.mlp.experts.up_proj"},
    {"blk.#.ffn_down_exps", "layers.#.mlp.experts.down_proj"},
    {"blk.#.ffn_gate.#", "layers.#.mlp.experts.#.gate_proj"},
    {"blk.#.ffn_up.#", "layers.#.mlp.experts.#.up_proj"},
    {"blk.#.ffn_down.#", "layers.#.mlp.experts.#.down_proj"},
    {0},
};

static const om_gguf_name gemma_tensors[] = {
    {"blk.#.post_attention_norm", "layers.#.post_attention_layernorm"},
    {"blk.#.ffn_norm", "layers.#.pre_feedforward_layernorm"},
    {"blk.#.post_ffw_norm", "layers.#.post_feedforward_layernorm"},
    {0},
};

static const om_gguf_name phi3_tensors[] = {
    {"blk.#.attn_qkv", "layers.#.self_attn.qkv_proj"},
    {"blk.#.ffn_up", "layers.#.mlp.gate_up_proj"},
    {0},
};

static const om_gguf_name gpt2_tensors[] = {
    {"token_embd", "wte"},
    {"position_embd", "wpe"},
    {"output_norm", "ln_f"},
    {"output", "lm_head"},
    {"blk.#.attn_norm", "h.#.ln_1"},
    {"blk.#.attn_qkv", "h.#.attn.c_attn"},
    {"blk.#.attn_output", "h.#.attn.c_proj"},
    {"blk.#.ffn_norm", "h.#.ln_2"},
    {"blk.#.ffn_up", "h.#.mlp.c_fc"},
    {"blk.#.ffn_down", "h.#.mlp.c_proj"},
    {0},
};

const om_gguf_architecture om_gguf_architectures[] = {
    {"gemma2",
     "gemma2",
     NULL,
     {gemma2_keys, llama_keys},
     {gemma_tensors, llama_tensors},
     .window_period = 2,
     .window = 4096,
     .wide_scale_layers = 46},
    {"gemma3",
     "gemma3_text",
     NULL,
     {gemma3_keys, llama_keys},
     {gemma_tensors, llama_tensors},
     .window_period = 6,
     .wide_scale_layers = 62},
    {"gpt2", "gpt2", NULL, {gpt2_keys}, {gpt2_tensors}, .transposed = true},
    {"granite", "granite", NULL, {granite_keys, llama_keys}, {llama_tensors}, .interleaved = true},
    {"llama", "llama", "mixtral", {mixtral_keys, llama_keys}, {llama_tensors}, .interleaved = true},
    {"phi3", "phi3", NULL, {llama_keys}, .tensors = {phi3_tensors, llama_tensors}},
    {"qwen2", "qwen2", NULL, {llama_keys}, .tensors = {llama_tensors}},
    {"qwen3", "qwen3", NULL, {llama_keys}, .tensors = {llama_tensors}},
    {"qwen3moe",
     NULL,
     "qwen3_moe",
     {qwen3moe_keys, llama_keys},
     {llama_tensors},
     .fixed = "\"norm_topk_prob\": true,"},
    {"smollm3",
     "smollm3",
     NULL,
     {llama_keys},
     {llama_tensors},
     .interleaved = true,
     .no_rope_period = 4},
    {0},
};

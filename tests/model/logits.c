/* Every fixture, and every way of saving one, gives the answers of the model's own Python code. */
#include "answers.h"

#include <locale.h>
#include <stdio.h>
#include <unistd.h>

static const char *const dense[] = {
    "ndl-dense",          "ndl-ntk",           "omni-dense",
    "omni-yarn",          "tiny-gemma2",       "tiny-gemma3",
    "tiny-gemma3-text",   "tiny-gpt2",         "tiny-granite",
    "tiny-llama",         "tiny-llama-bias",   "tiny-minimind2",
    "tiny-mistral",       "tiny-ndl-ntk",      "tiny-phi3",
    "tiny-qwen2",         "tiny-qwen2-window", "tiny-qwen3",
    "tiny-rope-dynamic",  "tiny-rope-linear",  "tiny-rope-llama3",
    "tiny-rope-longrope", "tiny-rope-yarn",    "tiny-rope-yarn-tuned",
    "tiny-smollm3",
};

static const char *const routed[] = {
    "ndl-moe",      "omni-moe",      "omni-pth",         "tiny-minimind2-moe", "tiny-minimind2-top1",
    "tiny-mixtral", "tiny-ndl-top1", "tiny-omni-untied", "tiny-qwen3-moe",     "tiny-qwen3-moe-fused",
};

static answer_errors run(const char *fixture, const char *pairs, const char *output)
{
    return answer_run(test_fixture(fixture), fixture, test_options(pairs), output);
}

START_TEST(dense_fixture)
{
    const char *name = dense[_i / BACKENDS], *backend = answer_backends[_i % BACKENDS];
    answer_check(run(name, backend, "logits"), _i % BACKENDS, false);
    answer_check(run(name, backend, "hidden"), _i % BACKENDS, false);
}
END_TEST

START_TEST(routed_fixture)
{
    const char *name = routed[_i / BACKENDS], *backend = answer_backends[_i % BACKENDS];
    answer_check(run(name, backend, "logits"), _i % BACKENDS, true);
    answer_check(run(name, backend, "hidden"), _i % BACKENDS, true);
    answer_check(run(name, backend, "aux_loss"), _i % BACKENDS, true);
}
END_TEST

/* Each matrix is off by about 0.5% at 8 bits and 8% at 4, and a token passes through a dozen. A
 * token whose expert flips disturbs all later ones too. */
START_TEST(fixture_quantised)
{
    bool is_dense = (size_t)_i < OM_COUNT(dense);
    const char *name = is_dense ? dense[_i] : routed[_i - OM_COUNT(dense)];
    double q8 = run(name, "backend=reference weights=q8", "logits").median;
    double q4 = run(name, "backend=reference weights=q4", "logits").median;
    ck_assert_msg(q8 > 1e-3 && q8 < (is_dense ? 0.03 : 0.05) && q4 > 4 * q8 && q4 < 0.4, "%s: %g, %g",
                  name, q8, q4);
}
END_TEST

static const struct {
    const char *fixture, *config;
} spellings[] = {
    {"tiny-qwen3", "'rope_parameters':'absent', 'rope_theta':3000, 'rope_scaling':null"},
    {"tiny-qwen3", "'rope_theta':10"},
    {"tiny-qwen3", "'rope_parameters':{'rope_theta':3e3}, 'rope_scaling':{}"},
    {"tiny-qwen3", "'use_sliding_window':true, 'sliding_window':4"},
    {"tiny-qwen3", "'use_sliding_window':1, 'sliding_window':4, 'layer_types':'absent'"},
    {"tiny-qwen3", "'sliding_window':4, 'max_window_layers':0, 'layer_types':null"},
    {"tiny-llama", "'sliding_window':256, 'quantization_config':null, 'rope_interleaved':false"},
    {"tiny-llama", "'rope_parameters':'absent', 'hidden_act':'absent', 'hidden_size':48.0"},
    {"tiny-llama-bias", "'attention_bias':1, 'mlp_bias':1, 'tie_word_embeddings':0"},
    {"tiny-llama-bias", "'head_dim':null, 'num_key_value_heads':null"},
    {"tiny-rope-linear", "'rope_theta':'absent', 'rope_scaling':'absent', 'rope_parameters':"
                         "{'rope_type':'linear', 'factor':4, 'rope_theta':500}"},
    {"tiny-rope-yarn", "'rope_parameters':{'rope_type':'default', 'rope_theta':500},"
                       "'rope_scaling':{'type':'yarn', 'factor':8}, 'max_position_embeddings':32"},
    {"tiny-gpt2", "'pruned_heads':{}, 'activation_function':'gelu_pytorch_tanh'"},
    {"omni-dense", "'model_type':'minimind', 'use_moe':0, 'num_experts':4, 'rope_scaling':"
                   "{'type':'yarn', 'factor':4}"},
    {"omni-dense", "'inference_rope_scaling':1, 'max_position_embeddings':2048"},
    {"omni-moe", "'model_type':'omni-v', 'use_moe':1, 'image_ids':[34]"},
    {"omni-dense", "'model_type':'omni-o'"},
    {"tiny-omni-untied",
     "'model_type':'qwen3_moe', 'use_moe':'absent', 'rope_theta':1e6, 'norm_topk_prob':true"},
    {"tiny-minimind2", "'intermediate_size':null, 'use_moe':false, 'scoring_func':'softmax'"},
    {"tiny-qwen2-window", "'layer_types':'absent'"},
    {"tiny-qwen2-window", "'max_window_layers':0"},
    {"tiny-qwen3-moe", "'num_experts':5, 'num_local_experts':'absent'"},
    {"tiny-qwen3-moe", "'num_local_experts':5, 'num_experts':'absent'"},
    {"tiny-mistral", "'model_type':'phi3'"},
    {"tiny-gemma2", "'layer_types':'absent', 'hidden_activation':null, 'hidden_act':'gelu'"},
    {"tiny-gemma3-text",
     "'layer_types':'absent', 'sliding_window_pattern':2, 'rope_parameters':'absent',"
     "'rope_theta':3000, 'rope_local_base_freq':50, 'rope_scaling':{'rope_type':'linear', "
     "'factor':8}"},
    {"tiny-smollm3", "'layer_types':'absent', 'no_rope_layers':'absent'"},
    {"tiny-smollm3", "'no_rope_layer_interval':4"},
    {"tiny-rope-longrope",
     "'rope_parameters':'absent', 'rope_theta':500, 'partial_rotary_factor':0.5,"
     "'rope_scaling':{'type':'su', 'short_factor':[1, 1.25, 1.5], 'long_factor':[1.5, 4, 9]}"},
};

START_TEST(config_spelled_another_way)
{
    MATCHES(folder_from(spellings[_i].fixture, spellings[_i].config), spellings[_i].fixture);
}
END_TEST

START_TEST(path_to_a_file_in_the_folder)
{
    MATCHES(test_fixture("tiny-llama/"), "tiny-llama");
    MATCHES(test_fixture("tiny-llama/config.json"), "tiny-llama");
    MATCHES(test_fixture("tiny-qwen2/model-00002-of-00003.safetensors"), "tiny-qwen2");
    MATCHES(test_fixture("tiny-qwen2/model.safetensors.index.json"), "tiny-qwen2");

    /* As in a Hugging Face cache, the weights are a link to a file of another name elsewhere. */
    const char *folder = folder_from("tiny-llama", ""), *blob = test_format("%s/0a1b", test_folder());
    ck_assert_int_eq(rename(test_format("%s/model.safetensors", folder), blob), 0);
    ck_assert_int_eq(symlink(blob, test_format("%s/tuned.safetensors", folder)), 0);
    MATCHES(test_format("%s/tuned.safetensors", folder), "tiny-llama");
}
END_TEST

START_TEST(files_left_from_other_saves)
{
    const char *single = folder_from("tiny-llama", ""), *sharded = folder_from("tiny-qwen2", "");
    static const char index[] = "model.safetensors.index.json";
    folder_copy(test_format("%s/%s", sharded, index), single, index);
    test_write(single, "pytorch_model.bin", "PK", 2);
    MATCHES(single, "tiny-llama");
    folder_copy(test_fixture("tiny-llama/model.safetensors"), sharded,
                "model-00001-of-00002.safetensors");
    MATCHES(sharded, "tiny-qwen2");
}
END_TEST

START_TEST(tied_weights_under_either_name_or_both)
{
    const char *folder = folder_from("omni-dense", "");
    folder_copy_tensor(folder, "model.embed_tokens.weight", "lm_head.weight", _i);
    MATCHES(folder, "omni-dense");
}
END_TEST

START_TEST(a_head_that_differs_is_not_tied)
{
    MATCHES(folder_from("tiny-llama", "'tie_word_embeddings':true"), "tiny-llama");
}
END_TEST

START_TEST(prefixes_buffers_and_other_heads)
{
    const char *folder = folder_from("tiny-gpt2", "");
    folder_copy_tensor(folder, "transformer.wte.weight", "wte.weight", true);
    folder_copy_tensor(folder, "transformer.h.1.ln_1.bias", "h.1.ln_1.bias", true);
    folder_copy_tensor(folder, "wte.weight", "transformer.h.0.attn.bias", false);
    folder_copy_tensor(folder, "wte.weight", "v_head.weight", false);
    MATCHES(folder, "tiny-gpt2");

    folder = folder_from("omni-dense", "'model_type':'omni-o'");
    folder_copy_tensor(folder, "model.norm.weight", "vision_encoder.encoder.layers.0.norm.bias",
                       false);
    folder_copy_tensor(folder, "model.norm.weight", "talker.layers.0.input_layernorm.weight", false);
    folder_copy_tensor(folder, "model.norm.weight", "_orig_mod.model.norm.weight", true);
    MATCHES(folder, "omni-dense");
}
END_TEST

START_TEST(decimal_comma_changes_nothing)
{
    ck_assert_ptr_nonnull(setlocale(LC_ALL, TEST_COMMA_LOCALE));
    MATCHES(test_fixture("tiny-llama"), "tiny-llama");
    MATCHES(test_fixture("tiny-rope-yarn-tuned"), "tiny-rope-yarn-tuned");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, dense_fixture, 0, BACKENDS * OM_COUNT(dense));
    tcase_add_loop_test(tests, routed_fixture, 0, BACKENDS * OM_COUNT(routed));
    tcase_add_loop_test(tests, fixture_quantised, 0, OM_COUNT(dense) + OM_COUNT(routed));
    tcase_add_loop_test(tests, config_spelled_another_way, 0, OM_COUNT(spellings));
    tcase_add_test(tests, path_to_a_file_in_the_folder);
    tcase_add_test(tests, files_left_from_other_saves);
    tcase_add_loop_test(tests, tied_weights_under_either_name_or_both, 0, 2);
    tcase_add_test(tests, a_head_that_differs_is_not_tied);
    tcase_add_test(tests, prefixes_buffers_and_other_heads);
    if (test_has_comma_locale())
        tcase_add_test(tests, decimal_comma_changes_nothing);
}

/* Every fixture, and every way of saving one, gives the answers of the model's own Python code. */
#include "folders.h"
#include "support/expected.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const fixtures[] = {
    "ndl-dense",        "ndl-moe",          "ndl-ntk",        "omni-moe",
    "omni-pth",         "omni-dense",       "omni-yarn",      "tiny-gpt2",
    "tiny-llama",       "tiny-llama-bias",  "tiny-qwen2",     "tiny-qwen3",
    "tiny-rope-linear", "tiny-rope-llama3", "tiny-rope-yarn", "tiny-rope-yarn-tuned",
};

typedef struct {
    double worst, median;
} errors;

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static errors compare(const char *path, const char *fixture, const char *options, const char *output)
{
    omni_model *model;
    omni_cache *cache;
    omni_session *session;
    omni_tensors *results;
    test_tensor ids = test_expected(test_fixture(fixture), "input_ids");
    test_tensor wanted = test_expected(test_fixture(fixture), output);
    OK(folder_load(path, test_options(options), &model));
    OK(omni_cache_create(model, NULL, &cache, &test_error));
    OK(omni_session_create(cache, NULL, &session, &test_error));
    OK(omni_session_evaluate(session, ids.ints, ids.count, NULL, &results, &test_error));
    const int64_t *shape;
    const float *got = omni_tensors_get(results, output, &shape, NULL);
    ck_assert(got && shape[0] == (int64_t)wanted.rows && shape[1] == (int64_t)wanted.columns);
    double *rows = test_keep(calloc(wanted.rows, sizeof *rows));
    for (size_t i = 0, at = 0; i < wanted.rows; i++, at += wanted.columns)
        rows[i] = test_relative_error(got + at, wanted.floats + at, wanted.columns);
    qsort(rows, wanted.rows, sizeof *rows, ascending);
    errors found = {test_worst_row(got, wanted), rows[wanted.rows / 2]};
    omni_tensors_release(results);
    omni_session_release(session);
    omni_cache_release(cache);
    omni_model_release(model);
    return found;
}

static double worst(const char *path, const char *fixture)
{
    return compare(path, fixture, "backend=reference", "logits").worst;
}

#define MATCHES(path, fixture) ck_assert_double_lt(worst(path, fixture), 1e-4)

START_TEST(fixture_on_reference)
{
    const char *name = fixtures[_i / 2], *output = _i % 2 ? "hidden" : "logits";
    ck_assert_double_lt(compare(test_fixture(name), name, "backend=reference", output).worst, 1e-4);
}
END_TEST

START_TEST(fixture_on_cpu)
{
    const char *name = fixtures[_i / 2], *output = _i % 2 ? "hidden" : "logits";
    errors found = compare(test_fixture(name), name, "backend=cpu", output);
    ck_assert_double_lt(found.median, 2e-2);
    ck_assert_double_lt(found.worst, 5e-2);
}
END_TEST

/* Each matrix is off by about 0.5% at 8 bits and 8% at 4, and a token passes through a dozen. */
START_TEST(fixture_quantised)
{
    const char *name = fixtures[_i], *path = test_fixture(name);
    double q8 = compare(path, name, "backend=reference weights=q8", "logits").median;
    double q4 = compare(path, name, "backend=reference weights=q4", "logits").median;
    ck_assert_msg(q8 > 1e-3 && q8 < 0.03 && q4 > 4 * q8 && q4 < 0.4, "%s: %g, %g", name, q8, q4);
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
}
END_TEST

static bool use_decimal_comma(void)
{
    return setlocale(LC_ALL, "de_DE.UTF-8") || setlocale(LC_ALL, "fr_FR.UTF-8");
}

START_TEST(decimal_comma_changes_nothing)
{
    ck_assert(use_decimal_comma());
    MATCHES(test_fixture("tiny-llama"), "tiny-llama");
    MATCHES(test_fixture("tiny-rope-yarn-tuned"), "tiny-rope-yarn-tuned");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, fixture_on_reference, 0, 2 * OM_COUNT(fixtures));
    tcase_add_loop_test(tests, fixture_on_cpu, 0, 2 * OM_COUNT(fixtures));
    tcase_add_loop_test(tests, fixture_quantised, 0, OM_COUNT(fixtures));
    tcase_add_loop_test(tests, config_spelled_another_way, 0, OM_COUNT(spellings));
    tcase_add_test(tests, path_to_a_file_in_the_folder);
    tcase_add_test(tests, files_left_from_other_saves);
    tcase_add_loop_test(tests, tied_weights_under_either_name_or_both, 0, 2);
    tcase_add_test(tests, a_head_that_differs_is_not_tied);
    tcase_add_test(tests, prefixes_buffers_and_other_heads);
    if (use_decimal_comma())
        tcase_add_test(tests, decimal_comma_changes_nothing);
    else
        puts("SKIP: no locale with a decimal comma");
    setlocale(LC_ALL, "C");
}

/* What a model's files say of it, and the errors for files that are wrong. */
#include "api/options.h"
#include "base/json.h"
#include "folders.h"
#include "model/model.h"

#include <string.h>
#include <unistd.h>

enum {
    FORMAT = OMNI_ERROR_FORMAT,
    UNSUPPORTED = OMNI_ERROR_UNSUPPORTED,
    LIMIT = OMNI_ERROR_LIMIT,
};

static omni_status try_load(const char *path, const char *pairs)
{
    omni_model *model = NULL;
    omni_status status =
        folder_load(path, test_options(test_format("backend=reference %s", pairs)), &model);
    ck_assert(!status == !!model);
    omni_model_release(model);
    return status;
}

/* Checks "key=JSON" pairs against a description, which it releases. */
static void check_members(omni_buffer *text, const char *pairs)
{
    json_object *json;
    OK(om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &json, &test_error));
    char *rest = (char *)test_format("%s", pairs);
    for (char *pair; (pair = strtok_r(rest, " ", &rest));) {
        json_object *member = om_json_get(json, strsep(&pair, "="));
        ck_assert_str_eq(json_object_to_json_string_ext(member, JSON_C_TO_STRING_PLAIN), pair);
    }
    json_object_put(json);
    omni_buffer_release(text);
}

static void check_inspect(const char *path, const char *options, const char *pairs)
{
    omni_buffer *text;
    OK(omni_model_inspect(path, test_options(options), &text, &test_error));
    check_members(text, pairs);
}

START_TEST(inspect_and_describe)
{
    /* 2 * 131 * 48 + 2 * (2 * 64 * 48 + 2 * 32 * 48 + 3 * 70 * 48) in matrices, 5 * 48 in vectors */
    const char *path = test_fixture("tiny-llama");
    check_inspect(
        path, "context=64",
        "architecture=\"llama\" parameters=51408 layers=2 hidden_size=48 heads=4 kv_heads=2 "
        "head_size=16 vocab_size=131 context=256 weights=\"bf16\" tokenizer=false "
        "chat_template=false stop_tokens=[2] weight_bytes=103296 kv_bytes_per_token=256 "
        "cache_tokens=64 work_bytes=67241472 memory_bytes=67361152 backend=null");
    /* 524 blocks of 26 bytes, 1552 of 18, and the vectors */
    check_inspect(path, "weights=q4", "weights=\"q4\" weight_bytes=42520");
    omni_model *model;
    omni_buffer *text;
    OK(folder_load(path, test_options("backend=reference weights=q8"), &model));
    OK(omni_model_describe(model, &text, &test_error));
    check_members(text, "backend=\"reference\" weights=\"q8\" parameters=51408");
    ck_assert_uint_eq(omni_model_vocab_size(model), 131);
    ck_assert_ptr_null(omni_model_tokenizer(model));
    omni_model_release(model);
}
END_TEST

START_TEST(windows_experts_and_stretched_contexts)
{
    /* 40 bytes for each token and layer: one full layer, and two of four pages for each context */
    const char *path = test_fixture("tiny-gemma3");
    check_inspect(path, "context=1024 chunk=32",
                  "window=9 stop_tokens=[2,5] weight_bytes=27216 memory_bytes=67214288");
    check_inspect(path, "context=1024 chunk=32 cache_tokens=2048", "memory_bytes=67265488");
    check_inspect(test_fixture("tiny-mixtral"), "", "experts=3 experts_per_token=2");
    check_inspect(test_fixture("tiny-rope-dynamic"), "", "context=72 window=null experts=null");
    check_inspect(test_fixture("tiny-ndl-ntk"), "", "context=192 stop_tokens=[1]");
}
END_TEST

START_TEST(a_tied_pair_is_held_once)
{
    const char *folder = folder_from("tiny-rope-linear", "");
    check_inspect(folder, "", "parameters=12912");
    folder_copy_tensor(folder, "model.embed_tokens.weight", "lm_head.weight", false);
    check_inspect(folder, "", "parameters=12912");
}
END_TEST

START_TEST(quantising_spares_vectors_positions_and_routers)
{
    omni_model *model;
    OK(folder_load(test_fixture("tiny-gpt2"), test_options("backend=reference weights=q4"), &model));
    const om_description *found = &model->description;
    ck_assert_uint_eq(found->weights[found->position_embedding].format.type, OMNI_F32);
    ck_assert_uint_eq(found->weights[found->layers[0].q.bias].format.type, OMNI_F32);
    ck_assert_uint_eq(found->weights[found->layers[0].q.weight].format.bits, 4);
    ck_assert_uint_eq(found->weights[found->embedding].format.bits, 6);
    omni_model_release(model);

    OK(folder_load(test_fixture("omni-moe"), test_options("backend=reference weights=q4"), &model));
    found = &model->description;
    ck_assert_uint_eq(found->weights[found->layers[0].router.weight].format.type, OMNI_F16);
    ck_assert_uint_eq(found->weights[found->layers[0].experts.up.weight].format.bits, 4);
    omni_model_release(model);
}
END_TEST

static void add_tokenizer(const char *folder)
{
    folder_patch(folder, "tokenizer.json",
                 "'model':{'type':'BPE', 'vocab':{'a':0, 'b':1}, 'merges':[]},"
                 "'added_tokens':[{'id':2, 'content':'<e>', 'special':true}]");
    folder_patch(folder, "tokenizer_config.json", "'eos_token':'<e>', 'chat_template':'a'");
}

START_TEST(stop_ids_are_the_union)
{
    const char *folder = folder_from("tiny-llama", "'eos_token_id':5");
    folder_patch(folder, "generation_config.json", "'eos_token_id':[5, 9, -1, 131]");
    check_inspect(folder, "", "stop_tokens=[5,9]");
    add_tokenizer(folder);
    check_inspect(folder, "", "stop_tokens=[5,9,2] tokenizer=true chat_template=true");
    check_inspect(test_fixture("omni-dense"), "", "stop_tokens=[2]");
    check_inspect(test_fixture("tiny-qwen3"), "", "stop_tokens=[]");
}
END_TEST

START_TEST(generation_config_sets_the_defaults)
{
    const char *folder = folder_from("tiny-llama", "");
    folder_patch(folder, "generation_config.json",
                 test_format("'temperature':0.6, 'top_k':-1, 'top_p':null, 'max_new_tokens':77,"
                             "'repetition_penalty':1.25, 'do_sample':%s",
                             (const char *[]){"'absent'", "true", "false"}[_i]));
    omni_model *model;
    OK(folder_load(folder, test_options("backend=reference"), &model));
    ck_assert(om_option_float(model->defaults, OM_OPT_TEMPERATURE) == (_i == 2 ? 0 : 0.6));
    ck_assert(om_option_float(model->defaults, OM_OPT_REPETITION_PENALTY) == 1.25);
    ck_assert_int_eq(om_option_int(model->defaults, OM_OPT_TOP_K), 0);
    ck_assert_int_eq(om_option_int(model->defaults, OM_OPT_MAX_TOKENS), 77);
    ck_assert(!om_option_given(model->defaults, OM_OPT_TOP_P));
    omni_model_release(model);
    folder_patch(folder, "generation_config.json", "'top_p':7");
    FAILS(try_load(folder, ""), FORMAT, "generation_config.json: top_p is 7");
}
END_TEST

static const struct {
    const char *fixture, *config;
    omni_status status;
    const char *message;
} bad_configs[] = {
    {"tiny-llama", "'model_type':'mamba'", UNSUPPORTED, "gpt2, granite, llama, minimind, mistral,"},
    {"tiny-llama", "'model_type':'absent'", FORMAT, "config.json: no model_type"},
    {"tiny-llama", "'hidden_act':'xielu'", UNSUPPORTED, "hidden_act \"xielu\""},
    {"tiny-llama", "'quantization_config':{'bits':4}", UNSUPPORTED, "quantization_config"},
    {"tiny-llama", "'rope_parameters':{'rope_type':'spiral'}", UNSUPPORTED, "spiral"},
    {"tiny-llama", "'rope_scaling':{'type':'linear'}", FORMAT, "no factor"},
    {"tiny-llama", "'rope_scaling':{'type':'linear', 'factor':0}", FORMAT, "factor is 0"},
    {"tiny-llama", "'rope_scaling':'NTK'", UNSUPPORTED, "rope_scaling"},
    {"tiny-llama", "'partial_rotary_factor':0.5", UNSUPPORTED, "partial_rotary_factor"},
    {"tiny-llama", "'sliding_window':4", UNSUPPORTED, "sliding_window"},
    {"tiny-rope-yarn-tuned", "'sliding_window':64, 'max_position_embeddings':64", UNSUPPORTED,
     "sliding_window"},
    {"tiny-llama", "'hidden_size':'48'", FORMAT, "hidden_size is not a number"},
    {"tiny-llama", "'hidden_size':48.5", FORMAT, "hidden_size is not a whole"},
    {"tiny-llama", "'num_attention_heads':0", FORMAT, "num_attention_heads is 0"},
    {"tiny-llama", "'num_key_value_heads':3", FORMAT, "does not divide"},
    {"tiny-llama", "'head_dim':15", FORMAT, "even head_dim"},
    {"tiny-llama", "'rms_norm_eps':NaN", FORMAT, "rms_norm_eps"},
    {"tiny-llama", "'eos_token_id':'</s>'", FORMAT, "eos_token_id"},
    {"tiny-llama", "'num_hidden_layers':1000000000000000019884624838656", LIMIT, "num_hidden_layers"},
    {"tiny-llama", "'vocab_size':16000000", FORMAT, "[131, 48], but the config gives [16000000, 48]"},
    {"tiny-llama", "'head_dim':'absent'", FORMAT, "q_proj.weight has the shape [64, 48]"},
    {"tiny-llama", "'num_hidden_layers':3", FORMAT, "no tensor layers.2.input_layernorm.weight"},
    {"tiny-llama", "'num_hidden_layers':1", FORMAT, "layers.1.input_layernorm.weight has no place"},
    {"tiny-llama-bias", "'mlp_bias':false", FORMAT, "down_proj.bias has no place"},
    {"tiny-qwen2", "'tie_word_embeddings':false", FORMAT, "no tensor lm_head.weight"},
    {"tiny-qwen3", "'layer_types':['full_attention', 'conv']", UNSUPPORTED, "conv"},
    {"tiny-qwen3", "'model_type':'llama'", FORMAT, "k_norm.weight has no place"},
    {"tiny-gpt2", "'scale_attn_by_inverse_layer_idx':true", UNSUPPORTED, "inverse_layer_idx"},
    {"tiny-llama", "'use_moe':1", UNSUPPORTED, "use_moe"},
    {"omni-dense", "'use_moe':1", FORMAT, "no tensor layers.0.mlp.gate.weight"},
    {"omni-moe", "'num_experts_per_tok':5", FORMAT, "only 4 experts"},
    {"omni-moe", "'num_experts':2000", LIMIT, "num_experts"},
    {"ndl-moe", "'scoring_func':'sigmoid'", UNSUPPORTED, "scoring_func"},
    {"ndl-moe", "'n_shared_experts':null", FORMAT, "shared_experts.ffn1_proj.weight has no place"},
    {"ndl-ntk", "'rope_scaling':'linear'", UNSUPPORTED, "rope_scaling"},
    {"tiny-minimind2-moe", "'n_shared_experts':2", FORMAT,
     "shared_experts.2.down_proj.weight has no"},
    {"tiny-qwen3-moe-fused", "'moe_intermediate_size':26", FORMAT, "[5, 26, 24], but"},
    {"tiny-qwen3-moe", "'mlp_only_layers':3", FORMAT, "mlp_only_layers"},
    {"tiny-gemma2", "'layer_types':['full_attention']", FORMAT, "nothing for layer 1"},
    {"tiny-gemma3-text", "'use_bidirectional_attention':true", UNSUPPORTED, "bidirectional"},
    {"tiny-gemma3-text", "'attn_logit_softcapping':50", UNSUPPORTED, "attn_logit_softcapping"},
    {"tiny-gemma3", "'quantization_config':{'bits':4}", UNSUPPORTED, "quantization_config"},
    {"tiny-gemma3", "'text_config':[]", FORMAT, "text_config"},
    {"tiny-granite", "'logits_scaling':0", FORMAT, "logits_scaling is 0"},
    {"tiny-phi3", "'rope_scaling':{'type':'su', 'short_factor':[1]}", FORMAT, "list of 6 positive"},
    {"tiny-phi3", "'rope_scaling':{'type':'su', 'long_mscale':1.2}", UNSUPPORTED, "long_mscale"},
};

START_TEST(bad_config)
{
    FAILS(try_load(folder_from(bad_configs[_i].fixture, bad_configs[_i].config), ""),
          bad_configs[_i].status, bad_configs[_i].message);
}
END_TEST

#define ENTRY(dtype, shape, offsets) \
    "{'dtype':'" dtype "','shape':" shape ",'data_offsets':" offsets "}"

/* Each is followed by 8 bytes. */
static const struct {
    const char *header;
    omni_status status;
    const char *message;
} bad_headers[] = {
    {"{'a':", FORMAT, "model.safetensors: invalid JSON"},
    {"[1]", FORMAT, "not a JSON object"},
    {"{}", FORMAT, "8 bytes follow"},
    {"{'a':null}", FORMAT, "tensor a: needs"},
    {"{'a':" ENTRY("F32", "[2]", "[-8,0]") "}", FORMAT, "tensor a: needs"},
    {"{'a':" ENTRY("F5", "[2]", "[0,8]") "}", UNSUPPORTED, "F5"},
    {"{'a':" ENTRY("F32", "[-2]", "[0,8]") "}", FORMAT, "invalid shape"},
    {"{'a':" ENTRY("F32", "[4294967296,4294967296]", "[0,0]") "}", FORMAT, "invalid shape"},
    {"{'a':" ENTRY("F32", "[3]", "[0,8]") "}", FORMAT, "do not match"},
    {"{'a':" ENTRY("F32", "[1]", "[0,4]") "}", FORMAT, "4 bytes follow"},
    {"{'a':" ENTRY("F32", "[2]", "[0,8]") ",'b':" ENTRY("F32", "[1]", "[4,8]") "}", FORMAT,
     "b overlaps"},
    {"{'embed_tokens.weight':" ENTRY("I8", "[8]", "[0,8]") "}", UNSUPPORTED, "the type I8"},
    {"{'embed_tokens.weight':" ENTRY("F32", "[1,1,1,1,1,2]", "[0,8]") "}", FORMAT, "has the shape"},
};

START_TEST(bad_header)
{
    const char *folder = folder_from("tiny-llama", "");
    folder_write_tensors(folder, "model.safetensors", bad_headers[_i].header, NULL, 8);
    FAILS(try_load(folder, ""), bad_headers[_i].status, bad_headers[_i].message);
}
END_TEST

START_TEST(missing_and_cut_off_files)
{
    const char *folder = folder_from("tiny-llama", "");
    const char *weights = test_format("%s/model.safetensors", folder);
    FAILS(try_load(test_format("%s/nowhere", folder), ""), OMNI_ERROR_IO, "nowhere");
    FAILS(try_load(test_folder(), ""), OMNI_ERROR_IO, "no weights");
    for (off_t size = 100000; size; size /= 3) {
        ck_assert_int_eq(truncate(weights, size - 1), 0);
        FAILS(try_load(folder, ""), FORMAT, "model.safetensors: cut off");
    }
    test_write(folder, "model.safetensors", "Entry not found", 15);
    FAILS(try_load(folder, ""), FORMAT, "not a safetensors file");
    ck_assert_int_eq(unlink(weights), 0);
    FAILS(try_load(folder, ""), OMNI_ERROR_IO, "no weights");

    folder = folder_from("tiny-llama", "");
    test_write(folder, "config.json", "{\"model_type\"", 13);
    FAILS(try_load(folder, ""), FORMAT, "config.json: invalid JSON");
    ck_assert_int_eq(unlink(test_format("%s/config.json", folder)), 0);
    FAILS(try_load(folder, ""), OMNI_ERROR_IO, "config.json");

    folder = folder_from("tiny-qwen2", "");
    ck_assert_int_eq(unlink(test_format("%s/model-00002-of-00003.safetensors", folder)), 0);
    FAILS(try_load(folder, ""), OMNI_ERROR_IO, "model-00002-of-00003.safetensors");

    folder = folder_from("tiny-llama", "");
    test_write(folder, "tokenizer.json", "{", 1);
    FAILS(try_load(folder, ""), FORMAT, "tokenizer.json");
}
END_TEST

START_TEST(a_shard_stays_in_its_folder)
{
    const char *folder = folder_from("tiny-qwen2", ""), *other = folder_from("tiny-llama", "");
    const char *shards[] = {test_format("%s/model.safetensors", other),
                            test_format("../%s/model.safetensors", basename(other)),
                            "..",
                            "",
                            "a/../..",
                            "a//b"};
    for (size_t i = 0; i < OM_COUNT(shards); i++) {
        folder_patch(folder, "model.safetensors.index.json",
                     test_format("'weight_map':{'a':'%s'}", shards[i]));
        FAILS(try_load(folder, ""), FORMAT, "not the name of a file in this folder");
    }
}
END_TEST

START_TEST(nan_and_infinity_name_their_tensor)
{
    static const struct {
        const char *fixture, *tensor;
        uint32_t bits, bytes;
    } cases[] = {
        {"tiny-llama", "model.layers.1.mlp.up_proj.weight", 0xffc0, 2},
        {"tiny-qwen2", "model.norm.weight", 0xfc00, 2},
        {"tiny-gpt2", "transformer.h.0.attn.c_attn.weight", 0x7f800000, 4},
    };
    const char *folder = folder_from(cases[_i].fixture, "");
    folder_poke(folder, cases[_i].tensor, 76, &cases[_i].bits, cases[_i].bytes);
    FAILS(try_load(folder, ""), OMNI_ERROR_NUMERIC, cases[_i].tensor);
    FAILS(try_load(folder, "weights=q4"), OMNI_ERROR_NUMERIC, cases[_i].tensor);
}
END_TEST

static int32_t count_down(void *user, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return --*(int *)user == 0;
}

START_TEST(cancelling_at_any_point)
{
    const char *folder = folder_from("tiny-llama", "");
    add_tokenizer(folder);
    omni_options *options = test_options("backend=reference");
    omni_model *model = NULL;
    for (int calls = 1; !model; calls++) {
        int left = calls;
        omni_options_set_progress(options, count_down, &left);
        omni_status status = folder_load(folder, options, &model);
        FAILS(status, left ? OMNI_OK : OMNI_ERROR_CANCELLED, "");
    }
    omni_model_release(model);
}
END_TEST

/* A load may succeed in spite of a failure, since it can do without its threads. */
START_TEST(failing_each_allocation_read_and_thread)
{
    static const char *const fixtures[] = {"tiny-gpt2", "tiny-qwen2", "tiny-ndl-top1",
                                           "tiny-rope-longrope"};
    const char *folder = folder_from(fixtures[_i], "");
    add_tokenizer(folder);
    omni_options *options = test_options("backend=cpu threads=3 weights=q8");
    long failures = 0;
    for (long n = 1, made = 1; made >= n - 1; n++) {
        omni_model *model = NULL;
        omni_buffer *text = NULL;
        test_fail_call(n);
        omni_status status = folder_load(folder, options, &model);
        if (!status)
            status = omni_model_describe(model, &text, &test_error);
        made = test_call_count();
        test_fail_call(0);
        ck_assert_msg(!status || status == OMNI_ERROR_MEMORY || status == OMNI_ERROR_IO, "%ld: %s", n,
                      omni_error_message(test_error));
        FAILS(status, status, "");
        failures += status != OMNI_OK;
        if (text)
            check_members(text, "tokenizer=true chat_template=true");
        omni_model_release(model);
    }
    ck_assert_int_gt(failures, 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, inspect_and_describe);
    tcase_add_test(tests, windows_experts_and_stretched_contexts);
    tcase_add_test(tests, a_tied_pair_is_held_once);
    tcase_add_test(tests, quantising_spares_vectors_positions_and_routers);
    tcase_add_test(tests, stop_ids_are_the_union);
    tcase_add_loop_test(tests, generation_config_sets_the_defaults, 0, 3);
    tcase_add_loop_test(tests, bad_config, 0, OM_COUNT(bad_configs));
    tcase_add_loop_test(tests, bad_header, 0, OM_COUNT(bad_headers));
    tcase_add_test(tests, missing_and_cut_off_files);
    tcase_add_test(tests, a_shard_stays_in_its_folder);
    tcase_add_loop_test(tests, nan_and_infinity_name_their_tensor, 0, 3);
    tcase_add_test(tests, cancelling_at_any_point);
    tcase_add_loop_test(tests, failing_each_allocation_read_and_thread, 0, 4);
}

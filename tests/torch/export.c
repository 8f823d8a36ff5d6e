#include "running.h"

#include "api/tensors.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static const char reference[] = "backend=reference";

static const char *new_path(void)
{
    return test_format("%s/out", test_folder());
}

static const char *exported(const char *path, const char *adapter, const omni_options *options)
{
    const char *folder = new_path();
    OK(omni_model_export(path, adapter, folder, options, &test_error));
    return folder;
}

static void check_config(const char *folder, const char *key, const char *value)
{
    json_object *config;
    OK(om_json_read(folder, "config.json", true, &config, &test_error));
    ck_assert_pstr_eq(json_object_get_string(om_json_get(config, key)), value);
    json_object_put(config);
}

static bool holds(const char *folder, const char *tensor)
{
    om_checkpoint checkpoint = {0};
    OK(om_checkpoint_open(folder, NULL, &checkpoint, &test_error));
    bool found = om_checkpoint_find(&checkpoint, tensor);
    om_checkpoint_close(&checkpoint);
    return found;
}

static const struct {
    const char *path, *expected, *type;
    bool tied;
} models[] = {
    {"omni-pth/full_sft_64_moe.pth", "omni-pth", "qwen3_moe", true},
    {"omni-dense", "omni-dense", "qwen3", true},
    {"omni-moe", "omni-moe", "qwen3_moe", true},
    {"omni-yarn", "omni-yarn", "qwen3", true},
    {"ndl-moe", "ndl-moe", "NdlMOE", false},
    {"torch/sharded", "tiny-rope-linear", "llama", true},
    {"tiny-llama-bias", "tiny-llama-bias", "llama", false},
    {"tiny-qwen2", "tiny-qwen2", "qwen2", true},
    {"tiny-gpt2", "tiny-gpt2", "gpt2", true},
    {"tiny-gemma3", "tiny-gemma3", "gemma3_text", true},
    {"tiny-minimind2", "tiny-minimind2", "llama", true},
    {"tiny-minimind2-moe", "tiny-minimind2-moe", "minimind", true},
    {"tiny-omni-resume/full_sft_24_resume.pth", "tiny-omni-resume", "qwen3", true},
    {"tiny-qwen3-moe-fused", "tiny-qwen3-moe-fused", "qwen3_moe", false},
};

START_TEST(logits_are_unchanged)
{
    const char *path = test_fixture(models[_i].path), *folder = exported(path, NULL, NULL);
    test_tensor ids = test_expected(test_fixture(models[_i].expected), "input_ids");
    test_tensor wanted = test_expected(test_fixture(models[_i].expected), "logits");
    test_tensor got = logits_of(folder, NULL, reference, ids);
    ck_assert_double_lt(test_worst_row(got.floats, wanted), 1e-4);
    ck_assert_double_eq(test_worst_row(got.floats, logits_of(path, NULL, reference, ids)), 0);
    check_config(folder, "model_type", models[_i].type);
    check_config(folder, "tie_word_embeddings", models[_i].tied ? "true" : "false");
    ck_assert(holds(folder, "lm_head.weight") != models[_i].tied);
}
END_TEST

START_TEST(yarn_survives_a_small_theta)
{
    const char *path = folder_from("omni-yarn", "'rope_theta': 100");
    test_tensor ids = test_expected(path, "input_ids");
    test_tensor got = logits_of(exported(path, NULL, NULL), NULL, reference, ids);
    ck_assert_double_eq(test_worst_row(got.floats, logits_of(path, NULL, reference, ids)), 0);
}
END_TEST

/* The merged weights are rounded to the base's type, which is f32 only for GPT-2. */
START_TEST(adapters_are_merged)
{
    const adapted *each = &adapted_cases[_i];
    const char *folder = exported(test_fixture(each->model), test_fixture(each->adapter), NULL);
    test_tensor ids = test_expected(test_fixture(each->expected), "input_ids");
    test_tensor wanted = test_expected(test_fixture(each->expected), "logits_lora");
    ck_assert_double_lt(test_worst_row(logits_of(folder, NULL, reference, ids).floats, wanted),
                        strstr(each->model, "gpt2") ? 1e-4 : 5e-2);
    if (strstr(each->model, "qwen2"))
        check_config(folder, "tie_word_embeddings", "false");
}
END_TEST

START_TEST(overflow_is_an_error)
{
    const char *adapter = folder_from("peft-qwen2", ""), *folder = new_path();
    folder_patch(adapter, "adapter_config.json", "'lora_alpha': 1e9");
    FAILS(omni_model_export(test_fixture("tiny-qwen2"), adapter, folder, NULL, &test_error),
          OMNI_ERROR_NUMERIC, "overflows F16");
    ck_assert(!om_path_exists(folder));
}
END_TEST

START_TEST(gguf_is_refused)
{
    FAILS(omni_model_export(test_fixture("gguf/llama.gguf"), NULL, new_path(), NULL, &test_error),
          OMNI_ERROR_UNSUPPORTED, "not GGUF");
}
END_TEST

static bool has_file(const char *folder, const char *name)
{
    return om_path_exists(test_format("%s/%s", folder, name));
}

START_TEST(other_files_come_along)
{
    const char *path = test_fixture("tiny-llama");
    omni_options *options =
        test_options(test_format("tokenizer=%s", test_fixture("chat/tokenizer.json")));
    const char *folder = exported(exported(path, NULL, options), NULL, NULL);
    ck_assert(has_file(folder, "generation_config.json") &&
              has_file(folder, "tokenizer_config.json"));
    ck_assert(!has_file(folder, "expected.safetensors"));
    omni_tokenizer *tokenizer;
    OK(omni_tokenizer_load(folder, &tokenizer, &test_error));
    omni_tokenizer_release(tokenizer);
    options = test_options(test_format("tokenizer=%s", path));
    FAILS(omni_model_export(path, NULL, new_path(), options, &test_error), OMNI_ERROR_IO,
          "no tokenizer");
}
END_TEST

START_TEST(nothing_is_overwritten)
{
    const char *path = test_fixture("tiny-llama"), *folder = test_folder();
    OK(omni_model_export(path, NULL, folder, NULL, &test_error));
    FAILS(omni_model_export(path, NULL, folder, NULL, &test_error), OMNI_ERROR_IO, "not empty");
    FAILS(omni_model_export(path, NULL, test_format("%s/config.json", folder), NULL, &test_error),
          OMNI_ERROR_IO, "config.json");
    check_config(folder, "model_type", "llama");
}
END_TEST

static int32_t cancel_halfway(void *folder, uint64_t done, uint64_t total)
{
    ck_assert(!has_file(folder, "model.safetensors"));
    return done > total / 2;
}

START_TEST(failures_leave_nothing)
{
    const char *path = test_fixture("tiny-llama"), *folder = test_folder();
    omni_options *options = test_options("threads=1");
    omni_options_set_progress(options, cancel_halfway, (void *)folder);
    FAILS(omni_model_export(path, NULL, folder, options, &test_error), OMNI_ERROR_CANCELLED, "");
    ck_assert_int_eq(rmdir(folder), 0);

    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){40000, old.rlim_max});
    omni_status status = omni_model_export(path, NULL, folder, NULL, &test_error);
    setrlimit(RLIMIT_FSIZE, &old);
    FAILS(status, OMNI_ERROR_IO, "model.safetensors");
    ck_assert(!om_path_exists(folder));
}
END_TEST

START_TEST(every_call_may_fail)
{
    const char *path = test_fixture("tiny-gpt2"), *adapter = test_fixture("peft-gpt2");
    const omni_options *options = test_options("threads=1");
    const char *folder = new_path();
    test_fail_call(0);
    exported(path, adapter, options);
    for (long call = test_call_count(); call > 0; call--) {
        test_fail_call(call);
        omni_status status = omni_model_export(path, adapter, folder, options, &test_error);
        test_fail_call(0);
        FAILS(status, status == OMNI_ERROR_IO ? status : OMNI_ERROR_MEMORY, "");
        ck_assert(!om_path_exists(folder));
    }
}
END_TEST

START_TEST(results_are_saved)
{
    const char *folder = test_folder(), *path = test_format("%s/expected.safetensors", folder);
    omni_tensors *tensors = om_tensors_create();
    float *data;
    OK(om_tensors_add(tensors, "scalar", (const int64_t[]){-1}, &data, &test_error));
    OK(om_tensors_add(tensors, "matrix", OM_SHAPE(2, 3), &data, &test_error));
    data[4] = 7;
    OK(omni_tensors_save(tensors, path, &test_error));
    test_tensor saved = test_expected(folder, "matrix");
    ck_assert(saved.rows == 2 && saved.columns == 3 && saved.floats[4] == 7);
    FAILS(omni_tensors_save(tensors, folder, &test_error), OMNI_ERROR_IO, folder);
    omni_tensors_release(tensors);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, logits_are_unchanged, 0, OM_COUNT(models));
    tcase_add_test(tests, yarn_survives_a_small_theta);
    tcase_add_loop_test(tests, adapters_are_merged, 0, ADAPTED_COUNT);
    tcase_add_test(tests, overflow_is_an_error);
    tcase_add_test(tests, gguf_is_refused);
    tcase_add_test(tests, other_files_come_along);
    tcase_add_test(tests, nothing_is_overwritten);
    tcase_add_test(tests, failures_leave_nothing);
    tcase_add_test(tests, every_call_may_fail);
    tcase_add_test(tests, results_are_saved);
}

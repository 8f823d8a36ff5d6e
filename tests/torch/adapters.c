#include "running.h"

#include <string.h>

static const struct {
    const char *options;
    double tolerance; /* of the worst row */
} backends[] = {{"backend=reference", 1e-4}, {"backend=cpu", 5e-2}};

START_TEST(logits_match)
{
    const adapted *each = &adapted_cases[_i % ADAPTED_COUNT];
    const char *options = backends[_i / ADAPTED_COUNT].options, *model = test_fixture(each->model);
    test_tensor ids = test_expected(test_fixture(each->expected), "input_ids");
    test_tensor wanted = test_expected(test_fixture(each->expected), "logits_lora");
    test_tensor got = logits_of(model, test_fixture(each->adapter), options, ids);
    ck_assert_double_lt(test_worst_row(got.floats, wanted), backends[_i / ADAPTED_COUNT].tolerance);
    ck_assert_double_gt(test_worst_row(logits_of(model, NULL, options, ids).floats, wanted), 0.15);
}
END_TEST

/* The adapter moves the logits far more than the base's rounding does. */
START_TEST(base_may_be_quantised)
{
    const char *peft = test_fixture("peft-llama");
    const char *options = test_format("%s weights=q8", backends[_i].options);
    test_tensor got =
        logits_of(test_fixture("tiny-llama"), peft, options, test_expected(peft, "input_ids"));
    ck_assert_double_lt(test_worst_row(got.floats, test_expected(peft, "logits_lora")), 0.1);
}
END_TEST

/* GGUF reorders Llama's q and k rows, which the adapter has in their first order. */
START_TEST(base_may_be_gguf)
{
    const char *peft = test_fixture("peft-rope-linear"),
               *model = test_fixture("gguf/rope-linear.gguf");
    test_tensor got = logits_of(model, peft, backends[_i].options, test_expected(peft, "input_ids"));
    ck_assert_double_lt(test_worst_row(got.floats, test_expected(peft, "logits_lora")),
                        backends[_i].tolerance);
}
END_TEST

static const char *peft_with(const char *members)
{
    const char *folder = folder_from("peft-llama", "");
    folder_patch(folder, "adapter_config.json", members);
    return folder;
}

static void check_last_row(omni_session *session, test_tensor alone)
{
    const float *logits;
    OK(omni_session_logits(session, &logits, &test_error));
    ck_assert_mem_eq(logits, alone.floats + alone.count - alone.columns,
                     alone.columns * sizeof(float));
}

/* One prompt under A, B and neither: in turn in one cache, and then side by side in shared steps. */
START_TEST(sessions_keep_their_own_adapters)
{
    enum { SESSIONS = 3, TOKENS = 70 };
    const char *path = test_fixture("tiny-llama"), *options = backends[_i].options;
    const char *paths[SESSIONS] = {test_fixture("peft-llama"), peft_with("'lora_alpha': -3"), NULL};
    test_tensor ids = test_expected(path, "input_ids"), alone[SESSIONS];
    omni_model *model;
    omni_cache *cache;
    omni_session *first[SESSIONS], *batch[SESSIONS];
    int32_t prompts[SESSIONS][TOKENS - 1], lasts[SESSIONS];
    OK(folder_load(path, test_options(options), &model));
    OK(omni_cache_create(model, test_options("chunk=50 cache_tokens=1024"), &cache, &test_error));
    for (size_t i = 0; i < SESSIONS; i++) {
        omni_adapter *adapter = NULL;
        if (paths[i])
            OK(omni_adapter_load(model, paths[i], NULL, &adapter, &test_error));
        first[i] = session_with(cache, adapter);
        batch[i] = session_with(cache, adapter);
        omni_adapter_release(adapter);
        alone[i] = logits_of(path, paths[i], options, ids);
        ck_assert(!i || test_worst_row(alone[i].floats, alone[i - 1]) > 0.15);
        OK(omni_session_append(first[i], ids.ints, TOKENS, NULL, &test_error));
        check_last_row(first[i], alone[i]);
        memcpy(prompts[i], ids.ints, sizeof prompts[i]);
        lasts[i] = ids.ints[TOKENS - 1];
    }
    size_t lengths[] = {TOKENS - 1, TOKENS - 1, TOKENS - 1}, ones[] = {1, 1, 1};
    OK(omni_cache_append(cache, batch, lengths, SESSIONS, (int32_t *)prompts, NULL, &test_error));
    OK(omni_cache_append(cache, batch, ones, SESSIONS, lasts, NULL, &test_error));
    for (size_t i = 0; i < SESSIONS; i++) {
        check_last_row(batch[i], alone[i]);
        omni_session_release(first[i]);
        omni_session_release(batch[i]);
    }
    omni_cache_release(cache);
    omni_model_release(model);
}
END_TEST

static omni_status try_on(omni_model *model, const char *path)
{
    omni_adapter *adapter = NULL;
    omni_status status = omni_adapter_load(model, path, NULL, &adapter, &test_error);
    omni_adapter_release(adapter);
    return status;
}

static omni_status try_adapter(const char *fixture, const char *path)
{
    omni_model *model;
    OK(folder_load(test_fixture(fixture), NULL, &model));
    omni_status status = try_on(model, path);
    omni_model_release(model);
    return status;
}

static const struct {
    const char *members, *message;
    omni_status status;
} bad_configs[] = {
    {"'use_dora': true", "adapter_config.json: use_dora", OMNI_ERROR_UNSUPPORTED},
    {"'modules_to_save': ['lm_head']", "modules_to_save", OMNI_ERROR_UNSUPPORTED},
    {"'bias': 'all'", "bias", OMNI_ERROR_UNSUPPORTED},
    {"'lora_bias': true", "lora_bias", OMNI_ERROR_UNSUPPORTED},
    {"'init_lora_weights': 'pissa'", "pissa", OMNI_ERROR_UNSUPPORTED},
    {"'alora_invocation_tokens': [0]", "alora_invocation_tokens", OMNI_ERROR_UNSUPPORTED},
    {"'a_new_variant': {'on': 1}", "a_new_variant", OMNI_ERROR_UNSUPPORTED},
    {"'peft_type': 'IA3'", "IA3", OMNI_ERROR_UNSUPPORTED},
    {"'peft_type': 'absent'", "peft_type", OMNI_ERROR_FORMAT},
    {"'lora_alpha': 'x'", "lora_alpha", OMNI_ERROR_FORMAT},
    {"'alpha_pattern': [1]", "alpha_pattern", OMNI_ERROR_FORMAT},
    {"'a_new_variant': false, 'another': {}, 'init_lora_weights': 'gaussian'", "", OMNI_OK},
};

START_TEST(configs_are_checked)
{
    FAILS(try_adapter("tiny-llama", peft_with(bad_configs[_i].members)), bad_configs[_i].status,
          bad_configs[_i].message);
}
END_TEST

static const struct {
    const char *a, *b, *message;
    omni_status status;
} bad_tensors[] = {
    {"embed_tokens.lora_embedding_A", "embed_tokens.lora_embedding_B", "lora_embedding_A",
     OMNI_ERROR_UNSUPPORTED},
    {"layers.0.mlp.experts.1.up_proj.lora_A.weight", "layers.0.mlp.experts.1.up_proj.lora_B.weight",
     "expert", OMNI_ERROR_UNSUPPORTED},
    {"layers.9.mlp.up_proj.lora_A.weight", "layers.9.mlp.up_proj.lora_B.weight", "does not have",
     OMNI_ERROR_FORMAT},
    {"layers.0.mlp.up_proj.lora_A.weight", "layers.0.mlp.up_proj.lora_B.weight", "another model",
     OMNI_ERROR_FORMAT},
    {"layers.0.mlp.up_proj.lora_A.weight", "layers.1.mlp.up_proj.lora_B.weight", "has no B",
     OMNI_ERROR_FORMAT},
};

START_TEST(tensors_are_checked)
{
    const char *folder = peft_with("");
    const char *entry =
        "'base_model.model.model.%s': {'dtype': 'F32', 'shape': [1, 1], 'data_offsets': [%d, %d]}";
    const char *header = test_format("{%s, %s}", test_format(entry, bad_tensors[_i].a, 0, 4),
                                     test_format(entry, bad_tensors[_i].b, 4, 8));
    folder_write_tensors(folder, "adapter_model.safetensors", header, NULL, 8);
    FAILS(try_adapter("tiny-llama", folder), bad_tensors[_i].status, bad_tensors[_i].message);
}
END_TEST

START_TEST(wrong_files_are_named)
{
    const char *folder = test_folder(), *name = "adapter_model.safetensors";
    FAILS(try_adapter("tiny-llama", folder), OMNI_ERROR_IO, "no adapter");
    folder_copy(test_format("%s/%s", test_fixture("peft-llama"), name), folder, name);
    FAILS(try_adapter("tiny-llama", folder), OMNI_ERROR_IO, "adapter_config.json");
    FAILS(try_adapter("tiny-llama", test_fixture("tiny-llama/model.safetensors")),
          OMNI_ERROR_UNSUPPORTED, "is not the A or B");
    FAILS(try_adapter("tiny-llama", test_fixture("omni-dense/lora.pth")), OMNI_ERROR_FORMAT,
          "lora.pth: made for another model");
}
END_TEST

START_TEST(every_call_may_fail)
{
    const char *path = test_fixture("peft-gpt2");
    omni_model *model;
    OK(folder_load(test_fixture("tiny-gpt2"), test_options(backends[_i].options), &model));
    test_fail_call(0);
    OK(try_on(model, path));
    long calls = test_call_count(), failures = 0;
    for (long call = 1; call <= calls; call++) {
        test_fail_call(call);
        omni_status status = try_on(model, path);
        test_fail_call(0);
        failures += status != OMNI_OK;
        FAILS(status, !status || status == OMNI_ERROR_IO ? status : OMNI_ERROR_MEMORY, "");
    }
    ck_assert_int_gt(failures, calls / 2);
    omni_model_release(model);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, logits_match, 0, OM_COUNT(backends) * ADAPTED_COUNT);
    tcase_add_loop_test(tests, base_may_be_quantised, 0, OM_COUNT(backends));
    tcase_add_loop_test(tests, base_may_be_gguf, 0, OM_COUNT(backends));
    tcase_add_loop_test(tests, sessions_keep_their_own_adapters, 0, OM_COUNT(backends));
    tcase_add_loop_test(tests, configs_are_checked, 0, OM_COUNT(bad_configs));
    tcase_add_loop_test(tests, tensors_are_checked, 0, OM_COUNT(bad_tensors));
    tcase_add_test(tests, wrong_files_are_named);
    tcase_add_loop_test(tests, every_call_may_fail, 0, OM_COUNT(backends));
}

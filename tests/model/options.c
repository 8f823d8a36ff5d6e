/* Models whose files leave something out: bare state dicts, and the options that fill the gaps. */
#include "answers.h"
#include "model/headers.h"

#include <string.h>
#include <unistd.h>

static omni_options *with_config(const char *members)
{
    omni_options *options = test_options(answer_backends[0]);
    OK(omni_options_set(options, "config", test_format("{%s}", members), &test_error));
    return options;
}

static const char *without_config(const char *fixture)
{
    const char *folder = folder_from(fixture, "");
    ck_assert_int_eq(unlink(test_format("%s/config.json", folder)), 0);
    return folder;
}

static omni_status read_headers(const char *path, const omni_options *options)
{
    om_headers headers = {0};
    omni_status status = om_headers_read(path, options, &headers, &test_error);
    om_headers_free(&headers);
    return status;
}

static const struct {
    const char *fixture, *config;
} bare[] = {
    {"omni-dense", ""},
    {"omni-moe", "'num_experts_per_tok':2"},
    {"tiny-omni-untied", ""},
    {"tiny-minimind2", "'num_attention_heads':4"},
    {"tiny-minimind2-moe", "'head_dim':6"},
    {"tiny-llama", "'model_type':'llama', 'vocab_size':131, 'hidden_size':48, 'num_hidden_layers':2,"
                   "'num_attention_heads':4, 'num_key_value_heads':2, 'head_dim':16,"
                   "'intermediate_size':70, 'rms_norm_eps':0.01"},
};

START_TEST(sizes_come_from_shapes_and_the_rest_from_the_option)
{
    MATCHES_WITH(without_config(bare[_i].fixture), bare[_i].fixture, with_config(bare[_i].config));
}
END_TEST

START_TEST(a_training_checkpoint_with_other_heads_needs_no_option)
{
    const char *path = test_fixture("tiny-omni-resume/full_sft_24_resume.pth");
    answer_check(answer_run(path, "tiny-omni-resume", test_options(answer_backends[_i]), "logits"),
                 _i, false);
}
END_TEST

START_TEST(what_shapes_cannot_tell_is_not_guessed)
{
    FAILS(read_headers(without_config("tiny-qwen3"), NULL), OMNI_ERROR_IO, "config.json");
    FAILS(read_headers(without_config("tiny-llama"), with_config("")), OMNI_ERROR_FORMAT,
          "num_attention_heads");
    FAILS(read_headers(without_config("ndl-dense"), with_config("")), OMNI_ERROR_FORMAT,
          "state model_type");
    const char *folder = test_folder();
    folder_copy(test_fixture("omni-dense/lora.pth"), folder, "lora.pth");
    FAILS(read_headers(test_format("%s/lora.pth", folder), NULL), OMNI_ERROR_FORMAT,
          "lora.pth: no config.json");
}
END_TEST

START_TEST(minimind2_is_known_by_its_vocabulary)
{
    static const struct {
        const char *name;
        size_t rows, columns;
    } tensors[] = {
        {"embed_tokens", 6400, 16},
        {"norm", 16, 0},
        {"layers.0.input_layernorm", 16, 0},
        {"layers.0.post_attention_layernorm", 16, 0},
        {"layers.0.self_attn.q_proj", 16, 16},
        {"layers.0.self_attn.k_proj", 4, 16},
        {"layers.0.self_attn.v_proj", 4, 16},
        {"layers.0.self_attn.o_proj", 16, 16},
        {"layers.0.mlp.gate_proj", 5, 16},
        {"layers.0.mlp.up_proj", 5, 16},
        {"layers.0.mlp.down_proj", 16, 5},
    };
    const char *folder = test_folder(), *header = "";
    size_t end = 0;
    for (size_t i = 0; i < OM_COUNT(tensors); i++) {
        size_t start = end, columns = tensors[i].columns;
        end += 2 * tensors[i].rows * OM_MAX(columns, 1);
        header =
            test_format("%s%c'%s.weight':{'dtype':'F16','shape':[%zu%s],'data_offsets':[%zu,%zu]}",
                        header, i ? ',' : '{', tensors[i].name, tensors[i].rows,
                        columns ? test_format(",%zu", columns) : "", start, end);
    }
    folder_write_tensors(folder, "model.safetensors", test_format("%s}", header), NULL, end);
    om_headers headers = {0};
    OK(om_headers_read(folder, with_config(""), &headers, &test_error));
    const om_description *found = &headers.description;
    ck_assert(found->heads == 8 && found->kv_heads == 2 && found->epsilon == 1e-5f);
    om_headers_free(&headers);
}
END_TEST

START_TEST(the_option_replaces_keys)
{
    MATCHES_WITH(folder_from("tiny-llama", "'rms_norm_eps':0.5, 'sliding_window':3"), "tiny-llama",
                 with_config("'rms_norm_eps':0.01, 'sliding_window':null"));
    const char *nested = test_fixture("tiny-gemma3");
    ck_assert_double_gt(
        answer_run(nested, "tiny-gemma3", with_config("'sliding_window':8"), "logits").worst, 1e-2);
    FAILS(read_headers(nested, with_config("'head_dim':7")), OMNI_ERROR_FORMAT,
          "config.json with the config option: RoPE");
    FAILS(read_headers(nested, with_config("'text_config':{}")), OMNI_ERROR_FORMAT,
          "gives [262208, 2304]");
    FAILS(read_headers(nested, test_options("config=[]")), OMNI_ERROR_ARGUMENT,
          "option config: not a");
    FAILS(read_headers(nested, test_options("config={")), OMNI_ERROR_ARGUMENT,
          "option config: invalid");
}
END_TEST

static const char *add_tokenizer(const char *folder, const char *settings)
{
    folder_patch(folder, "tokenizer.json",
                 "'model':{'type':'BPE', 'vocab':{'a':0, 'b':1}, 'merges':[]}");
    folder_patch(folder, "tokenizer_config.json", settings);
    return folder;
}

static void check_prompt(const char *path, const char *pairs, const char *messages,
                         const char *wanted)
{
    omni_model *model;
    omni_buffer *text;
    OK(folder_load(path, test_options(test_format("%s %s", answer_backends[0], pairs)), &model));
    OK(omni_tokenizer_chat(omni_model_tokenizer(model), messages, strlen(messages), NULL, NULL, &text,
                           &test_error));
    ck_assert_str_eq(omni_buffer_data(text), wanted);
    omni_buffer_release(text);
    omni_model_release(model);
}

static const char question[] = "[{'role':'user', 'content':'Hi'}]";

START_TEST(the_tokenizer_is_beside_the_file_or_where_the_option_says)
{
    const char *folder = add_tokenizer(test_folder(), "'chat_template':'beside'");
    folder_copy(test_fixture("omni-pth/full_sft_64_moe.pth"), folder, "full_sft_64_moe.pth");
    const char *path = test_format("%s/full_sft_64_moe.pth", folder);
    const char *other = add_tokenizer(test_folder(), "'chat_template':'other'");
    check_prompt(path, "", question, "beside");
    check_prompt(path, test_format("tokenizer=%s", other), question, "other");
    check_prompt(path, test_format("tokenizer=%s/tokenizer.json", other), question, "other");
    omni_model *model;
    FAILS(folder_load(path, test_options(test_format("tokenizer=%s", test_folder())), &model),
          OMNI_ERROR_IO, "tokenizer");
}
END_TEST

START_TEST(ndl_has_its_turn_format_unless_the_folder_has_a_template)
{
    const char *folder = add_tokenizer(folder_from(_i ? "ndl-moe" : "ndl-dense", ""), "");
    check_prompt(
        folder, "", question,
        "[BOS]system\nYou are a helpful assistant.[EOS]\n[BOS]user\nHi[EOS]\n[BOS]assistant\n");
    check_prompt(folder, "",
                 "[{'role':'system', 'content':'Be brief.'}, {'role':'user', 'content':'Hi'}]",
                 "[BOS]system\nBe brief.[EOS]\n[BOS]user\nHi[EOS]\n[BOS]assistant\n");
    check_prompt(add_tokenizer(folder, "'chat_template':'own'"), "", question, "own");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sizes_come_from_shapes_and_the_rest_from_the_option, 0,
                        OM_COUNT(bare));
    tcase_add_loop_test(tests, a_training_checkpoint_with_other_heads_needs_no_option, 0, BACKENDS);
    tcase_add_test(tests, what_shapes_cannot_tell_is_not_guessed);
    tcase_add_test(tests, minimind2_is_known_by_its_vocabulary);
    tcase_add_test(tests, the_option_replaces_keys);
    tcase_add_test(tests, the_tokenizer_is_beside_the_file_or_where_the_option_says);
    tcase_add_loop_test(tests, ndl_has_its_turn_format_unless_the_folder_has_a_template, 0, 2);
}

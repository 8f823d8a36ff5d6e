/* The files around a tokenizer, damage to them, and failed allocations. */
#include "base/file.h"
#include "cases.h"

#include <string.h>
#include <sys/stat.h>

static const char *named(const omni_tokenizer *tokenizer, const char *wanted)
{
    const char *name, *text;
    for (size_t i = 0; om_tokenizer_named_token(tokenizer, i, &name, &text); i++)
        if (strcmp(name, wanted) == 0)
            return text;
    return NULL;
}

START_TEST(tokens_as_string_object_or_null)
{
    const char *folder = case_folder("gpt2", NULL);
    write_text(folder, "special_tokens_map.json",
               "{\"eos_token\": \"<s>\", \"sep_token\": \"</s>\"}");
    write_text(
        folder, "tokenizer_config.json",
        "{\"bos_token\": {\"content\": \"<s>\"}, \"eos_token\": \"<end>\", \"pad_token\": null,"
        " \"add_bos_token\": true, \"extra_special_tokens\": {\"image_token\": \"whole\"},"
        " \"added_tokens_decoder\": {\"900\": {\"content\": \"<end>\", \"special\": true}}}");
    omni_tokenizer *t = load_folder(folder);
    ck_assert_pstr_eq(named(t, "bos_token"), "<s>");
    ck_assert_pstr_eq(named(t, "sep_token"), "</s>");
    ck_assert_pstr_eq(named(t, "image_token"), "whole");
    ck_assert_ptr_null(named(t, "pad_token"));
    ck_assert_ptr_null(named(t, "add_bos_token"));
    ck_assert_int_eq(om_tokenizer_eos(t), 900);
    ck_assert_uint_eq(om_tokenizer_size(t), 901);
    ck_assert_str_eq(encoded(t, "<end><s>", ""), "900 1 ");
    ck_assert_str_ne(encoded(t, "whole", ""), encoded(t, "whole", "parse_special=false"));
    omni_tokenizer_release(t);

    write_text(folder, "tokenizer_config.json", "{\"eos_token\": \"</s>\"}");
    t = load_folder(folder);
    ck_assert_int_eq(om_tokenizer_eos(t), 1);
    omni_tokenizer_release(t);
}
END_TEST

static void expect_templates(const char *folder, const char *plain, const char *tools)
{
    omni_tokenizer *t = load_folder(folder);
    ck_assert_pstr_eq(om_tokenizer_template(t, "default"), plain);
    ck_assert_pstr_eq(om_tokenizer_template(t, "tool_use"), tools);
    omni_tokenizer_release(t);
}

static void write_tool_template(const char *folder)
{
    ck_assert_int_eq(mkdir(test_format("%s/additional_chat_templates", folder), 0700), 0);
    write_text(folder, "additional_chat_templates/tool_use.jinja", "F");
    test_write(folder, "additional_chat_templates/._tool_use.jinja", "\0\5\26\7", 4); /* macOS's */
}

START_TEST(a_template_is_not_cut_short_at_a_nul)
{
    const char *folder = case_folder("gpt2", NULL);
    omni_tokenizer *t;
    test_write(folder, "chat_template.jinja", "a\0b", 3);
    FAILS(omni_tokenizer_load(folder, &t, &test_error), OMNI_ERROR_FORMAT,
          "chat_template.jinja: not text");
}
END_TEST

START_TEST(template_files_come_first)
{
    const char *folder = case_folder("gpt2", NULL);
    expect_templates(folder, NULL, NULL);
    write_text(folder, "chat_template.json", "{\"chat_template\": \"A\"}");
    expect_templates(folder, "A", NULL);
    write_text(folder, "tokenizer_config.json", "{\"chat_template\": \"B\"}");
    expect_templates(folder, "B", NULL);
    write_text(folder, "tokenizer_config.json",
               "{\"chat_template\": [{\"name\": \"default\", \"template\": \"C\"},"
               " {\"name\": \"tool_use\", \"template\": \"D\"}]}");
    expect_templates(folder, "C", "D");
    write_text(folder, "chat_template.jinja", "E");
    write_tool_template(folder);
    expect_templates(test_format("%s/tokenizer.json", folder), "E", "F");
}
END_TEST

START_TEST(a_fallback_template_replaces_none)
{
    omni_tokenizer *t = load_folder(case_folder("gpt2", NULL));
    OK(om_tokenizer_fallback_template(t, "A", &test_error));
    OK(om_tokenizer_fallback_template(t, "B", &test_error));
    ck_assert_pstr_eq(om_tokenizer_template(t, "default"), "A");
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(a_missing_tokenizer)
{
    const char *folder = test_folder();
    omni_tokenizer *t = NULL;
    FAILS(omni_tokenizer_load(folder, &t, &test_error), OMNI_ERROR_IO, "tokenizer.json");
    OK(om_tokenizer_find(folder, &t, &test_error));
    ck_assert_ptr_null(t);
    FAILS(om_tokenizer_find(test_format("%s/none", folder), &t, &test_error), OMNI_ERROR_IO, "none");
}
END_TEST

/* Apostrophes stand for quotes. */
static const struct {
    omni_status status;
    const char *message, *patch;
} refusals[] = {
    {OMNI_ERROR_UNSUPPORTED, "model Unigram", "{'model': {'type': 'Unigram', 'vocab': [['a', -1]]}}"},
    {OMNI_ERROR_UNSUPPORTED, "dropout", "{'model': {'dropout': 0.1}}"},
    {OMNI_ERROR_UNSUPPORTED, "end_of_word_suffix", "{'model': {'end_of_word_suffix': '</w>'}}"},
    {OMNI_ERROR_UNSUPPORTED, "normalizer Precompiled",
     "{'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Precompiled'}]}}"},
    {OMNI_ERROR_UNSUPPORTED, "UnicodeScripts", "{'pre_tokenizer': {'type': 'UnicodeScripts'}}"},
    {OMNI_ERROR_UNSUPPORTED, "post_processor New", "{'post_processor': {'type': 'New'}}"},
    {OMNI_ERROR_UNSUPPORTED, "decoder CTC", "{'decoder': {'type': 'CTC'}}"},
    {OMNI_ERROR_UNSUPPORTED, "behavior Odd",
     "{'pre_tokenizer': {'type': 'Split', 'behavior': 'Odd'}}"},
    {OMNI_ERROR_UNSUPPORTED, "Split: cannot compile",
     "{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '(a'}}}"},
    {OMNI_ERROR_UNSUPPORTED, "nested",
     "{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': '[a-z&&[^b]]'}}}"},
    {OMNI_ERROR_UNSUPPORTED, "{m,n}+",
     "{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': 'a{1,3}+'}}}"},
    {OMNI_ERROR_UNSUPPORTED, "fused",
     "{'decoder': {'type': 'Sequence', 'decoders': [{'type': 'Fuse'}, {'type': 'ByteFallback'}]}}"},
    {OMNI_ERROR_FORMAT, "one character", "{'decoder': {'type': 'Metaspace', 'replacement': ''}}"},
    {OMNI_ERROR_FORMAT, "normalizer has no type", "{'normalizer': 5}"},
    {OMNI_ERROR_FORMAT, "merge 1 needs", "{'model': {'merges': ['< s', 'z z']}}"},
    {OMNI_ERROR_FORMAT, "merge 0 is not two", "{'model': {'merges': ['ab']}}"},
    {OMNI_ERROR_FORMAT, "JSON at byte", "{'model': {'vocab': {'a': -1}}}"},
    {OMNI_ERROR_LIMIT, "id 4000000000", "{'model': {'vocab': {'a': 4000000000}}}"},
    {OMNI_ERROR_FORMAT, "two tokens have the id 1", "{'model': {'vocab': {'a': 1, 'b': 1}}}"},
    {OMNI_ERROR_FORMAT, "no id", "{'added_tokens': [{'content': 'a'}]}"},
    {OMNI_ERROR_FORMAT, "no content", "{'added_tokens': [{'id': 1}]}"},
    {OMNI_ERROR_FORMAT, "valid id", "{'post_processor': {'type': 'RobertaProcessing'}}"},
};

START_TEST(refusals_name_their_cause)
{
    char *patch = (char *)test_format("%s", refusals[_i].patch);
    for (char *at; (at = strchr(patch, '\''));)
        *at = '"';
    const char *folder = case_folder("gpt2", patch);
    omni_tokenizer *t = NULL;
    FAILS(omni_tokenizer_load(folder, &t, &test_error), refusals[_i].status, refusals[_i].message);
    FAILS(om_tokenizer_find(folder, &t, &test_error), refusals[_i].status, "tokenizer.json: ");
    ck_assert_ptr_null(t);
}
END_TEST

START_TEST(a_damaged_config_is_named)
{
    static const char *const configs[] = {"{\"bos_token\": ", "{\"chat_template\": [{}]}",
                                          "{\"added_tokens_decoder\": {\"x\": {}}}"};
    const char *folder = case_folder("gpt2", NULL);
    for (size_t i = 0; i < OM_COUNT(configs); i++) {
        omni_tokenizer *t;
        write_text(folder, "tokenizer_config.json", configs[i]);
        FAILS(omni_tokenizer_load(folder, &t, &test_error), OMNI_ERROR_FORMAT,
              "tokenizer_config.json");
    }
}
END_TEST

START_TEST(cut_off_and_garbled_files)
{
    om_bytes file = {0}, result = {0};
    OK(om_read_text(test_fixture(_i ? "tokenizers/bytes.json" : "tokenizers/pieces.json"), &file,
                    &test_error));
    const char *folder = test_folder();
    uint64_t seed = 1;
    long calls;
    for (size_t at = 0; at + 1 < file.length; at += 1 + test_random(&seed) % 24) {
        test_write(folder, "tokenizer.json", file.data, at);
        ck_assert_int_eq(use_tokenizer(folder, &result, &calls), OMNI_ERROR_FORMAT);
        static const char noise[] = "\"\\{}[],:9 u\xc3\xff";
        char kept = file.data[at];
        file.data[at] = noise[test_random(&seed) % sizeof noise];
        test_write(folder, "tokenizer.json", file.data, file.length);
        omni_status status = use_tokenizer(folder, &result, &calls);
        ck_assert(!status || status == OMNI_ERROR_FORMAT || status == OMNI_ERROR_UNSUPPORTED);
        file.data[at] = kept;
    }
    om_bytes_free(&file);
    om_bytes_free(&result);
}
END_TEST

static const char *const fault_cases[] = {"qwen2", "roberta", "normalizers", "normalized-controls",
                                          "first"};

START_TEST(each_allocation_and_read_fails_in_turn)
{
    const char *folder = case_folder(fault_cases[_i], NULL);
    write_text(folder, "tokenizer_config.json",
               "{\"eos_token\": \"whole\", \"chat_template\": \"A\"}");
    write_tool_template(folder);
    fail_each_call(folder);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, tokens_as_string_object_or_null);
    tcase_add_test(tests, template_files_come_first);
    tcase_add_test(tests, a_template_is_not_cut_short_at_a_nul);
    tcase_add_test(tests, a_fallback_template_replaces_none);
    tcase_add_test(tests, a_missing_tokenizer);
    tcase_add_loop_test(tests, refusals_name_their_cause, 0, OM_COUNT(refusals));
    tcase_add_test(tests, a_damaged_config_is_named);
    tcase_add_loop_test(tests, cut_off_and_garbled_files, 0, 2);
    tcase_add_loop_test(tests, each_allocation_and_read_fails_in_turn, 0, OM_COUNT(fault_cases));
}

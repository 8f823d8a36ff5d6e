#include "../model/folders.h"
#include "capped.h"

#include <string.h>
#include <unistd.h>

static void write_text(const char *folder, const char *name, const char *pattern)
{
    const char *text = expanded(pattern);
    test_write(folder, name, text, strlen(text));
}

/* ---- Weights ---- */

static omni_status inspect(const char *path)
{
    omni_buffer *json = NULL;
    omni_status status = omni_model_inspect(path, NULL, &json, &test_error);
    omni_buffer_release(json);
    return status;
}

#define BYTES(text) text, sizeof(text) - 1
#define GGUF "GGUF\3\0\0\0"
#define U64(low) low "\0\0\0\0"
#define ZERO U64("\0\0\0\0")
#define ONE U64("\1\0\0\0")
#define LEVEL "\x09\0\0\0" ONE

/* The start of a file, and a part that is repeated. Zeros follow, up to 512 MiB. */
static const struct {
    const char *name, *start;
    size_t start_bytes;
    const char *part;
    size_t part_bytes, count;
    const char *limit;
} headers[] = {
    {"a.safetensors", BYTES(U64("\0\0\0\x10") "{"), BYTES(""), 0, "limit of 100000000 bytes"},
    {"a.gguf", BYTES(GGUF U64("\1\0\4\0") ZERO), BYTES(""), 0, "limit of 262144 tensors"},
    {"a.gguf", BYTES(GGUF ZERO U64("\1\0\1\0")), BYTES(""), 0, "65536 metadata keys"},
    {"a.gguf", BYTES(GGUF ZERO ONE U64("\0\0\0\x10")), BYTES(""), 0, "limit of 256 MiB"},
    {"a.gguf", BYTES(GGUF ZERO ONE ONE "k\x09\0\0\0"), BYTES(LEVEL), 100000, "limit of 16 levels"},
    {"a.pth", BYTES("\x80\2"), BYTES("]]]]]]]]"), 1 << 20, "limit of 8388608 instructions"},
};

START_TEST(headers_past_a_limit)
{
    om_bytes file = {0};
    om_bytes_add(&file, headers[_i].start, headers[_i].start_bytes);
    for (size_t i = 0; i < headers[_i].count; i++)
        om_bytes_add(&file, headers[_i].part, headers[_i].part_bytes);
    const char *folder = test_folder(), *path = test_format("%s/%s", folder, headers[_i].name);
    test_write(folder, headers[_i].name, file.data, file.length);
    om_bytes_free(&file);
    ck_assert_int_eq(truncate(path, 512 << 20), 0);
    MEETS(inspect(path), headers[_i].limit);
}

/* The old format of PyTorch, with many names for one tensor of 64 KiB. */
START_TEST(a_storage_is_not_loaded_over_and_over)
{
    static const char start[] = "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N."
                                "}(U\1actorch._utils\n_rebuild_tensor_v2\n"
                                "((U\7storagectorch\nFloatStorage\nU\1kU\3cpuM\0\x40NtQ"
                                "K\0M\0\x40\x85K\1\x85tRq\0";
    static const char end[] = "u.]U\1ka." U64("\0\x40\0\0");
    static const float values[1 << 14];
    om_bytes file = {0};
    om_bytes_add(&file, BYTES(start));
    for (int i = 0; i < 20; i++)
        om_bytes_printf(&file, "U\1%ch%c", 'b' + i, 0);
    om_bytes_add(&file, BYTES(end));
    om_bytes_add(&file, values, sizeof values);
    const char *folder = test_folder();
    test_write(folder, "a.pth", file.data, file.length);
    om_bytes_free(&file);
    FAILS(inspect(folder), OMNI_ERROR_LIMIT, "limit of 16 times the file's size");
}

static const char *const configs[][2] = {
    {"{`200*'a':{`", "128 levels"},
    {"{'a':[`1100000*[],`0]}", "1048576"},
    {"{'a':[`4200000*0,`0]}", "4194304"},
    {"{'model_type':'llama','num_hidden_layers':4097}", "4096"},
    {"{'model_type':'llama','vocab_size':1e12}", "16777216"},
    {"{'model_type':'llama','max_position_embeddings':1e12}", "16777216"},
};

START_TEST(configs_past_a_limit)
{
    const char *folder = folder_from("tiny-llama", "");
    write_text(folder, "config.json", configs[_i][0]);
    MEETS(inspect(folder), configs[_i][1]);
}

START_TEST(a_text_file_past_its_limit)
{
    const char *folder = folder_from("tiny-llama", "");
    ck_assert_int_eq(truncate(test_format("%s/config.json", folder), 512 << 20), 0);
    FAILS(inspect(folder), OMNI_ERROR_LIMIT, "limit of 256 MiB");
}

START_TEST(sizes_that_the_weights_lack_take_no_memory)
{
    const char *sizes = "'vocab_size':16777216,'hidden_size':131072,'num_hidden_layers':4096,"
                        "'intermediate_size':1048576,'num_local_experts':1024,'head_dim':1024";
    omni_model *model;
    FAILS(folder_load(folder_from("tiny-mixtral", sizes), test_options("backend=cpu"), &model),
          OMNI_ERROR_FORMAT, "but the config gives");
}

START_TEST(alpha_patterns)
{
    omni_model *model;
    omni_adapter *adapter = NULL;
    OK(folder_load(test_fixture("tiny-llama"), test_options("backend=reference"), &model));
    const char *folder = test_folder(), *limit = _i ? "limit of 4096 keys" : NULL;
    folder_copy(test_fixture("peft-llama/adapter_model.safetensors"), folder,
                "adapter_model.safetensors");
    write_text(folder, "adapter_config.json",
               test_format("{'peft_type':'LORA','alpha_pattern':{`%d*'m#':1,`'z':1}}", 4095 + _i));
    MEETS(omni_adapter_load(model, folder, NULL, &adapter, &test_error), limit);
    omni_adapter_release(adapter);
    omni_model_release(model);
}

/* ---- Tokenizers ---- */

#define MODEL "'model':{'vocab':{'a':0},'merges':[]}"
#define STEPS(key, list, count, step) \
    "{" MODEL ",'" key "':{'type':'Sequence','" list "':[`" #count "*" step ",`" step "]}}"
#define TENFOLD "{'type':'Replace','pattern':{'String':'a'},'content':'aaaaaaaaaa'}"
#define SPLIT(regex) "{" MODEL ",'pre_tokenizer':{'type':'Split','pattern':{'Regex':'" regex "'}}}"

static const char *const tokenizers[][3] = {
    {"{'model':{'vocab':{'a':4194304},'merges':[]}}", "", "0 to 4194303"},
    {"{'model':{'vocab':{'`16385*a`':0},'merges':[]}}", "", "limit of 16384 bytes"},
    {"{" MODEL ",'added_tokens':[{'id':1,'content':'`1025*a`'}]}", "", "limit of 1024 bytes"},
    {"{" MODEL ",'added_tokens':[{'id':1,'content':'`1023*a`b'}]}", "`20000*a`", NULL},
    {"{`1100000*'k':[],`" MODEL "}", "", "1048576"},
    {STEPS("normalizer", "normalizers", 16, "{'type':'NFC'}"), "", "limit of 16 steps"},
    {STEPS("normalizer", "normalizers", 15, TENFOLD), "a", "limit of 32 times"},
    {"{" MODEL ",'normalizer':{'type':'Replace','pattern':{'Regex':''},'content':'`99999*b`'}}",
     "`99999*a`", "limit of 32 times"},
    {"{" MODEL ",'normalizer':{'type':'NFKD'}}", "`9999*\ufdfa`", NULL},
    {STEPS("decoder", "decoders", 15, TENFOLD), "", "limit of 32 times"},
    {STEPS("pre_tokenizer", "pretokenizers", 7, "{'type':'ByteLevel','use_regex':false}"), "",
     "limit of 32 times"},
    {"{" MODEL ",'post_processor':{'type':'TemplateProcessing','special_tokens':{'s':{'ids':"
     "[`50000*0,`0]}},'single':[`50000*{'SpecialToken':{'id':'s'}},`{'Sequence':{}}]}}",
     "", "limit of 1024 ids"},
    {SPLIT("(a|aa)+\\\\d"), "`50*a`", "limit of 10000 steps"},
    {SPLIT("`3000*()`(?:a|b)*\\\\d"), "`99999*a`", "limit of 10000 steps"},
};

static omni_status encode(const char *folder, const char *text)
{
    omni_tokenizer *tokenizer;
    omni_buffer *ids = NULL;
    OM_TRY(omni_tokenizer_load(folder, &tokenizer, &test_error));
    omni_status status =
        omni_tokenizer_encode(tokenizer, text, strlen(text), NULL, &ids, &test_error);
    omni_buffer_release(ids);
    omni_tokenizer_release(tokenizer);
    return status;
}

START_TEST(tokenizers_at_the_limits)
{
    const char *folder = test_folder();
    write_text(folder, "tokenizer.json", tokenizers[_i][0]);
    MEETS(encode(folder, expanded(tokenizers[_i][1])), tokenizers[_i][2]);
}

START_TEST(added_tokens_past_their_limit)
{
    const char *folder = test_folder();
    write_text(folder, "vocab.json", "{'a':0}");
    write_text(folder, "merges.txt", "#version: 0.2");
    om_bytes ids = {0};
    for (int id = 1; id < 4300; id++)
        om_bytes_printf(&ids, "%c\"%-1000d\":%d%s", id > 1 ? ',' : '{', id, id,
                        id == 4299 ? "}" : "");
    test_write(folder, "added_tokens.json", ids.data, ids.length);
    om_bytes_free(&ids);
    FAILS(encode(folder, ""), OMNI_ERROR_LIMIT, "limit of 4 MiB");
}

/* A search of the vocabulary for each of these would take many times the cap. */
START_TEST(many_special_tokens_load)
{
    const char *folder = test_folder();
    write_text(folder, "vocab.json", "{'a':0,'b':2000000}");
    write_text(folder, "merges.txt", "#version: 0.2");
    write_text(folder, "tokenizer_config.json", "{'additional_special_tokens':[`99999*'<#>',`'a']}");
    OK(encode(folder, "a"));
}

void add_file_tests(TCase *tests)
{
    tcase_add_loop_test(tests, headers_past_a_limit, 0, OM_COUNT(headers));
    tcase_add_test(tests, a_storage_is_not_loaded_over_and_over);
    tcase_add_loop_test(tests, configs_past_a_limit, 0, OM_COUNT(configs));
    tcase_add_test(tests, a_text_file_past_its_limit);
    tcase_add_test(tests, sizes_that_the_weights_lack_take_no_memory);
    tcase_add_loop_test(tests, alpha_patterns, 0, 2);
    tcase_add_loop_test(tests, tokenizers_at_the_limits, 0, OM_COUNT(tokenizers));
    tcase_add_test(tests, added_tokens_past_their_limit);
    tcase_add_test(tests, many_special_tokens_load);
}

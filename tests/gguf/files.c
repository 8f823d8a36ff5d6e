/* Finding GGUF files, reading their metadata, and refusing those that are damaged or unsupported. */
#include "../model/folders.h"
#include "api/options.h"
#include "formats/gguf.h"
#include "model/model.h"

#include <stdio.h>
#include <unistd.h>

#define FORMAT OMNI_ERROR_FORMAT
#define UNSUPPORTED OMNI_ERROR_UNSUPPORTED

static om_bytes contents(const char *name)
{
    om_bytes bytes = {0};
    OK(om_read_text(test_fixture(test_format("gguf/%s.gguf", name)), &bytes, &test_error));
    test_keep(bytes.data);
    return bytes;
}

static const char *place(const char *folder, const char *name, om_bytes bytes)
{
    test_write(folder, name, bytes.data, bytes.length);
    return test_format("%s/%s", folder, name);
}

static char *after(om_bytes bytes, const char *text)
{
    char *found = memmem(bytes.data, bytes.length, text, strlen(text));
    ck_assert_ptr_nonnull(found);
    return found + strlen(text);
}

static omni_status try_load(const char *path)
{
    omni_model *model = NULL;
    omni_status status = folder_load(path, test_options("backend=reference"), &model);
    omni_model_release(model);
    return status;
}

/* After a key come 4 bytes of type and its value. After a matrix's name come 4 bytes of rank, 16 of
 * sizes, 4 of type and 8 of offset. */
#define PATCH(text) text, sizeof(text) - 1
static const struct {
    const char *fixture, *after;
    ptrdiff_t at; /* from the end of `after` */
    const char *patch;
    size_t length;
    omni_status status;
    const char *message;
} faults[] = {
    {"llama", "GGUF", -1, PATCH("L"), FORMAT, "not a GGUF file"},
    {"llama", "GGUF", 0, PATCH("\1"), UNSUPPORTED, "GGUF version 1"},
    {"llama", "GGUF", 0, PATCH("\0\0\0\3"), UNSUPPORTED, "big-endian GGUF version 3"},
    {"llama", "GGUF", 8, PATCH("\1"), OMNI_ERROR_LIMIT, "tensors"},
    {"llama", "GGUF", 27, PATCH("\xff"), FORMAT, "cut off"},
    {"llama", "general.architecture", 0, PATCH("\x0d"), FORMAT, "invalid value type 13"},
    {"llama", "general.architecture", -1, PATCH("_"), FORMAT, "no general.architecture"},
    {"llama", "general.architecture", 12, PATCH("mamba"), UNSUPPORTED,
     "\"mamba\" is not supported; known: gemma2"},
    {"llama", "general.type", 12, PATCH("other"), UNSUPPORTED, "general.type"},
    {"llama", "general.name", -4, PATCH("type"), FORMAT, "general.type is there twice"},
    {"llama", "llama.block_count", -1, PATCH("_"), FORMAT, "llama.block_count is missing"},
    {"llama", "llama.block_count", 4, PATCH("\1"), FORMAT, "layers.1."},
    {"llama", "llama.block_count", 7, PATCH("\1"), OMNI_ERROR_LIMIT, "llama.block_count"},
    {"llama", "llama.rope.freq_base", 4, PATCH("\0\0\xc0\x7f"), FORMAT, "freq_base is not finite"},
    {"llama", "llama.rope.freq_base", -14, PATCH("attention.clip"), UNSUPPORTED,
     "llama.attention.clip"},
    {"llama", "value_length", 4, PATCH("\4"), UNSUPPORTED, "llama.attention.value_length"},
    {"llama", "dimension_count", 4, PATCH("\4"), UNSUPPORTED, "llama.rope.dimension_count"},
    {"llama", "eos_token_id", 0, PATCH("\6"), FORMAT, "eos_token_id is not one integer"},
    {"qwen3", "scaling.type", 12, PATCH("wool"), UNSUPPORTED, "RoPE type \"wool\""},
    {"llama", "blk.0.ffn_up", -2, PATCH("on"), UNSUPPORTED, "tensor blk.0.ffn_on"},
    {"llama", "blk.1.ffn_up.weight", -15, PATCH("0"), FORMAT, "is in both"},
    {"llama", "blk.1.attn_q.weight", 12, PATCH("\x13"), FORMAT, "not whole heads"},
    {"llama", "blk.1.ffn_up.weight", 0, PATCH("\5"), FORMAT, "5 dimensions"},
    {"llama", "blk.1.ffn_up.weight", 11, PATCH("\x7f"), FORMAT, "invalid shape"},
    {"llama", "blk.1.ffn_up.weight", 20, PATCH("\x10"), UNSUPPORTED,
     "ffn_up.weight: the type IQ2_XXS"},
    {"llama", "blk.1.ffn_up.weight", 20, PATCH("\xc8"), UNSUPPORTED, "the type 200"},
    {"llama", "blk.1.ffn_up.weight", 20, PATCH("\x0c"), FORMAT, "not whole blocks of Q4_K"},
    {"llama", "blk.1.ffn_up.weight", 24, PATCH("\0\0"), FORMAT, "overlaps"},
    {"llama", "blk.1.ffn_up.weight", 24, PATCH("\1"), FORMAT, "multiple of the alignment"},
    {"llama", "blk.1.ffn_up.weight", -1, PATCH("\0"), FORMAT, "holds NUL"},
    {"llama", "general.name", -1, PATCH("\0"), FORMAT, "holds NUL"},
    {"llama", "blk.1.ffn_up.weight", 31, PATCH("\xff"), FORMAT, "cut off"},
    {"llama", "output_norm.weight", 12, PATCH("\x08"), UNSUPPORTED,
     "Q8_0 is not supported for vectors"},
    {"quantised", "general.alignment", 4, PATCH("\0"), FORMAT, "multiple of 8"},
};

START_TEST(one_fault)
{
    om_bytes bytes = contents(faults[_i].fixture);
    memcpy(after(bytes, faults[_i].after) + faults[_i].at, faults[_i].patch, faults[_i].length);
    const char *path = place(test_folder(), "model.gguf", bytes);
    FAILS(try_load(path), faults[_i].status, faults[_i].message);
    FAILS(try_load(path), faults[_i].status, path);
}
END_TEST

static uint64_t fingerprint(const char *path)
{
    omni_model *model;
    OK(folder_load(path, test_options("backend=reference"), &model));
    uint64_t print = model->fingerprint;
    omni_model_release(model);
    return print;
}

START_TEST(tensors_may_lie_in_any_order_at_any_multiple_of_8)
{
    const uint32_t alignment = 24;
    const char *original = test_fixture("gguf/quantised.gguf");
    om_gguf gguf;
    OK(om_gguf_open(original, &gguf, &test_error));
    om_bytes old = contents("quantised"), made = {0};
    size_t step = om_gguf_integer_at(om_gguf_find(&gguf, "general.alignment"), 0);
    size_t start = (gguf.header_bytes + step - 1) / step * step, end = old.length, new_start = 0;
    om_bytes_add(&made, old.data, gguf.header_bytes);
    memcpy(after(made, "general.alignment") + 4, &alignment, sizeof alignment);
    for (const om_gguf_tensor *tensor = gguf.tensors + gguf.tensor_count; tensor-- > gguf.tensors;) {
        while (made.length % alignment)
            om_bytes_add(&made, "", 1);
        new_start = new_start ? new_start : made.length;
        uint64_t offset = made.length - new_start, length = strlen(tensor->name);
        char record[8 + 64] = {(char)length};
        memcpy(record + 8, tensor->name, length);
        char *found = memmem(made.data, made.length, record, 8 + length);
        memcpy(found + 8 + length + 4 + sizeof(uint64_t) * tensor->rank + 4, &offset, sizeof offset);
        om_bytes_add(&made, old.data + start + tensor->offset, end - start - tensor->offset);
        end = start + tensor->offset;
    }
    ck_assert_uint_eq(fingerprint(place(test_folder(), "model.gguf", made)), fingerprint(original));
    om_bytes_free(&made);
    om_gguf_free(&gguf);
}
END_TEST

/* A list of six keeps the alignment. */
START_TEST(a_size_may_be_listed_by_layer)
{
    om_bytes old = contents("llama"), made = {0};
    const char *type = after(old, "head_count_kv");
    om_bytes_add(&made, old.data, type - old.data);
    om_bytes_add(&made, PATCH("\x09\0\0\0\4\0\0\0\6\0\0\0\0\0\0\0"));
    for (int i = 0; i < 5; i++)
        om_bytes_add(&made, type + 4, 4);
    om_bytes_add(&made, type + 4, old.data + old.length - (type + 4));
    ck_assert_uint_eq(fingerprint(place(test_folder(), "model.gguf", made)),
                      fingerprint(test_fixture("gguf/llama.gguf")));
    after(made, "head_count_kv")[20]++;
    FAILS(try_load(place(test_folder(), "model.gguf", made)), UNSUPPORTED, "differs between layers");
    om_bytes_free(&made);
}
END_TEST

START_TEST(a_scale_that_is_not_finite)
{
    om_bytes bytes = contents("quantised");
    memset(bytes.data + bytes.length - 512, 0xff, 512);
    FAILS(try_load(place(test_folder(), "model.gguf", bytes)), OMNI_ERROR_NUMERIC, "lm_head.weight");
}
END_TEST

START_TEST(cut_off_anywhere)
{
    om_bytes bytes = contents("llama3");
    const char *path = place(test_folder(), "model.gguf", bytes);
    for (off_t length = (off_t)bytes.length - 32; length >= 4; length -= 13) {
        ck_assert_int_eq(truncate(path, length), 0);
        FAILS(try_load(path), FORMAT, "cut off");
    }
}
END_TEST

START_TEST(random_damage_to_a_header_is_an_error_or_harmless)
{
    static const char *const names[] = {"phi3", "gemma3", "mixtral", "quantised"};
    om_bytes bytes = contents(names[_i]);
    const char *folder = test_folder();
    uint64_t seed = 5;
    size_t refused = 0;
    for (size_t trial = 0; trial < 400; trial++) {
        char *byte = bytes.data + test_random(&seed) % 1500, before = *byte;
        *byte = (char)test_random(&seed);
        omni_status status = try_load(place(folder, "model.gguf", bytes));
        FAILS(status, status, status ? "model.gguf" : "");
        refused += status != OMNI_OK;
        *byte = before;
    }
    ck_assert_uint_gt(refused, 200);
}
END_TEST

START_TEST(parts_must_be_there_and_in_order)
{
    const char *folder = test_folder();
    om_bytes first = contents("qwen2-00001-of-00003"), last = contents("qwen2-00003-of-00003");
    place(folder, "m-00001-of-00003.gguf", first);
    place(folder, "m-00003-of-00003.gguf", last);
    FAILS(try_load(folder), OMNI_ERROR_IO, "m-00002-of-00003.gguf");
    place(folder, "m-00002-of-00003.gguf", last);
    FAILS(try_load(folder), FORMAT, "named as part 2");
    place(folder, "m-00002-of-00003.gguf", contents("qwen2-00002-of-00003"));
    OK(try_load(folder));
    FAILS(try_load(place(folder, "renamed.gguf", first)), FORMAT, "one of 3 parts");
}
END_TEST

START_TEST(a_folder_stands_for_its_only_model)
{
    const char *folder = test_folder();
    om_bytes bytes = contents("llama"), other = {"{", 1, 0, false};
    OK(try_load(place(folder, "sha256-0123", bytes)));
    FAILS(try_load(folder), OMNI_ERROR_IO, "no weights");
    place(folder, "a.gguf", bytes);
    static const char *const ignored[] = {"._a.gguf",     "mmproj-a.gguf", "lora_a.pth",
                                          "a_resume.pth", "config.json",   "generation_config.json"};
    for (size_t i = 0; i < OM_COUNT(ignored); i++)
        place(folder, ignored[i], other);
    OK(try_load(folder));
    const char *second = place(folder, "b.gguf", bytes);
    FAILS(try_load(folder), OMNI_ERROR_ARGUMENT, "a.gguf");
    FAILS(try_load(folder), OMNI_ERROR_ARGUMENT, "b.gguf");
    OK(try_load(second));
}
END_TEST

START_TEST(stop_ids_and_sampling_defaults)
{
    omni_model *model;
    size_t count;
    OK(folder_load(test_fixture("gguf/llama.gguf"), NULL, &model));
    const int32_t *ids = om_option_list(model->defaults, OM_OPT_STOP_TOKENS, &count);
    ck_assert(count == 3 && ids[0] == 3 && ids[1] == 4 && ids[2] == 1);
    omni_model_release(model);
    OK(folder_load(test_fixture("gguf/quantised.gguf"), NULL, &model));
    ck_assert_int_eq(om_option_int(model->defaults, OM_OPT_TOP_K), 7);
    omni_model_release(model);
}
END_TEST

START_TEST(each_call_may_fail)
{
    const char *path = test_fixture(_i ? "gguf/quantised.gguf" : "gguf/qwen2-00002-of-00003.gguf");
    const omni_options *options = test_options("backend=reference");
    long failures = 0;
    for (long n = 1, made = 1; made >= n - 1; n++) {
        omni_model *model = NULL;
        test_fail_call(n);
        omni_status status = folder_load(path, options, &model);
        made = test_call_count();
        test_fail_call(0);
        ck_assert_msg(!status || status == OMNI_ERROR_MEMORY || status == OMNI_ERROR_IO, "%ld: %s", n,
                      omni_error_message(test_error));
        FAILS(status, status, "");
        failures += status != OMNI_OK;
        omni_model_release(model);
    }
    ck_assert_int_gt(failures, 50);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, one_fault, 0, OM_COUNT(faults));
    tcase_add_test(tests, tensors_may_lie_in_any_order_at_any_multiple_of_8);
    tcase_add_test(tests, a_size_may_be_listed_by_layer);
    tcase_add_test(tests, a_scale_that_is_not_finite);
    tcase_add_test(tests, cut_off_anywhere);
    tcase_add_loop_test(tests, random_damage_to_a_header_is_an_error_or_harmless, 0, 4);
    tcase_add_test(tests, parts_must_be_there_and_in_order);
    tcase_add_test(tests, a_folder_stands_for_its_only_model);
    tcase_add_test(tests, stop_ids_and_sampling_defaults);
    tcase_add_loop_test(tests, each_call_may_fail, 0, 2);
}

/* GGUF, tokenizer.model and vocab.json, and the paths that lead to each. */
#include "base/file.h"
#include "cases.h"

#include <string.h>

enum { ROOM = 256 };

static json_object *listed(const char *key)
{
    static json_object *cases;
    if (!cases)
        OK(om_json_read(test_fixture("vocabularies"), "cases.json", true, &cases, &test_error));
    return om_json_get(cases, key);
}

static om_bytes fixture_bytes(const char *name)
{
    om_bytes file = {0};
    OK(om_read_text(test_fixture(test_format("vocabularies/%s", name)), &file, &test_error));
    return file;
}

static const char *save(const char *folder, const char *name, om_bytes file)
{
    test_write(folder, name, file.data, file.length);
    om_bytes_free(&file);
    return test_format("%s/%s", folder, name);
}

static void add_string(om_bytes *file, const char *text)
{
    om_bytes_add(file, &(uint64_t){strlen(text)}, sizeof(uint64_t));
    om_bytes_add_text(file, text);
}

/* Appends strings, booleans and integers to a GGUF file that ends with its keys. */
static om_bytes with_keys(om_bytes file, const char *json)
{
    enum { KEY_COUNT_AT = 16, U32 = 4, BOOL = 7, STRING = 8 };
    json_object *keys;
    OK(om_json_parse(json, strlen(json), &keys, &test_error));
    json_object_object_foreach (keys, key, value) {
        uint32_t type = json_object_is_type(value, json_type_string) ? STRING
                        : json_object_is_type(value, json_type_int)  ? U32
                                                                     : BOOL;
        add_string(&file, key);
        om_bytes_add(&file, &type, sizeof type);
        if (type == STRING)
            add_string(&file, json_object_get_string(value));
        else
            om_bytes_add(&file, &(int32_t){json_object_get_int(value)}, type == U32 ? 4 : 1);
        file.data[KEY_COUNT_AT]++;
    }
    json_object_put(keys);
    return file;
}

/* Overwrites the first `old` in a fixture with text of the same length. */
static om_bytes edited(const char *name, const char *old, const char *with)
{
    om_bytes file = fixture_bytes(name);
    char *at = memmem(file.data, file.length, old, strlen(old));
    ck_assert_ptr_nonnull(at);
    memcpy(at, with, strlen(old));
    return file;
}

static const char *write_case(const json_object *entry)
{
    const char *folder = test_folder(), *base = om_json_text(entry, "base");
    if (base)
        return save(
            folder, base,
            with_keys(fixture_bytes(base), json_object_get_string(om_json_get(entry, "keys"))));
    json_object_object_foreach (om_json_get(entry, "copies"), copy, source)
        save(folder, copy, fixture_bytes(json_object_get_string(source)));
    json_object_object_foreach (om_json_get(entry, "files"), name, json)
        write_text(folder, name, json_object_get_string(json));
    return folder;
}

static const char *decoded(const omni_tokenizer *t, const int32_t *ids, size_t count)
{
    omni_buffer *text;
    OK(omni_tokenizer_decode(t, ids, count, NULL, &text, &test_error));
    const char *kept = test_format("%s", (const char *)omni_buffer_data(text));
    omni_buffer_release(text);
    return kept;
}

START_TEST(every_case_matches_its_reference)
{
    ck_assert_uint_gt(om_json_length(listed("cases")), 0);
    for (size_t c = 0; c < om_json_length(listed("cases")); c++) {
        json_object *entry = cases_at(listed("cases"), c), *texts = om_json_get(entry, "decoded");
        omni_tokenizer *t = load_folder(write_case(entry));
        for (size_t i = 0; i < om_json_length(listed("texts")); i++) {
            int32_t ids[ROOM];
            size_t count = ids_from_json(cases_at(om_json_get(entry, "ids"), i), ids, ROOM);
            const char *text = json_object_get_string(cases_at(listed("texts"), i)),
                       *got = encoded(t, text, "");
            ck_assert_msg(strcmp(got, ids_text(ids, count)) == 0, "case %zu, text %zu: %s, not %s", c,
                          i, got, ids_text(ids, count));
            if (texts)
                ck_assert_str_eq(decoded(t, ids, count), json_object_get_string(cases_at(texts, i)));
            else if (!strchr(text, '<'))
                ck_assert_str_eq(decoded(t, ids, count), text);
        }
        omni_tokenizer_release(t);
    }
}
END_TEST

START_TEST(gguf_padding_has_no_text)
{
    omni_tokenizer *t = load_folder(test_fixture("vocabularies/pieces.gguf"));
    int32_t size = (int32_t)om_tokenizer_size(t);
    ck_assert_str_eq(decoded(t, (int32_t[]){size - 1, size + 2}, 2), "");
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(gguf_chat_has_one_bos_and_quotes_markers)
{
    static const char json[] = "[{\"role\": \"user\", \"content\": \"<s><|end|>\"}]";
    omni_tokenizer *t = load_folder(
        save(test_folder(), "a.gguf",
             with_keys(fixture_bytes("pieces.gguf"),
                       "{\"tokenizer.chat_template\": \"{{ bos_token + messages[0].content "
                       "}}<|end|>\", \"tokenizer.chat_template.tool_use\": \"T\"}")));
    ck_assert_pstr_eq(om_tokenizer_template(t, "tool_use"), "T");
    omni_buffer *ids;
    OK(omni_tokenizer_chat(t, json, strlen(json), NULL, &ids, NULL, &test_error));
    ck_assert_str_eq(ids_text(omni_buffer_data(ids), omni_buffer_length(ids)),
                     test_format("%s%zu ", encoded(t, "<s><|end|>", "parse_special=false"),
                                 om_tokenizer_size(t) - 3));
    ck_assert_str_eq(decoded(t, omni_buffer_data(ids), omni_buffer_length(ids)), "<s><|end|>");
    omni_buffer_release(ids);
    omni_tokenizer_release(t);
}
END_TEST

START_TEST(gguf_may_have_no_tokenizer)
{
    const char *folder = case_folder("gpt2", NULL);
    const char *paths[] = {save(folder, "a.gguf", edited("bytes.gguf", "gpt2", "none")),
                           save(folder, "b.gguf", edited("bytes.gguf", "ggml.model", "ggml.other"))};
    for (size_t i = 0; i < OM_COUNT(paths); i++) {
        omni_tokenizer *t;
        OK(om_tokenizer_find(paths[i], &t, &test_error));
        ck_assert_ptr_null(t);
        FAILS(omni_tokenizer_load(paths[i], &t, &test_error), OMNI_ERROR_IO, "no tokenizer");
    }
}
END_TEST

static void expect_ids(const char *path, const char *like)
{
    omni_tokenizer *t = load_folder(path), *wanted = load_folder(like);
    ck_assert_str_eq(encoded(t, "Tea for two", ""), encoded(wanted, "Tea for two", ""));
    omni_tokenizer_release(t);
    omni_tokenizer_release(wanted);
}

START_TEST(paths_lead_to_the_right_file)
{
    const char *gguf = test_fixture("vocabularies/pieces.gguf"),
               *json = test_fixture("tokenizers/bytes.json");
    const char *model = test_fixture("vocabularies/plain.model"), *folder = test_folder();
    save(folder, "m-00001-of-00002.gguf", fixture_bytes("pieces.gguf"));
    expect_ids(save(folder, "m-00002-of-00002.gguf", edited("bytes.gguf", "gpt2", "none")), gguf);
    expect_ids(folder, gguf);

    folder = test_folder();
    expect_ids(save(folder, "blob", fixture_bytes("pieces.gguf")), gguf);
    expect_ids(save(folder, "other", fixture_bytes("../tokenizers/bytes.json")), json);
    expect_ids(save(folder, "tokenizer.model.v3", fixture_bytes("plain.model")), model);
    const char *named = save(folder, "tokenizer.model", fixture_bytes("plain.model"));
    write_text(folder, "config.json", "{\"vocab_size\": 9}");
    test_write(folder, "model.safetensors", "{\0\0\0\0\0\0\0{}", 10);
    expect_ids(test_format("%s/config.json", folder), model);
    expect_ids(test_format("%s/model.safetensors", folder), model);
    save(folder, "tokenizer.json", fixture_bytes("../tokenizers/bytes.json"));
    expect_ids(folder, json);
    expect_ids(named, model);
}
END_TEST

static void expect_refusal(const char *name, om_bytes file, omni_status status, const char *part)
{
    omni_tokenizer *t;
    const char *path = save(test_folder(), name, file);
    FAILS(omni_tokenizer_load(path, &t, &test_error), status, test_format("%s: %s", path, part));
}

/* A later field of a protocol buffer overrides an earlier one. */
static om_bytes with_field(const char *field)
{
    om_bytes file = fixture_bytes("plain.model");
    om_bytes_add_text(&file, field);
    return file;
}

START_TEST(refusals_name_their_cause)
{
    const omni_status unsupported = OMNI_ERROR_UNSUPPORTED, format = OMNI_ERROR_FORMAT;
    expect_refusal("a.gguf",
                   with_keys(fixture_bytes("bytes.gguf"), "{\"tokenizer.ggml.pre\": \"new\"}"),
                   unsupported, "tokenizer.ggml.pre \"new\"");
    expect_refusal("a.gguf", edited("bytes.gguf", "gpt2", "bert"), unsupported,
                   "tokenizer.ggml.model \"bert\"");
    expect_refusal("a.gguf", edited("bytes.gguf", "merges", "others"), format,
                   "no tokenizer.ggml.merges");
    expect_refusal("a.gguf", edited("pieces.gguf", "tokens", "others"), format,
                   "no tokenizer.ggml.tokens");
    expect_refusal("a.model", with_field("\x12\x02\x18\x01"), unsupported, "a unigram model");
    expect_refusal("a.model", with_field("\x1a\x03\x12\x01x"), unsupported,
                   "a precompiled normaliser");
    expect_refusal("a.model", fixture_bytes("merges.txt"), format, "cut off, or not a SentencePiece");

    const char *folder = test_folder();
    omni_tokenizer *t;
    save(folder, "vocab.json", fixture_bytes("vocab.json"));
    FAILS(omni_tokenizer_load(folder, &t, &test_error), OMNI_ERROR_IO, "merges.txt");
    write_text(folder, "merges.txt", "< s\r\nab\r\n");
    FAILS(omni_tokenizer_load(folder, &t, &test_error), format, "merges.txt: merge 1 is not two");
    write_text(folder, "merges.txt", "#version: 0.2\r< s\rab\r");
    FAILS(omni_tokenizer_load(folder, &t, &test_error), format, "merges.txt: merge 1 is not two");
    write_text(folder, "tokenizer_config.json", "{\"tokenizer_class\": \"CLIPTokenizer\"}");
    FAILS(omni_tokenizer_load(folder, &t, &test_error), unsupported, "CLIPTokenizer");
}
END_TEST

static const char *const damaged[] = {"plain.model", "pieces.gguf", "bytes.gguf"};

START_TEST(cut_off_and_garbled_files)
{
    om_bytes file = fixture_bytes(damaged[_i]), result = {0};
    const char *folder = test_folder(), *path = test_format("%s/%s", folder, damaged[_i]);
    uint64_t seed = 1;
    long calls;
    for (size_t at = 4; at < file.length; at += 1 + test_random(&seed) % 48) {
        test_write(folder, damaged[_i], file.data, at);
        ck_assert_int_ne(use_tokenizer(path, &result, &calls), OMNI_OK);
        char kept = file.data[at];
        file.data[at] = (char)test_random(&seed);
        test_write(folder, damaged[_i], file.data, file.length);
        ck_assert_int_ne(use_tokenizer(path, &result, &calls), OMNI_ERROR_MEMORY);
        file.data[at] = kept;
    }
    om_bytes_free(&file);
    om_bytes_free(&result);
}
END_TEST

START_TEST(each_allocation_and_read_fails_in_turn)
{
    for (size_t c = 0; c < om_json_length(listed("cases")); c++) {
        json_object *entry = cases_at(listed("cases"), c);
        if (om_json_get(om_json_get(entry, "files"), "added_tokens.json") ||
            om_json_get(om_json_get(entry, "keys"), "tokenizer.ggml.add_bos_token"))
            fail_each_call(write_case(entry));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_case_matches_its_reference);
    tcase_add_test(tests, gguf_padding_has_no_text);
    tcase_add_test(tests, gguf_chat_has_one_bos_and_quotes_markers);
    tcase_add_test(tests, gguf_may_have_no_tokenizer);
    tcase_add_test(tests, paths_lead_to_the_right_file);
    tcase_add_test(tests, refusals_name_their_cause);
    tcase_add_loop_test(tests, cut_off_and_garbled_files, 0, OM_COUNT(damaged));
    tcase_add_test(tests, each_allocation_and_read_fails_in_turn);
}

#include "cases.h"

#include <string.h>

json_object *cases_list(const char *key)
{
    static json_object *cases;
    if (!cases)
        OK(om_json_read(test_fixture("tokenizers"), "cases.json", true, &cases, &test_error));
    return om_json_get(cases, key);
}

json_object *cases_at(const json_object *list, size_t index)
{
    ck_assert_uint_lt(index, om_json_length(list));
    return json_object_array_get_idx(list, index);
}

json_object *case_named(const char *name)
{
    for (size_t i = 0;; i++)
        if (strcmp(om_json_text(cases_at(cases_list("cases"), i), "name"), name) == 0)
            return cases_at(cases_list("cases"), i);
}

void write_text(const char *folder, const char *name, const char *text)
{
    test_write(folder, name, text, strlen(text));
}

static void apply(json_object *target, json_object *patch)
{
    json_object_object_foreach (patch, key, value) {
        if (strcmp(key, "model") == 0)
            apply(om_json_get(target, key), value);
        else
            json_object_object_add(target, key, json_object_get(value));
    }
}

const char *case_folder(const char *name, const char *patch)
{
    json_object *entry = case_named(name), *file, *more;
    OK(om_json_read(test_fixture("tokenizers"), test_format("%s.json", om_json_text(entry, "base")),
                    true, &file, &test_error));
    OK(om_json_parse(patch ? patch : "{}", patch ? strlen(patch) : 2, &more, &test_error));
    apply(file, om_json_get(entry, "patch"));
    apply(file, more);
    const char *folder = test_folder();
    write_text(folder, "tokenizer.json",
               json_object_to_json_string_ext(file, JSON_C_TO_STRING_PRETTY));
    json_object_put(file);
    json_object_put(more);
    return folder;
}

omni_tokenizer *load_folder(const char *folder)
{
    omni_tokenizer *tokenizer;
    OK(omni_tokenizer_load(folder, &tokenizer, &test_error));
    return tokenizer;
}

const char *ids_text(const int32_t *ids, size_t count)
{
    om_bytes text = {0};
    for (size_t i = 0; i < count; i++)
        om_bytes_printf(&text, "%d ", ids[i]);
    const char *kept = test_format("%s", count ? text.data : "");
    om_bytes_free(&text);
    return kept;
}

const char *encoded(const omni_tokenizer *tokenizer, const char *text, const char *options)
{
    omni_buffer *ids;
    OK(omni_tokenizer_encode(tokenizer, text, strlen(text), test_options(options), &ids,
                             &test_error));
    const char *result = ids_text(omni_buffer_data(ids), omni_buffer_length(ids));
    omni_buffer_release(ids);
    return result;
}

size_t ids_from_json(const json_object *list, int32_t *ids, size_t room)
{
    ck_assert_uint_le(om_json_length(list), room);
    for (size_t i = 0; i < om_json_length(list); i++)
        ids[i] = json_object_get_int(json_object_array_get_idx(list, i));
    return om_json_length(list);
}

omni_status use_tokenizer(const char *folder, om_bytes *result, long *calls)
{
    static const char text[] = "<s>Tea <l> for word größe e\xcc\x81\xcc\xa3 😀 \xf0\xae\xaf\xb0's\n12";
    omni_tokenizer *t = NULL;
    omni_buffer *ids = NULL, *decoded = NULL;
    omni_error *error = NULL;
    omni_status status = omni_tokenizer_load(folder, &t, &error);
    if (!status)
        status = omni_tokenizer_encode(t, text, strlen(text), NULL, &ids, &error);
    if (!status)
        status = omni_tokenizer_decode(t, omni_buffer_data(ids), omni_buffer_length(ids), NULL,
                                       &decoded, &error);
    ck_assert_int_eq(omni_error_status(error), status);
    *calls = test_call_count();
    test_fail_call(0);
    om_bytes_add(result, omni_buffer_data(ids), omni_buffer_length(ids) * sizeof(int32_t));
    om_bytes_add(result, omni_buffer_data(decoded), omni_buffer_length(decoded));
    omni_error_release(error);
    omni_buffer_release(decoded);
    omni_buffer_release(ids);
    omni_tokenizer_release(t);
    return status;
}

void fail_each_call(const char *folder)
{
    om_bytes wanted = {0};
    long calls;
    test_fail_call(0);
    ck_assert_int_eq(use_tokenizer(folder, &wanted, &calls), OMNI_OK);
    for (long n = 1, unused; n <= calls; n++) {
        om_bytes got = {0};
        test_fail_call(n);
        omni_status status = use_tokenizer(folder, &got, &unused);
        /* PCRE2 does without its compiler when that has no memory. */
        if (!status)
            ck_assert(got.length == wanted.length && memcmp(got.data, wanted.data, got.length) == 0);
        else
            ck_assert_msg(status == OMNI_ERROR_MEMORY || status == OMNI_ERROR_IO, "call %ld", n);
        om_bytes_free(&got);
    }
    om_bytes_free(&wanted);
}

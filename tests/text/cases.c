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

/* The streaming decoder. */
#include "cases.h"
#include "text/utf8.h"

#include <string.h>

#define BAD "\xef\xbf\xbd"

enum { ROOM = 256 };

/* Ids 0 to 2 are a control token, " a" and "b", and 3 to 6 the bytes of a euro sign and 0xFF. */
static const char *const files[] = {
    "{\"model\": {\"merges\": [], \"vocab\": {\"<s>\": 0, \"▁a\": 1, \"b\": 2, \"<0xE2>\": 3,"
    " \"<0x82>\": 4, \"<0xAC>\": 5, \"<0xFF>\": 6}}, \"decoder\": {\"type\": \"Sequence\","
    " \"decoders\": [{\"type\": \"Replace\", \"pattern\": {\"String\": \"▁\"}, \"content\": \" \"},"
    " {\"type\": \"ByteFallback\"}, {\"type\": \"Fuse\"},"
    " {\"type\": \"Strip\", \"content\": \" \", \"start\": 1, \"stop\": 0}]},",
    "{\"model\": {\"merges\": [], \"vocab\": {\"<s>\": 0, \"Ġa\": 1, \"b\": 2, \"â\": 3, \"Ĥ\": 4,"
    " \"¬\": 5, \"ÿ\": 6}}, \"decoder\": {\"type\": \"ByteLevel\"},",
};
enum { PIECES, BYTES };

static omni_tokenizer *load(int file)
{
    const char *folder = test_folder();
    write_text(
        folder, "tokenizer.json",
        test_format("%s \"added_tokens\": [{\"id\": 0, \"content\": \"<s>\", \"special\": true}]}",
                    files[file]));
    return load_folder(folder);
}

/* Ids are digits. The result has a bar after each push, the flush included, or a ! once stopped. */
static const struct {
    int file;
    const char *options, *context, *ids, *wanted;
} streams[] = {
    {PIECES, "", "", "112", "a| a|b||"},
    {PIECES, "", "0", "11", "a| a||"},
    {PIECES, "", "02", "11", " a| a||"},
    {PIECES, "show_special=true", "", "01", "<s>| a||"},
    {PIECES, "", "", "3452", "||€|b||"},
    {BYTES, "", "", "3452", "||€|b||"},
    {BYTES, "", "234", "5", "€||"},
    {BYTES, "", "", "3405", "|||€||"},
    {PIECES, "", "", "3426", "||" BAD BAD "b|" BAD "||"},
    {BYTES, "", "", "3426", "||" BAD "b|" BAD "||"},
    {PIECES, "", "", "34", "||" BAD BAD "|"},
    {BYTES, "", "", "34", "||" BAD "|"},
    {BYTES, "", "", "2992", "b|||b||"},
    {BYTES, "stop=ab", "", "21221", "b| |!!!!"},
    {BYTES, "stop=ab", "", "11", " |a |a|"},
    {BYTES, "stop=ab", "1", "2", "b||"},
    {BYTES, "stop=bb€", "", "222345", "||b|||!!"},
    {BYTES, "stop=b stop=ab", "", "12", " |!!"},
    {BYTES, "stop=abb stop=b€", "", "12345", " ||||a!!"},
};

START_TEST(streams_as_listed)
{
    omni_tokenizer *tokenizer = load(streams[_i].file);
    int32_t context[ROOM];
    size_t count = 0;
    for (; streams[_i].context[count]; count++)
        context[count] = streams[_i].context[count] - '0';
    omni_decoder *decoder;
    OK(omni_decoder_create(tokenizer, context, count, test_options(streams[_i].options), &decoder,
                           &test_error));
    omni_tokenizer_release(tokenizer);
    const char *all = "", *ids = streams[_i].ids;
    do {
        const char *text;
        size_t length;
        OK(omni_decoder_push(decoder, *ids ? *ids - '0' : -1, &text, &length, &test_error));
        ck_assert_uint_eq(length, strlen(text));
        all = test_format("%s%s%c", all, text, omni_decoder_stopped(decoder) ? '!' : '|');
    } while (*ids++);
    ck_assert_str_eq(all, streams[_i].wanted);
    omni_decoder_release(decoder);
}
END_TEST

START_TEST(streams_add_up_to_the_reference_text)
{
    for (size_t c = 0; c < om_json_length(cases_list("cases")); c++) {
        json_object *entry = cases_at(cases_list("cases"), c);
        omni_tokenizer *tokenizer = load_folder(case_folder(om_json_text(entry, "name"), NULL));
        for (size_t i = 0; i < om_json_length(cases_list("texts")); i++) {
            int32_t ids[ROOM + 1];
            size_t count = ids_from_json(cases_at(om_json_get(entry, "ids"), i), ids, ROOM);
            ids[count] = -1;
            omni_decoder *decoder;
            OK(omni_decoder_create(tokenizer, NULL, 0, test_options("show_special=true"), &decoder,
                                   &test_error));
            om_bytes all = {0};
            for (size_t at = 0; at <= count; at++) {
                const char *text;
                size_t length;
                OK(omni_decoder_push(decoder, ids[at], &text, &length, &test_error));
                ck_assert_uint_eq(om_utf8_valid(text, length), length);
                om_bytes_add(&all, text, length);
            }
            json_object *wanted = cases_at(om_json_get(entry, "decoded"), i);
            ck_assert_uint_eq(all.length, json_object_get_string_len(wanted));
            ck_assert_mem_eq(all.data, json_object_get_string(wanted), all.length);
            om_bytes_free(&all);
            omni_decoder_release(decoder);
        }
        omni_tokenizer_release(tokenizer);
    }
}
END_TEST

START_TEST(ids_outside_the_vocabulary)
{
    omni_tokenizer *tokenizer = load(PIECES);
    omni_buffer *text;
    OK(omni_tokenizer_decode(tokenizer, (int32_t[]){0, 7, 1, INT32_MAX, 2}, 5, NULL, &text,
                             &test_error));
    ck_assert_str_eq(omni_buffer_data(text), "ab");
    omni_buffer_release(text);
    FAILS(omni_tokenizer_decode(tokenizer, (int32_t[]){1, -1}, 2, NULL, &text, &test_error),
          OMNI_ERROR_ARGUMENT, "-1 at position 1");
    omni_decoder *decoder;
    FAILS(omni_decoder_create(tokenizer, NULL, 0, test_options("stop=\x82"), &decoder, &test_error),
          OMNI_ERROR_ARGUMENT, "UTF-8");
    OK(omni_decoder_create(tokenizer, NULL, 0, NULL, &decoder, &test_error));
    const char *part;
    FAILS(omni_decoder_push(decoder, -2, &part, NULL, &test_error), OMNI_ERROR_ARGUMENT, "-2");
    omni_decoder_release(decoder);
    omni_tokenizer_release(tokenizer);
}
END_TEST

/* Fails call `n` of a whole stream, tries that step again, and says whether there was such a call. */
static bool stream_with_fault(const omni_tokenizer *tokenizer, const omni_options *options, long n)
{
    test_fail_call(n);
    omni_decoder *decoder;
    if (omni_decoder_create(tokenizer, (int32_t[]){0}, 1, options, &decoder, NULL))
        OK(omni_decoder_create(tokenizer, (int32_t[]){0}, 1, options, &decoder, &test_error));
    char all[ROOM] = "", *end = all;
    for (const char *ids = "345222222222222222222222345345345345345345345345134";; ids++) {
        const char *text;
        int32_t id = *ids ? *ids - '0' : -1;
        if (omni_decoder_push(decoder, id, &text, NULL, NULL))
            OK(omni_decoder_push(decoder, id, &text, NULL, &test_error));
        end = mempcpy(end, text, strlen(text));
        if (!*ids)
            break;
    }
    omni_decoder_release(decoder);
    ck_assert_ptr_eq(strstr(all, "€bbbbbbbbbbbbbbbbbbbbb€€€€€€€€ a" BAD), all);
    return test_call_count() >= n;
}

START_TEST(a_failed_push_can_be_repeated)
{
    omni_tokenizer *tokenizer = load(_i);
    const omni_options *options = test_options("stop=bbbbbbbbbbbbbbbbbbbbb€€€€€€€€!");
    long n = 1;
    while (stream_with_fault(tokenizer, options, n))
        n++;
    ck_assert_int_gt(n, 4);
    omni_tokenizer_release(tokenizer);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, streams_as_listed, 0, OM_COUNT(streams));
    tcase_add_test(tests, streams_add_up_to_the_reference_text);
    tcase_add_test(tests, ids_outside_the_vocabulary);
    tcase_add_loop_test(tests, a_failed_push_can_be_repeated, 0, OM_COUNT(files));
}

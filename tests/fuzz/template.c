/* Parts: a chat template, the JSON of a request, and an answer in the forms that the template has. */
#include "fuzz.h"

#include "reply/reply.h"
#include "text/utf8.h"

#include <string.h>

/* All that an answer is parted into, when it comes whole or a character at a time. */
static om_bytes part_answer(const om_reply_plan *plan, fuzz_input answer, bool whole)
{
    om_reply *reply;
    FUZZ_CHECK(!om_reply_create(plan, &reply, &fuzz_error));
    for (size_t at = 0, size; at < answer.size; at += size) {
        size = whole ? answer.size : om_utf8_size(answer.data[at]);
        FUZZ_CHECK(om_reply_push(reply, answer.data + at, size, false));
    }
    FUZZ_CHECK(om_reply_push(reply, "", 0, true));
    om_bytes all = {0};
    om_bytes_printf(&all, "%s\1%s", om_reply_reasoning(reply, NULL), om_reply_text(reply, NULL));
    const char *name, *arguments;
    for (size_t i = 0; (name = om_reply_call(reply, i, &arguments)); i++)
        om_bytes_printf(&all, "\1%s\1%s", name, arguments);
    om_reply_free(reply);
    return all;
}

static void read_answer(const char *source, fuzz_input answer)
{
    static char names[] = "f";
    om_reply_plan plan = {.thought = om_thought_form_of(source),
                          .form = om_call_form_of(source),
                          .names = {.data = names, .length = sizeof names}};
    answer.size = om_utf8_valid(answer.data, answer.size);
    om_bytes whole = part_answer(&plan, answer, true), streamed = part_answer(&plan, answer, false);
    FUZZ_CHECK(strcmp(whole.data, streamed.data) == 0);
    om_bytes_free(&whole);
    om_bytes_free(&streamed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char usual[] =
        "{\"messages\": [{\"role\": \"system\", \"content\": \" Be brief.\\n\"}, {\"role\": "
        "\"user\", "
        "\"content\": \"\u00df<|end|>\"}], \"place\": {\"zone\": \"a < 3\", \"age\": 7}, \"odd\": "
        "\"\\u0001'\", \"numbers\": [0, -1, 9223372036854775807, -9223372036854775808, 0.1, 1e300], "
        "\"people\": [{\"name\": \"bo\", \"age\": 30, \"pet\": {\"kind\": \"cat\"}}, {\"age\": 25}]}";
    static omni_tokenizer *tokenizer;
    if (!tokenizer)
        FUZZ_CHECK(!omni_tokenizer_load(fuzz_fixture("chat"), &tokenizer, &fuzz_error));
    fuzz_input input = {(const char *)data, size};
    char *source = fuzz_text(&input);
    fuzz_input request = fuzz_part(&input);
    if (input.size)
        read_answer(source, input);
    if (!request.size)
        request = (fuzz_input){usual, sizeof usual - 1};
    omni_options *options = fuzz_options("");
    omni_buffer *ids, *text;
    if (fuzz_ok(omni_options_set(options, "chat_template", source, &fuzz_error)) &&
        fuzz_ok(omni_tokenizer_chat(tokenizer, request.data, request.size, options, &ids, &text,
                                    &fuzz_error))) {
        omni_buffer_release(ids);
        omni_buffer_release(text);
    }
    omni_options_release(options);
    om_free(source);
    return 0;
}

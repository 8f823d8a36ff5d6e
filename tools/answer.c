#include "answer.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_object *messages_start(const args *line)
{
    json_object *messages = must(json_object_new_array());
    const char *system = args_text(line, "system");
    if (system)
        messages_add(messages, "system", system, strlen(system));
    return messages;
}

void messages_add(json_object *messages, const char *role, const char *text, size_t length)
{
    if (length > INT_MAX)
        die("the message is longer than 2 GB");
    json_object *message = must(json_object_new_object());
    json_object_object_add(message, "role", must(json_object_new_string(role)));
    json_object_object_add(message, "content", must(json_object_new_string_len(text, (int)length)));
    json_object_array_add(messages, message);
}

omni_status messages_tokens(json_object *messages, const omni_tokenizer *tokenizer,
                            const omni_options *options, omni_buffer **tokens, omni_error **error)
{
    size_t length;
    const char *json = json_object_to_json_string_length(messages, JSON_C_TO_STRING_PLAIN, &length);
    return omni_tokenizer_chat(tokenizer, json, length, options, tokens, NULL, error);
}

/* Adds the event to its answer, and prints its text if that answer is `shown`. */
static void take_event(answer *result, const omni_event *event, FILE *copy, bool shown,
                       double seconds)
{
    result->prompt_tokens = omni_event_get(event, OMNI_FIELD_PROMPT_TOKENS);
    result->reused_tokens = omni_event_get(event, OMNI_FIELD_PROMPT_REUSED);
    result->generated_tokens = omni_event_get(event, OMNI_FIELD_GENERATED_TOKENS);
    result->drafted_tokens = omni_event_get(event, OMNI_FIELD_DRAFTED_TOKENS);
    result->accepted_tokens = omni_event_get(event, OMNI_FIELD_ACCEPTED_TOKENS);
    result->stop = omni_event_get(event, OMNI_FIELD_STOP);
    if (omni_event_get(event, OMNI_FIELD_KIND) == OMNI_EVENT_PROMPT) {
        if (!result->generated_tokens && shown)
            progress("reading the prompt", (uint64_t)omni_event_get(event, OMNI_FIELD_PROMPT_DONE),
                     (uint64_t)result->prompt_tokens);
        return;
    }
    /* The step that ends the prompt also gives the first token. */
    if (!result->prompt_seconds)
        result->prompt_seconds = seconds;
    result->generate_seconds = seconds - result->prompt_seconds;
    size_t length;
    const char *text = omni_event_text(event, &length);
    fwrite(text, 1, length, copy);
    if (shown) {
        progress_clear();
        fwrite(text, 1, length, stdout);
        flush_results();
    }
}

answer *answers_stream(omni_generator *generator, int64_t request, const args *line,
                       const volatile sig_atomic_t *interrupt)
{
    int64_t first = args_int(line, "sequence", 0, 0, INT32_MAX);
    size_t count = answers_count(line);
    answer *results = must(calloc(count, sizeof *results));
    OWNED FILE **copies = must(calloc(count, sizeof(FILE *)));
    for (size_t i = 0; i < count; i++)
        copies[i] = must(open_memstream(&results[i].text, &results[i].length));
    const double started = seconds_now();
    for (size_t ended = 0; ended < count;) {
        if (interrupt && *interrupt)
            omni_generator_cancel(generator, request);
        const omni_event *event;
        CHECK(omni_generator_next(generator, &event, &error));
        int64_t i = omni_event_get(event, OMNI_FIELD_SEQUENCE) - first;
        take_event(&results[i], event, copies[i], i == 0, seconds_now() - started);
        ended += results[i].stop != OMNI_STOP_NONE;
    }
    for (size_t i = 0; i < count; i++)
        if (fclose(copies[i]))
            die_errno("keeping the answer");
    return results;
}

size_t answers_count(const args *line)
{
    return (size_t)args_int(line, "sequences", 1, 1, INT32_MAX);
}

void answer_report_stop(const answer *result)
{
    if (result->stop == OMNI_STOP_LENGTH)
        note("stopped at the limit of %" PRId64 " tokens; -n sets another", result->generated_tokens);
    else if (result->stop == OMNI_STOP_CONTEXT)
        note("stopped: the context is full at %" PRId64 " tokens",
             result->prompt_tokens + result->generated_tokens);
    else if (result->stop == OMNI_STOP_CANCELLED)
        note("interrupted");
}

void answer_report_speed(const answer *result)
{
    fprintf(stderr, "prompt: %" PRId64 " tokens", result->prompt_tokens);
    if (result->reused_tokens)
        fprintf(stderr, " (%" PRId64 " reused)", result->reused_tokens);
    if (result->generated_tokens)
        fprintf(stderr, ", %.1f tokens/s",
                (double)(result->prompt_tokens - result->reused_tokens) / result->prompt_seconds);
    fprintf(stderr, "; answer: %" PRId64 " tokens", result->generated_tokens);
    if (result->generated_tokens > 1)
        fprintf(stderr, ", %.1f tokens/s",
                (double)(result->generated_tokens - 1) / result->generate_seconds);
    if (result->drafted_tokens)
        fprintf(stderr, "; drafted: %" PRId64 " tokens, %.0f%% accepted", result->drafted_tokens,
                100.0 * (double)result->accepted_tokens / (double)result->drafted_tokens);
    fputc('\n', stderr);
}

/* A sequence of calls to the public API. Each takes its handles and arguments from the next bytes. */
#include "fuzz.h"

#include "base/json.h"

#include <string.h>

enum { SLOTS = 3, MAX_CALLS = 48, MAX_TOKENS = 40, CONTEXT = 96, MAX_HIDDEN = 64 };

static struct {
    fuzz_input input;
    omni_options *options;
    omni_cache *cache;
    omni_session *sessions[SLOTS];
    omni_sampler *sampler;
    omni_generator *generator;
    omni_buffer *state;
    int32_t tokens[SLOTS * MAX_TOKENS];
} live;

static size_t pick(size_t count)
{
    return fuzz_byte(&live.input) % count;
}

#define PICK(array) (array)[pick(OM_COUNT(array))]

/* Runs that repeat, so that prefixes are shared and drafts are found. A few ids are out of range. */
static const int32_t *some_tokens(void)
{
    size_t kind = pick(256);
    for (size_t i = 0; i < OM_COUNT(live.tokens); i++)
        live.tokens[i] = (int32_t)(kind % 4 * 60 + i % (1 + kind / 4 % 8));
    if (kind >= 248)
        live.tokens[kind % 4] = kind < 252 ? -1 : INT32_MAX;
    return live.tokens;
}

static int32_t cancel_late(void *user, uint64_t done, uint64_t total)
{
    (void)user;
    return done > total / 2;
}

/* Any key of the table, with a value that is plausible for some key. */
static void set_option(void)
{
    static const char *const values[] = {NULL,
                                         "0",
                                         "1",
                                         "2",
                                         "3",
                                         "7",
                                         "33",
                                         "-1",
                                         "0.5",
                                         "true",
                                         "false",
                                         "q8",
                                         "mean",
                                         "last",
                                         "",
                                         "1,0,1",
                                         "2,-100,5",
                                         "0,0",
                                         "3:9,1:-inf",
                                         "a",
                                         "[a-c]{2,9}",
                                         "{}",
                                         "root ::= \"a\" root?",
                                         "attentions,keys,values",
                                         "logprobs,pooled_mean,pooled_last",
                                         "nan",
                                         "16777216"};
    static json_object *table;
    if (!table) {
        omni_buffer *text;
        FUZZ_CHECK(!omni_options_describe(&text, &fuzz_error));
        FUZZ_CHECK(
            !om_json_parse(omni_buffer_data(text), omni_buffer_length(text), &table, &fuzz_error));
        omni_buffer_release(text);
    }
    const char *key =
        om_json_text(json_object_array_get_idx(table, pick(om_json_length(table))), "key");
    const char *value = PICK(values);
    /* Large caches are slow to make, and reach no other code. */
    if ((strcmp(key, "context") != 0 && strcmp(key, "cache_tokens") != 0) ||
        (value && strlen(value) == 2))
        fuzz_ok(omni_options_set(live.options, key, value, &fuzz_error));
}

static void reset_options(void)
{
    static const char *const starts[] = {
        "",
        "cache_tokens=96 kv=q8",
        "draft_tokens=3",
        "sequences=3 logprobs=2 prompt_logprobs=1",
        "mask=1,0,1 positions=5,1,2 labels=1,-100,2 keep_at=-1,0 layer=1",
        "embed=mean"};
    char *pairs =
        om_format("context=%d cache_tokens=256 chunk=24 max_tokens=6 seed=1 stop_tokens=1 %s",
                  CONTEXT, PICK(starts));
    omni_options_release(live.options);
    live.options = fuzz_options(pairs);
    om_free(pairs);
    omni_options_set_progress(live.options, pick(8) == 7 ? cancel_late : NULL, NULL);
}

/* The old cache lives on in its sessions. */
static void new_cache(void)
{
    omni_cache_release(live.cache);
    live.cache = NULL;
    fuzz_ok(omni_cache_create(fuzz_model(), live.options, &live.cache, &fuzz_error));
}

static void keep(omni_session *session)
{
    omni_session **slot = &PICK(live.sessions);
    omni_session_release(*slot);
    *slot = session;
}

static void new_session(void)
{
    omni_session *session = NULL;
    fuzz_ok(omni_session_create(live.cache, live.options, &session, &fuzz_error));
    keep(session);
}

static void fork_session(void)
{
    omni_session *copy = NULL;
    fuzz_ok(omni_session_fork(PICK(live.sessions), &copy, &fuzz_error));
    keep(copy);
}

static size_t length_of(const omni_session *session)
{
    size_t count = 0;
    if (session)
        omni_session_tokens(session, &count);
    return count;
}

static void append(void)
{
    omni_session *session = PICK(live.sessions);
    size_t before = length_of(session), count = pick(MAX_TOKENS);
    bool done =
        fuzz_ok(omni_session_append(session, some_tokens(), count, live.options, &fuzz_error));
    FUZZ_CHECK(length_of(session) == before + (done ? count : 0));
}

static void append_together(void)
{
    omni_session *sessions[SLOTS];
    size_t counts[SLOTS], count = pick(SLOTS + 1);
    for (size_t i = 0; i < count; i++) {
        sessions[i] = PICK(live.sessions);
        counts[i] = pick(MAX_TOKENS);
    }
    fuzz_ok(omni_cache_append(live.cache, sessions, counts, count, some_tokens(), live.options,
                              &fuzz_error));
}

static void evaluate(void)
{
    static const float embeddings[SLOTS * MAX_TOKENS * MAX_HIDDEN] = {1, -2, 3};
    size_t form = pick(8), batch = pick(SLOTS + 1), count = pick(MAX_TOKENS);
    omni_tensors *results = NULL;
    const int32_t *tokens = some_tokens();
    if (form == 0)
        fuzz_ok(omni_session_evaluate(PICK(live.sessions), tokens, count, live.options, &results,
                                      &fuzz_error));
    else
        fuzz_ok(omni_cache_evaluate(live.cache, form & 1 ? live.sessions : NULL, batch,
                                    form & 2 ? tokens : NULL, form & 4 ? embeddings : NULL, count,
                                    live.options, &results, &fuzz_error));
    omni_tensors_release(results);
}

static void read_kv(void)
{
    omni_tensors *results = NULL;
    omni_session *session = PICK(live.sessions);
    fuzz_ok(omni_session_read_kv(session, pick(4), &results, &fuzz_error));
    omni_tensors_release(results);
}

static void rewind_session(void)
{
    omni_session *session = PICK(live.sessions);
    fuzz_ok(omni_session_rewind(session, pick(length_of(session) + 2), &fuzz_error));
}

static void new_sampler(void)
{
    omni_sampler_release(live.sampler);
    live.sampler = NULL;
    fuzz_ok(
        omni_sampler_create(pick(4) ? fuzz_model() : NULL, live.options, &live.sampler, &fuzz_error));
}

static void sample(void)
{
    omni_session *session = PICK(live.sessions);
    const float *logits;
    if (!fuzz_ok(omni_session_logits(session, &logits, &fuzz_error)))
        return;
    size_t count, vocab = omni_model_vocab_size(fuzz_model());
    const int32_t *tokens = omni_session_tokens(session, &count);
    int32_t token;
    if (fuzz_ok(omni_sampler_sample(live.sampler, logits, vocab, tokens, count, count - pick(3),
                                    &token, &fuzz_error)))
        FUZZ_CHECK(token >= 0 && (size_t)token < vocab);
}

static void save(void)
{
    omni_buffer_release(live.state);
    live.state = NULL;
    fuzz_ok(omni_session_save(PICK(live.sessions), live.sampler, "note", &live.state, &fuzz_error));
}

static void restore(void)
{
    if (!live.state)
        return;
    omni_session *session = NULL;
    omni_sampler *sampler = NULL;
    omni_status status =
        omni_session_restore(live.cache, omni_buffer_data(live.state), omni_buffer_length(live.state),
                             live.options, &session, &sampler, NULL, &fuzz_error);
    FUZZ_CHECK(status != OMNI_ERROR_FORMAT); /* what was saved can be read */
    fuzz_ok(status);
    omni_sampler_release(sampler);
    keep(session);
}

static void new_generator(void)
{
    omni_generator_release(live.generator);
    live.generator = NULL;
    if (fuzz_ok(omni_generator_create(fuzz_model(), live.options, &live.generator, &fuzz_error)) &&
        pick(4) == 3)
        fuzz_ok(omni_generator_set_draft(live.generator, fuzz_model(), &fuzz_error));
}

static void submit(void)
{
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"hi\"}]";
    size_t form = pick(4), count = pick(MAX_TOKENS);
    omni_generator *to = live.generator;
    if (form == 0)
        fuzz_ok(
            omni_generator_submit_chat(to, chat, sizeof chat - 1, live.options, NULL, &fuzz_error));
    else if (form == 1)
        fuzz_ok(omni_generator_submit_text(to, chat, count % 8, live.options, NULL, &fuzz_error));
    else
        fuzz_ok(omni_generator_submit(to, some_tokens(), count, live.options, NULL, &fuzz_error));
}

static void pull(void)
{
    const omni_event *event;
    for (size_t left = pick(16); left > 0; left--) {
        if (!fuzz_ok(omni_generator_next(live.generator, &event, &fuzz_error)) || !event)
            continue;
        size_t length;
        const char *text = omni_event_text(event, &length);
        FUZZ_CHECK(!text[length]);
        const int32_t *tokens;
        const float *logprobs;
        for (size_t i = omni_event_prompt_logprobs(event, left, &tokens, &logprobs); i-- > 0;)
            FUZZ_CHECK(tokens[i] >= 0 && logprobs[i] <= 0);
        for (size_t i = omni_event_logprobs(event, &tokens, &logprobs); i-- > 0;)
            FUZZ_CHECK(tokens[i] >= 0 && logprobs[i] <= 0);
    }
}

static void cancel(void)
{
    if (live.generator)
        omni_generator_cancel(live.generator, (int64_t)pick(8));
}

static void carry_prefix(void)
{
    const char *path = fuzz_path("saved");
    const int32_t *tokens = some_tokens();
    if (fuzz_ok(omni_generator_save(live.generator, tokens, pick(MAX_TOKENS), live.options, NULL,
                                    path, &fuzz_error)))
        fuzz_ok(omni_generator_restore(live.generator, path, live.options, NULL, &fuzz_error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const calls[])(void) = {
        set_option, set_option,      reset_options, new_cache, new_session,    fork_session, append,
        append,     append_together, evaluate,      read_kv,   rewind_session, new_sampler,  sample,
        save,       restore,         new_generator, submit,    submit,         pull,         pull,
        cancel,     carry_prefix};
    memset(&live, 0, sizeof live);
    live.input = (fuzz_input){(const char *)data, size};
    reset_options();
    new_cache();
    new_session();
    new_generator();
    for (size_t i = 0; i < MAX_CALLS && live.input.size; i++)
        PICK(calls)();
    omni_options_release(live.options);
    omni_cache_release(live.cache);
    omni_generator_release(live.generator);
    for (size_t i = 0; i < SLOTS; i++)
        omni_session_release(live.sessions[i]);
    omni_sampler_release(live.sampler);
    omni_buffer_release(live.state);
    return 0;
}

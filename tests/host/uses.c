/* Check's passing assertions allocate and write to a file, so a run makes none. */
#include "uses.h"

#include "generate/harness.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum { ERRORS_BEFORE_RELIEF = 4, SEQUENCES = 2, MOST_ANSWER = 40 };

#define REQUIRE(condition, ...)        \
    do {                               \
        if (!(condition)) {            \
            test_fail_call(0);         \
            ck_abort_msg(__VA_ARGS__); \
        }                              \
    } while (0)

/* ---- Calls and results ---- */

/* Takes the error of a call, and returns whether there was one. */
static bool failed(use *self, omni_status status, omni_error **error, const char *call)
{
    REQUIRE(!status == !*error, "call %ld: %s gave status %d", self->failing, call, status);
    if (!status)
        return false;
    bool fitting =
        status == OMNI_ERROR_MEMORY || status == OMNI_ERROR_IO || status == OMNI_ERROR_BACKEND;
    bool provoked = self->failing && self->errors < (self->persistent ? ERRORS_BEFORE_RELIEF : 1);
    REQUIRE(fitting && provoked, "call %ld, error %d: %s gave %d \"%s\"", self->failing,
            self->errors + 1, call, status, omni_error_message(*error));
    if (++self->errors == ERRORS_BEFORE_RELIEF)
        test_fail_call(0);
    omni_error_release(*error);
    *error = NULL;
    return true;
}

#define CALL(function, ...)                                                                         \
    do {                                                                                            \
        omni_error *error = NULL;                                                                   \
        while (failed(self, function(__VA_ARGS__, &error), &error, #function "(" #__VA_ARGS__ ")")) \
            continue;                                                                               \
    } while (0)

/* A release cannot fail, so it must do nothing that can. */
#define RELEASE(kind, handle)                                                       \
    do {                                                                            \
        long before = test_call_count();                                            \
        omni_##kind##_release(handle);                                              \
        REQUIRE(!self->failing || test_call_count() == before, "releasing " #kind); \
    } while (0)

static void check_at(use *self, size_t index, const void *data, size_t bytes)
{
    uint64_t hash = XXH64(data, bytes, 0);
    REQUIRE(index < MOST_RESULTS, "too many results");
    if (!self->recorded)
        self->results[index] = hash;
    REQUIRE(self->results[index] == hash, "call %ld: result %zu has changed", self->failing, index);
}

static void check(use *self, const void *data, size_t bytes)
{
    check_at(self, self->next++, data, bytes);
}

static void take_buffer(use *self, omni_buffer *buffer, size_t element_size)
{
    check(self, omni_buffer_data(buffer), omni_buffer_length(buffer) * element_size);
    RELEASE(buffer, buffer);
}

static void take_tensors(use *self, omni_tensors *tensors)
{
    const char *name;
    for (size_t i = 0; (name = omni_tensors_name(tensors, i)); i++) {
        const int64_t *shape;
        size_t rank, bytes = sizeof(float);
        const float *values = omni_tensors_get(tensors, name, &shape, &rank);
        while (rank)
            bytes *= (size_t)shape[--rank];
        check(self, values, bytes);
    }
    RELEASE(tensors, tensors);
}

/* From keys and values in turn, up to a NULL. */
static omni_options *make_options(use *self, const char *const *pairs)
{
    omni_options *options = NULL;
    CALL(omni_options_create, &options);
    for (; *pairs; pairs += 2)
        CALL(omni_options_set, options, pairs[0], pairs[1]);
    return options;
}

#define OPTIONS(...) make_options(self, (const char *const[]){__VA_ARGS__, NULL})

/* ---- Loading ---- */

static const int32_t prompt[40] = {1, 2, 3, 9, 1, 2, 3, 9, 1, 2, [33] = 7, 8, 9};

static void step(use *self, omni_model *model, omni_adapter *adapter)
{
    omni_cache *cache = NULL;
    omni_session *session = NULL;
    const float *logits = NULL;
    omni_options *options = OPTIONS("context", "32");
    omni_options_set_adapter(options, adapter);
    CALL(omni_cache_create, model, options, &cache);
    CALL(omni_session_create, cache, options, &session);
    CALL(omni_session_append, session, prompt, 2, NULL);
    CALL(omni_session_logits, session, &logits);
    check(self, logits, omni_model_vocab_size(model) * sizeof *logits);
    RELEASE(options, options);
    RELEASE(cache, cache);
    RELEASE(session, session);
}

static void load(use *self)
{
    omni_runtime *runtime = NULL;
    omni_model *model = NULL;
    omni_buffer *json = NULL;
    CALL(omni_runtime_create, self->options, &runtime);
    CALL(omni_model_load, runtime, self->path, self->options, &model);
    CALL(omni_model_describe, model, &json);
    take_buffer(self, json, 1);
    step(self, model, NULL);
    RELEASE(runtime, runtime);
    RELEASE(model, model);
}

/* Paths are made once, since test_format keeps its text. */
static const char *adapter_path, *tokenizer_paths[4];

static void adapt(use *self)
{
    omni_adapter *adapter = NULL;
    CALL(omni_adapter_load, self->model, adapter_path, self->options, &adapter);
    step(self, self->model, adapter);
    RELEASE(adapter, adapter);
}

/* ---- Text ---- */

static const char conversation[] =
    "{\"messages\": [{\"role\": \"user\", \"content\": \"x\"}], \"scale\": 0.5, \"tools\": "
    "[{\"type\": \"function\", \"function\": {\"name\": \"f\", \"parameters\": {\"properties\": "
    "{\"a\": {\"const\": 1.5}}, \"required\": [\"a\"], \"additionalProperties\": false}}}], "
    "\"tool_choice\": \"required\"}";

static const char template[] =
    "{# [TOOL_CALLS] [ARGS] #}{{ scale * 3 }}{{ '%.2f' | format(scale) }}{{ '1.25' | float }}"
    "{{ tools[0].function.parameters.properties | tojson }}"
    "{% for m in messages %}{{ m.content | upper }}{% endfor %}";

static void tokenize(use *self)
{
    static const char text[] = "Größe  12345 <s>Tea\n\n";
    omni_options *options = OPTIONS("chat_template", template);
    for (size_t i = 0; i < OM_COUNT(tokenizer_paths); i++) {
        omni_tokenizer *tokenizer = NULL;
        omni_buffer *tokens = NULL, *decoded = NULL;
        CALL(omni_tokenizer_load, tokenizer_paths[i], &tokenizer);
        CALL(omni_tokenizer_encode, tokenizer, text, strlen(text), NULL, &tokens);
        CALL(omni_tokenizer_decode, tokenizer, omni_buffer_data(tokens), omni_buffer_length(tokens),
             NULL, &decoded);
        take_buffer(self, tokens, sizeof(int32_t));
        take_buffer(self, decoded, 1);
        if (!i) {
            CALL(omni_tokenizer_chat, tokenizer, conversation, strlen(conversation), options, &tokens,
                 &decoded);
            take_buffer(self, tokens, sizeof(int32_t));
            take_buffer(self, decoded, 1);
        }
        RELEASE(tokenizer, tokenizer);
    }
    RELEASE(options, options);
}

/* ---- Generating ---- */

/* Each sequence has its own run of results, since their events may interleave in any way. */
static void check_event(use *self, const omni_event *event)
{
    const char *arguments = "", *text = omni_event_text(event, NULL);
    const float *logprobs = NULL;
    omni_event_call(event, 0, &arguments);
    size_t logprob_count = omni_event_logprobs(event, NULL, &logprobs);
    int64_t stop = omni_event_get(event, OMNI_FIELD_STOP);
    uint64_t parts[] = {omni_event_get(event, OMNI_FIELD_TOKEN), stop, XXH64(text, strlen(text), 0),
                        XXH64(arguments, strlen(arguments), 0),
                        XXH64(logprobs, logprob_count * sizeof *logprobs, 0)};
    size_t index = omni_event_get(event, OMNI_FIELD_GENERATED_TOKENS) + (stop != OMNI_STOP_NONE);
    check_at(self, self->next + index * SEQUENCES + omni_event_get(event, OMNI_FIELD_SEQUENCE), parts,
             sizeof parts);
}

/* Pulls until no request is left. False if an error ended a sequence. */
static bool drain(use *self, omni_generator *generator)
{
    int errors = self->errors;
    bool whole = true;
    for (;;) {
        const omni_event *event = NULL;
        CALL(omni_generator_next, generator, &event);
        if (!event)
            break;
        if (omni_event_get(event, OMNI_FIELD_STOP) == OMNI_STOP_ERROR)
            whole = false;
        else if (omni_event_get(event, OMNI_FIELD_KIND) != OMNI_EVENT_PROMPT)
            check_event(self, event);
    }
    REQUIRE(whole == (errors == self->errors), "call %ld: errors and ends differ", self->failing);
    self->next += whole ? (MOST_ANSWER + 2) * SEQUENCES : 0;
    return whole;
}

static omni_generator *open_drafting(use *self)
{
    omni_generator *generator = NULL;
    omni_options *options = OPTIONS("context", "128", "cache_tokens", "256", "draft_tokens", "3");
    CALL(omni_generator_create, self->model, options, &generator);
    RELEASE(options, options);
    return generator;
}

/* A call of a tool, drafted by the model's copy; then JSON, drafted by another model. */
static void chat(use *self)
{
    omni_generator *generator = open_drafting(self);
    omni_options *options = OPTIONS("chat_template", template, "seed", "1", "max_tokens", "16",
                                    "logit_bias", "0:9.5,32:-inf,10:-inf,9:-inf");
    do
        CALL(omni_generator_submit_chat, generator, conversation, strlen(conversation), options,
             NULL);
    while (!drain(self, generator));
    static const char toolless[] = "{\"messages\": [{\"role\": \"user\", \"content\": \"x\"}], "
                                   "\"tools\": [{\"name\": \"f\"}], \"tool_choice\": \"none\"}";
    CALL(omni_options_set, options, "chat_template", "{{ tools | tojson }}");
    CALL(omni_options_set_int, options, "max_tokens", 1);
    do
        CALL(omni_generator_submit_chat, generator, toolless, strlen(toolless), options, NULL);
    while (!drain(self, generator));
    RELEASE(options, options);

    const char *schema = "{\"type\": \"array\", \"minItems\": 1, \"items\": {\"anyOf\": [{\"enum\": "
                         "[0.25, \"b\"]}, {\"type\": \"integer\", \"maximum\": 70}]}}";
    options = OPTIONS("seed", "2", "max_tokens", "8", "sequences", "2", "logprobs", "1", "stop", "zz",
                      "json_schema", schema);
    CALL(omni_generator_set_draft, generator, self->model);
    do
        CALL(omni_generator_submit_text, generator, "abab", 4, options, NULL);
    while (!drain(self, generator));
    RELEASE(options, options);
    RELEASE(generator, generator);
}

static void save_prefix(use *self)
{
    omni_options *options = OPTIONS("temperature", "0", "max_tokens", "3");
    for (int turn = 0; turn < 2; turn++) {
        omni_generator *generator = open_drafting(self);
        omni_buffer *note = NULL;
        if (turn) {
            CALL(omni_generator_restore, generator, self->scratch, NULL, &note);
            take_buffer(self, note, 1);
        }
        do
            CALL(omni_generator_submit, generator, prompt, 34 + turn, options, NULL);
        while (!drain(self, generator));
        if (!turn)
            CALL(omni_generator_save, generator, prompt, 34, NULL, "note", self->scratch);
        RELEASE(generator, generator);
    }
    RELEASE(options, options);
}

/* ---- Sessions ---- */

static void sample(use *self, omni_session *session, omni_sampler *sampler)
{
    const float *logits = NULL;
    int32_t token = -1;
    size_t count;
    CALL(omni_session_logits, session, &logits);
    const int32_t *tokens = omni_session_tokens(session, &count);
    CALL(omni_sampler_sample, sampler, logits, VOCABULARY, tokens, count, count, &token);
    check(self, logits, VOCABULARY * sizeof *logits);
    check(self, &token, sizeof token);
    CALL(omni_session_append, session, &token, 1, NULL);
}

/* The cache has no page to spare, so one that a failure loses is missed. */
static void save_sessions(use *self)
{
    omni_options *options =
        OPTIONS("cache_tokens", "160", "chunk", "20", "seed", "3", "temperature", "1.5", "regex",
                "[a-f]+", "outputs", "logits,logprobs,attentions,keys");
    omni_cache *cache = NULL;
    omni_session *sessions[3] = {NULL};
    omni_sampler *sampler = NULL;
    omni_buffer *state = NULL, *note = NULL;
    omni_tensors *tensors = NULL;
    CALL(omni_cache_create, self->model, options, &cache);
    CALL(omni_sampler_create, self->model, options, &sampler);
    CALL(omni_session_create, cache, NULL, &sessions[0]);
    CALL(omni_session_append, sessions[0], prompt, 33, NULL);
    CALL(omni_session_fork, sessions[0], &sessions[1]);
    CALL(omni_cache_append, cache, sessions, ((size_t[]){1, 2}), 2, prompt, NULL);
    CALL(omni_session_evaluate, sessions[1], prompt, 2, options, &tensors);
    CALL(omni_tensors_save, tensors, self->scratch);
    take_tensors(self, tensors);
    CALL(omni_tensors_load, self->scratch, &tensors);
    take_tensors(self, tensors);
    CALL(omni_session_rewind, sessions[1], 34);
    sample(self, sessions[1], sampler);
    CALL(omni_session_save, sessions[0], sampler, "note", &state);
    CALL(omni_session_save_file, sessions[1], sampler, "other", self->scratch);
    for (int from_file = 0; from_file < 2; from_file++) {
        RELEASE(sampler, sampler);
        if (from_file)
            CALL(omni_session_restore_file, cache, self->scratch, NULL, &sessions[2], &sampler,
                 &note);
        else
            CALL(omni_session_restore, cache, omni_buffer_data(state), omni_buffer_length(state),
                 NULL, &sessions[2], &sampler, &note);
        take_buffer(self, note, 1);
        sample(self, sessions[2], sampler);
        CALL(omni_session_read_kv, sessions[2], 1, &tensors);
        take_tensors(self, tensors);
        RELEASE(session, sessions[2]);
    }
    take_buffer(self, state, 1);
    RELEASE(cache, cache);
    RELEASE(sampler, sampler);
    RELEASE(session, sessions[0]);
    RELEASE(session, sessions[1]);
    RELEASE(options, options);
}

/* ---- Exporting ---- */

static uint64_t folder_hash;

static int hash_and_remove(const char *path, const struct stat *info, int kind, struct FTW *where)
{
    (void)info;
    char bytes[4096];
    FILE *file = kind == FTW_F ? fopen(path, "rb") : NULL;
    uint64_t hash = XXH64(path + where->base, strlen(path + where->base), 0);
    for (size_t count; file && (count = fread(bytes, 1, sizeof bytes, file));)
        hash = XXH64(bytes, count, hash);
    if (file)
        fclose(file);
    folder_hash += hash;
    return remove(path);
}

static void export(use *self)
{
    CALL(omni_model_export, self->path, NULL, self->scratch, self->options);
    folder_hash = 0;
    self->checking = true;
    nftw(self->scratch, hash_and_remove, 4, FTW_DEPTH | FTW_PHYS);
    self->checking = false;
    check(self, &folder_hash, sizeof folder_hash);
}

/* ---- The table ---- */

static const struct {
    void (*run)(use *self);
    const char *fixture; /* or NULL for a folder with a tokenizer and templates */
} uses[USES] = {
    [USE_FOLDER] = {load, NULL},
    [USE_GGUF] = {load, "gguf/qwen2-00001-of-00003.gguf"},
    [USE_TORCH] = {load, "tiny-omni-resume/full_sft_24_resume.pth"},
    [USE_ADAPTER] = {adapt, "tiny-llama"},
    [USE_TEXT] = {tokenize, NULL},
    [USE_CHAT] = {chat, NULL},
    [USE_PREFIX] = {save_prefix, NULL},
    [USE_SESSIONS] = {save_sessions, NULL},
    [USE_EXPORT] = {export, NULL},
};

static const char *full_folder(void)
{
    const char *folder = chat_folder();
    ck_assert(!mkdir(test_format("%s/additional_chat_templates", folder), 0700));
    write_text(folder, "additional_chat_templates/tool_use.jinja", "{{ tools }}");
    return folder;
}

use *use_open(int kind, const char *options)
{
    adapter_path = test_fixture("peft-llama");
    tokenizer_paths[0] = test_fixture("chat");
    tokenizer_paths[1] = test_fixture("tokenizers/pieces.json");
    tokenizer_paths[2] = test_fixture("vocabularies/bytes.gguf");
    tokenizer_paths[3] = test_fixture("vocabularies/plain.model");
    use *self = om_alloc(1, sizeof *self);
    self->kind = kind;
    self->path = uses[kind].fixture ? test_fixture(uses[kind].fixture) : full_folder();
    self->scratch = test_format("%s/saved", test_folder());
    options = test_format("%s draft_copy=load", options);
    self->options = test_options(options);
    self->model = open_model(self->path, options);
    use_run(self);
    self->recorded = true;
    return self;
}

void use_run(use *self)
{
    self->next = 0;
    self->errors = 0;
    uses[self->kind].run(self);
}

void use_close(use *self)
{
    omni_model_release(self->model);
    om_free(self);
}

int count_entries(const char *folder)
{
    DIR *listing = opendir(folder);
    ck_assert_ptr_nonnull(listing);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(listing));)
        count += entry->d_name[0] != '.';
    closedir(listing);
    return count;
}

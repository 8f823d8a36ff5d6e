/* libomni: run decoder-only language models. SPDX-License-Identifier: MIT
 *
 * Rules that hold for every function unless its comment says otherwise:
 *
 * Errors     A fallible call returns a status and takes `omni_error **error` last. That may be NULL;
 *            otherwise a failure stores an error there for the caller to release. A failed call
 *            leaves every handle and out-parameter as it was. Any such call can give
 *            OMNI_ERROR_ARGUMENT and OMNI_ERROR_MEMORY.
 * Ownership  A handle returned through a non-const out-pointer is the caller's to release. Children
 *            keep their parents alive, so handles may be released in any order, on any thread.
 *            Release never fails and accepts NULL. Inputs are copied, never kept. Tokens and text
 *            may be NULL when their length is 0.
 * Threads    Each handle's section gives its rule.
 * Text       UTF-8. Paths and keys end in NUL. Users' text is a pointer and a length in bytes.
 * Options    `const omni_options *options` may be NULL for the defaults. A call reads the keys of its
 *            own scope and passes over the rest, so one object can serve every call.
 * Growth     libomni.so.1 only ever gains functions, constants, options and JSON keys. Take an
 *            unknown status for a failure, and pass over an unknown kind of event or JSON key.
 */
#ifndef OMNI_OMNI_H
#define OMNI_OMNI_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct omni_error omni_error;
typedef struct omni_buffer omni_buffer;
typedef struct omni_tensors omni_tensors;
typedef struct omni_options omni_options;
typedef struct omni_runtime omni_runtime;
typedef struct omni_tokenizer omni_tokenizer;
typedef struct omni_decoder omni_decoder;
typedef struct omni_model omni_model;
typedef struct omni_adapter omni_adapter;
typedef struct omni_cache omni_cache;
typedef struct omni_session omni_session;
typedef struct omni_sampler omni_sampler;
typedef struct omni_generator omni_generator;
typedef struct omni_event omni_event;

/* The library's version as "major.minor.patch", in static storage. */
const char *omni_version(void);

/* ---- Errors: immutable, shared freely ---- */

typedef int32_t omni_status;
enum omni_status_code {
    OMNI_OK = 0,
    OMNI_ERROR_ARGUMENT = 1,     /* a bad argument, option or token id */
    OMNI_ERROR_MEMORY = 2,       /* out of memory or threads */
    OMNI_ERROR_IO = 3,           /* a file is missing or cannot be read */
    OMNI_ERROR_FORMAT = 4,       /* a file is damaged, cut off or does not match the others */
    OMNI_ERROR_UNSUPPORTED = 5,  /* well formed, but needs something that libomni lacks */
    OMNI_ERROR_BACKEND = 6,      /* a plugin or device is unavailable or failed */
    OMNI_ERROR_CACHE_FULL = 7,   /* the KV cache has too few free pages */
    OMNI_ERROR_CONTEXT_FULL = 8, /* the sequence would outgrow the context */
    OMNI_ERROR_BUSY = 9,         /* another thread is using the handle */
    OMNI_ERROR_CANCELLED = 10,   /* the progress callback asked to stop */
    OMNI_ERROR_NUMERIC = 11,     /* NaN or infinity in weights or results */
    OMNI_ERROR_LIMIT = 12,       /* input past a stated limit */
    OMNI_ERROR_TEMPLATE = 13     /* the chat template failed, or refused the messages */
};

omni_status omni_error_status(const omni_error *error);
/* One line that names the cause. It lives as long as the error. */
const char *omni_error_message(const omni_error *error);
void omni_error_release(omni_error *error);

/* ---- Results: immutable, shared freely; pointers live as long as the handle ---- */

/* A buffer holds text or token ids, as the function that made it says. Text is followed by a NUL.
 * Even an empty buffer's data is not NULL. */
const void *omni_buffer_data(const omni_buffer *buffer);
/* The number of bytes of text, or of int32_t token ids. */
size_t omni_buffer_length(const omni_buffer *buffer);
void omni_buffer_release(omni_buffer *buffer);

/* The name of tensor `index`, or NULL past the last. */
const char *omni_tensors_name(const omni_tensors *tensors, size_t index);
/* The row-major values of the named tensor, or NULL. `shape` and `rank` may be NULL. */
const float *omni_tensors_get(const omni_tensors *tensors, const char *name, const int64_t **shape,
                              size_t *rank);
/* Reads the f32, f16 and bf16 tensors of a safetensors file. Errors: IO, FORMAT, NUMERIC, LIMIT. */
omni_status omni_tensors_load(const char *path, omni_tensors **tensors, omni_error **error);
/* Writes them as a safetensors file, over any that is there. The path may be a pipe's, such as
 * /dev/stdout. A failure leaves no file. Errors: IO. */
omni_status omni_tensors_save(const omni_tensors *tensors, const char *path, omni_error **error);
void omni_tensors_release(omni_tensors *tensors);

/* ---- Options: one writer at a time; shared freely while nobody writes ---- */

/* Called on the calling thread during long work. Returning nonzero cancels the call. */
typedef int32_t (*omni_progress_fn)(void *user, uint64_t done, uint64_t total);
/* Called on the calling thread with one line of information, such as why a plugin was passed over. */
typedef void (*omni_log_fn)(void *user, const char *message);

omni_status omni_options_create(omni_options **options, omni_error **error);
/* Options of their own with the same keys, callbacks and adapter. NULL gives the defaults. */
omni_status omni_options_copy(const omni_options *options, omni_options **copy, omni_error **error);
/* Sets any key from text, read in the C locale. NULL restores the default. Setting a key of type
 * "texts" adds one more. An unknown key or a value out of range is OMNI_ERROR_ARGUMENT. */
omni_status omni_options_set(omni_options *options, const char *key, const char *value,
                             omni_error **error);
/* Sets a key of type "int", "flag" or "float". */
omni_status omni_options_set_int(omni_options *options, const char *key, int64_t value,
                                 omni_error **error);
/* Sets a key of type "float". */
omni_status omni_options_set_float(omni_options *options, const char *key, double value,
                                   omni_error **error);
/* Sets a key of type "ints". */
omni_status omni_options_set_ints(omni_options *options, const char *key, const int32_t *values,
                                  size_t count, omni_error **error);
/* Progress of loading (in bytes) and of appending or evaluating (in tokens). NULL turns it off. */
void omni_options_set_progress(omni_options *options, omni_progress_fn progress, void *user);
/* The log sink of a runtime made with these options. It must live until omni_runtime_release. */
void omni_options_set_log(omni_options *options, omni_log_fn log, void *user);
/* The adapter of sessions and requests made with these options, which keep it alive. NULL is none. */
void omni_options_set_adapter(omni_options *options, omni_adapter *adapter);
/* Every option, as JSON text: [{"key", "scope", "type", "default", "help"}, ...], with "min" and
 * "max" for numbers and "choices" for a choice. */
omni_status omni_options_describe(omni_buffer **json, omni_error **error);
void omni_options_release(omni_options *options);

/* ---- Runtime: plugins, devices and the CPU's threads. Shared freely ---- */

/* Option scope "runtime". Plugins are loaded when first needed. */
omni_status omni_runtime_create(const omni_options *options, omni_runtime **runtime,
                                omni_error **error);
/* Every plugin on the search path, as JSON text: [{"name", "path", "devices": [{"name", "threads",
 * "gpu", "memory_bytes"}, ...]}, ...]. One that is unavailable has "error", with the reason, and no
 * devices. */
omni_status omni_runtime_describe(omni_runtime *runtime, omni_buffer **json, omni_error **error);
void omni_runtime_release(omni_runtime *runtime);

/* ---- Tokenizer and chat template: immutable, shared freely ---- */

/* Loads the tokenizer and chat template of a model's folder or file, and no weights.
 * Errors: IO, FORMAT, UNSUPPORTED. */
omni_status omni_tokenizer_load(const char *path, omni_tokenizer **tokenizer, omni_error **error);
/* Text to token ids. Option scope "text". Invalid UTF-8 is OMNI_ERROR_ARGUMENT. */
omni_status omni_tokenizer_encode(const omni_tokenizer *tokenizer, const char *text, size_t length,
                                  const omni_options *options, omni_buffer **tokens,
                                  omni_error **error);
/* Token ids to text. Option scope "text". An id past the tokenizer's vocabulary has no text. */
omni_status omni_tokenizer_decode(const omni_tokenizer *tokenizer, const int32_t *tokens,
                                  size_t count, const omni_options *options, omni_buffer **text,
                                  omni_error **error);
/* The bytes that one token adds in the middle of a text, which need not be whole characters. A
 * control token is spelled out, and an id past the tokenizer's vocabulary has none. */
omni_status omni_tokenizer_bytes(const omni_tokenizer *tokenizer, int32_t token, omni_buffer **bytes,
                                 omni_error **error);
/* Messages to token ids, through the chat template. `json` is an array of messages, or an object with
 * "messages" and any of "tools" and the template's own variables. Control tokens quoted in it stay
 * text. `tokens` or `text` (the rendered prompt) may be NULL. Option scope "chat".
 * Errors: TEMPLATE, LIMIT, and UNSUPPORTED when there is no template. */
omni_status omni_tokenizer_chat(const omni_tokenizer *tokenizer, const char *json, size_t length,
                                const omni_options *options, omni_buffer **tokens, omni_buffer **text,
                                omni_error **error);
/* A JSON object: "vocab_size" (one more than the highest id), "chat_template" (the default one's
 * source, or null) and "named_tokens": {"bos_token": {"text", "id"}, ...}, with -1 for no id. */
omni_status omni_tokenizer_describe(const omni_tokenizer *tokenizer, omni_buffer **json,
                                    omni_error **error);
void omni_tokenizer_release(omni_tokenizer *tokenizer);

/* ---- Streaming decoder: one caller at a time ---- */

/* Option scope "text", and "stop". The text continues `context`, which may be empty and is not shown.
 */
omni_status omni_decoder_create(const omni_tokenizer *tokenizer, const int32_t *context, size_t count,
                                const omni_options *options, omni_decoder **decoder,
                                omni_error **error);
/* Takes one token, or -1 at the end to flush what was held back. Gives whole UTF-8 characters, never
 * any part of a stop string, ending in NUL and valid until the next call. */
omni_status omni_decoder_push(omni_decoder *decoder, int32_t token, const char **text, size_t *length,
                              omni_error **error);
/* 1 once a stop string has been met. No more text follows. */
int32_t omni_decoder_stopped(const omni_decoder *decoder);
void omni_decoder_release(omni_decoder *decoder);

/* ---- Model: weights on a device. Immutable, shared freely ---- */

/* Loads a model's folder or file. Option scope "model", and progress.
 * Errors: IO, FORMAT, UNSUPPORTED, BACKEND, NUMERIC, LIMIT, CANCELLED. */
omni_status omni_model_load(omni_runtime *runtime, const char *path, const omni_options *options,
                            omni_model **model, omni_error **error);
/* Describes a model and estimates its memory as a JSON object, reading headers and no weights.
 * Option scopes "model" and "cache". Errors: as omni_model_load. */
omni_status omni_model_inspect(const char *path, const omni_options *options, omni_buffer **json,
                               omni_error **error);
/* Writes the float model at `path` as a Hugging Face folder, which must be new or empty. `adapter` is
 * the path of a LoRA to merge in, or NULL. Of the options it reads "config", "tokenizer", "threads"
 * and progress. A failure leaves nothing behind. Errors: as omni_model_load. */
omni_status omni_model_export(const char *path, const char *adapter, const char *folder,
                              const omni_options *options, omni_error **error);
/* The object of omni_model_inspect for a loaded model, with "backend" and "device" added. */
omni_status omni_model_describe(const omni_model *model, omni_buffer **json, omni_error **error);
/* The number of logits in a row. */
size_t omni_model_vocab_size(const omni_model *model);
/* The number of floats in a hidden state or an input embedding. */
size_t omni_model_hidden_size(const omni_model *model);
/* The ids that end an answer, lent until omni_model_release. Returns how many. */
size_t omni_model_stop_tokens(const omni_model *model, const int32_t **tokens);
/* The model's tokenizer, or NULL if it has none. It is lent until omni_model_release, and is not the
 * caller's to release. */
const omni_tokenizer *omni_model_tokenizer(const omni_model *model);
void omni_model_release(omni_model *model);

/* ---- LoRA adapter: a small change to one model's weights. Immutable, shared freely ---- */

/* Loads a PEFT folder or an omni `.pth`, for omni_options_set_adapter. Of the options it reads
 * "threads" and progress. Errors: as omni_model_load. */
omni_status omni_adapter_load(omni_model *model, const char *path, const omni_options *options,
                              omni_adapter **adapter, omni_error **error);
void omni_adapter_release(omni_adapter *adapter);

/* ---- KV cache and its sessions: one caller at a time for a cache and all its sessions together.
 *      An overlap is OMNI_ERROR_BUSY. Separate caches are independent. ---- */

/* A pool of pages, which take memory as they come into use. Option scope "cache". Errors: BACKEND. */
omni_status omni_cache_create(omni_model *model, const omni_options *options, omni_cache **cache,
                              omni_error **error);
/* Appends to several sessions of this cache in shared steps: sessions[i] takes the next counts[i] of
 * `tokens`. Each result is what omni_session_append gives alone. Errors: as that function. */
omni_status omni_cache_append(omni_cache *cache, omni_session *const *sessions, const size_t *counts,
                              size_t session_count, const int32_t *tokens,
                              const omni_options *options, omni_error **error);
/* As omni_session_evaluate, for `batch` sequences that are padded to `count` tokens. Per-token
 * options and results gain that first dimension, and the losses cover the whole batch. Sequence i
 * continues sessions[i]; with `sessions` NULL they all start afresh and nothing is kept. `embeddings`
 * is NULL or [batch, count, hidden size], and is the input where a token is -1, or everywhere if
 * `tokens` is NULL. */
omni_status omni_cache_evaluate(omni_cache *cache, omni_session *const *sessions, size_t batch,
                                const int32_t *tokens, const float *embeddings, size_t count,
                                const omni_options *options, omni_tensors **results,
                                omni_error **error);
void omni_cache_release(omni_cache *cache);

/* An empty sequence in the cache. Of the options it reads the adapter. */
omni_status omni_session_create(omni_cache *cache, const omni_options *options,
                                omni_session **session, omni_error **error);
/* Runs the model over more tokens, any number at once. Of the options it reads progress.
 * Errors: CACHE_FULL, CONTEXT_FULL, BUSY, CANCELLED, BACKEND. */
omni_status omni_session_append(omni_session *session, const int32_t *tokens, size_t count,
                                const omni_options *options, omni_error **error);
/* Appends, and returns "logits" [rows, vocabulary] and "hidden" [rows, hidden size] for the new
 * tokens, or what option scope "evaluate" asks for. Errors: as omni_session_append, and NUMERIC. */
omni_status omni_session_evaluate(omni_session *session, const int32_t *tokens, size_t count,
                                  const omni_options *options, omni_tensors **results,
                                  omni_error **error);
/* The logits after the last token, valid until the next call that changes this session. After a
 * rewind this computes them again. Errors: as omni_session_append. */
omni_status omni_session_logits(omni_session *session, const float **logits, omni_error **error);
/* One layer's "keys" (after RoPE) and "values", each [KV heads, tokens, head size]. Tokens that have
 * left a sliding window give zeros. Errors: as omni_session_append. */
omni_status omni_session_read_kv(omni_session *session, uint32_t layer, omni_tensors **results,
                                 omni_error **error);
/* The session's tokens, with -1 for an embedding; valid until the next call that changes it. */
const int32_t *omni_session_tokens(const omni_session *session, size_t *count);
/* Keeps the first `length` tokens. Errors: BUSY. */
omni_status omni_session_rewind(omni_session *session, size_t length, omni_error **error);
/* A copy that shares the session's pages until either writes to them. Errors: BUSY. */
omni_status omni_session_fork(omni_session *session, omni_session **copy, omni_error **error);
/* Saves the session with its K and V, for any backend, and with it `sampler` and the caller's text
 * `note`, which may be NULL. `state` holds bytes. Errors: BUSY, BACKEND, NUMERIC. */
omni_status omni_session_save(omni_session *session, const omni_sampler *sampler, const char *note,
                              omni_buffer **state, omni_error **error);
/* The same to a file, which is replaced whole or not at all. Errors: also IO. */
omni_status omni_session_save_file(omni_session *session, const omni_sampler *sampler,
                                   const char *note, const char *path, omni_error **error);
/* Makes a session from what was saved. Of the options it reads the adapter. `sampler` and `note` may
 * be NULL, and receive NULL and empty text if none was saved. Errors: FORMAT for damage or another
 * model's or adapter's state, UNSUPPORTED for another version, CACHE_FULL, CONTEXT_FULL, BUSY,
 * BACKEND. */
omni_status omni_session_restore(omni_cache *cache, const void *state, size_t size,
                                 const omni_options *options, omni_session **session,
                                 omni_sampler **sampler, omni_buffer **note, omni_error **error);
/* The same from a file. Errors: also IO. */
omni_status omni_session_restore_file(omni_cache *cache, const char *path,
                                      const omni_options *options, omni_session **session,
                                      omni_sampler **sampler, omni_buffer **note, omni_error **error);
/* Safe while another thread uses the cache: the pages return before its next step. */
void omni_session_release(omni_session *session);

/* ---- Sampler: one caller at a time ---- */

/* Option scope "sampler", over the model's own defaults. `model` may be NULL. */
omni_status omni_sampler_create(const omni_model *model, const omni_options *options,
                                omni_sampler **sampler, omni_error **error);
/* Chooses the token that follows `tokens`, of which the first `prompt_count` are the prompt; -1 is
 * passed over. The same seed and arguments always give the same token. Errors: NUMERIC. */
omni_status omni_sampler_sample(omni_sampler *sampler, const float *logits, size_t vocab_size,
                                const int32_t *tokens, size_t count, size_t prompt_count,
                                int32_t *token, omni_error **error);
/* With the option "logprobs" at n: the last chosen token and then the n most likely, with their log
 * probabilities under the model's unfiltered logits. Returns how many; valid until the next sample.
 */
size_t omni_sampler_logprobs(const omni_sampler *sampler, const int32_t **tokens,
                             const float **logprobs);
void omni_sampler_release(omni_sampler *sampler);

/* ---- Generator: requests in, events out. Submit and cancel from any thread; one thread at a time
 *      pulls, and an overlap is OMNI_ERROR_BUSY. ---- */

enum omni_event_kind {
    OMNI_EVENT_PROMPT = 1, /* a part of the prompt was computed */
    OMNI_EVENT_TOKEN = 2,  /* a token was generated */
    OMNI_EVENT_END = 3     /* the last event of a sequence */
};
enum omni_stop_reason {
    OMNI_STOP_NONE = 0,
    OMNI_STOP_TOKEN = 1,     /* an end-of-sequence token */
    OMNI_STOP_STRING = 2,    /* a stop string */
    OMNI_STOP_LENGTH = 3,    /* max_tokens */
    OMNI_STOP_CONTEXT = 4,   /* the context or the cache is full */
    OMNI_STOP_CANCELLED = 5, /* omni_generator_cancel */
    OMNI_STOP_ERROR = 6      /* omni_generator_next has returned the error */
};
enum omni_event_field {
    OMNI_FIELD_KIND = 1,             /* OMNI_EVENT_* */
    OMNI_FIELD_REQUEST = 2,          /* the id that submit gave */
    OMNI_FIELD_TOKEN = 3,            /* the token of OMNI_EVENT_TOKEN, else -1 */
    OMNI_FIELD_STOP = 4,             /* OMNI_STOP_* */
    OMNI_FIELD_PROMPT_TOKENS = 5,    /* the prompt's length */
    OMNI_FIELD_PROMPT_DONE = 6,      /* how much of it is in the cache */
    OMNI_FIELD_PROMPT_REUSED = 7,    /* how much of it was there already */
    OMNI_FIELD_GENERATED_TOKENS = 8, /* tokens generated so far */
    OMNI_FIELD_SEQUENCE = 9, /* the option "sequence", counting up over a request's sequences */
    OMNI_FIELD_DRAFTED_TOKENS = 10, /* guesses that the model has checked so far */
    OMNI_FIELD_ACCEPTED_TOKENS = 11 /* those among them that were right */
};

/* A generator with a KV cache of its own. Option scope "cache". Errors: BACKEND. */
omni_status omni_generator_create(omni_model *model, const omni_options *options,
                                  omni_generator **generator, omni_error **error);
/* Lets a smaller model with the same tokenizer draft tokens, which changes speed and never output.
 * The generator keeps it alive, with a KV cache for one sequence. NULL is none. It counts as a pull.
 * Errors: ARGUMENT if the vocabularies differ in size by more than padding, BACKEND, BUSY. */
omni_status omni_generator_set_draft(omni_generator *generator, omni_model *draft,
                                     omni_error **error);
/* Queues a request to continue `tokens`. Option scopes "request", "sampler" and "text", and the
 * adapter. `request` may be NULL, and receives its id before any event can name it. Each of its
 * "sequences" has events of its own. Errors: CONTEXT_FULL and CACHE_FULL if the prompt can never fit.
 */
omni_status omni_generator_submit(omni_generator *generator, const int32_t *tokens, size_t count,
                                  const omni_options *options, int64_t *request, omni_error **error);
/* The same for text: one user message through the chat template, or plain text to continue when the
 * model has no template or "raw" is set. Also option scope "chat", and the errors of
 * omni_tokenizer_chat. */
omni_status omni_generator_submit_text(omni_generator *generator, const char *text, size_t length,
                                       const omni_options *options, int64_t *request,
                                       omni_error **error);
/* The same for a conversation, as the JSON that omni_tokenizer_chat takes, which may also have
 * "tool_choice" and "parallel_tool_calls" as in OpenAI's API. Its events part the answer into text,
 * reasoning and tool calls. Errors: also those of omni_tokenizer_chat, and UNSUPPORTED for tools when
 * the template has no known form for their calls. */
omni_status omni_generator_submit_chat(omni_generator *generator, const char *json, size_t length,
                                       const omni_options *options, int64_t *request,
                                       omni_error **error);
/* Ends a request before the next step, with OMNI_STOP_CANCELLED. Ignores one that has ended. */
void omni_generator_cancel(omni_generator *generator, int64_t request);
/* Gives the next event, running a step for it if need be, or NULL when no request is left. The event
 * and all that it gives live until the next pull. After an error the requests that it hit are the
 * next to end with OMNI_STOP_ERROR, and the others go on. Errors: BUSY, BACKEND, NUMERIC. */
omni_status omni_generator_next(omni_generator *generator, const omni_event **event,
                                omni_error **error);
/* Its load and its totals as of the last pull, as a JSON object of integers. Safe from any thread,
 * and never waits for a step. */
omni_status omni_generator_describe(omni_generator *generator, omni_buffer **json,
                                    omni_error **error);
/* Saves as a session the longest prefix of `tokens` that it has computed, which may be empty. Of the
 * options it reads the adapter. It counts as a pull. Errors: as omni_session_save_file. */
omni_status omni_generator_save(omni_generator *generator, const int32_t *tokens, size_t count,
                                const omni_options *options, const char *note, const char *path,
                                omni_error **error);
/* Restores a saved session as a prefix for later requests to reuse. It counts as a pull. Arguments
 * and errors: as omni_session_restore_file. */
omni_status omni_generator_restore(omni_generator *generator, const char *path,
                                   const omni_options *options, omni_buffer **note,
                                   omni_error **error);
/* Drops the requests that are left. No other call on the generator may be under way. */
void omni_generator_release(omni_generator *generator);

/* An OMNI_FIELD_* of the event, or -1 for an unknown field. */
int64_t omni_event_get(const omni_event *event, int32_t field);
/* New text, in whole characters and ending in NUL; never NULL. `length` may be NULL. */
const char *omni_event_text(const omni_event *event, size_t *length);
/* The same for the reasoning of a chat request, which comes before its text. */
const char *omni_event_reasoning(const omni_event *event, size_t *length);
/* The tool's name in call `index` of those that the event completes, or NULL past the last.
 * `arguments` receives the text of a JSON object, ending in NUL, and may be NULL. */
const char *omni_event_call(const omni_event *event, size_t index, const char **arguments);
/* As omni_sampler_logprobs, for OMNI_EVENT_TOKEN. */
size_t omni_event_logprobs(const omni_event *event, const int32_t **tokens, const float **logprobs);
/* The same for token `index` of the prompt, with the option "prompt_logprobs". Any event of a
 * request's first sequence has them for the computed part, except for token 0. Without them it
 * returns 0. */
size_t omni_event_prompt_logprobs(const omni_event *event, size_t index, const int32_t **tokens,
                                  const float **logprobs);
/* The pooled hidden states at OMNI_EVENT_END, with the option "embed"; else NULL. `size` may be NULL.
 */
const float *omni_event_embedding(const omni_event *event, size_t *size);

#ifdef __cplusplus
}
#endif

#endif

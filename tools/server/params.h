/* Reading a request's JSON. Null counts as absent. What is wrong is refused, and reads as absent. */
#ifndef TOOLS_SERVER_PARAMS_H
#define TOOLS_SERVER_PARAMS_H

#include "server/exchange.h"

enum { MAX_SEQUENCES = 2048 }; /* of one request */

/* What chat and text completions share. */
#define SAMPLING_PARAMS                                                                         \
    "temperature top_p top_k min_p repetition_penalty presence_penalty frequency_penalty seed " \
    "max_tokens ignore_eos stop stop_token_ids logit_bias response_format regex grammar "       \
    "n stream stream_options"
/* These change no result. */
#define IDLE_PARAMS                                                              \
    "model user metadata store service_tier safety_identifier prompt_cache_key " \
    "prompt_cache_options prompt_cache_retention prediction"

/* The object in the exchange's body, for json_object_put; or NULL. */
json_object *params_parse(exchange *x);
/* Refuses any member that is not among the `names`, which spaces separate. */
void params_allow(exchange *x, json_object *from, const char *names);
json_object *param(exchange *x, json_object *from, const char *name, json_type type);
/* A string without NUL, or NULL. */
const char *param_text(exchange *x, json_object *from, const char *name);
bool param_flag(exchange *x, json_object *from, const char *name);
int64_t param_int(exchange *x, json_object *from, const char *name, int64_t fallback, int64_t min,
                  int64_t max);

/* Makes the exchange's options, from the command line's and those of `body` that are among the
 * SAMPLING_PARAMS. */
void params_options(exchange *x, json_object *body);
/* Sets the option `key`, on behalf of the parameter `name`. */
void params_set(exchange *x, const char *name, const char *key, const char *value);
void params_set_int(exchange *x, const char *name, const char *key, int64_t value);

/* A text, a list of token ids, or a list of either. Returns how many prompts that is. */
size_t params_prompt_count(exchange *x, json_object *body, const char *name);
json_object *params_prompt(json_object *body, const char *name, size_t index);
/* The int32_t ids of one such prompt, for the caller to free. */
bytes params_tokens(exchange *x, json_object *prompt, const char *name);
/* Submits them to the exchange's job, unless the request is refused. */
void params_submit(exchange *x, bytes tokens, const char *name, size_t sequences);

#endif

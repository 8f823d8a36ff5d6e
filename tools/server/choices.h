/* What chat and text completions share: the response around their choices, whole or streamed. */
#ifndef TOOLS_SERVER_CHOICES_H
#define TOOLS_SERVER_CHOICES_H

#include "server/params.h"

enum { MAX_TOP_LOGPROBS = 20 };

/* What has been sent of one choice. */
typedef struct choice {
    bool started;
    size_t calls;
    size_t offset;       /* in characters, from the start of the prompt */
    bytes echo;          /* the prompt, if it is to go first, */
    int32_t first_token; /* and its first token, which has no score */
} choice;

typedef struct dialect {
    const char *id_prefix, *object, *chunk_object;
    /* Adds to `out` all members but "index" and "finish_reason". */
    void (*write)(exchange *x, choice *sent, const delta *news, json_object *out);
} dialect;

typedef struct choices {
    const dialect *dialect;
    char *id;
    int64_t created;
    bool streams, with_usage, with_logprobs, echoes;
    size_t per_prompt, count, ended;
    int64_t prompt_tokens, reused_tokens, generated_tokens;
    bytes unsent; /* of a stream, from `sent` on */
    size_t sent;
    bool closed;
    choice items[];
} choices;

/* Makes the exchange's options, state and job. NULL if the request is refused. */
choices *choices_open(exchange *x, json_object *body, const dialect *speech, size_t prompts);
struct MHD_Response *choices_respond(exchange *x);

/* `prefix` and random letters and digits, for the caller to free. */
char *random_id(const char *prefix, size_t length);
/* A token's bytes, for the caller to release. */
omni_buffer *token_bytes(const exchange *x, int32_t token);
/* Its text, or as OpenAI's API writes a part of a character: "bytes:\xe2\x82". */
json_object *token_name(const omni_buffer *spelling);

#endif

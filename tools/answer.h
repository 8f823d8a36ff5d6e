/* What run and chat share: messages in, and a streamed answer out. */
#ifndef TOOLS_ANSWER_H
#define TOOLS_ANSWER_H

#include "args.h"

#include <signal.h>

typedef struct answer {
    char *text; /* the caller frees it */
    size_t length;
    int64_t stop; /* OMNI_STOP_* */
    int64_t prompt_tokens, reused_tokens, generated_tokens, drafted_tokens, accepted_tokens;
    double prompt_seconds, generate_seconds;
} answer;

/* A JSON array that holds the --system message, if there is one. */
json_object *messages_start(const args *line);
void messages_add(json_object *messages, const char *role, const char *text, size_t length);
omni_status messages_tokens(json_object *messages, const omni_tokenizer *tokenizer,
                            const omni_options *options, omni_buffer **tokens, omni_error **error);

/* Runs the generator's one request, and streams its first sequence to stdout. It is cancelled once
 * `interrupt`, which may be NULL, is set. The caller frees the answers. */
answer *answers_stream(omni_generator *generator, int64_t request, const args *line,
                       const volatile sig_atomic_t *interrupt);
size_t answers_count(const args *line);
/* Says why the answer ended, unless it came to its natural end. */
void answer_report_stop(const answer *result);
void answer_report_speed(const answer *result);

#endif

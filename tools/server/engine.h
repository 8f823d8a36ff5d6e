/* The thread that pulls from the generator, and the jobs through which it hands results to the
 * connections' threads. It only appends to buffers, so no client can hold it up. */
#ifndef TOOLS_SERVER_ENGINE_H
#define TOOLS_SERVER_ENGINE_H

#include "util.h"

#include <stdio.h>

typedef struct score {
    int32_t token;
    float logprob;
} score;

/* What one sequence has given since it was last taken. */
typedef struct delta {
    bytes text, reasoning;
    bytes calls;  /* the name and then the arguments of each, each with its NUL */
    bytes scores; /* for each token, `width` of them: its own, then the most likely */
    size_t width;
    bytes embedding;
    int64_t stop; /* OMNI_STOP_*. The members below come with it */
    int64_t prompt_tokens, reused_tokens, generated_tokens;
    omni_status cause; /* of OMNI_STOP_ERROR, with its message */
    char *failure;
} delta;

/* Whether an error is no fault of the request's. */
bool is_server_error(omni_status cause);

bool delta_is_empty(const delta *news);
void delta_free(delta *news);

enum { MAX_SCORES = 1 << 21 }; /* that a job holds before they are taken */

typedef struct engine engine;
typedef struct job job;

engine *engine_start(omni_generator *generator);
void engine_cancel_all(engine *self);
/* Writes its histogram in Prometheus' text format. */
void engine_print_metrics(engine *self, FILE *out);
/* Every job has to be closed first. */
void engine_stop(engine *self);

/* The `count` sequences of one HTTP request. One that `streams` wakes its thread for any news, and
 * another only at its end. NULL if the process has no descriptor left. */
job *job_open(engine *owner, size_t count, bool streams);
/* Makes a request's sequences the job's next ones. The engine waits for this, so it has to follow
 * each submit at once. */
void job_follow(job *self, int64_t request, size_t sequences);
/* Sleeps until there may be something to take. False if the peer of `socket` has gone. */
bool job_wait(job *self, int socket);
/* Whether it has passed MAX_SCORES, which cancels it and leaves its deltas incomplete. */
bool job_has_overflowed(const job *self);
delta job_take(job *self, size_t index);
/* Cancels what is still running. Accepts NULL. */
void job_close(job *self);

#endif

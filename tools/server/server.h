/* The HTTP server. Each connection has a thread, which reads, tokenizes and formats. */
#ifndef TOOLS_SERVER_SERVER_H
#define TOOLS_SERVER_SERVER_H

#include "server/engine.h"
#include "server/guard.h"

#include <pthread.h>
#include <stdatomic.h>

enum { STATUS_CODES = 600 };

typedef struct server {
    /* Set before server_start, and constant from then on. */
    const omni_options *defaults; /* of each request, with the adapter */
    bool has_max_tokens;          /* they set it */
    const char *name, *pooling;
    const omni_tokenizer *tokenizer;
    omni_generator *generator;
    size_t hidden_size;
    guard guard;
    size_t max_body;
    unsigned max_connections, max_requests, timeout;

    int64_t started;
    engine *engine;
    struct MHD_Daemon *daemon;
    int listener;
    pthread_mutex_t large_body;
    atomic_bool draining;
    atomic_uint exchanges, admitted; /* requests under way, and those of them in the queue */
    atomic_uint_least64_t responses[STATUS_CODES];
} server;

/* Takes over a socket that is listening. */
void server_start(server *self, int listener);
/* Refuses new connections and requests. */
void server_drain(server *self);
void server_stop(server *self);

#endif

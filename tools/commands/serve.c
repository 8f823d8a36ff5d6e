#include "model.h"
#include "server/server.h"

#include <errno.h>
#include <netdb.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LEAST_CACHE_TOKENS = 16384 };

static sem_t signals;

static void on_signal(int number)
{
    (void)number;
    sem_post(&signals);
}

/* Comes before loading, so that a port that is taken is reported at once. */
static int bind_port(const char *host, int port)
{
    OWNED char *service = format("%d", port), *subject = format("%s port %d", host, port);
    struct addrinfo *found;
    int failure = getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure)
        die("%s: %s", host, gai_strerror(failure));
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(listener, found->ai_addr, found->ai_addrlen))
        die_errno(subject);
    freeaddrinfo(found);
    return listener;
}

static void announce(const server *self)
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (getsockname(self->listener, (struct sockaddr *)&address, &size) ||
        getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV))
        die("cannot tell the address that the server listens on");
    if (!self->guard.has_key && strncmp(host, "127.", 4) != 0 && strcmp(host, "::1") != 0)
        note("there is no API key, so anyone who can reach this address can use the model");
    bool is_v6 = strchr(host, ':');
    note("serving %s at http://%s%s%s:%s/v1", self->name, is_v6 ? "[" : "", host, is_v6 ? "]" : "",
         port);
}

/* Until no request is left, the time is up or another signal comes. */
static void await_requests(const server *self, double seconds)
{
    for (double end = seconds_now() + seconds;
         self->exchanges && seconds_now() < end && sem_trywait(&signals);)
        usleep(10000);
}

static void serve(server *self, int listener, double drain_seconds)
{
    if (listen(listener, SOMAXCONN))
        die_errno("listening");
    sem_init(&signals, 0, 0);
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    server_start(self, listener);
    announce(self);
    while (sem_wait(&signals) && errno == EINTR) {
    }

    server_drain(self);
    note("stopping after the requests under way; another signal cancels them");
    await_requests(self, drain_seconds);
    engine_cancel_all(self->engine);
    await_requests(self, 2); /* for their errors to go out */
    server_stop(self);
}

/* A hub name as it is, and of a path its last part, which tells clients nothing of the folders. */
static char *default_name(const args *line)
{
    OWNED char *path = realpath(line->model, NULL);
    if (!path)
        return format("%s", line->model);
    const char *given = basename(line->model);
    return format("%s", *given && *given != '.' ? given : basename(path));
}

static int run(const args *line)
{
    const char *host = args_text(line, "host"), *name = args_text(line, "name");
    const char *pooling = args_text(line, "pooling");
    if (pooling && strcmp(pooling, "mean") != 0 && strcmp(pooling, "last") != 0)
        args_refuse(line, "--pooling takes mean or last");
    OWNED char *fallback = default_name(line);
    server self = {
        .defaults = line->options,
        .has_max_tokens = args_text(line, "max_tokens"),
        .name = name ? name : fallback,
        .pooling = pooling ? pooling : "mean",
        .guard = guard_from(line),
        .max_body = (size_t)args_int(line, "max_body", 8 << 20, 1, 1 << 30),
        .max_connections = (unsigned)args_int(line, "max_connections", 256, 1, 1 << 16),
        .max_requests = (unsigned)args_int(line, "max_requests", 128, 1, 1 << 16),
        .timeout = (unsigned)args_int(line, "timeout", 60, 1, 86400),
    };
    double drain_seconds = (double)args_int(line, "drain", 30, 0, 86400);
    int listener = bind_port(host ? host : "127.0.0.1", (int)args_int(line, "port", 8080, 0, 65535));

    omni_model *model = model_load(line);
    CHECK(omni_options_set(line->options, "parse_special", "false", &error));
    self.tokenizer = model_tokenizer(line, model);
    self.hidden_size = omni_model_hidden_size(model);
    if (!args_text(line, "cache_tokens") && model_context(line, model) < LEAST_CACHE_TOKENS)
        CHECK(omni_options_set_int(line->options, "cache_tokens", LEAST_CACHE_TOKENS, &error));
    CHECK(omni_generator_create(model, line->options, &self.generator, &error));

    serve(&self, listener, drain_seconds);
    omni_generator_release(self.generator);
    omni_model_release(model);
    return EXIT_SUCCESS;
}

const command serve_command = {
    .name = "serve",
    .usage = "[MODEL] [--port N] [OPTIONS]",
    .summary = "Answer requests to OpenAI's HTTP API",
    .model = OPTIONAL_MODEL,
    .flags =
        (const flag[]){
            {"host", 0, "ADDRESS", "The address to listen on (default 127.0.0.1)"},
            {"port", 0, "N", "The port; 0 takes any that is free (default 8080)"},
            {"name", 0, "TEXT", "What responses call the model"},
            {"api_key", 0, "KEY", "Require this key; other users see less of OMNI_API_KEY or a file"},
            {"api_key_file", 0, "FILE", "Require the key in this file"},
            {"allow_host", 0, "NAME,...", "Answer under these names, besides localhost; * is any"},
            {"allow_origin", 0, "ORIGIN,...", "Answer web pages from these origins; * is any"},
            {"max_body", 0, "BYTES", "The largest request (default 8388608)"},
            {"max_connections", 0, "N", "Most open connections (default 256)"},
            {"max_requests", 0, "N", "Most requests running or waiting (default 128)"},
            {"timeout", 0, "SECONDS", "Drop a client that stalls for so long (default 60)"},
            {"drain", 0, "SECONDS", "How long requests may go on after SIGTERM (default 30)"},
            {"pooling", 0, "mean|last", "Which hidden states make an embedding (default mean)"},
            {0},
        },
    .options = "runtime model cache trust_messages chat_template temperature top_k top_p min_p seed "
               "repetition_penalty presence_penalty frequency_penalty max_tokens",
    .run = run,
};

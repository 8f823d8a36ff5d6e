#include "server/engine.h"

#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <unistd.h>

static const double buckets[] = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60};
enum { BUCKETS = sizeof buckets / sizeof *buckets };

/* A request of the generator. It lasts until that has ended, which may be after its job. */
typedef struct ticket {
    TAILQ_ENTRY(ticket) link;
    int64_t request;
    job *job;
    size_t first, sequences, running;
    bool answered; /* it has had an event past its prompt */
} ticket;

struct engine {
    omni_generator *generator;
    pthread_t thread;
    omni_error *failure; /* the last error, for the sequences that it ends */

    pthread_mutex_t lock; /* for the rest, and for the jobs; never held during a step */
    pthread_cond_t changed;
    TAILQ_HEAD(, ticket) tickets;
    bool stopping;
    uint64_t waits[BUCKETS + 1]; /* for first tokens: how many took at most each bound; and all */
    double waited;
};

struct job {
    engine *engine;
    int bell; /* an eventfd */
    bool streams, rung;
    atomic_bool overflowed;
    double opened;
    size_t count, followed, ended, score_bytes;
    delta deltas[];
};

bool is_server_error(omni_status cause)
{
    return cause == OMNI_ERROR_MEMORY || cause == OMNI_ERROR_IO || cause == OMNI_ERROR_BACKEND ||
           cause == OMNI_ERROR_NUMERIC;
}

bool delta_is_empty(const delta *news)
{
    return !news->text.length && !news->reasoning.length && !news->calls.length &&
           !news->scores.length && !news->stop;
}

void delta_free(delta *news)
{
    free(news->text.data);
    free(news->reasoning.data);
    free(news->calls.data);
    free(news->scores.data);
    free(news->embedding.data);
    free(news->failure);
}

/* ---- The engine's thread ---- */

static void add_scores(delta *news, const int32_t *tokens, const float *logprobs, size_t width)
{
    for (size_t i = 0; i < width; i++)
        bytes_add(&news->scores, &(score){tokens[i], logprobs[i]}, sizeof(score));
    if (width)
        news->width = width;
}

static void copy_event(delta *news, const omni_event *event, bool is_first)
{
    const int32_t *tokens;
    const float *values;
    size_t size;
    for (size_t i = 1; is_first && (size = omni_event_prompt_logprobs(event, i, &tokens, &values));
         i++)
        add_scores(news, tokens, values, size);
    size = omni_event_logprobs(event, &tokens, &values);
    add_scores(news, tokens, values, size);
    values = omni_event_embedding(event, &size);
    bytes_add(&news->embedding, values, size * sizeof *values);

    const char *text = omni_event_text(event, &size), *arguments;
    bytes_add(&news->text, text, size);
    text = omni_event_reasoning(event, &size);
    bytes_add(&news->reasoning, text, size);
    for (size_t i = 0; (text = omni_event_call(event, i, &arguments)); i++) {
        bytes_add(&news->calls, text, strlen(text) + 1);
        bytes_add(&news->calls, arguments, strlen(arguments) + 1);
    }
    news->stop = omni_event_get(event, OMNI_FIELD_STOP);
    news->prompt_tokens = omni_event_get(event, OMNI_FIELD_PROMPT_TOKENS);
    news->reused_tokens = omni_event_get(event, OMNI_FIELD_PROMPT_REUSED);
    news->generated_tokens = omni_event_get(event, OMNI_FIELD_GENERATED_TOKENS);
}

static void count_wait(engine *self, double seconds)
{
    for (size_t i = 0; i <= BUCKETS; i++)
        self->waits[i] += i == BUCKETS || seconds <= buckets[i];
    self->waited += seconds;
}

static void deliver(engine *self, ticket *entry, const omni_event *event)
{
    job *to = entry->job;
    if (to->overflowed) {
        omni_generator_cancel(self->generator, entry->request);
        return;
    }
    size_t index = entry->first;
    if (entry->sequences > 1) /* a lone one may have any number */
        index += (size_t)omni_event_get(event, OMNI_FIELD_SEQUENCE);
    delta *news = &to->deltas[index];
    size_t held = news->scores.length;
    copy_event(news, event, !entry->answered);
    to->score_bytes += news->scores.length - held;
    to->overflowed = to->score_bytes > MAX_SCORES * sizeof(score);
    if (!entry->answered && news->generated_tokens)
        count_wait(self, seconds_now() - to->opened);
    entry->answered = true;
    if (news->stop == OMNI_STOP_ERROR) {
        news->cause = omni_error_status(self->failure);
        news->failure = format("%s", omni_error_message(self->failure));
    }
    to->ended += news->stop != OMNI_STOP_NONE;
    bool is_due = to->streams ? !delta_is_empty(news) : to->ended == to->count;
    if (!to->rung && (is_due || to->overflowed)) {
        to->rung = true;
        eventfd_write(to->bell, 1);
    }
}

static ticket *await_ticket(engine *self, int64_t request)
{
    for (;; pthread_cond_wait(&self->changed, &self->lock))
        for (ticket *at = TAILQ_FIRST(&self->tickets); at; at = TAILQ_NEXT(at, link))
            if (at->request == request)
                return at;
}

/* NULL after a failure. */
static const omni_event *pull(engine *self)
{
    const omni_event *event = NULL;
    omni_error *error = NULL;
    if (omni_generator_next(self->generator, &event, &error)) {
        omni_error_release(self->failure);
        self->failure = error;
        if (is_server_error(omni_error_status(error)))
            complain("%s", omni_error_message(error));
    }
    return event;
}

static void *work(void *argument)
{
    engine *self = argument;
    pthread_mutex_lock(&self->lock);
    while (!TAILQ_EMPTY(&self->tickets) || !self->stopping) {
        if (TAILQ_EMPTY(&self->tickets)) {
            pthread_cond_wait(&self->changed, &self->lock);
            continue;
        }
        pthread_mutex_unlock(&self->lock);
        const omni_event *event = pull(self);
        int64_t kind = omni_event_get(event, OMNI_FIELD_KIND);
        pthread_mutex_lock(&self->lock);
        if (kind != OMNI_EVENT_TOKEN && kind != OMNI_EVENT_END)
            continue;
        ticket *entry = await_ticket(self, omni_event_get(event, OMNI_FIELD_REQUEST));
        if (entry->job)
            deliver(self, entry, event);
        if (kind == OMNI_EVENT_END && !--entry->running) {
            TAILQ_REMOVE(&self->tickets, entry, link);
            free(entry);
        }
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

/* ---- From other threads ---- */

engine *engine_start(omni_generator *generator)
{
    engine *self = must(calloc(1, sizeof *self));
    self->generator = generator;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    TAILQ_INIT(&self->tickets);
    errno = pthread_create(&self->thread, NULL, work, self);
    if (errno)
        die_errno("starting a thread");
    return self;
}

void engine_cancel_all(engine *self)
{
    pthread_mutex_lock(&self->lock);
    for (ticket *at = TAILQ_FIRST(&self->tickets); at; at = TAILQ_NEXT(at, link))
        omni_generator_cancel(self->generator, at->request);
    pthread_mutex_unlock(&self->lock);
}

void engine_print_metrics(engine *self, FILE *out)
{
    static const char name[] = "omni_time_to_first_token_seconds";
    fprintf(out, "# HELP %s From a request's arrival to its first token\n", name);
    fprintf(out, "# TYPE %s histogram\n", name);
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < BUCKETS; i++)
        fprintf(out, "%s_bucket{le=\"%g\"} %" PRIu64 "\n", name, buckets[i], self->waits[i]);
    fprintf(out, "%s_bucket{le=\"+Inf\"} %" PRIu64 "\n", name, self->waits[BUCKETS]);
    fprintf(out, "%s_sum %f\n%s_count %" PRIu64 "\n", name, self->waited, name, self->waits[BUCKETS]);
    pthread_mutex_unlock(&self->lock);
}

void engine_stop(engine *self)
{
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    omni_error_release(self->failure);
    free(self);
}

job *job_open(engine *owner, size_t count, bool streams)
{
    int bell = eventfd(0, EFD_CLOEXEC);
    if (bell < 0)
        return NULL;
    job *self = must(calloc(1, sizeof *self + count * sizeof *self->deltas));
    self->engine = owner;
    self->bell = bell;
    self->streams = streams;
    self->opened = seconds_now();
    self->count = count;
    return self;
}

void job_follow(job *self, int64_t request, size_t sequences)
{
    ticket *entry = must(malloc(sizeof *entry));
    *entry = (ticket){.request = request,
                      .job = self,
                      .first = self->followed,
                      .sequences = sequences,
                      .running = sequences};
    self->followed += sequences;
    pthread_mutex_lock(&self->engine->lock);
    TAILQ_INSERT_TAIL(&self->engine->tickets, entry, link);
    pthread_cond_signal(&self->engine->changed);
    pthread_mutex_unlock(&self->engine->lock);
}

bool job_wait(job *self, int socket)
{
    struct pollfd watched[] = {{.fd = socket, .events = POLLRDHUP},
                               {.fd = self->bell, .events = POLLIN}};
    while (poll(watched, 2, -1) < 0)
        if (errno != EINTR)
            return false;
    if (watched[0].revents)
        return false;
    eventfd_t rings;
    eventfd_read(self->bell, &rings);
    pthread_mutex_lock(&self->engine->lock);
    self->rung = false;
    pthread_mutex_unlock(&self->engine->lock);
    return true;
}

bool job_has_overflowed(const job *self)
{
    return self->overflowed;
}

delta job_take(job *self, size_t index)
{
    pthread_mutex_lock(&self->engine->lock);
    delta news = self->deltas[index];
    self->deltas[index] = (delta){0};
    self->score_bytes -= news.scores.length;
    pthread_mutex_unlock(&self->engine->lock);
    return news;
}

void job_close(job *self)
{
    if (!self)
        return;
    engine *owner = self->engine;
    pthread_mutex_lock(&owner->lock);
    for (ticket *at = TAILQ_FIRST(&owner->tickets); at; at = TAILQ_NEXT(at, link)) {
        if (at->job == self) {
            omni_generator_cancel(owner->generator, at->request);
            at->job = NULL;
        }
    }
    pthread_mutex_unlock(&owner->lock);
    for (size_t i = 0; i < self->count; i++)
        delta_free(&self->deltas[i]);
    close(self->bell);
    free(self);
}

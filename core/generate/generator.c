/* The queue of requests and the pull loop. Events are made as they are pulled, and a step runs only
 * when no request owes one, so nothing is buffered. */
#include "generate/generator.h"

#include "api/options.h"
#include "generate/prompt.h"
#include "generate/scheduler.h"
#include "model/model.h"

#include <inttypes.h>
#include <pthread.h>

typedef struct {
    om_totals totals;
    om_cache_usage usage;
    uint64_t running;
} statistics;

struct omni_generator {
    const omni_model *model; /* the scheduler's cache keeps it alive */
    atomic_bool pulling;

    /* Never held during a step. Only the pulling thread changes `requests`, so it alone may read
     * that without the lock. */
    pthread_mutex_t lock;
    om_requests submitted, requests; /* oldest first */
    int64_t last_id;
    uint64_t sequence_count; /* ever submitted */
    statistics published;    /* as of the last pull */

    om_scheduler scheduler;
    om_request *cursor; /* where the search for an event goes on, or NULL */
    om_request *ended;  /* kept for the sake of its last event */
    omni_event event;
};

static void publish(omni_generator *generator)
{
    const om_scheduler *scheduler = &generator->scheduler;
    statistics now = {scheduler->totals, om_cache_usage_of(scheduler->cache), scheduler->running};
    pthread_mutex_lock(&generator->lock);
    generator->published = now;
    pthread_mutex_unlock(&generator->lock);
}

omni_status omni_generator_create(omni_model *model, const omni_options *options,
                                  omni_generator **generator, omni_error **error)
{
    OM_REQUIRE(model);
    OM_REQUIRE(generator);
    omni_generator *made = om_alloc(1, sizeof *made);
    if (!made)
        return om_no_memory(error);
    made->model = model;
    pthread_mutex_init(&made->lock, NULL);
    TAILQ_INIT(&made->submitted);
    TAILQ_INIT(&made->requests);
    omni_status status = om_scheduler_init(&made->scheduler, model, options, error);
    if (status) {
        omni_generator_release(made);
        return status;
    }
    publish(made);
    *generator = made;
    return OMNI_OK;
}

void omni_generator_release(omni_generator *generator)
{
    if (!generator)
        return;
    om_requests_free(&generator->submitted);
    om_requests_free(&generator->requests);
    om_request_free(generator->ended);
    om_scheduler_free(&generator->scheduler);
    pthread_mutex_destroy(&generator->lock);
    om_free(generator);
}

/* ---- From any thread ---- */

const omni_model *om_generator_model(const omni_generator *generator)
{
    return generator->model;
}

omni_status om_generator_submit(omni_generator *generator, const int32_t *tokens, size_t count,
                                const omni_options *options, const om_reply_plan *plan,
                                int64_t *request, omni_error **error)
{
    const om_cache_limits *limits = &generator->scheduler.limits;
    if (!count)
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "the prompt is empty; it needs at least one token");
    if (count > limits->context)
        return om_fail(error, OMNI_ERROR_CONTEXT_FULL,
                       "the prompt has %zu tokens, and the context holds %u", count, limits->context);
    if (count > generator->scheduler.longest)
        return om_fail(error, OMNI_ERROR_CACHE_FULL,
                       "the prompt has %zu tokens, and the cache holds %u; raise cache_tokens", count,
                       limits->capacity);
    om_requests made = TAILQ_HEAD_INITIALIZER(made);
    OM_TRY(om_requests_create(generator->model, tokens, count, generator->scheduler.longest, options,
                              plan, &made, error));
    pthread_mutex_lock(&generator->lock);
    generator->last_id++;
    for (om_request *at = TAILQ_FIRST(&made); at; at = TAILQ_NEXT(at, link)) {
        at->id = generator->last_id;
        generator->sequence_count++;
    }
    if (request) /* before any event can name it */
        *request = generator->last_id;
    TAILQ_CONCAT(&generator->submitted, &made, link);
    pthread_mutex_unlock(&generator->lock);
    return OMNI_OK;
}

omni_status omni_generator_submit(omni_generator *generator, const int32_t *tokens, size_t count,
                                  const omni_options *options, int64_t *request, omni_error **error)
{
    OM_REQUIRE(generator);
    if (count)
        OM_REQUIRE(tokens);
    return om_generator_submit(generator, tokens, count, options, NULL, request, error);
}

omni_status omni_generator_submit_text(omni_generator *generator, const char *text, size_t length,
                                       const omni_options *options, int64_t *request,
                                       omni_error **error)
{
    OM_REQUIRE(generator);
    if (length)
        OM_REQUIRE(text);
    const omni_tokenizer *tokenizer = generator->model->tokenizer;
    if (!tokenizer)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "the model has no tokenizer, so its prompts must be token ids");
    omni_buffer *tokens;
    OM_TRY(om_prompt_from_text(tokenizer, length ? text : "", length, options, &tokens, error));
    omni_status status = omni_generator_submit(generator, omni_buffer_data(tokens),
                                               omni_buffer_length(tokens), options, request, error);
    omni_buffer_release(tokens);
    return status;
}

static void cancel_in(om_requests *requests, int64_t id)
{
    for (om_request *at = TAILQ_FIRST(requests); at && at->id <= id; at = TAILQ_NEXT(at, link))
        if (at->id == id)
            at->cancelled = true;
}

void omni_generator_cancel(omni_generator *generator, int64_t request)
{
    if (!generator)
        return;
    pthread_mutex_lock(&generator->lock);
    cancel_in(&generator->requests, request);
    cancel_in(&generator->submitted, request);
    pthread_mutex_unlock(&generator->lock);
}

omni_status omni_generator_describe(omni_generator *generator, omni_buffer **json, omni_error **error)
{
    OM_REQUIRE(generator);
    OM_REQUIRE(json);
    pthread_mutex_lock(&generator->lock);
    statistics now = generator->published;
    uint64_t waiting = generator->sequence_count - now.totals.ended - now.running;
    pthread_mutex_unlock(&generator->lock);
    const struct {
        const char *key;
        uint64_t value;
    } members[] = {
        {"context", generator->scheduler.longest},
        {"page_tokens", OMNI_PAGE_TOKENS},
        {"pages", now.usage.pages},
        {"pages_in_use", now.usage.active},
        {"pages_kept", now.usage.shelved},
        {"waiting", waiting},
        {"running", now.running},
        {"ended", now.totals.ended},
        {"preempted", now.totals.preempted},
        {"steps", now.totals.steps},
        {"prompt_tokens", now.totals.prompt_tokens},
        {"reused_tokens", now.totals.reused_tokens},
        {"computed_tokens", now.totals.computed_tokens},
        {"generated_tokens", now.totals.generated_tokens},
        {"drafted_tokens", now.totals.drafted_tokens},
        {"accepted_tokens", now.totals.accepted_tokens},
    };
    om_bytes out = {0};
    for (size_t i = 0; i < OM_COUNT(members); i++)
        om_bytes_printf(&out, "%s\"%s\": %" PRIu64, i ? ", " : "{", members[i].key, members[i].value);
    om_bytes_add_text(&out, "}");
    return om_bytes_finish(&out, 1, json, error);
}

/* ---- Pulling ---- */

static om_request *first_with_event(om_request *from)
{
    while (from && !om_request_has_event(from))
        from = TAILQ_NEXT(from, link);
    return from;
}

static void retire(omni_generator *generator, om_request *request)
{
    generator->cursor = TAILQ_NEXT(request, link);
    pthread_mutex_lock(&generator->lock);
    TAILQ_REMOVE(&generator->requests, request, link);
    pthread_mutex_unlock(&generator->lock);
    om_scheduler_retire(&generator->scheduler, request);
    generator->ended = request;
}

static omni_status pull(omni_generator *generator, const omni_event **event, omni_error **error)
{
    om_request_free(generator->ended);
    generator->ended = NULL;
    pthread_mutex_lock(&generator->lock);
    TAILQ_CONCAT(&generator->requests, &generator->submitted, link);
    pthread_mutex_unlock(&generator->lock);
    om_request *oldest = TAILQ_FIRST(&generator->requests);
    if (!oldest) {
        *event = NULL;
        return OMNI_OK;
    }

    om_request *request;
    do {
        request = first_with_event(generator->cursor);
        /* One behind the cursor may have been cancelled since. */
        while (!request && !(request = first_with_event(oldest)))
            OM_TRY(om_scheduler_step(&generator->scheduler, &generator->requests, error));
        generator->cursor = request;
        size_t accepted = request->accepted;
        OM_TRY(om_request_event(request, &generator->scheduler.batch.row, &generator->event, error));
        generator->scheduler.totals.accepted_tokens += request->accepted - accepted;
    } while (!generator->event.kind);
    generator->scheduler.totals.generated_tokens += generator->event.kind == OMNI_EVENT_TOKEN;
    if (generator->event.kind == OMNI_EVENT_END)
        retire(generator, request);
    *event = &generator->event;
    return OMNI_OK;
}

static omni_status enter(omni_generator *generator, omni_error **error)
{
    return atomic_exchange(&generator->pulling, true)
               ? om_fail(error, OMNI_ERROR_BUSY, "another thread is pulling from this generator")
               : OMNI_OK;
}

static omni_status leave(omni_generator *generator, omni_status status)
{
    publish(generator);
    generator->pulling = false;
    return status;
}

omni_status omni_generator_next(omni_generator *generator, const omni_event **event,
                                omni_error **error)
{
    OM_REQUIRE(generator);
    OM_REQUIRE(event);
    OM_TRY(enter(generator, error));
    return leave(generator, pull(generator, event, error));
}

omni_status omni_generator_set_draft(omni_generator *generator, omni_model *draft, omni_error **error)
{
    OM_REQUIRE(generator);
    OM_TRY(enter(generator, error));
    om_scheduler *scheduler = &generator->scheduler;
    return leave(generator, om_speculator_give(&scheduler->speculator, draft, generator->model,
                                               &scheduler->limits, error));
}

omni_status omni_generator_save(omni_generator *generator, const int32_t *tokens, size_t count,
                                const omni_options *options, const char *note, const char *path,
                                omni_error **error)
{
    OM_REQUIRE(generator);
    if (count)
        OM_REQUIRE(tokens);
    OM_TRY(enter(generator, error));
    om_sequence wanted = {om_option_adapter(options), tokens, count, count};
    return leave(generator, om_scheduler_save(&generator->scheduler, &generator->requests, wanted,
                                              note, path, error));
}

omni_status omni_generator_restore(omni_generator *generator, const char *path,
                                   const omni_options *options, omni_buffer **note,
                                   omni_error **error)
{
    OM_REQUIRE(generator);
    OM_TRY(enter(generator, error));
    return leave(generator, om_scheduler_restore(&generator->scheduler, path, options, note, error));
}

/* /v1/models, /health and /metrics */
#include "server/exchange.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static json_object *describe_model(const server *self)
{
    json_object *out = new_object();
    put(out, "id", new_text(self->name));
    put(out, "object", new_text("model"));
    put(out, "created", new_int(self->started));
    put(out, "owned_by", new_text("omni"));
    put(out, "max_model_len", new_int((int64_t)generator_context(self->generator)));
    return out;
}

static struct MHD_Response *list_models(exchange *x)
{
    json_object *out = new_object();
    put(out, "object", new_text("list"));
    push(put(out, "data", new_array()), describe_model(x->server));
    return json_response(out);
}

static struct MHD_Response *show_model(exchange *x)
{
    if (strcmp(x->url + strlen(x->route->path), x->server->name) == 0)
        return json_response(describe_model(x->server));
    refuse(x, MHD_HTTP_NOT_FOUND, "model", "model_not_found", "the only model here is %s",
           x->server->name);
    return NULL;
}

static struct MHD_Response *show_health(exchange *x)
{
    (void)x;
    json_object *out = new_object();
    put(out, "status", new_text("ok"));
    return json_response(out);
}

/* Prometheus names a counter, and nothing else, "_total". */
static void print_head(FILE *out, const char *name, const char *help)
{
    fprintf(out, "# HELP omni_%s %s\n# TYPE omni_%s %s\n", name, help, name,
            ends_with(name, "_total") ? "counter" : "gauge");
}

static struct MHD_Response *show_metrics(exchange *x)
{
    static const struct {
        const char *key, *name, *help;
    } rows[] = {
        {"running", "sequences_running", "Sequences that hold pages"},
        {"waiting", "sequences_waiting", "Sequences that wait for pages or for room in a step"},
        {"ended", "sequences_ended_total", "Sequences that have ended, for any reason"},
        {"preempted", "preemptions_total", "Times that a sequence gave up its pages"},
        {"steps", "steps_total", "Runs of the model"},
        {"prompt_tokens", "prompt_tokens_total", "Tokens in prompts"},
        {"reused_tokens", "reused_tokens_total", "Tokens of prompts that were in the cache"},
        {"computed_tokens", "computed_tokens_total", "Tokens that went through the model"},
        {"generated_tokens", "generated_tokens_total", "Tokens generated"},
        {"pages", "cache_pages", "Pages that the KV cache can hold"},
        {"pages_in_use", "cache_pages_in_use", "Pages of running sequences"},
        {"pages_kept", "cache_pages_kept", "Pages kept for prefix reuse"},
    };
    OWNED char *text = NULL;
    size_t length;
    FILE *out = must(open_memstream(&text, &length));
    json_object *state = generator_state(x->server->generator);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        print_head(out, rows[i].name, rows[i].help);
        fprintf(out, "omni_%s %s\n", rows[i].name, member_text(state, rows[i].key));
    }
    json_object_put(state);
    print_head(out, "requests", "Requests that count against --max-requests");
    fprintf(out, "omni_requests %u\n", (unsigned)x->server->admitted);
    print_head(out, "responses_total", "HTTP responses, by status");
    for (unsigned code = 0; code < STATUS_CODES; code++)
        if (x->server->responses[code] || code == MHD_HTTP_OK)
            fprintf(out, "omni_responses_total{code=\"%u\"} %" PRIu64 "\n", code,
                    (uint64_t)x->server->responses[code]);
    engine_print_metrics(x->server->engine, out);
    if (fclose(out))
        die_errno("writing the metrics");
    return text_response("text/plain; version=0.0.4", text, length);
}

const route models_route = {"GET", "/v1/models", .respond = list_models};
const route model_route = {"GET", "/v1/models/", .respond = show_model};
const route health_route = {"GET", "/health", .is_public = true, .respond = show_health};
const route metrics_route = {"GET", "/metrics", .respond = show_metrics};

/* From a chat request to its prompt and the plan for its reply. */
#include "generate/request.h"
#include "api/options.h"
#include "generate/generator.h"
#include "model/model.h"
#include "reply/frame.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

#include <string.h>

enum { MAX_REQUEST = 64 << 20 };

typedef struct {
    json_object *json;
    om_tools tools;
    omni_buffer *tokens, *prompt;
    om_reply_plan plan;
} chat;

/* A model that is shown tools calls them, so with none to call it is shown none. */
static omni_status render(chat *c, const char *json, size_t length, const omni_options *options,
                          omni_error **error)
{
    if (!c->tools.count && om_json_get(c->json, "tools")) {
        json_object_object_del(c->json, "tools");
        json = om_json_print(c->json, JSON_C_TO_STRING_PLAIN);
        if (!json)
            return om_no_memory(error);
        length = strlen(json);
    }
    return omni_tokenizer_chat(c->plan.tokenizer, json, length, options, &c->tokens, &c->prompt,
                               error);
}

static bool ends_in(const omni_buffer *prompt, const char *marker)
{
    const char *text = omni_buffer_data(prompt);
    size_t end = om_skip_space_back(text, 0, omni_buffer_length(prompt)), size = strlen(marker);
    return end >= size && memcmp(text + end - size, marker, size) == 0;
}

/* Whether the text that is continued is reasoning, by its member's name or by its own markers. */
static bool continues_reasoning(const chat *c)
{
    const char *member = om_json_text(c->json, "continue_final_message");
    if (member && strcmp(member, "content") != 0)
        return true;
    json_object *messages = om_json_get(c->json, "messages");
    const char *text =
        om_json_text(json_object_array_get_idx(messages, om_json_length(messages) - 1), "content");
    return text && strstr(text, c->plan.thought->open) && !strstr(text, c->plan.thought->close);
}

static void find_start(chat *c)
{
    om_reply_plan *plan = &c->plan;
    plan->continues = json_object_get_boolean(om_json_get(c->json, "continue_final_message"));
    if (!plan->thought)
        return;
    if (plan->continues ? continues_reasoning(c) : ends_in(c->prompt, plan->thought->open))
        plan->start = OM_START_REASONING;
    else if (plan->continues || ends_in(c->prompt, plan->thought->close))
        plan->start = OM_START_ANSWER;
}

static omni_status prepare(chat *c, const char *json, size_t length, const omni_options *options,
                           omni_error **error)
{
    omni_status status = om_json_parse(json, length, &c->json, NULL);
    if (status == OMNI_ERROR_MEMORY)
        return om_no_memory(error);
    OM_TRY(om_tools_read(c->json, &c->tools, error));
    OM_TRY(render(c, json, length, options, error)); /* this reports JSON that is not valid */

    const char *source = om_chat_template(c->plan.tokenizer, options, c->tools.count);
    om_reply_plan *plan = &c->plan;
    plan->thought = om_thought_form_of(source);
    plan->form = c->tools.count ? om_call_form_of(source) : NULL;
    if (c->tools.count && !plan->form)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "the chat template has no tool calls in the Hermes, Llama 3 or Mistral form; "
                       "the option chat_template can give it some");
    plan->one_call = c->tools.one_call;
    for (size_t i = 0; i < c->tools.count; i++)
        om_bytes_add(&plan->names, c->tools.at[i].name, strlen(c->tools.at[i].name) + 1);
    find_start(c);
    bool constrained = om_option_given(options, OM_OPT_JSON_SCHEMA) ||
                       om_option_given(options, OM_OPT_REGEX) ||
                       om_option_given(options, OM_OPT_GRAMMAR);
    om_frame_write(&plan->frame, plan, &c->tools, constrained);
    return plan->names.failed || plan->frame.failed ? om_no_memory(error) : OMNI_OK;
}

omni_status omni_generator_submit_chat(omni_generator *generator, const char *json, size_t length,
                                       const omni_options *options, int64_t *request,
                                       omni_error **error)
{
    OM_REQUIRE(generator);
    OM_REQUIRE(json);
    chat c = {.plan.tokenizer = om_generator_model(generator)->tokenizer};
    if (!c.plan.tokenizer)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "the model has no tokenizer, so its prompts must be token ids");
    if (length > MAX_REQUEST)
        return om_fail(error, OMNI_ERROR_LIMIT, "the request is past the limit of %d MiB of JSON",
                       MAX_REQUEST >> 20);
    omni_status status = prepare(&c, json, length, options, error);
    if (!status)
        status = om_generator_submit(generator, omni_buffer_data(c.tokens),
                                     omni_buffer_length(c.tokens), options, &c.plan, request, error);
    om_bytes_free(&c.plan.names);
    om_bytes_free(&c.plan.frame);
    omni_buffer_release(c.prompt);
    omni_buffer_release(c.tokens);
    om_free(c.tools.at);
    json_object_put(c.json);
    return status;
}

const char *omni_event_reasoning(const omni_event *event, size_t *length)
{
    return om_reply_reasoning(event ? event->request->reply : NULL, length);
}

const char *omni_event_call(const omni_event *event, size_t index, const char **arguments)
{
    return om_reply_call(event ? event->request->reply : NULL, index, arguments);
}

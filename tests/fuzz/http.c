/* Parts: a request's line and headers, its body, and anything at all for a client that then leaves.
 * They go through a local socket to a server in this process. */
#include "fuzz.h"

#include "base/json.h"
#include "server/params.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

/* Headers may promise more than is sent, and then the server rightly waits. */
enum { PATIENCE_MILLISECONDS = 300 };

/* Its comment tells the library that it has reasoning and tool calls. */
static const char template[] =
    "{# <think> <tool_call></tool_call> #}{% for m in messages %}{{ m.role }}"
    "{{ m.content }}{% endfor %}{% if tools %}</think>{% endif %}";

static server served = {.name = "tiny",
                        .pooling = "mean",
                        .guard = {.hosts = "a.example", .origins = "https://a.example"},
                        .max_body = 2048,
                        .max_connections = 64,
                        .max_requests = 4,
                        .timeout = 60};
static struct sockaddr_un address = {AF_UNIX, ""};

static void stop(void)
{
    server_stop(&served);
}

static void start(void)
{
    omni_options *options =
        fuzz_options("context=96 cache_tokens=192 max_tokens=4 seed=1 parse_special=false");
    FUZZ_CHECK(!omni_options_set(options, "chat_template", template, &fuzz_error));
    FUZZ_CHECK(!omni_generator_create(fuzz_model(), options, &served.generator, &fuzz_error));
    served.defaults = options;
    served.has_max_tokens = true;
    served.tokenizer = omni_model_tokenizer(fuzz_model());
    served.hidden_size = omni_model_hidden_size(fuzz_model());
    snprintf(address.sun_path, sizeof address.sun_path, "%s", fuzz_path("socket"));
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    FUZZ_CHECK(!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 8));
    signal(SIGPIPE, SIG_IGN);
    server_start(&served, listener);
    FUZZ_CHECK(!atexit(stop));
}

/* Returns whether the whole response came. */
static bool receive(int client, bytes *response)
{
    char block[1 << 14];
    while (poll(&(struct pollfd){client, POLLIN, 0}, 1, PATIENCE_MILLISECONDS) > 0) {
        ssize_t got = read(client, block, sizeof block);
        if (got <= 0)
            return !got;
        bytes_add(response, block, (size_t)got);
    }
    return false;
}

static void check_json(const char *text)
{
    json_tokener *tokener = json_tokener_new();
    json_tokener_set_flags(tokener, JSON_TOKENER_STRICT);
    json_object *value = json_tokener_parse_ex(tokener, text, -1);
    FUZZ_CHECK(is_utf8(text, strlen(text)) && json_object_is_type(value, json_type_object));
    const char *type = member_text(json_object_object_get(value, "error"), "type");
    FUZZ_CHECK(!type || strcmp(type, "server_error") != 0);
    json_object_put(value);
    json_tokener_free(tokener);
}

static void check_response(char *head)
{
    char *body = strstr(head, "\r\n\r\n");
    FUZZ_CHECK(body);
    *body = '\0';
    body += strlen("\r\n\r\n");
    if (!*body || strstr(body, "HTTP/1.1 ") || strstr(head, "chunked"))
        return;
    if (strstr(head, "\nContent-Type: application/json"))
        check_json(body);
    if (!strstr(head, "\nContent-Type: text/event-stream"))
        return;
    for (char *end; strcmp(body, "data: [DONE]\n\n") != 0; body = end + 2) {
        end = strstr(body, "\n\n");
        FUZZ_CHECK(end && strncmp(body, "data: ", strlen("data: ")) == 0);
        *end = '\0';
        check_json(body + strlen("data: "));
    }
}

/* A request or a page that never comes back shows as a timeout. */
static void await_rest(void)
{
    for (bool busy = true; busy;) {
        busy = served.exchanges || served.admitted;
        json_object *state = generator_state(served.generator);
        for (const char *const *key = (const char *[]){"pages_in_use", "waiting", "running", NULL};
             *key; key++)
            busy |= strcmp(member_text(state, *key), "0") != 0;
        json_object_put(state);
        if (busy)
            usleep(100);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!served.generator)
        start();
    fuzz_input input = {(const char *)data, size}, head = fuzz_part(&input), body = fuzz_part(&input);
    OWNED char *more = format("\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n", body.size);
    bytes request = {0}, response = {0};
    bytes_add(&request, head.data, head.size);
    bytes_add(&request, more, strlen(more));
    bytes_add(&request, body.data, body.size);
    int client = socket(AF_UNIX, SOCK_STREAM, 0);
    FUZZ_CHECK(!connect(client, (struct sockaddr *)&address, sizeof address));
    bool sent = write(client, request.data, request.length) == (ssize_t)request.length;
    if (input.size)
        shutdown(client, SHUT_WR);
    if (receive(client, &response) && sent && response.length && !input.size)
        check_response(response.data);
    close(client);
    free(request.data);
    free(response.data);
    await_rest();
    return 0;
}

/* ---- Mutation. Changing bytes seldom leaves JSON, so most changes are to a body's values ---- */

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char words[] = SAMPLING_PARAMS
    " prompt input messages role content type text tools "
    "tool_choice tool_calls function name parameters strict required none assistant echo logprobs "
    "top_logprobs dimensions parse_special continue_final_message add_generation_prompt json_object";

static char *any_word(unsigned *seed)
{
    const char *word = words + rand_r(seed) % (sizeof words - 2);
    while (word > words && word[-1] != ' ')
        word--;
    return must(strndup(word, strcspn(word, " ")));
}

static json_object *any_value(unsigned *seed)
{
    static const char *const values[] = {
        "null",        "true",    "true",       "false", "0",     "1",     "2",      "20",
        "-1",          "271",     "4294967296", "0.5",   "1e-40", "1e999", "\"\"",   "\"\\u0000\"",
        "\"\\ud800\"", "\"<s>\"", "[]",         "{}",    "[[]]",  "[1]",   "[\"a\"]"};
    OWNED char *word = any_word(seed);
    size_t choice = rand_r(seed) % (OM_COUNT(values) + 4);
    return choice < OM_COUNT(values) ? json_tokener_parse(values[choice]) : new_text(word);
}

static void change(json_object *node, unsigned *seed)
{
    if (json_object_is_type(node, json_type_array)) {
        size_t at = rand_r(seed) % (json_object_array_length(node) + 1);
        json_object *item = json_object_array_get_idx(node, at);
        if (rand_r(seed) % 4 && (om_json_length(item) || json_object_is_type(item, json_type_object)))
            change(item, seed);
        else
            json_object_array_put_idx(node, at, any_value(seed));
        return;
    }
    int left = rand_r(seed) % (json_object_object_length(node) + 2);
    OWNED char *word = any_word(seed);
    const char *key = word;
    json_object_object_foreach (node, name, unused) {
        (void)unused;
        key = left-- ? key : name;
    }
    json_object *member = json_object_object_get(node, key);
    if (rand_r(seed) % 4 && (om_json_length(member) || json_object_is_type(member, json_type_object)))
        change(member, seed);
    else
        json_object_object_add(node, key, any_value(seed));
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    fuzz_input input = {(const char *)data, size};
    fuzz_part(&input);
    size_t start = size - input.size, length = room;
    OWNED char *text = fuzz_text(&input);
    json_object *body = rand_r(&seed) % 3 ? json_tokener_parse(text) : NULL;
    if (json_object_is_type(body, json_type_object)) {
        change(body, &seed);
        const char *changed = json_text(body, &length);
        if (start + length < room)
            memcpy(data + start, changed, length);
    }
    json_object_put(body);
    return start + length < room ? start + length : LLVMFuzzerMutate(data, size, room);
}

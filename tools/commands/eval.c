#include "model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Tensors for given token ids ---- */

/* Also takes the JSON array that `omni tokenize` prints. */
static int32_t *parse_tokens(const args *line, const char *name, size_t *count)
{
    const char *text = args_text(line, name);
    *count = 0;
    if (!text)
        return NULL;
    OWNED char *array = format(*text == '[' ? "%s" : "[%s]", text);
    json_tokener *parser = must(json_tokener_new());
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object *list = json_tokener_parse_ex(parser, array, -1);
    json_tokener_free(parser);
    *count = list ? json_object_array_length(list) : 0;
    if (!*count)
        args_refuse(line, "--%s takes ids between commas, such as 1,2,3", name);
    int32_t *tokens = must(calloc(*count, sizeof *tokens));
    for (size_t i = 0; i < *count; i++) {
        json_object *id = json_object_array_get_idx(list, i);
        tokens[i] = json_object_get_int(id);
        if (!json_object_is_type(id, json_type_int) || tokens[i] != json_object_get_int64(id))
            args_refuse(line, "--%s: %s is not a token id", name, json_object_to_json_string(id));
    }
    json_object_put(list);
    return tokens;
}

/* The file's only tensor, or the one named "embeddings". It sets or checks the sizes. */
static const float *find_embeddings(const args *line, const omni_tensors *file,
                                    const omni_model *model, size_t *count)
{
    const char *name = omni_tensors_name(file, 1) ? "embeddings" : omni_tensors_name(file, 0);
    const int64_t *shape;
    size_t rank;
    const float *data = omni_tensors_get(file, name, &shape, &rank);
    int64_t width = (int64_t)omni_model_hidden_size(model);
    if (!data || rank < 2 || shape[rank - 1] != width)
        die("%s: expected one tensor of embeddings, whose last dimension is %d",
            args_text(line, "embeddings"), (int)width);
    size_t rows = 1;
    for (size_t axis = 0; axis + 1 < rank; axis++)
        rows *= (size_t)shape[axis];
    if (*count && *count != rows)
        die("%s: %zu embeddings for %zu tokens", args_text(line, "embeddings"), rows, *count);
    *count = rows;
    return data;
}

/* Sessions that have run the prefix and share its pages. */
static omni_session **start_sessions(const args *line, omni_cache *cache, size_t batch)
{
    size_t count;
    OWNED int32_t *prefix = parse_tokens(line, "prefix", &count);
    omni_session **sessions = must(calloc(batch, sizeof(omni_session *)));
    CHECK(omni_session_create(cache, line->options, sessions, &error));
    CHECK(omni_session_append(*sessions, prefix, count, line->options, &error));
    for (size_t i = 1; i < batch; i++)
        CHECK(omni_session_fork(*sessions, &sessions[i], &error));
    return sessions;
}

static void evaluate_tokens(const args *line)
{
    size_t count, batch = args_int(line, "batch", 1, 1, INT32_MAX);
    OWNED int32_t *tokens = parse_tokens(line, "tokens", &count);
    if (args_text(line, "attentions")) {
        const char *given = args_text(line, "outputs");
        OWNED char *outputs = format("%s,attentions", given ? given : "logits,hidden,aux_loss");
        CHECK(omni_options_set(line->options, "outputs", outputs, &error));
    }
    omni_model *model = model_load(line);
    omni_tensors *file = NULL, *results;
    if (args_text(line, "embeddings"))
        CHECK(omni_tensors_load(args_text(line, "embeddings"), &file, &error));
    const float *embeddings = file ? find_embeddings(line, file, model, &count) : NULL;
    if (count % batch)
        args_refuse(line, "--batch: %zu tokens do not make %zu sequences of one length", count,
                    batch);

    omni_cache *cache;
    CHECK(omni_cache_create(model, line->options, &cache, &error));
    progress_attach(line->options, "evaluating");
    bool batched = args_text(line, "batch") || embeddings;
    OWNED omni_session **sessions =
        !batched || args_text(line, "prefix") ? start_sessions(line, cache, batch) : NULL;
    if (batched)
        CHECK(omni_cache_evaluate(cache, sessions, batch, tokens, embeddings, count / batch,
                                  line->options, &results, &error));
    else
        CHECK(omni_session_evaluate(*sessions, tokens, count, line->options, &results, &error));
    progress_clear();
    const char *out = args_text(line, "out");
    CHECK(omni_tensors_save(results, strcmp(out, "-") ? out : "/dev/stdout", &error));
    for (size_t i = 0; sessions && i < batch; i++)
        omni_session_release(sessions[i]);
    omni_tensors_release(results);
    omni_tensors_release(file);
    omni_cache_release(cache);
    omni_model_release(model);
}

/* ---- Perplexity of a text ---- */

typedef struct {
    size_t start, total;
} place;

static int32_t on_window_progress(void *user, uint64_t done, uint64_t total)
{
    (void)total;
    const place *at = user;
    progress("scoring", at->start + done, at->total);
    return 0;
}

static size_t window_size(const args *line, const omni_model *model)
{
    size_t window = model_context(line, model);
    size_t room = (size_t)args_int(line, "cache_tokens", 0, 0, INT32_MAX);
    return room && room < window ? room : window;
}

static void evaluate_text(const args *line)
{
    size_t length;
    OWNED char *text = read_file(args_text(line, "file"), &length);
    omni_model *model = model_load(line);
    omni_buffer *encoded;
    CHECK(omni_tokenizer_encode(model_tokenizer(line, model), text, length, line->options, &encoded,
                                &error));
    const int32_t *tokens = omni_buffer_data(encoded);
    place at = {.total = omni_buffer_length(encoded)};
    size_t window = window_size(line, model), scored = 0;
    if (at.total < 2 || window < 2)
        die("perplexity needs a text and a context of at least 2 tokens");

    omni_cache *cache;
    CHECK(omni_cache_create(model, line->options, &cache, &error));
    CHECK(omni_options_set(line->options, "outputs", "logprobs", &error));
    omni_options_set_progress(line->options, on_window_progress, &at);
    double sum = 0, started = seconds_now();
    for (; at.start + 1 < at.total; at.start += window) {
        size_t count = at.total - at.start < window ? at.total - at.start : window;
        omni_tensors *results;
        CHECK(omni_cache_evaluate(cache, NULL, 1, tokens + at.start, NULL, count, line->options,
                                  &results, &error));
        const float *logprobs = omni_tensors_get(results, "logprobs", NULL, NULL);
        for (size_t t = 1; t < count; t++)
            sum += logprobs[t];
        scored += count - 1;
        omni_tensors_release(results);
    }
    progress_attach(line->options, NULL);
    note("scored %zu of %zu tokens in windows of %zu, at %.1f tokens/s", scored, at.total, window,
         (double)at.total / (seconds_now() - started));
    printf("perplexity: %.6f\n", exp(-sum / (double)scored));
    omni_cache_release(cache);
    omni_buffer_release(encoded);
    omni_model_release(model);
}

static int eval(const args *line)
{
    if (!args_text(line, "file")) {
        if (!(args_text(line, "tokens") || args_text(line, "embeddings")) || !args_text(line, "out"))
            args_refuse(line, "give --tokens and --out for tensors, or -f for perplexity");
        evaluate_tokens(line);
        return EXIT_SUCCESS;
    }
    json_object_object_foreach (line->given, name, value) {
        (void)value;
        if (has_word("tokens embeddings batch prefix attentions out outputs keep keep_at layer "
                     "labels mask positions",
                     name))
            args_refuse(line, "--%s does not go with -f, which prints perplexity", name);
    }
    evaluate_text(line);
    return EXIT_SUCCESS;
}

const command eval_command = {
    .name = "eval",
    .usage = "MODEL (--tokens N,... --out FILE | -f FILE) [OPTIONS]",
    .summary = "Write logits and hidden states as safetensors, or print a text's perplexity",
    .model = REQUIRED_MODEL,
    .flags =
        (const flag[]){
            {"tokens", 0, "N,...", "The token ids to run"},
            {"embeddings", 0, "FILE", "Safetensors to run in their place, or where they are -1"},
            {"batch", 0, "B", "They are this many sequences, padded to one length"},
            {"prefix", 0, "N,...", "Ids that each sequence continues; they are computed once"},
            {"attentions", 0, NULL, "Add the attention weights to the outputs"},
            {"out", 'o', "FILE", "Where to write the tensors, in f32; - is stdout"},
            {"file", 'f', "FILE", "Print the perplexity of this text, in windows of --context"},
            {0},
        },
    .options = "runtime model cache add_special parse_special evaluate",
    .except = "shortcuts",
    .run = eval,
};

#include "model.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* ---- Tensors for given token ids ---- */

/* Also takes the JSON array that `omni tokenize` prints. */
static int32_t *parse_tokens(const args *line, const char *text, size_t *count)
{
    OWNED char *array = format(*text == '[' ? "%s" : "[%s]", text);
    json_tokener *parser = must(json_tokener_new());
    json_tokener_set_flags(parser, JSON_TOKENER_STRICT);
    json_object *list = json_tokener_parse_ex(parser, array, -1);
    json_tokener_free(parser);
    *count = list ? json_object_array_length(list) : 0;
    if (!*count)
        args_refuse(line, "--tokens takes ids between commas, such as 1,2,3");
    int32_t *tokens = must(calloc(*count, sizeof *tokens));
    for (size_t i = 0; i < *count; i++) {
        json_object *id = json_object_array_get_idx(list, i);
        tokens[i] = json_object_get_int(id);
        if (!json_object_is_type(id, json_type_int) || tokens[i] != json_object_get_int64(id))
            args_refuse(line, "--tokens: %s is not a token id", json_object_to_json_string(id));
    }
    json_object_put(list);
    return tokens;
}

static size_t element_count(const omni_tensors *tensors, const char *name)
{
    const int64_t *shape;
    size_t rank, count = 1;
    omni_tensors_get(tensors, name, &shape, &rank);
    for (size_t axis = 0; axis < rank; axis++)
        count *= (size_t)shape[axis];
    return count;
}

/* The header of a safetensors file, padded so that the data is aligned. */
static char *safetensors_header(const omni_tensors *tensors, size_t *length)
{
    char *text;
    FILE *header = must(open_memstream(&text, length));
    const char *name;
    fputc('{', header);
    for (size_t i = 0, offset = 0; (name = omni_tensors_name(tensors, i)); i++) {
        const int64_t *shape;
        size_t rank, end = offset + element_count(tensors, name) * sizeof(float);
        omni_tensors_get(tensors, name, &shape, &rank);
        fprintf(header, "%s\"%s\":{\"dtype\":\"F32\",\"shape\":[", i ? "," : "", name);
        for (size_t axis = 0; axis < rank; axis++)
            fprintf(header, axis ? ",%zu" : "%zu", (size_t)shape[axis]);
        fprintf(header, "],\"data_offsets\":[%zu,%zu]}", offset, end);
        offset = end;
    }
    fprintf(header, "}%*s", (int)(7 - ftell(header) % 8), "");
    return must(fclose(header) ? NULL : text);
}

static void write_safetensors(const omni_tensors *tensors, const char *path)
{
    _Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "safetensors is little-endian");
    size_t length;
    OWNED char *header = safetensors_header(tensors, &length);
    FILE *file = strcmp(path, "-") ? fopen(path, "wb") : stdout;
    if (!file)
        die_errno(path);
    fwrite(&(uint64_t){length}, sizeof(uint64_t), 1, file);
    fwrite(header, 1, length, file);
    const char *name;
    for (size_t i = 0; (name = omni_tensors_name(tensors, i)); i++)
        fwrite(omni_tensors_get(tensors, name, NULL, NULL), sizeof(float),
               element_count(tensors, name), file);
    if (file == stdout || (!ferror(file) && !fclose(file)))
        return;
    int cause = errno;
    struct stat info;
    if (lstat(path, &info) == 0 && S_ISREG(info.st_mode))
        remove(path);
    die("%s: %s", path, strerror(cause));
}

static omni_session *open_session(const args *line, omni_model *model)
{
    omni_cache *cache;
    omni_session *session;
    CHECK(omni_cache_create(model, line->options, &cache, &error));
    CHECK(omni_session_create(cache, line->options, &session, &error));
    omni_cache_release(cache);
    return session;
}

static void evaluate_tokens(const args *line)
{
    size_t count;
    OWNED int32_t *tokens = parse_tokens(line, args_text(line, "tokens"), &count);
    omni_model *model = model_load(line);
    omni_session *session = open_session(line, model);
    omni_tensors *results;
    progress_attach(line->options, "evaluating");
    CHECK(omni_session_evaluate(session, tokens, count, line->options, &results, &error));
    progress_clear();
    write_safetensors(results, args_text(line, "out"));
    omni_tensors_release(results);
    omni_session_release(session);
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
    json_object *description = model_description(model);
    int64_t own = json_object_get_int64(json_object_object_get(description, "context"));
    json_object_put(description);
    int64_t window = args_int(line, "context", 0, 0, INT32_MAX);
    int64_t room = args_int(line, "cache_tokens", 0, 0, INT32_MAX);
    window = window ? window : own;
    return (size_t)(room && room < window ? room : window);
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

    omni_session *session = open_session(line, model);
    CHECK(omni_options_set(line->options, "outputs", "logprobs", &error));
    omni_options_set_progress(line->options, on_window_progress, &at);
    double sum = 0, started = seconds_now();
    for (; at.start + 1 < at.total; at.start += window) {
        size_t count = at.total - at.start < window ? at.total - at.start : window;
        omni_tensors *results;
        CHECK(omni_session_rewind(session, 0, &error));
        CHECK(omni_session_evaluate(session, tokens + at.start, count, line->options, &results,
                                    &error));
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
    omni_session_release(session);
    omni_buffer_release(encoded);
    omni_model_release(model);
}

static int eval(const args *line)
{
    if (!args_text(line, "file")) {
        if (!args_text(line, "tokens") || !args_text(line, "out"))
            args_refuse(line, "give --tokens and --out for tensors, or -f for perplexity");
        evaluate_tokens(line);
        return EXIT_SUCCESS;
    }
    json_object_object_foreach (line->given, name, value) {
        (void)value;
        if (has_word("tokens out outputs keep labels mask positions", name))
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
            {"out", 'o', "FILE", "Where to write the tensors, in f32; - is stdout"},
            {"file", 'f', "FILE", "Print the perplexity of this text, in windows of --context"},
            {0},
        },
    .options = "runtime model cache add_special parse_special evaluate",
    .except = "shortcuts",
    .run = eval,
};

/* Which files a model needs, and the two places to find them: the cache and the hub. */
#include "hub/hub.h"

#include "hub/blob.h"
#include "hub/quant.h"
#include "report.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- The files of a model ---- */

typedef struct source source;
struct source {
    const char *name, *quant; /* owner/name, and what followed a colon or NULL */
    const hub_cache *cache;
    char *commit;
    /* Gives a path to the file's contents, or NULL if there is no such file. */
    char *(*find)(source *from, const char *file);

    bool unsure, lacking; /* of the cache: a file might be missing, or is */
    http_client client;   /* of the hub */
    json_object *etags;   /* of the hub: each file asked for, with its ETag or null */
    char *outage;         /* of the hub: why it gave no usable answer */
};

static const char *quant_of(const char *name)
{
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : NULL;
}

static bool has(source *from, const char *file)
{
    OWNED char *path = from->find(from, file);
    return path;
}

/* Each function that walks the files gives NULL, or what the model cannot do without. */

static char *walk_shards(source *from, const char *index_name, const char *index_path)
{
    json_object *index = json_object_from_file(index_path), *seen = must(json_object_new_object());
    json_object *map = json_object_object_get(index, "weight_map");
    if (!json_object_is_type(map, json_type_object) || !json_object_object_length(map))
        die("%s: %s is damaged or has no weight_map", from->name, index_name);
    char *lack = NULL;
    json_object_object_foreach (map, tensor, value) {
        (void)tensor;
        const char *shard = json_object_get_string(value);
        if (!json_object_is_type(value, json_type_string) || !cache_is_file_name(shard))
            die("%s: %s names %s, which is no file inside the model", from->name, index_name,
                json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
        if (!lack && !json_object_object_get_ex(seen, shard, NULL) && !has(from, shard))
            lack = format("%s", shard);
        json_object_object_add(seen, shard, NULL);
    }
    json_object_put(seen);
    json_object_put(index);
    return lack;
}

static char *walk_weights(source *from)
{
    static const char *const singles[] = {"model.safetensors", "pytorch_model.bin"};
    /* A cache with one form of the weights is whole, whatever it knows of the others. */
    bool unsure = from->unsure;
    for (size_t i = 0; i < sizeof singles / sizeof *singles; i++) {
        OWNED char *index_name = format("%s.index.json", singles[i]);
        bool is_single = has(from, singles[i]);
        OWNED char *index = is_single ? NULL : from->find(from, index_name);
        from->unsure = unsure;
        if (is_single || index)
            return index ? walk_shards(from, index_name, index) : NULL;
    }
    return format("safetensors or PyTorch weights");
}

static char *walk_parts(source *from, const char *first)
{
    char *part;
    for (int number = 1; (part = quant_part(first, number)) && has(from, part); number++)
        free(part);
    return part;
}

/* The forms of a tokenizer from before tokenizer.json. */
static bool has_vocabulary(source *from)
{
    if (!has(from, "tokenizer.model") && !(has(from, "vocab.json") && has(from, "merges.txt")))
        return false;
    has(from, "added_tokens.json");
    return true;
}

static char *walk(source *from, hub_part part)
{
    static const char *const optional[] = {"generation_config.json", "tokenizer_config.json",
                                           "special_tokens_map.json", "chat_template.jinja"};
    if (!has(from, "config.json") && part == HUB_MODEL)
        return format("config.json; for a GGUF file, name it as %s:QUANT", from->name);
    bool unsure = from->unsure;
    if (!has(from, "tokenizer.json") && !has_vocabulary(from)) {
        if (part == HUB_TOKENIZER)
            return format("tokenizer.json");
        from->lacking |= from->unsure != unsure; /* nearly every model has one */
    }
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++)
        has(from, optional[i]);
    return part == HUB_MODEL ? walk_weights(from) : NULL;
}

/* ---- The cache ---- */

static char *find_cached(source *from, const char *file)
{
    cache_state state = cache_look_up(from->cache, from->commit, file);
    from->unsure |= state == CACHE_UNKNOWN;
    from->lacking |= state == CACHE_MISSING;
    OWNED char *folder = cache_snapshot(from->cache, from->commit);
    return state == CACHE_PRESENT ? format("%s/%s", folder, file) : NULL;
}

/* The snapshot in use if it holds all that is essential. Another client may have left it `unsure`
 * whether the commit has an optional file. */
static char *from_cache(const char *name, const hub_cache *cache, hub_part part, bool *unsure)
{
    OWNED char *commit = cache_commit(cache);
    if (!commit)
        return NULL;
    source from = {.name = name, .cache = cache, .commit = commit, .find = find_cached};
    OWNED char *lack = walk(&from, part);
    *unsure = from.unsure;
    return lack || from.lacking ? NULL : cache_snapshot(cache, commit);
}

/* A GGUF model needs nothing else from its commit, so a pull of another one does not outdate it. */
static char *gguf_from_cache(const char *quant, const hub_cache *cache)
{
    json_object *commits = cache_commits(cache);
    char *path = NULL;
    for (size_t i = 0; !path && i < json_object_array_length(commits); i++) {
        OWNED char *commit =
            format("%s", json_object_get_string(json_object_array_get_idx(commits, i)));
        source from = {.cache = cache, .commit = commit, .find = find_cached};
        json_object *files = cache_gguf_files(cache, commit);
        OWNED char *choices = NULL, *first = quant_choose(files, quant, &choices);
        OWNED char *lack = first ? walk_parts(&from, first) : NULL;
        path = first && !lack ? find_cached(&from, first) : NULL;
        json_object_put(files);
    }
    json_object_put(commits);
    return path;
}

/* ---- The hub ---- */

static char *explain(const source *from, const http_file *remote)
{
    const char *token = from->client.has_token ? "the token in use does not open it"
                                               : "HF_TOKEN must hold a token that opens it";
    if (strcmp(remote->error_code, "GatedRepo") == 0)
        return format("the model is gated: accept its terms at %s/%s; %s", from->client.endpoint,
                      from->name, token);
    if (remote->status == 401 && strstr(from->client.problem, "Invalid credentials"))
        return format("the hub rejects the token in use, even for public models; renew or remove it");
    /* So that private names stay secret, the hub answers 401 for a model that does not exist. */
    if (remote->status == 401 || remote->status == 404)
        return format("no such folder here, and no such model on the hub (HTTP %ld); if it is "
                      "private or gated, %s",
                      remote->status, token);
    if (remote->status == 403)
        return format("the hub refuses access (%s); if the model is gated, %s", from->client.problem,
                      token);
    return format("cannot get it from %s: %s", from->client.endpoint, from->client.problem);
}

static char *find_remote(source *from, const char *file)
{
    if (from->outage)
        return NULL;
    OWNED char *asked =
        http_url(&from->client, from->name, from->commit ? from->commit : "main", file);
    http_file remote = http_describe(&from->client, asked);
    bool absent =
        remote.status == 404 && (!*remote.error_code || has_word("EntryNotFound", remote.error_code));
    if (!absent && remote.status != 200) {
        from->outage = explain(from, &remote);
        return NULL;
    }
    /* The first answer pins the commit, so that a push meanwhile cannot mix two versions. */
    if (!from->commit && cache_is_id(remote.commit))
        from->commit = format("%s", remote.commit);
    if (absent) {
        json_object_object_add(from->etags, file, NULL);
        return NULL;
    }
    if (!from->commit || !cache_is_id(remote.etag)) {
        from->outage = format("%s gave no valid %s for %s", from->client.endpoint,
                              from->commit ? "ETag" : "X-Repo-Commit", file);
        return NULL;
    }

    /* Where links are not possible, other clients keep the file in the snapshot and no blob. */
    OWNED char *folder = cache_snapshot(from->cache, from->commit);
    OWNED char *kept = format("%s/%s", folder, file);
    struct stat info;
    if (lstat(kept, &info) == 0 && S_ISREG(info.st_mode) && info.st_size == remote.size)
        return format("%s", kept);

    OWNED char *url = http_url(&from->client, from->name, from->commit, file);
    blob_download(&from->client, from->cache, url, file, &remote);
    json_object_object_add(from->etags, file, must(json_object_new_string(remote.etag)));
    return cache_blob(from->cache, remote.etag);
}

/* Pins the commit, and gives the file of it that the QUANT names; or NULL, with an outage. */
static char *choose_remote(source *from)
{
    http_file failure;
    OWNED char *url = format("%s/api/models/%s/revision/main", from->client.endpoint, from->name);
    OWNED char *text = http_text(&from->client, url, &failure);
    if (!text) {
        from->outage = explain(from, &failure);
        return NULL;
    }
    json_object *answer = json_tokener_parse(text), *files = must(json_object_new_array());
    json_object *siblings = json_object_object_get(answer, "siblings");
    const char *commit = member_text(answer, "sha");
    bool valid = commit && cache_is_id(commit) && json_object_is_type(siblings, json_type_array);
    for (size_t i = 0; valid && i < json_object_array_length(siblings); i++)
        json_object_array_add(files, json_object_get(json_object_object_get(
                                         json_object_array_get_idx(siblings, i), "rfilename")));
    OWNED char *choices = NULL;
    char *first = quant_choose(files, from->quant, &choices);
    if (!valid)
        from->outage = format("%s gave no valid list of files", from->client.endpoint);
    else if (!first)
        from->outage = format("%s does not pick out one GGUF model; a file's whole name may follow "
                              "the colon too. There are: %s",
                              from->quant, choices);
    else
        from->commit = format("%s", commit);
    json_object_put(files);
    json_object_put(answer);
    return first;
}

/* Runs once every blob is there. The files that make a folder look like a model go in last. */
static void publish(const source *from)
{
    static const char last[] = "config.json tokenizer.json";
    for (int pass = 0; pass < 2; pass++) {
        json_object_object_foreach (from->etags, file, etag) {
            if (has_word(last, file) == pass)
                cache_record(from->cache, from->commit, file, json_object_get_string(etag));
        }
    }
    cache_set_commit(from->cache, from->commit);
}

/* The snapshot of the newest commit or the GGUF file in it, or NULL and the reason. With `top_up`,
 * the snapshot in use is completed instead, and as it is usable already, a silent network is soon
 * given up on. */
static char *from_hub(const char *name, const hub_cache *cache, hub_part part, bool top_up,
                      char **reason)
{
    OWNED char *repository = must(strndup(name, strcspn(name, ":")));
    source from = {.name = repository,
                   .quant = quant_of(name),
                   .cache = cache,
                   .find = find_remote,
                   .etags = must(json_object_new_object())};
    from.commit = top_up ? cache_commit(cache) : NULL;
    http_open(&from.client, top_up);
    OWNED char *first = from.quant ? choose_remote(&from) : NULL;
    OWNED char *lack = first ? walk_parts(&from, first) : from.quant ? NULL : walk(&from, part);
    if (lack && !from.outage)
        from.outage = from.commit ? format("the model on the hub has no %s", lack)
                                  : explain(&from, &(http_file){.status = 404});
    char *path = NULL;
    if (!from.outage) {
        publish(&from);
        OWNED char *folder = cache_snapshot(cache, from.commit);
        path = first ? format("%s/%s", folder, first) : format("%s", folder);
    }
    *reason = from.outage;
    http_close(&from.client);
    json_object_put(from.etags);
    free(from.commit);
    return path;
}

/* ---- Choosing between them ---- */

static char *obtain(const char *name, hub_part part, bool update)
{
    hub_cache cache = cache_open(name);
    bool unsure = false, offline = is_on(either_setting("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
    char *folder = update && !offline ? NULL
                   : quant_of(name)   ? gguf_from_cache(quant_of(name), &cache)
                                      : from_cache(name, &cache, part, &unsure);
    if (!folder && offline)
        die("%s: no such folder here, the cache lacks all or part of that model, and HF_HUB_OFFLINE "
            "forbids a download",
            name);
    /* A cache that cannot be written to is used as it is. */
    if (!offline && (!folder || (unsure && access(cache.folder, W_OK) == 0))) {
        OWNED char *reason = NULL;
        char *fresh = from_hub(name, &cache, part, folder != NULL, &reason);
        if (!fresh && !folder)
            die("%s: %s", name, reason);
        if (fresh) {
            free(folder);
            folder = fresh;
        } else {
            note("using the cached files of %s as they are: %s", name, reason);
        }
    }
    cache_close(&cache);
    return folder;
}

char *hub_get(const char *name, hub_part part)
{
    return obtain(name, part, false);
}

char *hub_update(const char *name)
{
    return obtain(name, HUB_MODEL, true);
}

/* The end of an owner or a name, or NULL. */
static const char *skip_name_part(const char *text)
{
    enum { MAX_LENGTH = 96 };
    const char *end = text;
    while (isalnum((unsigned char)*end) || (*end && strchr("-_.", *end)))
        end++;
    return end == text || end - text > MAX_LENGTH || strchr("-.", *text) ? NULL : end;
}

bool hub_is_name(const char *name)
{
    const char *slash = skip_name_part(name);
    const char *end = slash && *slash == '/' ? skip_name_part(slash + 1) : NULL;
    if (!end || (*end && (*end != ':' || !cache_is_file_name(end + 1))))
        return false;
    size_t length = (size_t)(end - name);
    return !memmem(name, length, "--", 2) && !memmem(name, length, "..", 2);
}

bool hub_is_known(const char *name)
{
    hub_cache cache = cache_open(name);
    bool known = access(cache.folder, F_OK) == 0;
    cache_close(&cache);
    return known;
}

#include "hub/cache.h"

#include "report.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

bool cache_is_id(const char *etag_or_commit)
{
    size_t length = 0;
    while (isalnum((unsigned char)etag_or_commit[length]) || etag_or_commit[length] == '-')
        length++;
    return length && length <= 128 && !etag_or_commit[length];
}

bool cache_is_file_name(const char *file)
{
    for (const char *at = file; *at; at++)
        if (iscntrl((unsigned char)*at) || *at == '\\')
            return false;
    OWNED char *fenced = format("/%s/", file);
    return !strstr(fenced, "//") && !strstr(fenced, "/./") && !strstr(fenced, "/../");
}

static char *expand_tilde(const char *path)
{
    if (strcmp(path, "~") != 0 && strncmp(path, "~/", 2) != 0)
        return format("%s", path);
    if (setting("HOME"))
        return format("%s%s", setting("HOME"), path + 1);
    const struct passwd *user = getpwuid(getuid());
    if (!user)
        die("there is no home folder for the model cache; set HF_HOME");
    return format("%s%s", user->pw_dir, path + 1);
}

char *cache_home_path(const char *given, const char *entry)
{
    const char *caches = setting("XDG_CACHE_HOME") ? setting("XDG_CACHE_HOME") : "~/.cache";
    OWNED char *path = given                ? format("%s", given)
                       : setting("HF_HOME") ? format("%s/%s", setting("HF_HOME"), entry)
                                            : format("%s/huggingface/%s", caches, entry);
    return expand_tilde(path);
}

hub_cache cache_open(const char *name)
{
    OWNED char *root =
        cache_home_path(either_setting("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub");
    int owner = (int)strcspn(name, "/"), rest = (int)strcspn(name, ":") - owner - 1;
    OWNED char *entry = format("models--%.*s--%.*s", owner, name, rest, name + owner + 1);
    return (hub_cache){format("%s/%s", root, entry), format("%s/.locks/%s", root, entry)};
}

void cache_close(hub_cache *cache)
{
    free(cache->folder);
    free(cache->locks);
}

/* ---- Reading ---- */

char *cache_commit(const hub_cache *cache)
{
    OWNED char *path = format("%s/refs/main", cache->folder);
    if (access(path, R_OK))
        return NULL;
    OWNED char *commit = read_file(path, &(size_t){0});
    commit[strcspn(commit, "\r\n")] = '\0';
    return cache_is_id(commit) ? format("%s", commit) : NULL;
}

char *cache_snapshot(const hub_cache *cache, const char *commit)
{
    return format("%s/snapshots/%s", cache->folder, commit);
}

char *cache_blob(const hub_cache *cache, const char *etag)
{
    return format("%s/blobs/%s", cache->folder, etag);
}

/* Adds the names in `folder` that end in `suffix`, and those up to `depth` folders further down. */
static void list(const char *folder, const char *prefix, const char *suffix, int depth,
                 json_object *names)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        if (entry->d_name[0] == '.')
            continue;
        OWNED char *name = format("%s%s", prefix, entry->d_name), *inner = format("%s/", name);
        OWNED char *path = format("%s/%s", folder, entry->d_name);
        if (ends_with(name, suffix))
            json_object_array_add(names, must(json_object_new_string(name)));
        else if (depth)
            list(path, inner, suffix, depth - 1, names);
    }
    if (listing)
        closedir(listing);
}

json_object *cache_commits(const hub_cache *cache)
{
    json_object *commits = must(json_object_new_array());
    OWNED char *current = cache_commit(cache), *folder = cache_snapshot(cache, "");
    if (current)
        json_object_array_add(commits, must(json_object_new_string(current)));
    list(folder, "", "", 0, commits);
    return commits;
}

json_object *cache_gguf_files(const hub_cache *cache, const char *commit)
{
    enum { DEPTH = 4 };
    json_object *files = must(json_object_new_array());
    OWNED char *folder = cache_snapshot(cache, commit);
    list(folder, "", ".gguf", DEPTH, files);
    return files;
}

cache_state cache_look_up(const hub_cache *cache, const char *commit, const char *file)
{
    OWNED char *link = format("%s/snapshots/%s/%s", cache->folder, commit, file);
    OWNED char *marker = format("%s/.no_exist/%s/%s", cache->folder, commit, file);
    OWNED char *listing = format("%s/trees/%s.json", cache->folder, commit);
    struct stat info;
    if (stat(link, &info) == 0)
        return CACHE_PRESENT;
    if (lstat(link, &info) == 0)
        return CACHE_MISSING;
    if (stat(marker, &info) == 0)
        return CACHE_ABSENT;
    json_object *tree = json_object_from_file(listing),
                *files = json_object_object_get(tree, "files");
    cache_state state = !json_object_is_type(files, json_type_object) ? CACHE_UNKNOWN
                        : json_object_object_get(files, file)         ? CACHE_MISSING
                                                                      : CACHE_ABSENT;
    json_object_put(tree);
    return state;
}

/* ---- Writing ---- */

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (mkdir(path, 0777) && errno != EEXIST)
            die_errno(path);
    }
}

int cache_lock(const hub_cache *cache, const char *etag)
{
    OWNED char *blob = cache_blob(cache, etag);
    OWNED char *path = format("%s/%s.lock", cache->locks, etag);
    make_parents(blob);
    make_parents(path);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0)
        die_errno(path);
    if (flock(lock, LOCK_EX | LOCK_NB) == 0)
        return lock;
    if (errno == EWOULDBLOCK)
        note("waiting for another download of the same file");
    if (flock(lock, LOCK_EX))
        die_errno(path);
    return lock;
}

/* A free name beside the snapshots, from which rename can put a file in place at one stroke. */
static char *staging_path(const hub_cache *cache, char *destination)
{
    make_parents(destination);
    return format("%s/.staged-%08x", cache->folder, arc4random());
}

static void write_text(const hub_cache *cache, char *path, const char *text)
{
    OWNED char *staged = staging_path(cache, path);
    FILE *file = fopen(staged, "wx");
    if (!file || fputs(text, file) < 0 || fclose(file) || rename(staged, path))
        die_errno(path);
}

void cache_record(const hub_cache *cache, const char *commit, const char *file, const char *etag)
{
    OWNED char *path =
        format("%s/%s/%s/%s", cache->folder, etag ? "snapshots" : ".no_exist", commit, file);
    if (access(path, F_OK) == 0)
        return;
    if (!etag) {
        write_text(cache, path, "");
        return;
    }
    OWNED char *target = format("../../blobs/%s", etag);
    for (const char *slash = file; (slash = strchr(slash, '/')); slash++) {
        OWNED char *shorter = target;
        target = format("../%s", shorter);
    }
    OWNED char *staged = staging_path(cache, path);
    if (symlink(target, staged) || rename(staged, path))
        die_errno(path);
}

void cache_set_commit(const hub_cache *cache, const char *commit)
{
    OWNED char *path = format("%s/refs/main", cache->folder);
    OWNED char *current = cache_commit(cache);
    if (!current || strcmp(current, commit) != 0)
        write_text(cache, path, commit);
}

/* One repository in the Hugging Face cache:
 *
 *   models--OWNER--NAME/blobs/ETAG                 contents; ETAG.incomplete while they arrive
 *                      /snapshots/COMMIT/FILE      a relative link to a blob
 *                      /refs/main                  the commit in use
 *                      /.no_exist/COMMIT/FILE      empty: that commit has no such file
 *                      /trees/COMMIT.json          the commit's files; only other clients write it
 *   .locks/models--OWNER--NAME/ETAG.lock           held with flock while the blob is written
 */
#ifndef TOOLS_HUB_CACHE_H
#define TOOLS_HUB_CACHE_H

#include <json.h>
#include <stdbool.h>

typedef struct hub_cache {
    char *folder, *locks;
} hub_cache;

typedef enum cache_state {
    CACHE_PRESENT,
    CACHE_ABSENT,  /* the commit has no such file */
    CACHE_MISSING, /* the commit has it, and the cache does not */
    CACHE_UNKNOWN,
} cache_state;

/* Whatever a server names must pass one of these before it becomes part of a path. */
bool cache_is_id(const char *etag_or_commit);
bool cache_is_file_name(const char *file);

/* A `given` path with its ~ expanded, or for NULL `entry` under HF_HOME. Every path here is the
 * caller's to free. */
char *cache_home_path(const char *given, const char *entry);

/* Creates nothing on disk. A :QUANT after the name is ignored. */
hub_cache cache_open(const char *name);
void cache_close(hub_cache *cache);

/* The commit in use, or NULL. */
char *cache_commit(const hub_cache *cache);
char *cache_snapshot(const hub_cache *cache, const char *commit);
char *cache_blob(const hub_cache *cache, const char *etag);
/* Arrays of text, for json_object_put: the commits that have snapshots, with the one in use first,
 * and the GGUF files of a snapshot and of its subfolders. */
json_object *cache_commits(const hub_cache *cache);
json_object *cache_gguf_files(const hub_cache *cache, const char *commit);
cache_state cache_look_up(const hub_cache *cache, const char *commit, const char *file);

/* Waits for the right to write a blob. Closing the descriptor gives it up. */
int cache_lock(const hub_cache *cache, const char *etag);
/* Puts a file into a snapshot, or with `etag` NULL records that the commit has none. */
void cache_record(const hub_cache *cache, const char *commit, const char *file, const char *etag);
void cache_set_commit(const hub_cache *cache, const char *commit);

#endif

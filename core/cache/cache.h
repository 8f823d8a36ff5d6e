/* What the generator and the model's description need of a cache, beyond omni.h. */
#ifndef OM_CACHE_CACHE_H
#define OM_CACHE_CACHE_H

#include "model/description.h"

typedef struct om_cache_limits {
    uint32_t context;  /* most tokens in a sequence */
    uint32_t capacity; /* most tokens in the cache, in whole pages */
    uint32_t chunk;    /* most tokens in a step */
    bool byte_kv;
} om_cache_limits;

/* The limits that these options give a cache of this model. */
omni_status om_cache_limits_for(const om_description *model, const omni_options *options,
                                om_cache_limits *limits, omni_error **error);

/* The most pages that a session holds in layers with this window. */
size_t om_window_pages(uint32_t window, uint32_t chunk);

/* As omni_session_create. `adapter` may be NULL. */
omni_status om_session_create(omni_cache *cache, omni_adapter *adapter, omni_session **session,
                              omni_error **error);

/* One session's share of a batch. */
typedef struct om_feed {
    omni_session *session;
    const int32_t *tokens;
    size_t count;
    size_t length;  /* where the whole prompt ends, if other feeds are a part of it; else 0 */
    bool generated; /* each token counts as appended alone, as one that is alone always does */
    size_t outputs; /* for om_cache_run: how many of its last tokens have an output row */
} om_feed;

/* Where a step writes its output rows. What is not wanted is NULL. */
typedef struct om_results {
    float *logits;
    uint32_t top_count; /* as in omni_step */
    int32_t *top_tokens;
    float *hidden; /* after the final norm */
    bool rough;    /* from the rough weights; the caller then truncates the K and V that they store */
} om_results;

/* Lets steps of up to `rows` use other weights of the same shapes, over the same pages. Calls after
 * the first that succeeds do nothing. */
omni_status om_cache_add_rough(omni_cache *cache, void *weights, uint32_t rows, omni_error **error);

/* Appends the feeds in exactly one step. Their sessions are left without logits. */
omni_status om_cache_run(omni_cache *cache, const om_feed *feeds, size_t count,
                         const om_results *results, omni_error **error);

/* How many rows of logits a step should make at most, when it scores a text. */
static inline size_t om_logits_rows(const om_description *model)
{
    return OM_MAX((24 << 20) / sizeof(float) / model->vocab_size, 48);
}

/* ---- For a caller that has the cache to itself ---- */

/* The most tokens that a sequence can reach when it is alone. */
size_t om_cache_longest(const omni_cache *cache);

/* Over all layer groups. A page is shelved when only shelved sessions hold it. */
typedef struct om_cache_usage {
    uint64_t pages, active, shelved, shelved_bytes;
} om_cache_usage;

om_cache_usage om_cache_usage_of(const omni_cache *cache);
/* The size of the pages that it holds, shared or not. */
uint64_t om_session_bytes(const omni_session *session);
/* Whether the free pages are enough for its next `rows` tokens. */
bool om_session_has_room(const omni_session *session, size_t rows);
/* Whether free and shelved pages are enough for it to reach `length`, with `spare` left over. */
bool om_session_can_reach(const omni_session *session, size_t length, size_t spare);
/* Takes the pages for its next `rows` tokens ahead of their step. */
omni_status om_session_reserve(omni_session *session, size_t rows, omni_error **error);

/* A prompt that is appended at once, and then tokens that are appended one by one. */
typedef struct om_sequence {
    omni_adapter *adapter;
    const int32_t *tokens;
    size_t count, prompt_count;
} om_sequence;

static inline bool om_is_generated(size_t slot, size_t prompt_count)
{
    return slot >= prompt_count || prompt_count == 1;
}

/* How many of the sequence's leading tokens the session has computed, to the same bits. It may give 0
 * where that is at most `least`. */
size_t om_session_match(const omni_session *session, const om_sequence *sequence, size_t least);
/* Whether it still has the pages to go on from `length` tokens, which a window may have freed. */
bool om_session_resumes(const omni_session *session, size_t length);
/* Whether `other` is a prefix of it that it can go on from. Both are shelved. */
bool om_session_covers(const omni_session *session, const omni_session *other);
/* As omni_session_rewind, to a length that it has. */
void om_session_truncate(omni_session *session, size_t length);
/* A fork that is rewound to `length`. */
omni_status om_session_branch(const omni_session *session, size_t length, omni_session **copy,
                              omni_error **error);
/* From now on it is only branched from, shed or saved. These two return the tokens that it has left.
 */
size_t om_session_shelve(omni_session *session);
/* Lets go of its last page, or of all if it could not go on without that. */
size_t om_session_shed(omni_session *session);
/* As omni_session_release, but its pages return at once. */
void om_session_discard(omni_session *session);

#endif

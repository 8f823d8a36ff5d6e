/* The cache and its sessions, for the files of this folder, evaluate/ and state/. */
#ifndef OM_CACHE_INTERNAL_H
#define OM_CACHE_INTERNAL_H

#include "cache/cache.h"
#include "graph/forward.h"
#include "model/adapter.h"
#include "model/model.h"

/* The pages of one layer group. Freed pages go out again before fresh ones, which have no memory yet.
 */
typedef struct om_page_pool {
    uint32_t count, fresh;  /* pages from `fresh` on were never used */
    uint32_t *users;        /* how many sessions hold each */
    uint32_t *active_users; /* those among them that are not shelved */
    int32_t *freed;
    uint32_t freed_count, active_count;
} om_page_pool;

/* One session's rows in a step: its next `rows` tokens. */
typedef struct om_part {
    omni_session *session;
    uint32_t rows;
    uint32_t outputs; /* how many of the last are to be added to the output rows */
} om_part;

struct omni_cache {
    om_refs refs;
    atomic_bool busy;
    _Atomic(omni_session *) released; /* sessions whose pages have yet to return */

    omni_model *model;
    om_cache_limits limits;
    om_graph graph;
    void *pool, *program; /* the backend's */
    omni_program_desc rough_desc;
    void *rough_program; /* or NULL */
    om_page_pool pages[OMNI_MAX_GROUPS];

    /* Room for one step. */
    om_part *parts;
    omni_segment *segments;
    int32_t *tokens, *positions;
    uint8_t *generated;
    uint32_t *output_rows;
    float **taps;
    float *ropes;
    float *embeddings; /* made when a session is first given some */
    float *logits;
    size_t logits_capacity;
};

/* What a token's arithmetic depends on besides its id, kept so that it can be computed again. */
typedef struct om_place {
    int32_t position;
    uint32_t length;    /* effective: where the append that brought it ended */
    uint32_t embedding; /* how many of the earlier tokens were given as embeddings */
    bool generated;
} om_place;

struct omni_session {
    omni_cache *cache;
    omni_adapter *adapter; /* or NULL */
    omni_session *next_released;

    size_t count, capacity;
    int32_t *tokens;
    om_place *places;
    uint8_t *visible;
    bool masked; /* whether `visible` may hold a 0 */

    float *embeddings; /* of the tokens that are OMNI_NONE, in order */
    size_t embedding_count, embedding_capacity;

    size_t computed; /* the leading tokens whose K and V are stored */
    size_t held;     /* the entries of each page table; those behind a window are OMNI_NONE */
    int32_t *pages[OMNI_MAX_GROUPS];

    float *logits;
    size_t logits_after; /* the token count that `logits` belong to, or 0 */
    size_t count_before; /* during a call: `count` before it */
    bool in_batch, shelved;
};

/* ---- cache.c: every call that touches pages runs between these ---- */

omni_status om_cache_enter(omni_cache *cache, omni_error **error);
/* Returns `status`. */
omni_status om_cache_leave(omni_cache *cache, omni_status status);

/* ---- pages.c ---- */

bool om_page_pool_init(om_page_pool *pool, uint32_t count);
void om_page_pool_free(om_page_pool *pool);
/* OMNI_ERROR_CACHE_FULL unless all these sessions can be computed to their ends. */
omni_status om_pages_check(const omni_cache *cache, const om_feed *feeds, size_t count,
                           omni_error **error);
/* How many new sequences of this length have room. */
size_t om_pages_room(const omni_cache *cache, size_t length);
/* Gives the session pages of its own for its next `rows` tokens. */
omni_status om_pages_reserve(omni_session *session, size_t rows, omni_error **error);
/* Counts those tokens as computed, and frees the pages that fell behind a window. */
void om_pages_commit(omni_session *session, size_t rows);
/* Forgets K and V from token `length` on; or all, if the next token needs pages that were freed. */
void om_pages_truncate(omni_session *session, size_t length);
void om_pages_share(const omni_session *session, omni_session *copy);
void om_pages_shelve(omni_session *session);
/* The first page that the token in `slot` reads. */
size_t om_first_page_seen(size_t slot, uint32_t window);
/* Gives a session without pages those of `computed` tokens, from first_pages[group] on, to be filled.
 */
omni_status om_pages_restore(omni_session *session, size_t computed, const uint32_t *first_pages,
                             omni_error **error);

/* ---- session.c ---- */

/* One entry for each token of a feed. Any may be NULL. */
typedef struct om_extras {
    const int32_t *positions, *mask;
    const float *embeddings; /* read where the token is OMNI_NONE */
} om_extras;

/* Room for `count` tokens in all, of which `embeddings` are given as such. */
omni_status om_session_make_room(omni_session *session, size_t count, size_t embeddings,
                                 omni_error **error);
/* Enters a session into the call's batch. */
omni_status om_session_join(const omni_cache *cache, omni_session *session, omni_error **error);
/* Ends the batch, and after a failure takes back all that was pushed. */
void om_sessions_leave(const om_feed *feeds, size_t count, omni_status status);
/* Checks the tokens and adds them to the session's inputs. */
omni_status om_session_push(const om_feed *feed, const om_extras *extras, omni_error **error);
/* Makes `logits` those of the last token. */
omni_status om_session_refresh(omni_session *session, omni_error **error);
void om_session_free(omni_session *session);

/* ---- read.c ---- */

/* Fills `keys` and `values`, which may be NULL, as [kv_heads, slots, head_size]. It passes over
 * tokens that have left the layer's window. */
omni_status om_session_read(const omni_session *session, uint32_t layer, size_t slots, float *keys,
                            float *values, omni_error **error);

/* ---- step.c ---- */

/* Runs the first `count` of the cache's parts. The caller has set the step's outputs. */
omni_status om_cache_step(omni_cache *cache, uint32_t count, omni_step *step, omni_error **error);
/* Computes all that is pushed and not yet computed, in as many steps as it takes. */
omni_status om_cache_catch_up(omni_cache *cache, const om_feed *feeds, size_t count,
                              const omni_options *options, omni_error **error);
/* Room for `rows` of logits in `cache->logits`. */
omni_status om_cache_logits(omni_cache *cache, size_t rows, omni_error **error);

#endif

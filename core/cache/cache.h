/* What the generator and the model's description need of a cache, beyond omni.h. */
#ifndef OM_CACHE_CACHE_H
#define OM_CACHE_CACHE_H

#include "model/description.h"

typedef struct om_cache_limits {
    uint32_t context;  /* most tokens in a sequence */
    uint32_t capacity; /* most tokens in the cache, in whole pages */
    uint32_t chunk;    /* most tokens in a step */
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
    size_t length;  /* where the whole prompt ends, if later feeds continue it; else 0 */
    bool generated; /* each token counts as appended alone, as one that is alone always does */
} om_feed;

/* As omni_cache_append. No logits are computed for a feed that later ones continue. */
omni_status om_cache_feed(omni_cache *cache, const om_feed *feeds, size_t count,
                          const omni_options *options, omni_error **error);

#endif

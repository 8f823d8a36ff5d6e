/* Sessions that no request needs any more, kept so that later ones can start from their pages. */
#ifndef OM_GENERATE_PREFIXES_H
#define OM_GENERATE_PREFIXES_H

#include "cache/cache.h"

enum { OM_MAX_PREFIXES = 512 };

/* Set the first two members and zero the rest to start. */
typedef struct om_prefixes {
    omni_cache *cache;
    uint64_t limit; /* bytes that they alone may hold, beyond the size of the newest */
    size_t count;
    omni_session *sessions[OM_MAX_PREFIXES]; /* the least recently used first */
} om_prefixes;

/* Takes over the session. */
void om_prefixes_keep(om_prefixes *prefixes, omni_session *session);
/* Makes this the most recently used, if it is one of them. */
void om_prefixes_touch(om_prefixes *prefixes, const omni_session *session);
/* The least recently used lets go of its last page. False when none is left. */
bool om_prefixes_shrink(om_prefixes *prefixes);
void om_prefixes_free(om_prefixes *prefixes);

#endif

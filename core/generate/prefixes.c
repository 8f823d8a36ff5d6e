#include "generate/prefixes.h"

#include <string.h>

static omni_session *take_out(om_prefixes *prefixes, size_t index)
{
    omni_session **at = prefixes->sessions + index, *session = *at;
    memmove(at, at + 1, (--prefixes->count - index) * sizeof(omni_session *));
    return session;
}

void om_prefixes_keep(om_prefixes *prefixes, omni_session *session)
{
    if (!om_session_shelve(session)) {
        om_session_discard(session);
        return;
    }
    for (size_t i = prefixes->count; i--;)
        if (om_session_covers(session, prefixes->sessions[i]))
            om_session_discard(take_out(prefixes, i));
    if (prefixes->count == OM_MAX_PREFIXES)
        om_session_discard(take_out(prefixes, 0));
    prefixes->sessions[prefixes->count++] = session;
    uint64_t limit = prefixes->limit + om_session_bytes(session);
    while (om_cache_usage_of(prefixes->cache).shelved_bytes > limit)
        om_prefixes_shrink(prefixes);
}

void om_prefixes_touch(om_prefixes *prefixes, const omni_session *session)
{
    for (size_t i = 0; i < prefixes->count; i++)
        if (prefixes->sessions[i] == session) {
            omni_session *used = take_out(prefixes, i);
            prefixes->sessions[prefixes->count++] = used;
            return;
        }
}

bool om_prefixes_shrink(om_prefixes *prefixes)
{
    if (!prefixes->count)
        return false;
    if (!om_session_shed(prefixes->sessions[0]))
        om_session_discard(take_out(prefixes, 0));
    return true;
}

void om_prefixes_free(om_prefixes *prefixes)
{
    while (prefixes->count)
        om_session_discard(prefixes->sessions[--prefixes->count]);
}

/* When one session's K and V can stand for another's, and sessions that are kept only for that. */
#include "cache/internal.h"

#include <string.h>

/* Effective lengths of one class give the same RoPE angles. */
static uint32_t length_class(const om_rope *rope, uint32_t length)
{
    if (!rope->fixed_length || length <= rope->fixed_length)
        return 0;
    return rope->growth ? length : 1;
}

static bool same_arithmetic(const omni_model *model, om_place a, om_place b)
{
    const om_rope *ropes = model->description.ropes;
    for (uint32_t t = 0; a.length != b.length && t < model->description.rope_count; t++)
        if (length_class(&ropes[t], a.length) != length_class(&ropes[t], b.length))
            return false;
    return a.position == b.position &&
           (a.generated == b.generated || !model->device->info.marks_matter);
}

size_t om_session_match(const omni_session *session, const om_sequence *sequence, size_t least)
{
    size_t most = OM_MIN(session->computed, sequence->count), common = 0;
    if (session->adapter != sequence->adapter || most <= least ||
        session->tokens[least] != sequence->tokens[least])
        return 0;
    for (; common < most && session->tokens[common] == sequence->tokens[common]; common++) {
        bool generated = om_is_generated(common, sequence->prompt_count);
        om_place place = {(int32_t)common, generated ? common + 1 : sequence->prompt_count,
                          .generated = generated};
        if (!session->visible[common] ||
            !same_arithmetic(session->cache->model, session->places[common], place))
            break;
    }
    return common;
}

bool om_session_covers(const omni_session *session, const omni_session *other)
{
    size_t count = other->count;
    if (session->adapter != other->adapter || session->count < count || other->embedding_count ||
        memcmp(session->tokens, other->tokens, count * sizeof *other->tokens) != 0 ||
        memcmp(session->visible, other->visible, count) != 0 || !om_session_resumes(session, count))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!same_arithmetic(session->cache->model, session->places[i], other->places[i]))
            return false;
    return true;
}

size_t om_session_shelve(omni_session *session)
{
    om_session_truncate(session, session->computed);
    om_pages_shelve(session);
    om_free(session->logits);
    session->logits = NULL;
    session->logits_after = 0;
    return session->count;
}

size_t om_session_shed(omni_session *session)
{
    om_pages_truncate(session, (session->held - 1) * OMNI_PAGE_TOKENS);
    om_session_truncate(session, session->computed);
    return session->count;
}

void om_session_discard(omni_session *session)
{
    if (session)
        om_session_truncate(session, 0);
    omni_session_release(session);
}

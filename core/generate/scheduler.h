/* Decides which requests hold pages, and what goes into each step. Older requests come first, so
 * those with a session are always the front of the queue and the oldest always advances. */
#ifndef OM_GENERATE_SCHEDULER_H
#define OM_GENERATE_SCHEDULER_H

#include "cache/cache.h"
#include "generate/request.h"

typedef struct om_scheduler {
    omni_cache *cache;
    om_cache_limits limits;
    bool shortcuts;
    omni_session *finished; /* the last one, kept for its prefix; or NULL */

    /* The step being planned: feeds[i] is for batch[i]. */
    om_feed *feeds;
    om_request **batch;
    size_t batch_count, rows_left, pages_left;
} om_scheduler;

/* `scheduler` starts zeroed, and needs om_scheduler_free even after a failure. */
omni_status om_scheduler_init(om_scheduler *scheduler, omni_model *model, const omni_options *options,
                              omni_error **error);
void om_scheduler_free(om_scheduler *scheduler);

/* Runs one step for `requests`, of which there is at least one and none owes an event. Afterwards
 * one does, and those that a failure hit have OMNI_STOP_ERROR. */
omni_status om_scheduler_step(om_scheduler *scheduler, om_requests *requests, omni_error **error);
/* Takes the session of a request that has ended. */
void om_scheduler_retire(om_scheduler *scheduler, om_request *request);

#endif

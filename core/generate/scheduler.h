/* Decides which requests hold pages, and what goes into each step. Older requests come first, and a
 * request takes pages only from younger ones, so the oldest always advances. */
#ifndef OM_GENERATE_SCHEDULER_H
#define OM_GENERATE_SCHEDULER_H

#include "generate/prefixes.h"
#include "generate/speculator.h"

/* Sequences and tokens since the start. */
typedef struct om_totals {
    uint64_t steps, ended, preempted, prompt_tokens, reused_tokens, computed_tokens, generated_tokens;
    uint64_t drafted_tokens, accepted_tokens;
} om_totals;

typedef struct om_scheduler {
    omni_cache *cache;
    om_cache_limits limits;
    size_t longest; /* the most tokens of one sequence that the cache has room for */
    bool reuses, windowed;
    om_prefixes prefixes;
    om_batch batch;
    om_speculator speculator;
    size_t running; /* requests with a session */
    bool crowded;   /* a request could not start, and nothing has made room since */
    om_totals totals;
} om_scheduler;

/* `scheduler` starts zeroed, and needs om_scheduler_free even after a failure. */
omni_status om_scheduler_init(om_scheduler *scheduler, omni_model *model, const omni_options *options,
                              omni_error **error);
void om_scheduler_free(om_scheduler *scheduler);

/* Runs one step for `requests`, of which there is at least one and none owes an event. Those that a
 * failure hit have OMNI_STOP_ERROR. */
omni_status om_scheduler_step(om_scheduler *scheduler, om_requests *requests, omni_error **error);
/* Takes the session of a request that has ended. */
void om_scheduler_retire(om_scheduler *scheduler, om_request *request);

/* As omni_generator_save and omni_generator_restore. */
omni_status om_scheduler_save(om_scheduler *scheduler, const om_requests *requests,
                              om_sequence wanted, const char *note, const char *path,
                              omni_error **error);
omni_status om_scheduler_restore(om_scheduler *scheduler, const char *path,
                                 const omni_options *options, omni_buffer **note, omni_error **error);

#endif

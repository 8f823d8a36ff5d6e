/* A Jinja interpreter for chat templates. It reads data and writes text, and reaches nothing else.
 *
 * All that a render allocates lives until it ends, and any failure jumps straight to that end. So the
 * functions that take a `jinja` return no status and free nothing. */
#ifndef OM_TEXT_JINJA_JINJA_H
#define OM_TEXT_JINJA_JINJA_H

#include "text/jinja/value.h"

typedef struct jinja_limits {
    size_t steps;  /* operations; bulk work counts one for every 16 bytes */
    size_t memory; /* bytes allocated in all */
    size_t text;   /* bytes in the output, or in any other string */
} jinja_limits;

#define JINJA_LIMITS ((jinja_limits){200000000, (size_t)512 << 20, (size_t)32 << 20})

typedef struct jinja_job {
    jinja_limits limits;
    /* Chooses the template, and makes the dict of its variables. */
    value (*prepare)(jinja *j, void *user, const char **source);
    void *user;
} jinja_job;

/* Appends the output to `text`, and an om_span to `quoted` for each run of its bytes that came from
 * quoted values. Errors: TEMPLATE and LIMIT, with line and column, and what `prepare` raises. */
omni_status jinja_render(const jinja_job *job, om_bytes *text, om_bytes *quoted, omni_error **error);

#endif

/* Whole uses of the public API, each from its first handle to its last release. A use's first run
 * records every result, and later runs must give the same, whatever the host does to them. */
#ifndef TESTS_HOST_USES_H
#define TESTS_HOST_USES_H

#include "support/support.h"

enum {
    USE_FOLDER,
    USE_GGUF,
    USE_TORCH,
    USE_ADAPTER,
    USE_TEXT,
    USE_CHAT,
    USE_PREFIX,
    USE_SESSIONS,
    USE_EXPORT,
    USES
};
enum { MOST_RESULTS = 1024 };

typedef struct {
    int kind;
    const char *path, *scratch;
    omni_model *model; /* of `path`, for the uses that load none */
    const omni_options *options;
    uint64_t results[MOST_RESULTS]; /* hashes */
    size_t next;
    bool recorded;

    long failing;    /* the call that is made to fail, or 0 */
    bool persistent; /* all later ones fail too, until the use has seen a few errors */
    int errors;
    bool checking; /* the use itself is calling the C library, which must not fail */
} use;

/* Prepares use `kind`, and makes its first run. `options` choose the backend. */
use *use_open(int kind, const char *options);
/* Repeats each call that fails as `failing` says, and ends the test at any other failure. */
void use_run(use *self);
void use_close(use *self);

/* The number of entries in a folder, such as /proc/self/fd. */
int count_entries(const char *folder);

#endif

/* Who gets an answer. A header that is absent is NULL. */
#ifndef TOOLS_SERVER_GUARD_H
#define TOOLS_SERVER_GUARD_H

#include "args.h"

#include <openssl/sha.h>

typedef struct guard {
    const char *hosts, *origins; /* between commas; or NULL */
    bool has_key;
    unsigned char key_digest[SHA256_DIGEST_LENGTH];
} guard;

guard guard_from(const args *line);
bool guard_allows_host(const guard *self, const char *host);
bool guard_allows_origin(const guard *self, const char *origin);
bool guard_allows_key(const guard *self, const char *authorization);

#endif

#include "server/guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

static void digest(const char *key, size_t length, unsigned char *out)
{
    must(SHA256((const unsigned char *)key, length, out));
}

guard guard_from(const args *line)
{
    guard self = {.hosts = args_text(line, "allow_host"), .origins = args_text(line, "allow_origin")};
    const char *key = args_text(line, "api_key"), *file = args_text(line, "api_key_file");
    if (key && file)
        args_refuse(line, "give --api-key or --api-key-file, not both");
    size_t length;
    OWNED char *stored = file ? read_file(file, &length) : NULL;
    if (!key)
        key = file ? stored + mark_length(stored) : getenv("OMNI_API_KEY");
    if (!key)
        return self;
    /* An empty key is most likely a variable that was never set, and must not open the server. */
    length = strcspn(key, " \t\r\n");
    if (!length || key[length + strspn(key + length, " \t\r\n")])
        args_refuse(line, "the API key must be one word, and not empty");
    digest(key, length, self.key_digest);
    self.has_key = true;
    return self;
}

static bool is_listed(const char *list, const char *name)
{
    for (size_t length; list && *(list += strspn(list, ", ")); list += length) {
        length = strcspn(list, ", ");
        if ((length == 1 && *list == '*') ||
            (length == strlen(name) && strncasecmp(list, name, length) == 0))
            return true;
    }
    return false;
}

/* Another site can point its own name at this machine, but cannot own an address or "localhost". */
bool guard_allows_host(const guard *self, const char *host)
{
    if (!host)
        return true;
    bool is_v6 = *host == '[';
    OWNED char *name = must(strndup(host + is_v6, strcspn(host + is_v6, is_v6 ? "]" : ":")));
    struct in6_addr address;
    return inet_pton(is_v6 ? AF_INET6 : AF_INET, name, &address) == 1 ||
           is_listed("localhost", name) || is_listed(self->hosts, name);
}

bool guard_allows_origin(const guard *self, const char *origin)
{
    return !origin || is_listed(self->origins, origin);
}

/* Digests are compared, so that the time tells nothing of the key, not even its length. */
bool guard_allows_key(const guard *self, const char *authorization)
{
    static const char scheme[] = "Bearer ";
    if (!self->has_key)
        return true;
    if (!authorization || strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return false;
    const char *key = authorization + strlen(scheme);
    key += strspn(key, " ");
    unsigned char given[SHA256_DIGEST_LENGTH];
    digest(key, strlen(key), given);
    return CRYPTO_memcmp(given, self->key_digest, sizeof given) == 0;
}

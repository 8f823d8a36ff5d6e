#include "hub/blob.h"

#include "report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64, BLOCK_BYTES = 1 << 20 };

static int64_t size_of(int fd)
{
    return lseek(fd, 0, SEEK_END);
}

static void empty(int fd, const char *path)
{
    if (ftruncate(fd, 0))
        die_errno(path);
}

/* The hub's ETag is a large file's SHA-256, or a small file's Git object id. One of another form
 * cannot be checked. */
static bool matches_etag(int fd, const char *path, const char *etag)
{
    size_t digits = strlen(etag);
    if ((digits != SHA1_DIGITS && digits != SHA256_DIGITS) ||
        strspn(etag, "0123456789abcdef") < digits)
        return true;
    int64_t size = size_of(fd);
    OWNED char *git_header = format("blob %" PRId64, size);
    OWNED unsigned char *block = must(malloc(BLOCK_BYTES));
    EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
    if (!EVP_DigestInit(hash, digits == SHA1_DIGITS ? EVP_sha1() : EVP_sha256()))
        die("libcrypto cannot compute the hash of %s", path);
    if (digits == SHA1_DIGITS)
        EVP_DigestUpdate(hash, git_header, strlen(git_header) + 1);
    for (int64_t at = 0; at < size;) {
        ssize_t got = pread(fd, block, BLOCK_BYTES, at);
        if (got <= 0)
            die_errno(path);
        EVP_DigestUpdate(hash, block, (size_t)got);
        at += got;
        progress("verifying", (uint64_t)at, (uint64_t)size);
    }
    EVP_DigestFinal(hash, block, NULL);
    EVP_MD_CTX_free(hash);
    char hex[SHA256_DIGITS + 1];
    for (size_t i = 0; i < digits / 2; i++)
        snprintf(hex + 2 * i, 3, "%02x", block[i]);
    return strcmp(hex, etag) == 0;
}

/* Fetches what the file at `path` still lacks. */
static void complete(http_client *client, const char *url, const char *file, int64_t size, int fd,
                     const char *path)
{
    int64_t furthest = size_of(fd);
    for (int failures = 0; size_of(fd) != size;) {
        http_result result = http_fetch(client, url, file, fd, size_of(fd), size);
        if (result == HTTP_DONE)
            return;
        if (result == HTTP_NO_RANGE) {
            empty(fd, path);
            continue;
        }
        failures = size_of(fd) > furthest ? 1 : failures + 1;
        furthest = size_of(fd) > furthest ? size_of(fd) : furthest;
        if (result == HTTP_FAILED || !http_back_off(client, failures))
            die("cannot download %s: %s%s", file, client->problem,
                size_of(fd) ? "; the next try will resume" : "");
    }
}

static void download(http_client *client, const char *url, const char *file, const http_file *remote,
                     const char *blob)
{
    OWNED char *path = format("%s.incomplete", blob);
    int fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    if (fd < 0)
        die_errno(path);
    if (size_of(fd) > remote->size)
        empty(fd, path);
    for (;;) {
        bool resumed = size_of(fd) > 0;
        note("%s %s (%s)", resumed ? "resuming" : "downloading", file,
             remote->size < 0 ? "size unknown" : human_size((uint64_t)remote->size).text);
        complete(client, url, file, remote->size, fd, path);
        if (matches_etag(fd, path, remote->etag))
            break;
        if (!resumed) {
            unlink(path);
            die("cannot download %s: what arrived does not match its checksum", file);
        }
        empty(fd, path); /* the fault may lie in the part from before */
    }
    /* Without fsync, a crash could leave the final name on a file that lacks its data. */
    if (fsync(fd) || close(fd) || rename(path, blob))
        die_errno(path);
}

static bool is_whole(const char *blob, int64_t size)
{
    struct stat info;
    return stat(blob, &info) == 0 && (size < 0 || info.st_size == size);
}

void blob_download(http_client *client, const hub_cache *cache, const char *url, const char *file,
                   const http_file *remote)
{
    OWNED char *blob = cache_blob(cache, remote->etag);
    if (is_whole(blob, remote->size))
        return;
    int lock = cache_lock(cache, remote->etag);
    if (!is_whole(blob, remote->size))
        download(client, url, file, remote, blob);
    close(lock);
}

#ifndef TOOLS_HUB_BLOB_H
#define TOOLS_HUB_BLOB_H

#include "hub/cache.h"
#include "hub/http.h"

/* Makes sure that the cache holds this file's blob, whole and verified, or ends the program. What
 * has arrived is kept for the next try unless it proved wrong. */
void blob_download(http_client *client, const hub_cache *cache, const char *url, const char *file,
                   const http_file *remote);

#endif

/* Models from the Hugging Face hub, kept in the cache that its own clients use. */
#ifndef TOOLS_HUB_HUB_H
#define TOOLS_HUB_HUB_H

#include <stdbool.h>

typedef enum hub_part { HUB_TOKENIZER, HUB_MODEL } hub_part;

/* Whether this has the form owner/name or owner/name:QUANT. The functions below take only such names.
 */
bool hub_is_name(const char *name);
/* Whether the cache holds anything of this model. */
bool hub_is_known(const char *name);

/* These give the path to load, for the caller to free, or end the program with the reason. */

/* Uses the network only if the cache lacks something. */
char *hub_get(const char *name, hub_part part);
/* Asks the hub for the newest commit, unless HF_HUB_OFFLINE forbids that. */
char *hub_update(const char *name);

#endif

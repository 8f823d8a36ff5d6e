/* Choosing a GGUF model among the files of a repository, by the QUANT of owner/name:QUANT. */
#ifndef TOOLS_HUB_QUANT_H
#define TOOLS_HUB_QUANT_H

#include <json.h>

/* Of `files`, an array of paths, the only file or the first part of the one model that `quant` names.
 * Else NULL, and in `choices` what could be named in its place. The caller frees both. */
char *quant_choose(json_object *files, const char *quant, char **choices);
/* Part `number` of the model that starts with `first`, counted from 1, or NULL past the last. */
char *quant_part(const char *first, int number);

#endif

/* The names of a split GGUF model's files: NAME-00001-of-00003.gguf and so on. */
#ifndef OM_FORMATS_GGUF_PARTS_H
#define OM_FORMATS_GGUF_PARTS_H

#include "base/base.h"

#include <fnmatch.h>
#include <string.h>

#define OM_GGUF_DIGITS "[0-9][0-9][0-9][0-9][0-9]"

static inline bool om_gguf_is_part(const char *path)
{
    return fnmatch("*-" OM_GGUF_DIGITS "-of-" OM_GGUF_DIGITS ".gguf", path, 0) == 0;
}

/* The path of part `number`, counted from 1, for om_free; or a copy of a path that is no part. */
static inline char *om_gguf_part(const char *path, unsigned number)
{
    if (!om_gguf_is_part(path))
        return om_format("%s", path);
    int stem = (int)(strlen(path) - strlen("00001-of-00003.gguf"));
    return om_format("%.*s%05u%s", stem, path, number, path + stem + 5);
}

#endif

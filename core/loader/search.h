/* Where plugins are looked for. */
#ifndef OM_LOADER_SEARCH_H
#define OM_LOADER_SEARCH_H

#include "base/base.h"

/* Lists here are strings laid end to end, each with its NUL. */
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared
#define OM_EACH_STRING(item, list)                                                      \
    for (const char *item = (list)->data; item && item < (list)->data + (list)->length; \
         item += strlen(item) + 1)
// NOLINTEND(bugprone-macro-parentheses)

/* The folders to search, in order. `first` may be NULL. */
void om_plugin_folders(const char *first, om_bytes *folders);
/* The path of the named plugin, for om_free. Errors: BACKEND, listing the folders. */
omni_status om_plugin_find(const om_bytes *folders, const char *name, char **path,
                           omni_error **error);
/* The names of all plugins in the folders, each once. */
void om_plugin_names(const om_bytes *folders, om_bytes *names);

#endif

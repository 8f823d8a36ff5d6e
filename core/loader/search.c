#include "loader/search.h"

#include "base/file.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "omni-"
#define SUFFIX ".so"

static void add_unique(om_bytes *list, const char *text, size_t length)
{
    OM_EACH_STRING (item, list)
        if (strlen(item) == length && memcmp(item, text, length) == 0)
            return;
    /* An empty entry would mean the current folder. */
    if (length) {
        om_bytes_add(list, text, length);
        om_bytes_add(list, "", 1);
    }
}

void om_plugin_folders(const char *first, om_bytes *folders)
{
    if (first)
        add_unique(folders, first, strlen(first));
    for (const char *at = secure_getenv("OMNI_PLUGIN_PATH"); at && *at;) {
        size_t length = strcspn(at, ":");
        add_unique(folders, at, length);
        at += length + (at[length] == ':');
    }
    static const char inside_this_library = 0;
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(&inside_this_library, &self) && realpath(self.dli_fname, path)) {
        om_bytes_printf(folders, "%.*s/omni", (int)(strrchr(path, '/') - path), path);
        om_bytes_add(folders, "", 1);
    }
}

omni_status om_plugin_find(const om_bytes *folders, const char *name, char **path, omni_error **error)
{
    if (strchr(name, '/'))
        return om_fail(error, OMNI_ERROR_ARGUMENT, "backend \"%s\": a name, not a path, is needed",
                       name);
    OM_EACH_STRING (folder, folders) {
        *path = om_format("%s/" PREFIX "%s" SUFFIX, folder, name);
        if (!*path)
            return om_no_memory(error);
        if (om_path_exists(*path))
            return OMNI_OK;
        om_free(*path);
        *path = NULL;
    }
    om_bytes searched = {0};
    OM_EACH_STRING (folder, folders)
        om_bytes_printf(&searched, "%s%s", searched.length ? ", " : "", folder);
    om_error_set(error, OMNI_ERROR_BACKEND, "backend %s: no " PREFIX "%s" SUFFIX " in %s", name, name,
                 searched.data ? searched.data : "any folder");
    om_bytes_free(&searched);
    return OMNI_ERROR_BACKEND;
}

static int is_plugin(const struct dirent *entry)
{
    return fnmatch(PREFIX "?*" SUFFIX, entry->d_name, 0) == 0;
}

void om_plugin_names(const om_bytes *folders, om_bytes *names)
{
    OM_EACH_STRING (folder, folders) {
        struct dirent **entries = NULL;
        int count = scandir(folder, &entries, is_plugin, versionsort);
        for (int i = 0; i < count; i++) {
            const char *file = entries[i]->d_name;
            add_unique(names, file + strlen(PREFIX), strlen(file) - strlen(PREFIX SUFFIX));
            free(entries[i]);
        }
        free(entries);
    }
}

/* Which files hold a model's weights, and the table of their tensors. */
#include "formats/checkpoint.h"

#include "base/json.h"
#include "formats/gguf_model.h"
#include "formats/gguf_parts.h"
#include "formats/safetensors.h"
#include "formats/torch.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SHARDS = 1000, MAX_TENSORS = 1 << 18 };

typedef struct {
    const char *pattern;        /* of its file names */
    const char *single, *index; /* the names that a folder gives it, in order of preference */
    bool any_name;              /* a folder's only such file is its weights */
    omni_status (*read)(om_checkpoint *checkpoint, omni_error **error); /* adds the newest file's */
} container;

static const container containers[] = {
    {"*.gguf", NULL, NULL, true, om_gguf_model_read},
    {"*.safetensors", "model.safetensors", "model.safetensors.index.json", false,
     om_safetensors_read},
    {"*.bin", "pytorch_model.bin", "pytorch_model.bin.index.json", false, om_torch_read},
    {"*.pth", NULL, NULL, true, om_torch_read},
    {"*.pt", NULL, NULL, false, om_torch_read},
};
static const container *const gguf_container = containers;

omni_status om_checkpoint_add(om_checkpoint *checkpoint, const char *name, om_tensor tensor,
                              omni_error **error)
{
    if (checkpoint->count == MAX_TENSORS)
        return om_fail(error, OMNI_ERROR_LIMIT, "past the limit of %d tensors", MAX_TENSORS);
    if (!om_reserve(&checkpoint->tensors, &checkpoint->capacity, checkpoint->count + 1,
                    sizeof tensor))
        return om_no_memory(error);
    tensor.file = checkpoint->file_count - 1;
    tensor.name = om_format("%s", name);
    if (!tensor.name)
        return om_no_memory(error);
    checkpoint->tensors[checkpoint->count++] = tensor;
    return OMNI_OK;
}

omni_status om_checkpoint_add_file(om_checkpoint *checkpoint, char *path, omni_error **error)
{
    size_t count = checkpoint->file_count;
    omni_status status =
        path && om_reserve(&checkpoint->files, &checkpoint->file_capacity, count + 1, sizeof(om_file))
            ? om_file_open(path, &checkpoint->files[count], error)
            : om_no_memory(error);
    om_free(path);
    checkpoint->file_count += !status;
    return status;
}

static omni_status add_file(om_checkpoint *checkpoint, const container *kind, const char *folder,
                            const char *name, omni_error **error)
{
    OM_TRY(om_checkpoint_add_file(checkpoint, om_format("%s/%s", folder, name), error));
    return kind->read(checkpoint, error);
}

/* Adds a shard, less the tensors that `map` places in another. */
static omni_status add_shard(om_checkpoint *checkpoint, const container *kind, const char *folder,
                             const char *shard, const json_object *map, omni_error **error)
{
    for (size_t i = checkpoint->file_count; i-- > 0;)
        if (strcmp(checkpoint->files[i].path + strlen(folder) + 1, shard) == 0)
            return OMNI_OK;
    if (checkpoint->file_count == MAX_SHARDS)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s/%s: past the limit of %d shards", folder,
                       kind->index, MAX_SHARDS);
    size_t kept = checkpoint->count;
    OM_TRY(add_file(checkpoint, kind, folder, shard, error));
    for (size_t i = kept; i < checkpoint->count; i++) {
        const char *home = om_json_text(map, checkpoint->tensors[i].name);
        if (home && strcmp(home, shard) != 0)
            om_free(checkpoint->tensors[i].name);
        else
            checkpoint->tensors[kept++] = checkpoint->tensors[i];
    }
    checkpoint->count = kept;
    return OMNI_OK;
}

/* No part of the path is empty or only dots. */
static bool stays_inside(const char *path)
{
    for (;; path++) {
        size_t length = strcspn(path, "/");
        if (strspn(path, ".") == length)
            return false;
        path += length;
        if (!*path)
            return true;
    }
}

static omni_status add_shards(om_checkpoint *checkpoint, const container *kind, const char *folder,
                              const json_object *map, omni_error **error)
{
    if (!json_object_is_type(map, json_type_object) || !json_object_object_length(map))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s/%s: no weight_map", folder, kind->index);
    json_object_iter entry;
    json_object_object_foreachC (map, entry) {
        const char *shard = om_json_text(map, entry.key);
        if (!shard || !stays_inside(shard))
            return om_fail(error, OMNI_ERROR_FORMAT,
                           "%s/%s: the shard of %.200s is not the name of a file in this folder",
                           folder, kind->index, entry.key);
        OM_TRY(add_shard(checkpoint, kind, folder, shard, map, error));
    }
    return OMNI_OK;
}

static const container *container_by_name(const char *name)
{
    for (const container *kind = containers; kind < containers + OM_COUNT(containers); kind++)
        if (fnmatch(kind->pattern, name, 0) == 0 || (kind->index && strcmp(kind->index, name) == 0))
            return kind;
    return NULL;
}

/* GGUF files are kept under all sorts of names, so their first bytes count for more. */
static omni_status find_container(const char *path, const container **kind, omni_error **error)
{
    om_file file;
    bool is_gguf = false;
    OM_TRY(om_file_open(path, &file, error));
    omni_status status = om_gguf_recognise(&file, &is_gguf, error);
    om_file_close(&file);
    *kind = is_gguf ? gguf_container : container_by_name(basename(path));
    return status;
}

/* `path` is a file of weights in `folder`, or their index. */
static omni_status add_files(om_checkpoint *checkpoint, const char *folder, const char *path,
                             omni_error **error)
{
    const char *name = basename(path);
    const container *kind;
    OM_TRY(find_container(path, &kind, error));
    if (!kind)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%s: weights are read from safetensors, GGUF and PyTorch files only", path);
    if (kind == gguf_container) {
        OM_TRY(om_checkpoint_add_file(checkpoint, om_gguf_part(path, 1), error));
        return kind->read(checkpoint, error);
    }
    if (!kind->index ||
        (strcmp(name, kind->index) != 0 && fnmatch("*-[0-9]*-of-[0-9]*", name, 0) != 0))
        return add_file(checkpoint, kind, folder, name, error);
    json_object *index;
    OM_TRY(om_json_read(folder, kind->index, true, &index, error));
    omni_status status =
        add_shards(checkpoint, kind, folder, om_json_get(index, "weight_map"), error);
    json_object_put(index);
    return status;
}

/* Not a hidden file, a vision projector, a draft head, an adapter, a trainer's state or a later part.
 */
static bool starts_model(const char *name)
{
    const container *kind = container_by_name(name);
    return kind && kind->any_name && name[0] != '.' && !strstr(name, "mmproj") &&
           fnmatch("mtp-*", name, 0) != 0 && fnmatch("lora*.pth", name, 0) != 0 &&
           fnmatch("*_resume.pth", name, 0) != 0 && fnmatch("rng_state*.pth", name, 0) != 0 &&
           (!om_gguf_is_part(name) || strstr(name, "-00001-of-"));
}

/* Adds the paths that may be the folder's weights, with commas between, and counts them. */
static omni_status list_weights(const char *folder, om_bytes *paths, size_t *count,
                                omni_error **error)
{
    *count = 0;
    for (size_t i = 0; i < 2 * OM_COUNT(containers) && !*count; i++) {
        const char *name = i % 2 ? containers[i / 2].index : containers[i / 2].single;
        if (!name)
            continue;
        om_bytes_printf(paths, "%s/%s", folder, name);
        *count = !paths->failed && om_path_exists(paths->data);
        paths->length *= *count;
    }
    DIR *listing = *count ? NULL : opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (starts_model(entry->d_name))
            om_bytes_printf(paths, "%s%s/%s", ++*count > 1 ? ", " : "", folder, entry->d_name);
    if (listing)
        closedir(listing);
    return paths->failed ? om_no_memory(error) : OMNI_OK;
}

static omni_status several_models(const char *paths, omni_error **error)
{
    return om_fail(error, OMNI_ERROR_ARGUMENT, "the folder holds several models; name one: %.2000s",
                   paths);
}

/* What a folder without weights may hold instead. The first row that matches explains it. */
static const struct {
    const char *pattern, *meaning;
} clues[] = {
    {"*.incomplete", "an unfinished download"},
    {"*.crdownload", "an unfinished download"},
    {"*.part", "an unfinished download"},
    {"*-of-*.gguf", "a later part of a model whose first part is missing"},
    {"*-of-*.safetensors", "a shard without its model.safetensors.index.json"},
    {"*-of-*.bin", "a shard without its pytorch_model.bin.index.json"},
    {"adapter_config.json", "part of a LoRA adapter, which is loaded on top of its model"},
    {"[!.]*.safetensors", "not a usual name, so the path has to name it"},
    {"snapshots", "where the hub's cache keeps a folder for each version; name one of those"},
    {".cache", "left by a download, which may be unfinished"},
};

static omni_status no_weights(const char *folder, omni_error **error)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return om_file_error(folder, error);
    size_t best = OM_COUNT(clues);
    char name[NAME_MAX + 1];
    for (const struct dirent *entry; (entry = readdir(listing));)
        for (size_t i = 0; i < best; i++)
            if (fnmatch(clues[i].pattern, entry->d_name, 0) == 0) {
                best = i;
                snprintf(name, sizeof name, "%s", entry->d_name);
            }
    closedir(listing);
    if (best < OM_COUNT(clues))
        return om_fail(error, OMNI_ERROR_IO, "%s: no weights: %s is %s", folder, name,
                       clues[best].meaning);
    return om_fail(error, OMNI_ERROR_IO,
                   "%s: no weights: no model.safetensors, pytorch_model.bin, .gguf or .pth file",
                   folder);
}

static omni_status add_weights(om_checkpoint *checkpoint, const char *folder, const char *name,
                               om_bytes *paths, omni_error **error)
{
    size_t count = 1;
    if (name)
        om_bytes_printf(paths, "%s/%s", folder, name);
    else
        OM_TRY(list_weights(folder, paths, &count, error));
    if (paths->failed)
        return om_no_memory(error);
    if (!count)
        return no_weights(folder, error);
    return count > 1 ? several_models(paths->data, error)
                     : add_files(checkpoint, folder, paths->data, error);
}

static omni_status find_gguf(const char *path, om_bytes *paths, char **gguf, omni_error **error)
{
    if (om_is_folder(path)) {
        size_t count;
        OM_TRY(list_weights(path, paths, &count, error));
        if (count > 1 && strstr(paths->data, ".gguf"))
            return several_models(paths->data, error);
        if (count != 1 || container_by_name(basename(paths->data)) != gguf_container)
            return OMNI_OK;
        path = paths->data;
    }
    const container *kind;
    OM_TRY(find_container(path, &kind, error));
    if (kind != gguf_container)
        return OMNI_OK;
    *gguf = om_gguf_part(path, 1);
    return *gguf ? OMNI_OK : om_no_memory(error);
}

omni_status om_checkpoint_gguf(const char *path, char **gguf, omni_error **error)
{
    om_bytes paths = {0};
    *gguf = NULL;
    omni_status status = find_gguf(path, &paths, gguf, error);
    om_bytes_free(&paths);
    return status;
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const om_tensor *)a)->name, ((const om_tensor *)b)->name);
}

omni_status om_checkpoint_open(const char *folder, const char *name, om_checkpoint *checkpoint,
                               omni_error **error)
{
    om_bytes paths = {0};
    omni_status status = add_weights(checkpoint, folder, name, &paths, error);
    om_bytes_free(&paths);
    OM_TRY(status);
    if (!checkpoint->count)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: no tensors", checkpoint->files[0].path);
    om_tensor *tensors = checkpoint->tensors;
    qsort(tensors, checkpoint->count, sizeof *tensors, by_name);
    for (size_t i = 1; i < checkpoint->count; i++)
        if (by_name(&tensors[i - 1], &tensors[i]) == 0)
            return om_fail(error, OMNI_ERROR_FORMAT, "tensor %.200s is in both %s and %s",
                           tensors[i].name, checkpoint->files[tensors[i - 1].file].path,
                           checkpoint->files[tensors[i].file].path);
    return OMNI_OK;
}

const om_tensor *om_checkpoint_find(const om_checkpoint *checkpoint, const char *name)
{
    om_tensor key = {.name = (char *)name};
    return bsearch(&key, checkpoint->tensors, checkpoint->count, sizeof key, by_name);
}

void om_checkpoint_close(om_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->count; i++)
        om_free(checkpoint->tensors[i].name);
    for (size_t i = 0; i < checkpoint->file_count; i++)
        om_file_close(&checkpoint->files[i]);
    om_free(checkpoint->tensors);
    om_free(checkpoint->files);
    json_object_put(checkpoint->config);
    *checkpoint = (om_checkpoint){0};
}

/* Which files hold a model's weights, and the table of their tensors. */
#include "formats/checkpoint.h"

#include "base/json.h"
#include "formats/safetensors.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *pattern;        /* of its file names */
    const char *single, *index; /* the names that a folder gives it, in order of preference */
    /* Adds the tensors of the newest file. NULL for a container that is recognised and not read. */
    omni_status (*read)(om_checkpoint *checkpoint, omni_error **error);
} container;

static const container containers[] = {
    {"*.safetensors", "model.safetensors", "model.safetensors.index.json", om_safetensors_read},
    {"*.bin", "pytorch_model.bin", "pytorch_model.bin.index.json", NULL},
};

omni_status om_checkpoint_add(om_checkpoint *checkpoint, const char *name, om_tensor tensor,
                              omni_error **error)
{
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

static omni_status add_file(om_checkpoint *checkpoint, const container *kind, const char *folder,
                            const char *name, omni_error **error)
{
    if (!om_reserve(&checkpoint->files, &checkpoint->file_capacity, checkpoint->file_count + 1,
                    sizeof(om_file)))
        return om_no_memory(error);
    char *path = om_format("%s/%s", folder, name);
    if (!path)
        return om_no_memory(error);
    omni_status status = om_file_open(path, &checkpoint->files[checkpoint->file_count], error);
    om_free(path);
    OM_TRY(status);
    checkpoint->file_count++;
    return kind->read(checkpoint, error);
}

/* Adds a shard, less the tensors that `map` places in another. */
static omni_status add_shard(om_checkpoint *checkpoint, const container *kind, const char *folder,
                             const char *shard, const json_object *map, omni_error **error)
{
    for (size_t i = 0; i < checkpoint->file_count; i++)
        if (strcmp(basename(checkpoint->files[i].path), shard) == 0)
            return OMNI_OK;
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

static omni_status add_shards(om_checkpoint *checkpoint, const container *kind, const char *folder,
                              const json_object *map, omni_error **error)
{
    if (!json_object_is_type(map, json_type_object) || !json_object_object_length(map))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s/%s: no weight_map", folder, kind->index);
    json_object_iter entry;
    json_object_object_foreachC (map, entry) {
        const char *shard = om_json_text(map, entry.key);
        if (!shard || strchr(shard, '/') || !shard[strspn(shard, ".")])
            return om_fail(error, OMNI_ERROR_FORMAT,
                           "%s/%s: the shard of %.200s is not the name of a file in this folder",
                           folder, kind->index, entry.key);
        OM_TRY(add_shard(checkpoint, kind, folder, shard, map, error));
    }
    return OMNI_OK;
}

/* `name` is a file of this container, or its index. */
static omni_status add_files(om_checkpoint *checkpoint, const container *kind, const char *folder,
                             const char *name, omni_error **error)
{
    if (!kind || !kind->read)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                       "%s/%s: weights are read from safetensors files only", folder, name);
    if (strcmp(name, kind->index) != 0 && fnmatch("*-[0-9]*-of-[0-9]*", name, 0) != 0)
        return add_file(checkpoint, kind, folder, name, error);
    json_object *index;
    OM_TRY(om_json_read(folder, kind->index, true, &index, error));
    omni_status status =
        add_shards(checkpoint, kind, folder, om_json_get(index, "weight_map"), error);
    json_object_put(index);
    return status;
}

static omni_status add_named(om_checkpoint *checkpoint, const char *folder, const char *name,
                             omni_error **error)
{
    const container *kind = NULL;
    for (size_t i = 0; i < OM_COUNT(containers); i++)
        if (fnmatch(containers[i].pattern, name, 0) == 0 || strcmp(containers[i].index, name) == 0)
            kind = &containers[i];
    return add_files(checkpoint, kind, folder, name, error);
}

static omni_status add_folder(om_checkpoint *checkpoint, const char *folder, omni_error **error)
{
    for (size_t i = 0; i < 2 * OM_COUNT(containers); i++) {
        const container *kind = &containers[i / 2];
        const char *name = i % 2 ? kind->index : kind->single;
        char *path = om_format("%s/%s", folder, name);
        if (!path)
            return om_no_memory(error);
        bool exists = om_path_exists(path);
        om_free(path);
        if (exists)
            return add_files(checkpoint, kind, folder, name, error);
    }
    return om_fail(error, OMNI_ERROR_IO, "%s: no weights: neither %s nor %s", folder,
                   containers[0].single, containers[0].index);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const om_tensor *)a)->name, ((const om_tensor *)b)->name);
}

omni_status om_checkpoint_open(const char *folder, const char *name, om_checkpoint *checkpoint,
                               omni_error **error)
{
    OM_TRY(name ? add_named(checkpoint, folder, name, error) : add_folder(checkpoint, folder, error));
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
    *checkpoint = (om_checkpoint){0};
}

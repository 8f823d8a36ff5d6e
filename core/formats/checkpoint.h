/* Named tensors in open files, whatever container they came from. */
#ifndef OM_FORMATS_CHECKPOINT_H
#define OM_FORMATS_CHECKPOINT_H

#include "base/file.h"
#include "base/json.h"
#include "quant/blocks.h"

enum { OM_MAX_RANK = 4 };

/* The bytes of `count` elements, which are whole blocks. */
static inline uint64_t om_element_bytes(const om_element_type *type, uint64_t count)
{
    return (type->blocks ? count / type->blocks->elements : count) * type->bytes;
}

/* The format of a weight that keeps this type's values as they are. */
static inline omni_format om_element_format(const om_element_type *type)
{
    return type->blocks ? type->blocks->format : (omni_format){.type = type->weight_type};
}

/* Its elements are known to lie within its file. */
typedef struct om_tensor {
    char *name;
    const om_element_type *type;
    size_t rank; /* past OM_MAX_RANK, only the last dimensions are kept */
    uint64_t shape[OM_MAX_RANK], strides[OM_MAX_RANK]; /* in elements */
    size_t file;
    uint64_t offset, bytes;
    /* If not 0, each run of this many rows (or of a vector's elements) has its two halves
     * interleaved in the file. */
    uint32_t interleaved;
} om_tensor;

/* Empty when zeroed. */
typedef struct om_checkpoint {
    om_file *files;
    size_t file_count, file_capacity;
    om_tensor *tensors; /* sorted by name once it is open */
    size_t count, capacity;
    /* For a container that describes its own model: what config.json would hold. Its tensors have the
     * names that go with that config, and its norms' weights need no 1 added. */
    json_object *config;
} om_checkpoint;

/* For the file or folder at `path`: the path of the GGUF file that holds its model's metadata, for
 * om_free, or NULL if it has no weights in GGUF. */
omni_status om_checkpoint_gguf(const char *path, char **gguf, omni_error **error);

/* Reads the headers of the weights in `folder`: those that the file `name` is part of, or the
 * folder's own if that is NULL. Close the checkpoint even after a failure. */
omni_status om_checkpoint_open(const char *folder, const char *name, om_checkpoint *checkpoint,
                               omni_error **error);
/* The tensor, or NULL. */
const om_tensor *om_checkpoint_find(const om_checkpoint *checkpoint, const char *name);
void om_checkpoint_close(om_checkpoint *checkpoint);

/* For containers: opens one more file, and frees `path`. NULL stands for a failed allocation. */
omni_status om_checkpoint_add_file(om_checkpoint *checkpoint, char *path, omni_error **error);
/* For containers: appends a tensor of the newest file, under a copy of `name`. */
omni_status om_checkpoint_add(om_checkpoint *checkpoint, const char *name, om_tensor tensor,
                              omni_error **error);

#endif

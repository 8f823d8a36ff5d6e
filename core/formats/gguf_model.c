#include "formats/gguf_model.h"

#include "formats/gguf_parts.h"

#include <inttypes.h>
#include <stdio.h>

enum { NAME_SIZE = 128, MAX_DIGITS = 5 };

static omni_status find_architecture(const om_gguf *gguf, const om_gguf_architecture **found,
                                     omni_error **error)
{
    const char *name = NULL, *type = "model";
    OM_TRY(om_gguf_string(gguf, "general.architecture", &name, error));
    OM_TRY(om_gguf_string(gguf, "general.type", &type, error));
    if (strcmp(type, "model") != 0)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "its general.type is \"%.80s\", not a model",
                       type);
    if (!name)
        return om_fail(error, OMNI_ERROR_FORMAT, "no general.architecture");
    char known[256] = "";
    for (*found = om_gguf_architectures; (*found)->name; ++*found) {
        if (strcmp((*found)->name, name) == 0)
            return OMNI_OK;
        size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", (*found)->name);
    }
    return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                   "the architecture \"%.80s\" is not supported; known: %s", name, known);
}

/* If `name` fits the row, writes its counterpart with the same numbers and suffix. */
static bool rename_by(const om_gguf_name *row, const char *name, char *renamed)
{
    const char *to = row->to;
    for (const char *from = row->from; *from; from++) {
        size_t length = *from == '#' ? strspn(name, "0123456789") : *from == *name;
        if (!length || length > MAX_DIGITS)
            return false;
        if (*from == '#') {
            size_t before = strcspn(to, "#");
            renamed = mempcpy(mempcpy(renamed, to, before), name, length);
            to += before + 1;
        }
        name += length;
    }
    if (strcmp(name, ".weight") != 0 && strcmp(name, ".bias") != 0)
        return false;
    stpcpy(stpcpy(renamed, to), name);
    return true;
}

static omni_status rename_tensor(const om_gguf_architecture *architecture, const char *name,
                                 char *renamed, omni_error **error)
{
    for (size_t i = 0; i < OM_COUNT(architecture->tensors); i++)
        for (const om_gguf_name *row = architecture->tensors[i]; row && row->from; row++)
            if (rename_by(row, name, renamed))
                return OMNI_OK;
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "not supported in the architecture %s",
                   architecture->name);
}

static omni_status measure(const om_gguf_tensor *stated, bool transposed, om_tensor *tensor,
                           omni_error **error)
{
    const om_element_type *type = tensor->type = om_gguf_type(stated->type);
    if (!type)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "the type %u is not known", stated->type);
    if (!type->bytes || (type->blocks && stated->rank < 2))
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "the type %s is not supported%s", type->name,
                       type->bytes ? " for vectors" : "");
    if (type->blocks && stated->sizes[0] % type->blocks->elements)
        return om_fail(error, OMNI_ERROR_FORMAT, "its rows are not whole blocks of %s", type->name);
    uint64_t count = 1;
    tensor->rank = stated->rank;
    for (size_t i = 0; i < stated->rank; i++) {
        size_t place = transposed ? i : stated->rank - 1 - i;
        tensor->shape[place] = stated->sizes[i];
        tensor->strides[place] = count;
        if (__builtin_mul_overflow(count, stated->sizes[i], &count) || count > INT64_MAX / 4)
            return om_fail(error, OMNI_ERROR_FORMAT, "invalid shape");
    }
    tensor->bytes = om_element_bytes(type, count);
    return OMNI_OK;
}

/* Tensors lie after `start` and do not overlap, so a header cannot describe more weights than the
 * file holds. `end` is where the one before ended, counted from there. */
static omni_status add_tensor(om_checkpoint *checkpoint, const om_gguf_architecture *architecture,
                              const om_gguf_tensor *stated, uint64_t start, uint64_t *end,
                              omni_error **error)
{
    char name[NAME_SIZE];
    om_tensor tensor = {.offset = start + stated->offset};
    OM_TRY(rename_tensor(architecture, stated->name, name, error));
    OM_TRY(measure(stated, architecture->transposed && strncmp(stated->name, "blk.", 4) == 0, &tensor,
                   error));
    uint64_t size = checkpoint->files[checkpoint->file_count - 1].size,
             room = size - OM_MIN(start, size);
    if (stated->offset < *end)
        return om_fail(error, OMNI_ERROR_FORMAT, "it overlaps the one before it");
    if (stated->offset > room || tensor.bytes > room - stated->offset)
        return om_fail(error, OMNI_ERROR_FORMAT, "cut off: the file ends at byte %" PRIu64, size);
    *end = stated->offset + tensor.bytes;
    return om_checkpoint_add(checkpoint, name, tensor, error);
}

/* Adds the newest file's tensors. */
static omni_status add_tensors(om_checkpoint *checkpoint, const om_gguf_architecture *architecture,
                               const om_gguf *gguf, omni_error **error)
{
    int64_t alignment = 32, number = 0;
    OM_TRY(om_gguf_integer(gguf, "general.alignment", &alignment, error));
    OM_TRY(om_gguf_integer(gguf, "split.no", &number, error));
    /* The specification asks for the one, and llama.cpp for the other. */
    if (alignment <= 0 || alignment > UINT32_MAX || (alignment % 8 && alignment & (alignment - 1)))
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "general.alignment is not a multiple of 8 or a power of two");
    if (number != (int64_t)checkpoint->file_count - 1)
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "its split.no is %" PRId64 ", but it is named as part %zu of a model", number,
                       checkpoint->file_count);
    uint64_t start = (gguf->header_bytes + alignment - 1) / alignment * alignment, end = 0;
    for (size_t i = 0; i < gguf->tensor_count; i++) {
        omni_status status =
            gguf->tensors[i].offset % alignment
                ? om_fail(error, OMNI_ERROR_FORMAT, "its offset is not a multiple of the alignment")
                : add_tensor(checkpoint, architecture, &gguf->tensors[i], start, &end, error);
        if (status) {
            om_error_prefix(error, "tensor %.200s", gguf->tensors[i].name);
            return status;
        }
    }
    return OMNI_OK;
}

static omni_status in_file(const om_file *file, omni_status status, omni_error **error)
{
    if (status)
        om_error_prefix(error, "%s", file->path);
    return status;
}

static omni_status add_next_part(om_checkpoint *checkpoint, const om_gguf_architecture *architecture,
                                 omni_error **error)
{
    size_t index = checkpoint->file_count;
    OM_TRY(om_checkpoint_add_file(checkpoint, om_gguf_part(checkpoint->files[0].path, index + 1),
                                  error));
    const om_file *file = &checkpoint->files[index];
    om_gguf part;
    omni_status status = om_gguf_read(file, &part, error);
    if (!status)
        status = in_file(file, add_tensors(checkpoint, architecture, &part, error), error);
    om_gguf_free(&part);
    return status;
}

static omni_status add_first_part(om_checkpoint *checkpoint, const om_gguf *gguf,
                                  const om_gguf_architecture **architecture, int64_t *parts,
                                  omni_error **error)
{
    OM_TRY(om_gguf_integer(gguf, "split.count", parts, error));
    if (*parts > 1 && !om_gguf_is_part(checkpoint->files[0].path))
        return om_fail(error, OMNI_ERROR_FORMAT,
                       "one of %" PRId64 " parts, so its name must end like -00001-of-%05" PRId64
                       ".gguf",
                       *parts, *parts);
    OM_TRY(find_architecture(gguf, architecture, error));
    return add_tensors(checkpoint, *architecture, gguf, error);
}

static omni_status finish(om_checkpoint *checkpoint, const om_gguf *gguf,
                          const om_gguf_architecture *architecture, omni_error **error)
{
    int64_t count = (int64_t)checkpoint->count;
    if (checkpoint->file_count > 1)
        OM_TRY(om_gguf_integer(gguf, "split.tensors.count", &count, error));
    if (count != (int64_t)checkpoint->count)
        return om_fail(error, OMNI_ERROR_FORMAT, "its parts hold %zu tensors, not %" PRId64,
                       checkpoint->count, count);
    uint32_t head_size;
    OM_TRY(om_gguf_config(gguf, architecture, checkpoint, &head_size, error));
    for (size_t i = 0; architecture->interleaved && i < checkpoint->count; i++) {
        om_tensor *tensor = &checkpoint->tensors[i];
        if (fnmatch("*.[qk]_proj.*", tensor->name, 0) != 0)
            continue;
        if (head_size % 2 || tensor->shape[0] % head_size)
            return om_fail(error, OMNI_ERROR_FORMAT,
                           "tensor %s is not whole heads of an even size; key_length is %u",
                           tensor->name, head_size);
        tensor->interleaved = head_size;
    }
    return OMNI_OK;
}

static omni_status read_model(om_checkpoint *checkpoint, om_gguf *gguf, omni_error **error)
{
    const om_gguf_architecture *architecture = NULL;
    int64_t parts = 1;
    OM_TRY(om_gguf_read(checkpoint->files, gguf, error));
    OM_TRY(in_file(checkpoint->files, add_first_part(checkpoint, gguf, &architecture, &parts, error),
                   error));
    while ((int64_t)checkpoint->file_count < parts)
        OM_TRY(add_next_part(checkpoint, architecture, error));
    return in_file(checkpoint->files, finish(checkpoint, gguf, architecture, error), error);
}

omni_status om_gguf_model_read(om_checkpoint *checkpoint, omni_error **error)
{
    om_gguf gguf;
    omni_status status = read_model(checkpoint, &gguf, error);
    om_gguf_free(&gguf);
    return status;
}

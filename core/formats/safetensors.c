/* A file is a little-endian 64-bit length, a JSON header of that length, and the tensors' bytes. */
#include "formats/safetensors.h"

#include "base/json.h"
#include "text/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "weights are read as they lie in the file");

enum { MAX_HEADER_BYTES = 100000000 }; /* the format's own limit */
#define METADATA "__metadata__"

/* The last ones take less than a byte each, and are never read. */
static const struct dtype {
    om_element_type type;
    uint64_t bits;
} dtypes[] = {
#define FLOAT(name, bytes)                                       \
    {                                                            \
        {#name, bytes, OMNI_##name, NULL}, UINT64_C(8) * (bytes) \
    }
#define OTHER(name, bits)                         \
    {                                             \
        {name, (bits) / 8, OMNI_NONE, NULL}, bits \
    }
    FLOAT(F32, 4),       FLOAT(F16, 2),           FLOAT(BF16, 2),          OTHER("F64", 64),
    OTHER("C64", 64),    OTHER("I64", 64),        OTHER("U64", 64),        OTHER("I32", 32),
    OTHER("U32", 32),    OTHER("I16", 16),        OTHER("U16", 16),        OTHER("I8", 8),
    OTHER("U8", 8),      OTHER("BOOL", 8),        OTHER("F8_E4M3", 8),     OTHER("F8_E5M2", 8),
    OTHER("F8_E8M0", 8), OTHER("F8_E4M3FNUZ", 8), OTHER("F8_E5M2FNUZ", 8), OTHER("F6_E2M3", 6),
    OTHER("F6_E3M2", 6), OTHER("F4", 4),
};

static bool get_size(const json_object *array, size_t index, uint64_t *size)
{
    const json_object *item = json_object_array_get_idx(array, index);
    *size = (uint64_t)json_object_get_int64(item);
    return json_object_is_type(item, json_type_int) && *size < INT64_MAX;
}

static omni_status read_entry(const json_object *entry, om_tensor *tensor, omni_error **error)
{
    const char *dtype = om_json_text(entry, "dtype");
    const json_object *shape = om_json_get(entry, "shape");
    const json_object *offsets = om_json_get(entry, "data_offsets");
    uint64_t end;
    if (!dtype || !json_object_is_type(shape, json_type_array) || om_json_length(offsets) != 2 ||
        !get_size(offsets, 0, &tensor->offset) || !get_size(offsets, 1, &end))
        return om_fail(error, OMNI_ERROR_FORMAT, "needs a dtype, a shape and two data_offsets");
    const struct dtype *known = dtypes;
    while (strcmp(known->type.name, dtype) != 0)
        if (++known == dtypes + OM_COUNT(dtypes))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "unknown dtype %.40s", dtype);

    tensor->type = &known->type;
    tensor->rank = om_json_length(shape);
    uint64_t bits = known->bits;
    size_t dropped = tensor->rank - OM_MIN(tensor->rank, OM_MAX_RANK);
    for (size_t i = tensor->rank; i-- > 0;) {
        uint64_t size, stride = bits / known->bits;
        if (!get_size(shape, i, &size) || __builtin_mul_overflow(bits, size, &bits))
            return om_fail(error, OMNI_ERROR_FORMAT, "invalid shape");
        if (i >= dropped) {
            tensor->shape[i - dropped] = size;
            tensor->strides[i - dropped] = stride;
        }
    }
    tensor->bytes = bits / 8;
    if (bits % 8 || end < tensor->offset || end - tensor->offset != tensor->bytes)
        return om_fail(error, OMNI_ERROR_FORMAT, "its data_offsets do not match its shape and dtype");
    return OMNI_OK;
}

static int by_offset(const void *left, const void *right)
{
    const om_tensor *a = left, *b = right;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

/* Tensors tile the rest of the file, so a header cannot describe more weights than the file holds. */
static omni_status check_layout(om_tensor *tensors, size_t count, uint64_t at, uint64_t size,
                                omni_error **error)
{
    qsort(tensors, count, sizeof *tensors, by_offset);
    for (const om_tensor *tensor = tensors; tensor < tensors + count; at += tensor++->bytes) {
        if (tensor->offset != at)
            return om_fail(error, OMNI_ERROR_FORMAT,
                           "tensor %.200s overlaps another or follows a gap", tensor->name);
        if (tensor->bytes > size - at)
            return om_fail(error, OMNI_ERROR_FORMAT,
                           "cut off: it ends at byte %" PRIu64 ", within tensor %.200s", size,
                           tensor->name);
    }
    if (at != size)
        return om_fail(error, OMNI_ERROR_FORMAT, "%" PRIu64 " bytes follow the last tensor",
                       size - at);
    return OMNI_OK;
}

static bool is_metadata(const json_object *json)
{
    if (!json_object_is_type(json, json_type_object))
        return !json;
    json_object_iter entry;
    json_object_object_foreachC (json, entry)
        if (!json_object_is_type(entry.val, json_type_string))
            return false;
    return true;
}

static omni_status read_entries(om_checkpoint *checkpoint, const json_object *header, uint64_t start,
                                uint64_t size, omni_error **error)
{
    if (!json_object_is_type(header, json_type_object))
        return om_fail(error, OMNI_ERROR_FORMAT, "its header is not a JSON object");
    if (!is_metadata(om_json_get(header, METADATA)))
        return om_fail(error, OMNI_ERROR_FORMAT, "its " METADATA " is not an object of strings");
    size_t first = checkpoint->count;
    json_object_iter entry;
    json_object_object_foreachC (header, entry) {
        if (strcmp(entry.key, METADATA) == 0)
            continue;
        om_tensor tensor = {0};
        omni_status status = read_entry(entry.val, &tensor, error);
        if (status) {
            om_error_prefix(error, "tensor %.200s", entry.key);
            return status;
        }
        tensor.offset += start;
        OM_TRY(om_checkpoint_add(checkpoint, entry.key, tensor, error));
    }
    size_t count = checkpoint->count - first;
    return check_layout(count ? checkpoint->tensors + first : &(om_tensor){0}, count, start, size,
                        error);
}

omni_status om_safetensors_read(om_checkpoint *checkpoint, omni_error **error)
{
    const om_file *file = &checkpoint->files[checkpoint->file_count - 1];
    uint64_t length;
    OM_TRY(om_file_read(file, 0, &length, sizeof length, error));
    if (length > MAX_HEADER_BYTES && length <= file->size - sizeof length)
        return om_fail(error, OMNI_ERROR_LIMIT, "%s: its header is past the limit of %d bytes",
                       file->path, MAX_HEADER_BYTES);
    if (length < 2 || length > MAX_HEADER_BYTES)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: not a safetensors file", file->path);
    if (sizeof length + length > file->size)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s: cut off within its header", file->path);
    char *text = om_alloc(length, 1);
    if (!text)
        return om_no_memory(error);
    json_object *header = NULL;
    omni_status status = om_file_read(file, sizeof length, text, length, error);
    if (!status) {
        status = om_utf8_valid(text, length) < length
                     ? om_fail(error, OMNI_ERROR_FORMAT, "its header is not valid UTF-8")
                     : om_json_parse_strict(text, length, &header, error);
        if (!status)
            status = read_entries(checkpoint, header, sizeof length + length, file->size, error);
        if (status)
            om_error_prefix(error, "%s", file->path);
    }
    json_object_put(header);
    om_free(text);
    return status;
}

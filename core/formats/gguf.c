/* A header is "GGUF", a version, two counts, the metadata entries and the tensors' records, all
 * little-endian. It does not state its length, so one pass reads and bounds it, and a second indexes
 * it once it has stopped moving. */
#include "formats/gguf.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    MAX_HEADER_BYTES = 256 << 20,
    MAX_VALUES = 1 << 16,
    MAX_TENSORS = 1 << 18,
    MAX_NESTING = 16,
    MAX_KEY_BYTES = 65535, /* these two are the format's own */
    MAX_NAME_BYTES = 64,
    READ_AHEAD = 256 << 10
};
enum { U8, I8, U16, I16, U32, I32, F32, BOOL, STRING, ARRAY, U64, I64, F64, TYPES };

const om_gguf_turn_end om_gguf_turn_ends[] = {
    {"<|eot_id|>", true},
    {"<|eom_id|>", true},
    {"<|im_end|>", true},
    {"<|end|>", true},
    {"<end_of_turn>", true},
    {"<|endoftext|>", true},
    {"<|end_of_text|>", true},
    {"<eos>", true},
    {"<｜end▁of▁sentence｜>", true},
    {"</s>", false}, /* to Gemma it is a tag of HTML */
    {0},
};

static const uint8_t sizes[TYPES] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

typedef struct {
    const om_file *file;
    om_gguf *gguf;
    size_t at, loaded, capacity;
    bool indexing;
    omni_error **error;
} parser;

#define MALFORMED(self, format, ...) \
    om_fail((self)->error, OMNI_ERROR_FORMAT, "%s: " format, (self)->file->path, __VA_ARGS__)

static omni_status load(parser *self, uint64_t bytes)
{
    const om_file *file = self->file;
    if (bytes > file->size - self->at)
        return MALFORMED(self, "cut off: it ends at byte %" PRIu64 ", within its header", file->size);
    if (bytes > MAX_HEADER_BYTES - self->at)
        return om_fail(self->error, OMNI_ERROR_LIMIT, "%s: its header is past the limit of %d MiB",
                       file->path, MAX_HEADER_BYTES >> 20);
    size_t end = OM_MIN(self->at + bytes + READ_AHEAD, OM_MIN(file->size, MAX_HEADER_BYTES));
    if (!om_reserve(&self->gguf->header, &self->capacity, end, 1))
        return om_no_memory(self->error);
    OM_TRY(om_file_read(file, self->loaded, self->gguf->header + self->loaded, end - self->loaded,
                        self->error));
    self->loaded = end;
    return OMNI_OK;
}

static inline omni_status skip(parser *self, uint64_t bytes)
{
    if (bytes > self->loaded - self->at)
        OM_TRY(load(self, bytes));
    self->at += bytes;
    return OMNI_OK;
}

static inline omni_status take(parser *self, void *out, size_t bytes)
{
    OM_TRY(skip(self, bytes));
    memcpy(out, self->gguf->header + self->at - bytes, bytes);
    return OMNI_OK;
}

/* Indexing moves the text back over its length, which makes room for a NUL. */
static omni_status take_string(parser *self, const char **text, size_t *length)
{
    uint64_t stated;
    OM_TRY(take(self, &stated, sizeof stated));
    OM_TRY(skip(self, stated));
    if (self->indexing) {
        char *start = self->gguf->header + self->at - stated - sizeof stated;
        memmove(start, start + sizeof stated, stated);
        start[stated] = 0;
        *text = start;
    }
    *length = stated;
    return OMNI_OK;
}

static omni_status take_name(parser *self, size_t most, const char **name)
{
    size_t length;
    OM_TRY(take_string(self, name, &length));
    if (!length || length > most || (self->indexing && strlen(*name) < length))
        return MALFORMED(self, "the name before byte %zu is empty, holds NUL or has over %zu bytes",
                         self->at, most);
    return OMNI_OK;
}

static omni_status skip_elements(parser *self, uint32_t type, uint64_t count, int depth)
{
    if (type >= TYPES)
        return MALFORMED(self, "invalid value type %u before byte %zu", type, self->at);
    if (depth > MAX_NESTING)
        return om_fail(self->error, OMNI_ERROR_LIMIT, "%s: arrays nest past the limit of %d levels",
                       self->file->path, MAX_NESTING);
    if (sizes[type])
        return skip(self, OM_MIN(count, UINT64_MAX / 8) * sizes[type]);
    for (uint64_t i = 0, length; i < count; i++) {
        uint32_t inner = U8;
        if (type == ARRAY)
            OM_TRY(take(self, &inner, sizeof inner));
        OM_TRY(take(self, &length, sizeof length));
        OM_TRY(type == ARRAY ? skip_elements(self, inner, length, depth + 1) : skip(self, length));
    }
    return OMNI_OK;
}

static omni_status take_value(parser *self, om_gguf_value *value)
{
    uint64_t count = 1;
    OM_TRY(take_name(self, MAX_KEY_BYTES, &value->key));
    OM_TRY(take(self, &value->type, sizeof value->type));
    value->is_array = value->type == ARRAY;
    if (value->is_array) {
        OM_TRY(take(self, &value->type, sizeof value->type));
        OM_TRY(take(self, &count, sizeof count));
    }
    value->count = count;
    if (value->type == STRING && !value->is_array)
        return take_string(self, &value->data, &value->length);
    value->data = self->gguf->header + self->at;
    return skip_elements(self, value->type, count, 1);
}

static omni_status take_tensor(parser *self, om_gguf_tensor *tensor)
{
    OM_TRY(take_name(self, MAX_NAME_BYTES, &tensor->name));
    OM_TRY(take(self, &tensor->rank, sizeof tensor->rank));
    if (tensor->rank > OM_GGUF_MAX_RANK)
        return MALFORMED(self, "a tensor of %u dimensions before byte %zu", tensor->rank, self->at);
    OM_TRY(take(self, tensor->sizes, tensor->rank * sizeof *tensor->sizes));
    OM_TRY(take(self, &tensor->type, sizeof tensor->type));
    return take(self, &tensor->offset, sizeof tensor->offset);
}

static omni_status take_counts(parser *self)
{
    bool is_gguf;
    OM_TRY(om_gguf_recognise(self->file, &is_gguf, self->error));
    if (!is_gguf)
        return MALFORMED(self, "%s", "not a GGUF file");
    uint32_t start[2];
    OM_TRY(take(self, start, sizeof start));
    if (start[1] != 2 && start[1] != 3)
        return om_fail(self->error, OMNI_ERROR_UNSUPPORTED, "%s: %sGGUF version %u is not supported",
                       self->file->path, start[1] & 0xffff ? "" : "big-endian ",
                       start[1] & 0xffff ? start[1] : __builtin_bswap32(start[1]));
    uint64_t counts[2];
    OM_TRY(take(self, counts, sizeof counts));
    if (counts[0] > MAX_TENSORS || counts[1] > MAX_VALUES)
        return om_fail(self->error, OMNI_ERROR_LIMIT,
                       "%s: past the limit of %d tensors or of %d metadata keys", self->file->path,
                       MAX_TENSORS, MAX_VALUES);
    self->gguf->tensor_count = counts[0];
    self->gguf->value_count = counts[1];
    return OMNI_OK;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const om_gguf_value *)a)->key, ((const om_gguf_value *)b)->key);
}

static int by_offset(const void *left, const void *right)
{
    const om_gguf_tensor *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

omni_status om_gguf_recognise(const om_file *file, bool *is_gguf, omni_error **error)
{
    char magic[4] = {0};
    OM_TRY(om_file_read(file, 0, magic, OM_MIN(sizeof magic, file->size), error));
    *is_gguf = memcmp(magic, "GGUF", sizeof magic) == 0;
    return OMNI_OK;
}

omni_status om_gguf_read(const om_file *file, om_gguf *gguf, omni_error **error)
{
    *gguf = (om_gguf){0};
    parser self = {file, gguf, .error = error};
    OM_TRY(take_counts(&self));
    gguf->values = om_alloc(gguf->value_count, sizeof *gguf->values);
    gguf->tensors = om_alloc(gguf->tensor_count, sizeof *gguf->tensors);
    if (!gguf->values || !gguf->tensors)
        return om_no_memory(error);
    for (size_t pass = 0, start = self.at; pass < 2; pass++) {
        self.at = start;
        self.indexing = pass == 1;
        for (size_t i = 0; i < gguf->value_count; i++)
            OM_TRY(take_value(&self, &gguf->values[i]));
        for (size_t i = 0; i < gguf->tensor_count; i++)
            OM_TRY(take_tensor(&self, &gguf->tensors[i]));
    }
    gguf->header_bytes = self.at;
    qsort(gguf->tensors, gguf->tensor_count, sizeof *gguf->tensors, by_offset);
    qsort(gguf->values, gguf->value_count, sizeof *gguf->values, by_key);
    for (size_t i = 1; i < gguf->value_count; i++)
        if (by_key(&gguf->values[i - 1], &gguf->values[i]) == 0)
            return MALFORMED(&self, "the key %.200s is there twice", gguf->values[i].key);
    return OMNI_OK;
}

omni_status om_gguf_open(const char *path, om_gguf *gguf, omni_error **error)
{
    *gguf = (om_gguf){0};
    om_file file;
    OM_TRY(om_file_open(path, &file, error));
    omni_status status = om_gguf_read(&file, gguf, error);
    om_file_close(&file);
    return status;
}

void om_gguf_free(om_gguf *gguf)
{
    om_free(gguf->header);
    om_free(gguf->values);
    om_free(gguf->tensors);
    *gguf = (om_gguf){0};
}

const om_gguf_value *om_gguf_find(const om_gguf *gguf, const char *key)
{
    om_gguf_value wanted = {.key = key};
    return bsearch(&wanted, gguf->values, gguf->value_count, sizeof wanted, by_key);
}

bool om_gguf_is(const om_gguf_value *value, om_gguf_kind kind)
{
    if (kind == OM_GGUF_STRING)
        return value->type == STRING;
    return sizes[value->type] &&
           (kind == OM_GGUF_NUMBER || (value->type != F32 && value->type != F64));
}

omni_status om_gguf_get(const om_gguf *gguf, const char *key, om_gguf_kind kind, bool is_array,
                        const om_gguf_value **result, omni_error **error)
{
    static const char *const names[] = {"integer", "number", "string"};
    const om_gguf_value *value = om_gguf_find(gguf, key);
    if (value && (value->is_array != is_array || !om_gguf_is(value, kind)))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s is not %s %s%s", key,
                       is_array ? "an array of" : "one", names[kind], is_array ? "s" : "");
    *result = value;
    return OMNI_OK;
}

omni_status om_gguf_integer(const om_gguf *gguf, const char *key, int64_t *result, omni_error **error)
{
    const om_gguf_value *value;
    OM_TRY(om_gguf_get(gguf, key, OM_GGUF_INTEGER, false, &value, error));
    if (value)
        *result = om_gguf_integer_at(value, 0);
    return OMNI_OK;
}

omni_status om_gguf_string(const om_gguf *gguf, const char *key, const char **text,
                           omni_error **error)
{
    const om_gguf_value *value;
    OM_TRY(om_gguf_get(gguf, key, OM_GGUF_STRING, false, &value, error));
    if (value)
        *text = value->data;
    return OMNI_OK;
}

int64_t om_gguf_integer_at(const om_gguf_value *value, size_t index)
{
    uint64_t bits = 0;
    size_t size = sizes[value->type], unused = 64 - 8 * size;
    memcpy(&bits, value->data + index * size, size);
    if (value->type == I8 || value->type == I16 || value->type == I32 || value->type == I64)
        return (int64_t)(bits << unused) >> unused;
    return (int64_t)OM_MIN(bits, INT64_MAX);
}

double om_gguf_number_at(const om_gguf_value *value, size_t index)
{
    union {
        float narrow;
        double wide;
    } number;
    if (om_gguf_is(value, OM_GGUF_INTEGER))
        return (double)om_gguf_integer_at(value, index);
    memcpy(&number, value->data + index * sizes[value->type], sizes[value->type]);
    return value->type == F32 ? number.narrow : number.wide;
}

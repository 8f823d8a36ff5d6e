/* torch.save pickles an object, in which a tensor is a call that views a storage. The storages lie
 * outside the pickle. In a zip archive they are the records data/KEY, beside data.pkl. The format
 * before PyTorch 1.6 is five pickles (a magic number, a version, facts about the system, the object
 * and a list of keys), and then for each key a 64-bit count of elements and their bytes. */
#include "formats/torch.h"

#include "formats/pickle.h"
#include "formats/torch_zip.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32, MAX_NAME = 1024, MAX_VISITS = 1 << 23, MAX_RANK = 64 };
/* Tensors may share a storage, as tied ones do, and each takes memory of its own once it is loaded.
 */
enum { MAX_SHARING = 16 };

static const struct {
    const char *storage;
    om_element_type type;
} types[] = {
    {"FloatStorage", {"F32", 4, OMNI_F32, NULL}},
    {"HalfStorage", {"F16", 2, OMNI_F16, NULL}},
    {"BFloat16Storage", {"BF16", 2, OMNI_BF16, NULL}},
    {"DoubleStorage", {"F64", 8, OMNI_NONE, NULL}},
    {"LongStorage", {"I64", 8, OMNI_NONE, NULL}},
    {"IntStorage", {"I32", 4, OMNI_NONE, NULL}},
    {"ShortStorage", {"I16", 2, OMNI_NONE, NULL}},
    {"CharStorage", {"I8", 1, OMNI_NONE, NULL}},
    {"ByteStorage", {"U8", 1, OMNI_NONE, NULL}},
    {"BoolStorage", {"BOOL", 1, OMNI_NONE, NULL}},
    {"ComplexFloatStorage", {"C64", 8, OMNI_NONE, NULL}},
    {"ComplexDoubleStorage", {"C128", 16, OMNI_NONE, NULL}},
    {"UntypedStorage", {"F8 or another new type", 1, OMNI_NONE, NULL}},
};
/* For a tensor whose values are not simply the elements that it views. */
static const om_element_type lazy_view = {"an expanded or negated view", 1, OMNI_NONE, NULL};

/* Where training scripts keep the state dict. */
static const char *const state_keys[] = {"model", "state_dict", "model_state_dict", "module"};

typedef struct {
    const char *key;
    const om_element_type *type; /* or NULL */
    om_extent extent;            /* only in the old format */
} storage;

typedef struct {
    om_checkpoint *checkpoint;
    const om_file *file;
    omni_error **error;
    om_pickle pickle;
    om_torch_zip *zip; /* NULL in the old format, */
    storage *storages; /* which has these, sorted by key */
    size_t storage_count, storage_capacity;
    size_t first_tensor, visits;
    uint64_t bytes; /* of the tensors so far */
    uint32_t parents[MAX_DEPTH];
    char name[MAX_NAME];
} reader;

static const om_pickle_value *value_of(const reader *self, uint32_t value)
{
    return &self->pickle.values[value];
}

static uint32_t item(const reader *self, uint32_t list, size_t index)
{
    return om_pickle_item(&self->pickle, list, index);
}

static bool get_size(const reader *self, uint32_t list, size_t index, uint64_t *size)
{
    const om_pickle_value *value = value_of(self, item(self, list, index));
    *size = (uint64_t)value->integer;
    return value->kind == OM_PICKLE_INTEGER && value->integer >= 0;
}

/* Its id is ("storage", class, key, device, elements). */
static storage storage_of(const reader *self, uint32_t stored)
{
    uint32_t id = value_of(self, stored)->arguments;
    storage found = {.key = om_pickle_text(&self->pickle, item(self, id, 2), OM_PICKLE_TEXT)};
    const char *dot = strrchr(om_pickle_text(&self->pickle, item(self, id, 1), OM_PICKLE_NAME), '.');
    for (size_t i = 0; dot && i < OM_COUNT(types); i++)
        if (strcmp(dot + 1, types[i].storage) == 0)
            found.type = &types[i].type;
    return found;
}

static int by_key(const void *a, const void *b)
{
    return strcmp(((const storage *)a)->key, ((const storage *)b)->key);
}

static storage *find_storage(const reader *self, const char *key)
{
    storage wanted = {.key = key};
    return self->storages
               ? bsearch(&wanted, self->storages, self->storage_count, sizeof wanted, by_key)
               : NULL;
}

/* The arguments of the call that makes this tensor or parameter, or 0 if the value is neither:
 * (storage, offset, shape, strides, requires_grad, hooks, and flags or a dtype). */
static uint32_t tensor_arguments(const reader *self, uint32_t value)
{
    om_pickle_value call = *value_of(self, value);
    for (int wrappers = 0; wrappers < 3 && call.kind == OM_PICKLE_CALL; wrappers++) {
        const char *name = om_pickle_text(&self->pickle, call.callee, OM_PICKLE_NAME);
        if (strstr(name, "torch._utils._rebuild_tensor") == name)
            return call.arguments;
        if (strstr(name, "torch._utils._rebuild_parameter") == name) {
            call = *value_of(self, item(self, call.arguments, 0));
        } else if (strcmp(name, "torch._tensor._rebuild_from_type_v2") == 0) {
            call.callee = item(self, call.arguments, 0);
            call.arguments = item(self, call.arguments, 2);
        } else {
            break;
        }
    }
    return 0;
}

/* Also gives how many elements the tensor has, and how many lie from its first to its last. */
static bool read_shape(const reader *self, uint32_t arguments, om_tensor *tensor, uint64_t *count,
                       uint64_t *span)
{
    uint32_t shape = item(self, arguments, 2), strides = item(self, arguments, 3);
    tensor->rank = value_of(self, shape)->count;
    if (value_of(self, shape)->kind != OM_PICKLE_LIST || tensor->rank > MAX_RANK)
        return false;
    size_t dropped = tensor->rank - OM_MIN(tensor->rank, OM_MAX_RANK);
    *count = *span = 1;
    for (size_t i = tensor->rank; i-- > 0;) {
        uint64_t size, stride, reach;
        if (!get_size(self, shape, i, &size) || !get_size(self, strides, i, &stride))
            return false;
        if (size < 2) /* its stride is arbitrary */
            stride = *count;
        if (__builtin_mul_overflow(*count, size, count) ||
            __builtin_mul_overflow(size - (size > 0), stride, &reach) ||
            __builtin_add_overflow(*span, reach, span))
            return false;
        if (i >= dropped) {
            tensor->shape[i - dropped] = size;
            tensor->strides[i - dropped] = stride;
        }
    }
    return true;
}

static omni_status add_tensor(reader *self, uint32_t arguments)
{
    omni_error **error = self->error;
    storage data = storage_of(self, item(self, arguments, 0));
    om_tensor tensor = {.type = data.type};
    uint64_t first, count, span;
    if (!data.type)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "tensor %.200s has an unknown kind of storage",
                       self->name);
    if (!get_size(self, arguments, 1, &first) || !read_shape(self, arguments, &tensor, &count, &span))
        return om_fail(error, OMNI_ERROR_FORMAT, "tensor %.200s has an invalid shape", self->name);

    const storage *listed = find_storage(self, data.key);
    if (listed)
        data.extent = listed->extent;
    else if (self->zip)
        OM_TRY(om_torch_zip_find(self->zip, "data/", data.key, &data.extent, error));
    uint64_t held = data.extent.bytes / data.type->bytes;
    if (count && (first > held || span > held - first))
        return om_fail(error, OMNI_ERROR_FORMAT, "tensor %.200s reaches past its storage",
                       self->name);
    if (count > span || value_of(self, item(self, arguments, 6))->count)
        tensor.type = &lazy_view;
    tensor.offset = count ? data.extent.offset + first * data.type->bytes : 0;
    tensor.bytes = OM_MIN(count, span) * data.type->bytes;
    self->bytes += tensor.bytes;
    if (self->bytes / MAX_SHARING > self->file->size)
        return om_fail(error, OMNI_ERROR_LIMIT,
                       "its tensors share storages past the limit of %d times the file's size",
                       MAX_SHARING);
    return om_checkpoint_add(self->checkpoint, self->name, tensor, error);
}

/* Steps through the entries of a dict, from `*link` = its `first`. Keys other than text give "". */
static bool next_entry(const reader *self, uint32_t *link, const char **key, uint32_t *value)
{
    if (!*link)
        return false;
    om_pickle_link first = self->pickle.links[*link], second = self->pickle.links[first.next];
    *key = om_pickle_text(&self->pickle, first.value, OM_PICKLE_TEXT);
    *value = second.value;
    *link = second.next;
    return true;
}

static uint32_t first_entry(const reader *self, uint32_t dict)
{
    return value_of(self, dict)->kind == OM_PICKLE_LIST ? 0 : value_of(self, dict)->first;
}

/* `length` bytes of the name are those of the dicts around this one. */
static omni_status add_dict(reader *self, uint32_t dict, size_t depth, size_t length)
{
    for (size_t i = 0; i < depth; i++)
        if (self->parents[i] == dict)
            return OMNI_OK;
    self->parents[depth] = dict;
    const char *key;
    for (uint32_t link = first_entry(self, dict), value; next_entry(self, &link, &key, &value);) {
        if (++self->visits > MAX_VISITS)
            return om_fail(self->error, OMNI_ERROR_LIMIT, "past the limit of %d entries in dicts",
                           MAX_VISITS);
        size_t end = length + strlen(key);
        if (end == length || end >= MAX_NAME)
            continue;
        memcpy(self->name + length, key, end - length + 1);
        uint32_t arguments = tensor_arguments(self, value);
        if (arguments) {
            OM_TRY(add_tensor(self, arguments));
        } else if (depth + 1 < MAX_DEPTH) {
            self->name[end] = '.';
            OM_TRY(add_dict(self, value, depth + 1, end + 1));
        }
    }
    return OMNI_OK;
}

static uint32_t member(const reader *self, uint32_t dict, const char *name)
{
    const char *key;
    for (uint32_t link = first_entry(self, dict), value; next_entry(self, &link, &key, &value);)
        if (strcmp(key, name) == 0)
            return value;
    return 0;
}

static uint32_t state_dict(const reader *self, uint32_t root)
{
    for (size_t i = 0; i < OM_COUNT(state_keys); i++) {
        uint32_t dict = member(self, root, state_keys[i]);
        const char *key;
        for (uint32_t link = first_entry(self, dict), value; next_entry(self, &link, &key, &value);)
            if (strchr(key, '.') && tensor_arguments(self, value))
                return dict;
    }
    return root;
}

static omni_status open_zip(reader *self, uint32_t *root)
{
    omni_error **error = self->error;
    om_extent record;
    char order = 'l';
    OM_TRY(om_torch_zip_open(self->file, &self->zip, error));
    OM_TRY(om_torch_zip_find(self->zip, "", "byteorder", &record, error));
    OM_TRY(om_file_read(self->file, record.offset, &order, record.bytes > 0, error));
    if (order != 'l')
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "saved on a big-endian machine");
    OM_TRY(om_torch_zip_find(self->zip, "", "data.pkl", &record, error));
    return om_pickle_read(&self->pickle, self->file, &record.offset, record.offset + record.bytes,
                          root, error);
}

static omni_status list_storages(reader *self)
{
    for (uint32_t i = 0; i < self->pickle.value_count; i++) {
        if (value_of(self, i)->kind != OM_PICKLE_STORED)
            continue;
        if (!om_reserve(&self->storages, &self->storage_capacity, self->storage_count + 1,
                        sizeof(storage)))
            return om_no_memory(self->error);
        if (value_of(self, item(self, value_of(self, i)->arguments, 5))->count)
            return om_fail(self->error, OMNI_ERROR_UNSUPPORTED,
                           "it has views of storages, from before PyTorch 0.4");
        self->storages[self->storage_count++] = storage_of(self, i);
    }
    if (self->storages)
        qsort(self->storages, self->storage_count, sizeof(storage), by_key);
    return OMNI_OK;
}

static omni_status place_storages(reader *self, uint32_t keys, uint64_t at)
{
    const om_pickle *pickle = &self->pickle;
    for (uint32_t link = value_of(self, keys)->first; link; link = pickle->links[link].next) {
        const char *key = om_pickle_text(pickle, pickle->links[link].value, OM_PICKLE_TEXT);
        storage *data = find_storage(self, key);
        if (!data || !data->type)
            return om_fail(self->error, OMNI_ERROR_FORMAT, "storage %.200s has no known type", key);
        uint64_t count;
        OM_TRY(om_file_read(self->file, at, &count, sizeof count, self->error));
        at += sizeof count;
        if (at > self->file->size || count > (self->file->size - at) / data->type->bytes)
            return om_fail(self->error, OMNI_ERROR_FORMAT, "cut off within storage %.200s", key);
        data->extent = (om_extent){at, count * data->type->bytes};
        at += data->extent.bytes;
    }
    return OMNI_OK;
}

static omni_status open_old(reader *self, uint32_t *root)
{
    enum { MAGIC, VERSION, SYSTEM, OBJECT, KEYS, PARTS };
    uint32_t parts[PARTS];
    uint64_t at = 0;
    for (size_t i = 0; i < PARTS; i++) {
        OM_TRY(
            om_pickle_read(&self->pickle, self->file, &at, self->file->size, &parts[i], self->error));
        if ((uint64_t)value_of(self, parts[MAGIC])->integer != 0xa86a20f9469cfc6cU)
            return om_fail(self->error, OMNI_ERROR_FORMAT, "a pickle, but not a PyTorch checkpoint");
    }
    *root = parts[OBJECT];
    OM_TRY(list_storages(self));
    return place_storages(self, parts[KEYS], at);
}

static omni_status read_file(reader *self)
{
    char start[2];
    uint32_t root;
    OM_TRY(om_file_read(self->file, 0, start, sizeof start, self->error));
    if (start[0] == 'P' && start[1] == 'K')
        OM_TRY(open_zip(self, &root));
    else if (start[0] == '\x80')
        OM_TRY(open_old(self, &root));
    else
        return om_fail(self->error, OMNI_ERROR_FORMAT, "not a PyTorch checkpoint");
    OM_TRY(add_dict(self, state_dict(self, root), 0, 0));
    if (self->checkpoint->count == self->first_tensor)
        return om_fail(self->error, OMNI_ERROR_UNSUPPORTED,
                       "it holds no dict of tensors; save the model's state_dict()");
    return OMNI_OK;
}

omni_status om_torch_read(om_checkpoint *checkpoint, omni_error **error)
{
    const om_file *file = &checkpoint->files[checkpoint->file_count - 1];
    reader self = {checkpoint, file, error, .first_tensor = checkpoint->count};
    omni_status status = read_file(&self);
    if (status && error &&
        strstr(omni_error_message(*error), file->path) != omni_error_message(*error))
        om_error_prefix(error, "%s", file->path);
    om_torch_zip_close(self.zip);
    om_pickle_free(&self.pickle);
    om_free(self.storages);
    return status;
}

#include "folders.h"

#include "base/json.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <unistd.h>

static json_object *parse(const char *text, size_t length)
{
    json_object *json;
    OK(om_json_parse(text, length, &json, &test_error));
    return json;
}

void folder_copy(const char *from, const char *folder, const char *name)
{
    om_bytes bytes = {0};
    OK(om_read_text(from, &bytes, &test_error));
    test_write(folder, name, bytes.data, bytes.length);
    om_bytes_free(&bytes);
}

const char *folder_from(const char *fixture, const char *members)
{
    const char *folder = test_folder();
    glob_t files;
    ck_assert_int_eq(glob(test_format("%s/*", test_fixture(fixture)), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        folder_copy(files.gl_pathv[i], folder, basename(files.gl_pathv[i]));
    globfree(&files);
    folder_patch(folder, "config.json", members);
    return folder;
}

void folder_patch(const char *folder, const char *name, const char *members)
{
    const char *text = test_format("{%s}", members);
    json_object *json, *changes = parse(text, strlen(text));
    OK(om_json_read(folder, name, false, &json, &test_error));
    json = json ? json : json_object_new_object();
    json_object_iter change;
    json_object_object_foreachC (changes, change) {
        if (change.val && strcmp(json_object_get_string(change.val), "absent") == 0)
            json_object_object_del(json, change.key);
        else
            json_object_object_add(json, change.key, json_object_get(change.val));
    }
    ck_assert_int_eq(json_object_to_file(test_format("%s/%s", folder, name), json), 0);
    json_object_put(json);
    json_object_put(changes);
}

void folder_write_tensors(const char *folder, const char *name, const char *header, const void *data,
                          size_t bytes)
{
    uint64_t length = strlen(header);
    char *file = om_alloc(sizeof length + length + bytes + 1, 1);
    memcpy(file, &length, sizeof length);
    memcpy(file + sizeof length, header, length + 1);
    for (char *quote = file + sizeof length; (quote = strchr(quote, '\''));)
        *quote = '"';
    if (data)
        memcpy(file + sizeof length + length, data, bytes);
    test_write(folder, name, file, sizeof length + length + bytes);
    om_free(file);
}

/* The copy has `rows` if that is not 0. */
static void rewrite(const char *folder, const char *from, const char *to, bool move, size_t rows)
{
    om_checkpoint old = {0};
    om_bytes header = {0}, data = {0};
    OK(om_checkpoint_open(folder, NULL, &old, &test_error));
    ck_assert_ptr_nonnull(om_checkpoint_find(&old, from));
    for (size_t i = 0; i <= old.count; i++) {
        const om_tensor *tensor = i < old.count ? &old.tensors[i] : om_checkpoint_find(&old, from);
        if (i < old.count && move && strcmp(tensor->name, from) == 0)
            continue;
        om_bytes_printf(&header, "%c\"%s\":{\"dtype\":\"%s\",\"shape\":[", header.length ? ',' : '{',
                        i < old.count ? tensor->name : to, tensor->type->name);
        bool grows = rows && i == old.count;
        size_t size = grows ? tensor->bytes / tensor->shape[0] * rows : tensor->bytes;
        for (size_t j = 0; j < tensor->rank; j++)
            om_bytes_printf(&header, "%s%zu", j ? "," : "",
                            grows && !j ? rows : (size_t)tensor->shape[j]);
        om_bytes_printf(&header, "],\"data_offsets\":[%zu,%zu]}", data.length, data.length + size);
        char *bytes = om_alloc(size, 1);
        OK(om_file_read(&old.files[tensor->file], tensor->offset, bytes, tensor->bytes, &test_error));
        om_bytes_add(&data, bytes, size);
        om_free(bytes);
    }
    om_checkpoint_close(&old);
    om_bytes_add_text(&header, "}");
    folder_write_tensors(folder, "model.safetensors", header.data, data.data, data.length);
    om_bytes_free(&header);
    om_bytes_free(&data);
}

void folder_copy_tensor(const char *folder, const char *from, const char *to, bool move)
{
    rewrite(folder, from, to, move, 0);
}

void folder_add_rows(const char *folder, const char *name, size_t rows)
{
    rewrite(folder, name, name, true, rows);
}

void folder_poke(const char *folder, const char *name, size_t at, const void *data, size_t bytes)
{
    om_checkpoint checkpoint = {0};
    OK(om_checkpoint_open(folder, NULL, &checkpoint, &test_error));
    const om_tensor *tensor = om_checkpoint_find(&checkpoint, name);
    ck_assert(tensor && at + bytes <= tensor->bytes);
    int fd = open(checkpoint.files[tensor->file].path, O_WRONLY);
    ck_assert_int_eq(pwrite(fd, data, bytes, (off_t)(tensor->offset + at)), bytes);
    close(fd);
    om_checkpoint_close(&checkpoint);
}

omni_status folder_load(const char *path, const omni_options *options, omni_model **model)
{
    omni_runtime *runtime;
    OM_TRY(omni_runtime_create(options, &runtime, &test_error));
    omni_status status = omni_model_load(runtime, path, options, model, &test_error);
    omni_runtime_release(runtime);
    return status;
}

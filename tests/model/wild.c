/* Model folders as people have them. Each gives the original's results, or names its fault. */
#include "api/tensors.h"
#include "folders.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IO = OMNI_ERROR_IO, FORMAT = OMNI_ERROR_FORMAT };

#define SHARD "model-00002-of-00003.safetensors"
#define INDEX "model.safetensors.index.json"

static const char *in(const char *folder, const char *name)
{
    return test_format("%s/%s", folder, name);
}

static void write_text(const char *folder, const char *name, const char *text)
{
    test_write(folder, name, text, strlen(text));
}

static const char *subfolder(const char *folder, const char *name)
{
    ck_assert_int_eq(mkdir(in(folder, name), 0777), 0);
    return in(folder, name);
}

/* Shards, and a file of each kind that is read beside them. */
static const char *whole_folder(void)
{
    const char *folder = folder_from("tiny-qwen2", "");
    write_text(folder, "vocab.json",
               "{\n\"a\": 0,\n\"b\": 1,\n\"ab\": 2,\n\"<e>\": 4,\n\"\\u010a\": 3\n}\n");
    write_text(folder, "merges.txt", "#version: 0.2\na b\n");
    write_text(folder, "tokenizer_config.json", "{\n\"eos_token\": \"<e>\"\n}\n");
    write_text(folder, "chat_template.jinja",
               "{% if 1 %}\n{{ messages[0].content }}\na\n{% endif %}\n");
    return folder;
}

static const char *const read_files[] = {
    "config.json",           "generation_config.json", INDEX, "vocab.json", "merges.txt",
    "tokenizer_config.json", "chat_template.jinja",    SHARD};
enum { TEXT_FILES = OM_COUNT(read_files) - 1 };

static omni_status try_load(const char *path, const omni_options *options)
{
    omni_model *model = NULL;
    omni_status status =
        folder_load(path, options ? options : test_options("backend=reference"), &model);
    omni_model_release(model);
    return status;
}

/* The ids of a chat, and the logits that follow them. */
static om_bytes results_of(const char *path)
{
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"aab\"}]";
    omni_model *model;
    omni_buffer *ids;
    omni_cache *cache;
    omni_session *session;
    const float *logits;
    OK(folder_load(path, test_options("backend=reference"), &model));
    OK(omni_tokenizer_chat(omni_model_tokenizer(model), chat, strlen(chat), NULL, &ids, NULL,
                           &test_error));
    OK(omni_cache_create(model, NULL, &cache, &test_error));
    OK(omni_session_create(cache, NULL, &session, &test_error));
    OK(omni_session_append(session, omni_buffer_data(ids), omni_buffer_length(ids), NULL,
                           &test_error));
    OK(omni_session_logits(session, &logits, &test_error));
    om_bytes results = {0};
    om_bytes_add(&results, omni_buffer_data(ids), omni_buffer_length(ids) * sizeof(int32_t));
    om_bytes_add(&results, logits, omni_model_vocab_size(model) * sizeof *logits);
    omni_session_release(session);
    omni_cache_release(cache);
    omni_buffer_release(ids);
    omni_model_release(model);
    test_keep(results.data);
    return results;
}

static void check_same(const char *path)
{
    om_bytes wanted = results_of(whole_folder()), got = results_of(path);
    static const int32_t ids[] = {0, 2, 3, 0, 3};
    ck_assert_int_eq(memcmp(wanted.data, ids, sizeof ids), 0);
    ck_assert_uint_eq(got.length, wanted.length);
    ck_assert_mem_eq(got.data, wanted.data, wanted.length);
}

/* ---- What works ---- */

START_TEST(saved_on_windows)
{
    const char *folder = whole_folder();
    for (size_t i = 0; i < TEXT_FILES; i++) {
        om_bytes text = {0}, saved = {0};
        OK(om_read_text(in(folder, read_files[i]), &text, &test_error));
        om_bytes_add_text(&saved, "\xef\xbb\xbf");
        for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
            om_bytes_printf(&saved, "%s%s", line, rest ? "\r\n" : "");
        write_text(folder, read_files[i], saved.data);
        om_bytes_free(&saved);
        om_bytes_free(&text);
    }
    check_same(folder);
}

START_TEST(any_name_and_any_way_to_say_it)
{
    static const char *const names[] = {"My Models (1)", "größe 模型 🦙", "a[1]*, b.gguf",
                                        "%s%n\xff"};
    const char *parent = test_folder(), *folder = in(parent, names[_i]);
    ck_assert_int_eq(rename(whole_folder(), folder), 0);
    check_same(folder);
    check_same(in(folder, ""));
    check_same(in(folder, SHARD));
    ck_assert_int_eq(chdir(folder), 0);
    check_same(".");
    check_same(INDEX);
}

/* A snapshot's link leads to a blob, which may lead on to a store that repositories share. */
START_TEST(links_into_the_hub_cache)
{
    const char *from = whole_folder(), *repository = test_folder();
    const char *snapshot = subfolder(subfolder(repository, "snapshots"), "0123");
    subfolder(repository, "blobs");
    glob_t files;
    ck_assert_int_eq(glob(in(from, "*"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *blob = test_format("../../blobs/%zu", i), *file = files.gl_pathv[i];
        ck_assert_int_eq((i % 2 ? rename : symlink)(file, in(snapshot, blob)), 0);
        ck_assert_int_eq(symlink(blob, in(snapshot, basename(file))), 0);
    }
    globfree(&files);
    ck_assert_int_eq(symlink(snapshot, in(from, "link")), 0);
    check_same(in(from, "link"));
    check_same(in(snapshot, SHARD));
    FAILS(try_load(repository, NULL), IO, "snapshots is where the hub's cache");
}

START_TEST(files_left_from_other_saves)
{
    static const char *const names[] = {"model-00001-of-00002.safetensors",
                                        "._model.safetensors",
                                        "._config.json",
                                        ".DS_Store",
                                        "pytorch_model.bin",
                                        "pytorch_model.bin.index.json",
                                        "optimizer.pt",
                                        "rng_state.pth",
                                        "training_args.bin",
                                        "model-q4_0.gguf",
                                        "adapter_config.json",
                                        "model.safetensors.incomplete",
                                        "config.json.bak"};
    const char *folder = whole_folder();
    for (size_t i = 0; i < OM_COUNT(names); i++)
        write_text(folder, names[i], "stale");
    check_same(folder);

    /* As in transformers, a whole file comes before an index. */
    folder = folder_from("tiny-llama", "");
    folder_copy(test_fixture("tiny-qwen2/" INDEX), folder, INDEX);
    OK(try_load(folder, NULL));
}

START_TEST(a_shard_in_a_subfolder)
{
    const char *folder = whole_folder();
    ck_assert_int_eq(rename(in(folder, SHARD), in(subfolder(folder, "more"), SHARD)), 0);
    json_object *index;
    json_object_iter entry;
    OK(om_json_read(folder, INDEX, true, &index, &test_error));
    json_object_object_foreachC (om_json_get(index, "weight_map"), entry)
        if (strcmp(json_object_get_string(entry.val), SHARD) == 0)
            json_object_set_string(entry.val, "more/" SHARD);
    write_text(folder, INDEX, json_object_get_string(index));
    json_object_put(index);
    check_same(folder);
}

START_TEST(permissions)
{
    /* Without its capabilities, root is held to a file's mode too. */
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    ck_assert_int_eq(
        syscall(SYS_capset, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3, 0}, none),
        0);
    const char *folder = whole_folder();
    for (size_t i = 0; i < OM_COUNT(read_files); i++) {
        chmod(in(folder, read_files[i]), 0);
        FAILS(try_load(folder, NULL), IO, test_format("%s: Permission denied", read_files[i]));
        chmod(in(folder, read_files[i]), 0444);
    }
    chmod(folder, 0);
    FAILS(try_load(folder, NULL), IO, "Permission denied");
    chmod(folder, 0555);
    check_same(folder);
    chmod(folder, 0755);
}

/* ---- What does not ---- */

START_TEST(something_else_in_a_files_place)
{
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "a Git LFS pointer"},
        {"../../blobs/0123", "the text of a link"},
        {"<!doctype html>\n<html>", "a web page"},
        {"", "cut off: it is empty"},
        {"\xff\xfe{", "the text is UTF-16"},
    };
    const char *folder = whole_folder(), *name = read_files[_i], *path = in(folder, name);
    write_text(folder, test_format("%s.aria2", name), "");
    FAILS(try_load(folder, NULL), FORMAT, test_format("%s: an unfinished download", name));
    unlink(test_format("%s.aria2", path));
    for (size_t i = 0; i < OM_COUNT(cases) - (_i == TEXT_FILES); i++) {
        write_text(folder, name, cases[i][0]);
        FAILS(try_load(folder, NULL), FORMAT, test_format("%s: %s", name, cases[i][1]));
    }
    ck_assert(!unlink(path) && !symlink("../../blobs/0123", path));
    FAILS(try_load(folder, NULL), IO, test_format("%s: a link to ../../blobs/0123, which is", name));
    ck_assert(!unlink(path) && !mkfifo(path, 0666));
    FAILS(try_load(folder, NULL), IO, test_format("%s: not a regular file", name));
}

START_TEST(a_folder_without_weights_says_what_it_has)
{
    static const char *const cases[][2] = {
        {".cache", "left by a download"},
        {"consolidated.safetensors", "not a usual name"},
        {"adapter_config.json", "part of a LoRA adapter"},
        {SHARD, "a shard without its " INDEX},
        {"a-00002-of-00002.gguf", "a later part"},
        {"a.gguf.part", "an unfinished download"},
        {"model.safetensors.incomplete", "an unfinished download"},
    };
    const char *folder = test_folder();
    write_text(folder, "rng_state.pth", "stale");
    write_text(folder, "mtp-a.gguf", "a draft head");
    for (size_t i = 0; i < OM_COUNT(cases); i++) {
        write_text(folder, cases[i][0], "x");
        FAILS(try_load(folder, NULL), IO,
              test_format("no weights: %s is %s", cases[i][0], cases[i][1]));
    }
}

static int32_t shrink(void *path, uint64_t done, uint64_t total)
{
    (void)done, (void)total;
    return truncate(path, 1000);
}

START_TEST(a_file_that_shrinks_during_loading)
{
    static const char *const fixtures[] = {"tiny-llama/model.safetensors", "gguf/llama.gguf",
                                           "omni-pth/*.pth"};
    glob_t files;
    ck_assert_int_eq(glob(test_fixture(fixtures[_i / 2]), 0, NULL, &files), 0);
    const char *folder = _i < 2 ? folder_from("tiny-llama", "") : test_folder();
    const char *name = test_format("%s", basename(files.gl_pathv[0]));
    folder_copy(files.gl_pathv[0], folder, name);
    globfree(&files);
    omni_options *options =
        test_options(_i % 2 ? "backend=cpu threads=1 weights=q8" : "backend=reference threads=1");
    OK(try_load(in(folder, name), options));
    omni_options_set_progress(options, shrink, (void *)in(folder, name));
    FAILS(try_load(in(folder, name), options), FORMAT, test_format("%s: cut off", name));
}

START_TEST(json_past_its_limits)
{
    static const struct {
        const char *piece, *message;
        size_t count;
    } cases[] = {{"[", "128 levels", 200},
                 {"{},", "1048576 objects", 1 << 20},
                 {"0,", "4194304 values", 5 << 20}};
    const char *folder = whole_folder();
    om_bytes text = {0};
    om_bytes_add_text(&text, "{\"a\": [");
    for (size_t i = 0; i < cases[_i].count; i++)
        om_bytes_add_text(&text, cases[_i].piece);
    write_text(folder, "config.json", text.data);
    om_bytes_free(&text);
    FAILS(try_load(folder, NULL), OMNI_ERROR_LIMIT, cases[_i].message);
}

START_TEST(a_write_that_fails_raises_no_signal)
{
    omni_tensors *tensors = om_tensors_create();
    float *data;
    OK(om_tensors_add(tensors, "a", OM_SHAPE(1 << 20), &data, &test_error));
    const char *pipe = in(test_folder(), "pipe");
    ck_assert_int_eq(mkfifo(pipe, 0666), 0);
    if (!fork())
        _exit(open(pipe, O_RDONLY) < 0);
    FAILS(omni_tensors_save(tensors, pipe, &test_error), IO, "Broken pipe");
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, 1 << 20}), 0);
    FAILS(omni_tensors_save(tensors, in(test_folder(), "a"), &test_error), IO, "File too large");
    omni_tensors_release(tensors);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, saved_on_windows);
    tcase_add_loop_test(tests, any_name_and_any_way_to_say_it, 0, 4);
    tcase_add_test(tests, links_into_the_hub_cache);
    tcase_add_test(tests, files_left_from_other_saves);
    tcase_add_test(tests, a_shard_in_a_subfolder);
    tcase_add_test(tests, permissions);
    tcase_add_loop_test(tests, something_else_in_a_files_place, 0, OM_COUNT(read_files));
    tcase_add_test(tests, a_folder_without_weights_says_what_it_has);
    tcase_add_loop_test(tests, a_file_that_shrinks_during_loading, 0, 6);
    tcase_add_loop_test(tests, json_past_its_limits, 0, 3);
    tcase_add_test(tests, a_write_that_fails_raises_no_signal);
}

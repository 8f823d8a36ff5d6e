/* Reading what torch.save writes. */
#include "formats/torch.h"
#include "quant/floats.h"
#include "support/expected.h"

#include <fcntl.h>
#include <unistd.h>
#include <zip.h>

static const char *const files[] = {
    "protocol-2.pth", "protocol-3.pth", "protocol-4.pth", "protocol-5.pth",
    "nested.pth",     "a_resume.pth",   "b_resume.pth",   "old.pth",
};

static const char *fixture(const char *name)
{
    return test_fixture(test_format("torch/%s", name));
}

static om_bytes contents(const char *name)
{
    om_bytes bytes = {0};
    OK(om_read_text(fixture(name), &bytes, &test_error));
    test_keep(bytes.data);
    return bytes;
}

static omni_status read_into(om_checkpoint *checkpoint, const char *path)
{
    OM_TRY(om_checkpoint_add_file(checkpoint, om_format("%s", path), &test_error));
    return om_torch_read(checkpoint, &test_error);
}

/* Whatever is accepted lies within the file. */
static omni_status try_file(const char *path)
{
    om_checkpoint checkpoint = {0};
    omni_status status = read_into(&checkpoint, path);
    for (size_t i = 0; !status && i < checkpoint.count; i++)
        if (checkpoint.tensors[i].offset + checkpoint.tensors[i].bytes > checkpoint.files->size)
            ck_abort_msg("%s lies outside the file", checkpoint.tensors[i].name);
    om_checkpoint_close(&checkpoint);
    return status;
}

static omni_status try_bytes(const char *folder, const void *data, size_t bytes)
{
    test_write(folder, "x.pth", data, bytes);
    return try_file(test_format("%s/x.pth", folder));
}

static void check_values(const om_file *file, const om_tensor *tensor)
{
    test_tensor wanted = test_expected(test_fixture("torch"), tensor->name);
    size_t last = tensor->rank - 1;
    ck_assert_uint_eq(tensor->shape[last], wanted.columns);
    ck_assert_uint_eq(tensor->bytes, wanted.count * tensor->type->bytes);
    for (size_t i = 0; i < wanted.count; i++) {
        uint64_t at =
            i / wanted.columns * tensor->strides[0] + i % wanted.columns * tensor->strides[last];
        float raw, value;
        OK(om_file_read(file, tensor->offset + at * tensor->type->bytes, &raw, tensor->type->bytes,
                        &test_error));
        om_floats_widen(tensor->type->weight_type, &raw, 1, 1, 1, &value);
        ck_assert_float_eq(value, wanted.floats[i]);
    }
}

/* The tensors named c.* and gap cannot be weights, or are empty. */
static void check_views(const char *path, size_t count)
{
    om_checkpoint checkpoint = {0};
    OK(read_into(&checkpoint, path));
    ck_assert_uint_eq(checkpoint.count, count);
    for (const om_tensor *tensor = checkpoint.tensors; tensor < checkpoint.tensors + count; tensor++)
        if (strchr("ab", tensor->name[0]))
            check_values(checkpoint.files, tensor);
        else
            ck_assert(tensor->type->weight_type == OMNI_NONE || !tensor->bytes);
    om_checkpoint_close(&checkpoint);
}

START_TEST(views_have_their_values)
{
    check_views(fixture(files[_i]), 15);
}
END_TEST

START_TEST(tensors_past_4_gb)
{
    om_bytes head = contents("large.head"), tail = contents("large.tail");
    const char *folder = test_folder(), *path = test_format("%s/large.pth", folder);
    test_write(folder, "large.pth", head.data, head.length);
    int fd = open(path, O_WRONLY);
    off_t gap = (1LL << 32) + (1 << 20);
    ck_assert_int_eq(pwrite(fd, tail.data, tail.length, (off_t)head.length + gap), tail.length);
    close(fd);
    check_views(path, 16);
}
END_TEST

static const char *archive(const char *name, const void *data, size_t bytes, int32_t method)
{
    const char *path = test_format("%s/x.pth", test_folder());
    zip_t *zip = zip_open(path, ZIP_CREATE, NULL);
    ck_assert_int_eq(zip_file_add(zip, name, zip_source_buffer(zip, data, bytes, 0), 0), 0);
    ck_assert_int_eq(zip_set_file_compression(zip, 0, method, 0), 0);
    ck_assert_int_eq(zip_close(zip), 0);
    return path;
}

START_TEST(other_files_are_refused)
{
    const char *folder = test_folder();
    char zeros[1000] = {0};
    FAILS(try_file(fixture("module.pth")), OMNI_ERROR_UNSUPPORTED, "module.pth: it holds no dict");
    FAILS(try_bytes(folder, "lmgg", 4), OMNI_ERROR_FORMAT, "x.pth: not a PyTorch checkpoint");
    FAILS(try_bytes(folder, "\x80\x02}.", 4), OMNI_ERROR_FORMAT, "a pickle, but not");
    FAILS(try_file(archive("a/b.txt", "b", 1, ZIP_CM_STORE)), OMNI_ERROR_FORMAT,
          "a zip archive, but");
    FAILS(try_file(archive("a/data.pkl", zeros, sizeof zeros, ZIP_CM_DEFLATE)),
          OMNI_ERROR_UNSUPPORTED, "a/data.pkl is compressed");
}
END_TEST

START_TEST(shared_dicts_do_not_multiply_without_limit)
{
    om_bytes pickle = {0};
    om_bytes_add_text(&pickle, "\x80\x04N\x94}\x94");
    for (int level = 1; level < 31; level++)
        om_bytes_printf(&pickle, "}\x94(\x8c\001ah%c\x8c\001bh%cu", level, level);
    om_bytes_add_text(&pickle, ".");
    FAILS(try_file(archive("a/data.pkl", pickle.data, pickle.length, ZIP_CM_STORE)), OMNI_ERROR_LIMIT,
          "entries in dicts");
    om_bytes_free(&pickle);
}
END_TEST

START_TEST(damage_is_survived)
{
    const char *folder = test_folder();
    om_bytes file = contents(_i ? "old.pth" : "b_resume.pth");
    ck_assert_uint_gt(file.length, 1000);
    for (size_t length = 0; length < file.length; length += 37)
        FAILS(try_bytes(folder, file.data, length), OMNI_ERROR_FORMAT, "cut off");
    uint64_t seed = 1;
    for (int i = 0; i < 1500; i++) {
        char *byte = file.data + test_random(&seed) % file.length, old = *byte;
        *byte = (char)test_random(&seed);
        omni_status status = try_bytes(folder, file.data, file.length);
        FAILS(status, status, status ? "x.pth" : "");
        *byte = old;
    }
}
END_TEST

START_TEST(every_call_may_fail)
{
    const char *path = fixture(_i ? "old.pth" : "protocol-2.pth");
    test_fail_call(0);
    OK(try_file(path));
    for (long call = test_call_count(); call > 0; call--) {
        test_fail_call(call);
        omni_status status = try_file(path);
        test_fail_call(0);
        FAILS(status, status == OMNI_ERROR_IO ? OMNI_ERROR_IO : OMNI_ERROR_MEMORY, "");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, views_have_their_values, 0, OM_COUNT(files));
    tcase_add_test(tests, tensors_past_4_gb);
    tcase_add_test(tests, other_files_are_refused);
    tcase_add_test(tests, shared_dicts_do_not_multiply_without_limit);
    tcase_add_loop_test(tests, damage_is_survived, 0, 2);
    tcase_add_loop_test(tests, every_call_may_fail, 0, 2);
}

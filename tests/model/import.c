/* The importer on matrices of many chunks, seen through a backend that records what it is given. */
#include "model/import.h"
#include "folders.h"
#include "quant/floats.h"
#include "quant/quantise.h"

#include <math.h>
#include <pthread.h>
#include <unistd.h>

enum { ROWS = 1100, COLUMNS = 203, COUNT = ROWS * COLUMNS };

static float wanted[COUNT], got[COUNT];
static atomic_int writes[ROWS];
static omni_weight_desc weight;
static om_description model = {.weights = &weight, .weight_count = 1};
static om_source source;
static om_plan plan = {.sources = &source, .count = 1};

static int32_t create(void *device, const omni_weight_desc *descs, uint32_t count, void **weights,
                      omni_message *why)
{
    (void)device, (void)descs, (void)count, (void)why;
    for (size_t row = 0; row < ROWS; row++)
        writes[row] = 0;
    *weights = got;
    return OMNI_PLUGIN_OK;
}

static int32_t record(void *weights, uint32_t index, const omni_weight_chunk *chunk,
                      omni_message *why)
{
    (void)index, (void)why;
    enum { PADDED = (COLUMNS + 31) / 32 * 32 };
    float *out = (float *)weights + (size_t)chunk->first_row * COLUMNS;
    if (weight.format.type != OMNI_CODES)
        om_floats_widen(weight.format.type, chunk->data, chunk->rows, COLUMNS, COLUMNS, out);
    for (size_t row = 0; row < chunk->rows; row++) {
        writes[chunk->first_row + row]++;
        for (size_t at = row * PADDED; chunk->scales && at < row * PADDED + COLUMNS; at++)
            *out++ = om_half_float(chunk->scales[at / 32]) *
                     (((const uint8_t *)chunk->data)[at] - weight.format.zero);
    }
    return chunk->first_row % OMNI_CHUNK_ROWS ? OMNI_PLUGIN_FAILED : OMNI_PLUGIN_OK;
}

static void destroy(void *weights)
{
    (void)weights;
}

/* Plans one matrix of values below `size`, each of which bf16 holds exactly. */
static void prepare(bool bf16, bool transposed, uint32_t bits, float size)
{
    static char stored[sizeof wanted];
    size_t bytes = bf16 ? 2 : 4;
    uint64_t seed = 3;
    for (size_t i = 0; i < COUNT; i++) {
        wanted[i] = om_bits_float(om_float_bits(size * test_uniform(&seed)) & 0xffff0000);
        size_t at = transposed ? i % COLUMNS * ROWS + i / COLUMNS : i;
        memcpy(stored + at * bytes, (char *)&wanted[i] + 4 - bytes, bytes);
    }
    const char *folder = test_folder();
    folder_write_tensors(folder, "model.safetensors",
                         test_format("{'w':{'dtype':'%s','shape':[%d],'data_offsets':[0,%zu]}}",
                                     bf16 ? "BF16" : "F32", COUNT, COUNT * bytes),
                         stored, COUNT * bytes);
    OK(om_checkpoint_open(folder, NULL, &plan.checkpoint, &test_error));
    const om_tensor *tensor = plan.checkpoint.tensors;
    source =
        (om_source){0, 0, tensor, tensor->offset, transposed ? 1 : COLUMNS, transposed ? ROWS : 1, 0};
    weight = (omni_weight_desc){1, ROWS, COLUMNS, false, {.type = tensor->type->weight_type}};
    if (bits)
        weight.format = om_quant_format(bits);
}

static omni_status import(const omni_options *options)
{
    static const omni_backend backend = {
        .weights_create = create, .weights_write = record, .weights_destroy = destroy};
    om_device device = {&backend, "recorder", {.threads = 3}, NULL};
    void *weights;
    atomic_bool stop = false;
    return om_import(&plan, &model, &device, options, &stop, &weights, &test_error);
}

START_TEST(every_row_arrives_once)
{
    static const uint32_t bits[] = {0, 8, 4};
    /* Rounding uniform values to n levels leaves a relative error of 1 / n. */
    static const double errors[] = {0, 1.0 / 254, 1.0 / 15};
    prepare(_i & 1, _i & 2, bits[_i / 4], 1);
    OK(import(NULL));
    for (size_t row = 0; row < ROWS; row++)
        ck_assert_int_eq(writes[row], 1);
    ck_assert_uint_eq(weight.format.bits, bits[_i / 4]);
    ck_assert_double_le(test_relative_error(got, wanted, COUNT), errors[_i / 4]);
}
END_TEST

START_TEST(values_beyond_f16_scales_keep_their_precision)
{
    prepare(true, false, _i & 1 ? 8 : 4, _i & 2 ? 1e9f : 1e-9f);
    OK(import(NULL));
    ck_assert_uint_eq(weight.format.type, OMNI_BF16);
    ck_assert_mem_eq(got, wanted, sizeof got);
}
END_TEST

START_TEST(interleaved_heads_are_restored_across_chunks)
{
    enum { HEAD = 50 };
    prepare(true, false, 0, 1);
    plan.checkpoint.tensors->interleaved = HEAD;
    OK(import(NULL));
    for (size_t row = 0; row < ROWS; row++) {
        size_t at = row % HEAD, stored = row - at + (at < HEAD / 2 ? 2 * at : 2 * at - HEAD + 1);
        ck_assert_mem_eq(got + row * COLUMNS, wanted + stored * COLUMNS, COLUMNS * sizeof *got);
    }
}
END_TEST

START_TEST(a_file_that_shrinks_is_an_error)
{
    prepare(false, _i, 0, 1);
    ck_assert_int_eq(truncate(plan.checkpoint.files[0].path, COUNT), 0);
    FAILS(import(NULL), OMNI_ERROR_FORMAT, "cut off");
}
END_TEST

typedef struct {
    pthread_t caller;
    uint64_t done;
    bool cancel;
} watcher;

static int32_t watch(void *user, uint64_t done, uint64_t total)
{
    watcher *self = user;
    ck_assert(pthread_equal(self->caller, pthread_self()));
    ck_assert(self->done <= done && done <= total && total == sizeof wanted);
    self->done = done;
    return self->cancel && done;
}

START_TEST(progress_rises_on_the_calling_thread_and_cancels)
{
    prepare(false, false, 4, 1);
    watcher seen = {pthread_self(), 0, false};
    omni_options *options = test_options("");
    omni_options_set_progress(options, watch, &seen);
    OK(import(options));
    ck_assert_uint_eq(seen.done, sizeof wanted);
    seen = (watcher){pthread_self(), 0, true};
    FAILS(import(options), OMNI_ERROR_CANCELLED, "cancelled");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, every_row_arrives_once, 0, 12);
    tcase_add_loop_test(tests, values_beyond_f16_scales_keep_their_precision, 0, 4);
    tcase_add_test(tests, interleaved_heads_are_restored_across_chunks);
    tcase_add_loop_test(tests, a_file_that_shrinks_is_an_error, 0, 2);
    tcase_add_test(tests, progress_rises_on_the_calling_thread_and_cancels);
}

/* GGUF files give the values of the gguf package, and the logits of the models that they came from.
 */
#include "../model/folders.h"
#include "formats/gguf.h"
#include "quant/floats.h"
#include "support/expected.h"

#include <stdlib.h>

static const char *path_of(const char *name)
{
    return test_fixture(test_format("gguf/%s.gguf", name));
}

static test_tensor expected(const char *name)
{
    return test_expected(test_fixture("gguf"), name);
}

static float widen(const omni_format *format, uint16_t bits)
{
    return format->scale_type == OMNI_BF16 ? om_bits_float((uint32_t)bits << 16)
                                           : om_half_float(bits);
}

/* As plugin.h defines it. */
static float decode(const omni_format *format, om_codes codes, size_t i)
{
    size_t block = i / format->block, group = i / format->group;
    float scale = widen(format, codes.scales[block]);
    float min = format->has_min ? widen(format, codes.mins[block]) : 0;
    if (format->sub_bits) {
        scale *= (float)codes.sub_scales[group];
        min *= format->has_min ? (float)codes.sub_mins[group] : 0;
    }
    uint8_t code = codes.codes[i];
    ck_assert_uint_lt(code, 1U << format->bits);
    return scale * (float)(format->has_table ? format->table[code] : code - format->zero) - min;
}

START_TEST(blocks_dequantise_exactly)
{
    enum { COUNT = 512 };
    om_file file;
    om_gguf gguf;
    OK(om_file_open(path_of("blocks"), &file, &test_error));
    OK(om_gguf_read(&file, &gguf, &test_error));
    ck_assert_uint_eq(gguf.tensor_count, 13);
    const om_element_type *type = om_gguf_type(gguf.tensors[_i].type);
    ck_assert_str_eq(type->name, gguf.tensors[_i].name);
    size_t bytes = om_element_bytes(type, COUNT), blocks = COUNT / type->blocks->elements;
    uint8_t *stored = test_keep(malloc(bytes)), codes[COUNT];
    OK(om_file_read(&file, (gguf.header_bytes + 31) / 32 * 32 + gguf.tensors[_i].offset, stored,
                    bytes, &test_error));

    uint16_t scales[2][COUNT / 32];
    int8_t subs[2][COUNT / 16];
    om_codes out = {codes, scales[0], scales[1], subs[0], subs[1]};
    type->blocks->unpack(stored, blocks, out);
    float got[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        got[i] = decode(&type->blocks->format, out, i);
    ck_assert_mem_eq(got, expected(type->name).floats, sizeof got);

    ck_assert(om_blocks_finite(type->blocks, out, blocks));
    scales[type->blocks->format.has_min][blocks - 1] = 0x7f00; /* NaN in f16, 2^127 in bf16 */
    ck_assert(!om_blocks_finite(type->blocks, out, blocks));
    om_gguf_free(&gguf);
    om_file_close(&file);
}
END_TEST

/* The last `rows` rows of logits. */
static test_tensor logits(const char *path, const char *options, size_t rows)
{
    omni_model *model;
    omni_cache *cache;
    omni_session *session;
    omni_tensors *results;
    test_tensor ids = expected("input_ids");
    OK(folder_load(path, test_options(options), &model));
    OK(omni_cache_create(model, NULL, &cache, &test_error));
    OK(omni_session_create(cache, NULL, &session, &test_error));
    OK(omni_session_evaluate(session, ids.ints, ids.count, NULL, &results, &test_error));
    size_t columns = omni_model_vocab_size(model), count = rows * columns;
    const float *all = omni_tensors_get(results, "logits", NULL, NULL);
    float *kept = test_keep(malloc(count * sizeof *kept));
    memcpy(kept, all + ids.count * columns - count, count * sizeof *kept);
    omni_tensors_release(results);
    omni_session_release(session);
    omni_cache_release(cache);
    omni_model_release(model);
    return (test_tensor){kept, NULL, count, rows, columns};
}

static const char *const models[] = {"gemma2", "gemma3",   "gpt2",        "granite", "llama",
                                     "llama3", "mixtral",  "mixtral-old", "phi3",    "quantised",
                                     "qwen3",  "qwen3moe", "smollm3"};

START_TEST(every_architecture_matches_transformers)
{
    const char *name = models[_i / 2];
    test_tensor wanted = expected(test_format("%.*s", (int)strcspn(name, "-"), name));
    test_tensor got =
        logits(path_of(name), _i % 2 ? "backend=cpu" : "backend=reference", wanted.rows);
    ck_assert_uint_eq(got.count, wanted.count);
    double error = test_worst_row(got.floats, wanted);
    ck_assert_msg(error < (_i % 2 ? 5e-2 : 1e-4), "%s is off by %g", name, error);
}
END_TEST

/* Llama's rows are reordered, in a file of version 2. Qwen's are not, in one that is split. */
START_TEST(a_folder_and_its_gguf_give_the_same_bits)
{
    static const char *const pairs[][2] = {{"tiny-rope-linear", "rope-linear"},
                                           {"tiny-qwen2", "qwen2-00001-of-00003"},
                                           {"tiny-qwen2", "qwen2-00003-of-00003"}};
    const char *options = _i % 2 ? "backend=cpu weights=q8" : "backend=reference";
    test_tensor wanted = logits(test_fixture(pairs[_i / 2][0]), options, 20);
    test_tensor got = logits(path_of(pairs[_i / 2][1]), options, 20);
    ck_assert_mem_eq(got.floats, wanted.floats, wanted.count * sizeof(float));
}
END_TEST

START_TEST(quantised_tensors_are_not_quantised_again)
{
    test_tensor wanted = expected("quantised");
    test_tensor got = logits(path_of("quantised"), "backend=reference weights=q4", wanted.rows);
    ck_assert_double_lt(test_worst_row(got.floats, wanted), 1e-4);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, blocks_dequantise_exactly, 0, 13);
    tcase_add_loop_test(tests, every_architecture_matches_transformers, 0, 2 * OM_COUNT(models));
    tcase_add_loop_test(tests, a_folder_and_its_gguf_give_the_same_bits, 0, 6);
    tcase_add_test(tests, quantised_tensors_are_not_quantised_again);
}

/* Activations far past f16's range give the right result or an error, and NaN is always reported. */
#include "generate/harness.h"
#include "model/folders.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { TOKENS = 40, HIDDEN = 48 };

static const char *targets[] = {"backend=cpu", "backend=reference", "backend=cpu kv=q8"};
static int32_t tokens[TOKENS];

/* Multiplies the f32 and bf16 tensors that match a pattern by 2^exponent, up to the largest number.
 */
static void magnify(const char *folder, const char *pattern, int exponent)
{
    om_checkpoint file = {0};
    OK(om_checkpoint_open(folder, NULL, &file, &test_error));
    for (const om_tensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++) {
        size_t size = tensor->type->bytes;
        if (fnmatch(pattern, tensor->name, FNM_EXTMATCH))
            continue;
        ck_assert_int_ne(tensor->type->weight_type, OMNI_F16);
        char *data = om_alloc(tensor->bytes, 1);
        OK(om_file_read(&file.files[tensor->file], tensor->offset, data, tensor->bytes, &test_error));
        for (char *at = data; at < data + tensor->bytes; at += size) {
            float value = 0;
            memcpy((char *)&value + sizeof value - size, at, size);
            value = fmaxf(fminf(ldexpf(value, exponent), 3e38f), -3e38f);
            memcpy(at, (char *)&value + sizeof value - size, size);
        }
        folder_poke(folder, tensor->name, 0, data, tensor->bytes);
        om_free(data);
    }
    om_checkpoint_close(&file);
}

static omni_cache *open_cache(const char *folder, const char *options)
{
    omni_cache *cache;
    omni_model *model = open_model(folder, test_format("threads=1 %s", options));
    OK(omni_cache_create(model, test_options(test_format("context=64 %s", options)), &cache,
                         &test_error));
    omni_model_release(model);
    return cache;
}

static omni_session *open_session(const char *folder, const char *options, size_t count)
{
    omni_session *session;
    omni_cache *cache = open_cache(folder, options);
    OK(omni_session_create(cache, NULL, &session, &test_error));
    OK(omni_session_append(session, tokens, count, NULL, &test_error));
    omni_cache_release(cache);
    return session;
}

/* Appends the last token and releases the session. NULL if that is reported as not finite. */
static const float *last_logits(omni_session *session, size_t vocab_size)
{
    const float *logits = NULL;
    OK(omni_session_append(session, tokens + TOKENS - 1, 1, NULL, &test_error));
    omni_status status = omni_session_logits(session, &logits, &test_error);
    FAILS(status, status ? OMNI_ERROR_NUMERIC : OMNI_OK, status ? "NaN or infinity" : "");
    size_t bytes = vocab_size * sizeof *logits;
    logits = logits ? memcpy(test_keep(malloc(bytes)), logits, bytes) : NULL;
    omni_session_release(session);
    return logits;
}

/* K, V and the MLP's activations grow by 2^exponent, and other weights undo that exactly. */
START_TEST(large_activations_are_right_or_reported)
{
    static const int exponents[] = {17, 30, 40, 64, 100};
    const float *wanted =
        last_logits(open_session(test_fixture("tiny-llama"), targets[_i], TOKENS - 1), VOCABULARY);
    for (size_t i = 0; i < OM_COUNT(exponents); i++) {
        const char *folder = folder_from("tiny-llama", "");
        magnify(folder, "*.@(k|v|up)_proj.*", exponents[i]);
        magnify(folder, "*.@(q|o|down)_proj.*", -exponents[i]);
        omni_session *session = open_session(folder, targets[_i], TOKENS - 1), *restored;
        omni_buffer *state = NULL;
        omni_status saving = omni_session_save(session, NULL, NULL, &state, NULL);
        const float *got = last_logits(session, VOCABULARY);
        ck_assert_msg(got || exponents[i] > 40, "2^%d is refused", exponents[i]);
        ck_assert(!saving || (!got && saving == OMNI_ERROR_NUMERIC));
        if (got)
            ck_assert_msg(test_relative_error(got, wanted, VOCABULARY) < 1e-4, "2^%d: %g",
                          exponents[i], test_relative_error(got, wanted, VOCABULARY));
        for (int other = 0; got && other < 2; other++) {
            omni_cache *cache = open_cache(folder, other ? "backend=reference" : targets[_i]);
            OK(omni_session_restore(cache, omni_buffer_data(state), omni_buffer_length(state), NULL,
                                    &restored, NULL, NULL, &test_error));
            omni_cache_release(cache);
            const float *again = last_logits(restored, VOCABULARY);
            ck_assert_ptr_nonnull(again);
            ck_assert_double_le(test_relative_error(again, got, VOCABULARY), other ? 0.02 : 0);
        }
        omni_buffer_release(state);
    }
}

/* Each kind of tensor in turn becomes so large that f32 overflows behind it. */
START_TEST(an_overflow_is_never_swallowed)
{
    static const char *const fixtures[] = {"tiny-llama", "tiny-gemma2", "tiny-mixtral", "tiny-gpt2",
                                           "tiny-qwen3"};
    const char *fixture = fixtures[_i / 2],
               *options = test_format("%s weights=%s", targets[0], _i % 2 ? "q8" : "file");
    om_checkpoint file = {0};
    OK(om_checkpoint_open(test_fixture(fixture), NULL, &file, &test_error));
    int overflows = 0;
    for (const om_tensor *tensor = file.tensors; tensor < file.tensors + file.count; tensor++) {
        if (!fnmatch("*.[1-9].*", tensor->name, 0))
            continue;
        const char *folder = folder_from(fixture, "");
        magnify(folder, tensor->name, 140);
        if (last_logits(open_session(folder, "backend=reference", 5), 1))
            continue;
        overflows++;
        ck_assert_msg(!last_logits(open_session(folder, options, 5), 1), "%s", tensor->name);
    }
    om_checkpoint_close(&file);
    ck_assert_int_gt(overflows, 3);
}

START_TEST(every_way_out_reports_nan)
{
    const char *folder = folder_from("tiny-llama", "");
    magnify(folder, "*.0.@(input_layernorm|self_attn.v_proj).*", 100);
    omni_session *session = open_session(folder, targets[_i], 3);
    const float *logits = NULL;
    omni_tensors *tensors = NULL;
    omni_buffer *state = NULL;
    FAILS(omni_session_logits(session, &logits, &test_error), OMNI_ERROR_NUMERIC, "logits");
    FAILS(omni_session_read_kv(session, 1, &tensors, &test_error), OMNI_ERROR_NUMERIC, "keys");
    FAILS(omni_session_evaluate(session, tokens, 2, NULL, &tensors, &test_error), OMNI_ERROR_NUMERIC,
          "logits");
    FAILS(omni_session_save(session, NULL, NULL, &state, &test_error), OMNI_ERROR_NUMERIC, "K and V");
    ck_assert(!logits && !tensors && !state);
    omni_session_release(session);

    static const char *const requests[] = {"temperature=0", "top_k=0", "embed=mean",
                                           "prompt_logprobs=0"};
    omni_generator *generator = open_generator(folder, targets[_i]);
    for (size_t i = 0; i < OM_COUNT(requests); i++) {
        submit(generator, tokens, 3, requests[i]);
        const omni_event *event;
        omni_status status;
        while (!(status = omni_generator_next(generator, &event, &test_error)))
            ck_assert_int_eq(omni_event_get(event, OMNI_FIELD_KIND), OMNI_EVENT_PROMPT);
        FAILS(status, OMNI_ERROR_NUMERIC, "NaN");
        ck_assert_int_eq(omni_event_get(pull(generator), OMNI_FIELD_STOP), OMNI_STOP_ERROR);
    }
    omni_generator_release(generator);
}

START_TEST(nan_in_a_page_harms_no_later_user)
{
    const char *folder = test_fixture("tiny-llama");
    const float *wanted = last_logits(open_session(folder, targets[_i], 4), VOCABULARY);
    static float embeddings[TOKENS * HIDDEN];
    embeddings[HIDDEN + 1] = NAN;
    omni_cache *cache = open_cache(folder, targets[_i]);
    omni_session *session;
    omni_tensors *results;
    OK(omni_session_create(cache, NULL, &session, &test_error));
    FAILS(omni_cache_evaluate(cache, &session, 1, NULL, embeddings, TOKENS, NULL, &results,
                              &test_error),
          OMNI_ERROR_NUMERIC, "NaN");
    omni_cache_release(cache);
    OK(omni_session_append(session, tokens, 4, NULL, &test_error));
    const float *got = last_logits(session, VOCABULARY);
    ck_assert(got && test_relative_error(got, wanted, VOCABULARY) == 0);
}

START_TEST(a_constraint_hides_no_nan)
{
    omni_model *model = open_model(chat_folder(), "");
    omni_sampler *sampler;
    OK(omni_sampler_create(model, test_options("regex=a"), &sampler, &test_error));
    float logits[VOCABULARY] = {0};
    int32_t token;
    for (int i = 0; i < 2; i++) {
        logits['z'] = i ? INFINITY : NAN;
        FAILS(omni_sampler_sample(sampler, logits, VOCABULARY, NULL, 0, 0, &token, &test_error),
              OMNI_ERROR_NUMERIC, i ? "infinity" : "NaN");
    }
    omni_sampler_release(sampler);
    omni_model_release(model);
}

void add_tests(TCase *tests)
{
    random_tokens(&(uint64_t){1}, tokens, TOKENS);
    const char *gpu = getenv("OMNI_TEST_BACKEND");
    int count = gpu ? 1 : OM_COUNT(targets);
    if (gpu)
        targets[0] = test_format("backend=%s", gpu);
    tcase_add_loop_test(tests, large_activations_are_right_or_reported, 0, count);
    tcase_add_loop_test(tests, an_overflow_is_never_swallowed, 0, gpu ? 1 : 10);
    tcase_add_loop_test(tests, every_way_out_reports_nan, 0, count);
    tcase_add_loop_test(tests, nan_in_a_page_harms_no_later_user, 0, count);
    tcase_add_test(tests, a_constraint_hides_no_nan);
}

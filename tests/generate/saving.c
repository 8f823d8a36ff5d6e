/* Saved sessions: the same continuation, on any backend, and nothing from a file that does not fit.
 */
#include "harness.h"

#include "quant/floats.h"
#include "state/format.h"
#include "support/expected.h"

#include <dirent.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

enum { PROMPT = 110, ANSWER = 40 };
static const char *const backends[] = {"backend=reference", "backend=cpu", "backend=cpu kv=q8"};
/* Full layers, both kinds of layer, windows alone, and lengths that matter with heads of 50. */
static const char *const fixtures[] = {"omni-dense", "tiny-gemma3", "tiny-mistral", "ndl-ntk"};
static const char sampled[] =
    "temperature=1.7 top_k=30 top_p=0.97 min_p=0.001 repetition_penalty=1.1 "
    "presence_penalty=0.3 frequency_penalty=0.1 logit_bias=3:-inf,4:0.7 "
    "logprobs=0 sequence=2";
static int32_t text[PROMPT];

typedef struct {
    omni_model *model;
    omni_cache *cache;
    omni_session *session;
    omni_sampler *sampler;
} handles;

static handles open_handles(const char *fixture, const char *options)
{
    handles h = {.model = open_model(test_fixture(fixture), options)};
    OK(omni_cache_create(h.model, test_options(test_format("context=256 %s", options)), &h.cache,
                         &test_error));
    return h;
}

static void start(handles *h, const omni_options *options, size_t count)
{
    uint64_t state = 5;
    random_tokens(&state, text, PROMPT);
    OK(omni_session_create(h->cache, options, &h->session, &test_error));
    OK(omni_sampler_create(h->model, options, &h->sampler, &test_error));
    OK(omni_session_append(h->session, text, count, NULL, &test_error));
}

static void close_handles(handles *h)
{
    omni_sampler_release(h->sampler);
    omni_session_release(h->session);
    omni_cache_release(h->cache);
    omni_model_release(h->model);
}

static void go_on(const handles *h, size_t count, answer *to)
{
    continue_by_hand(h->session, h->sampler, omni_model_vocab_size(h->model), PROMPT, count, to);
}

static om_bytes saved(const handles *h)
{
    omni_buffer *state;
    OK(omni_session_save(h->session, h->sampler, "note", &state, &test_error));
    om_bytes copy = {0};
    om_bytes_add(&copy, omni_buffer_data(state), omni_buffer_length(state));
    omni_buffer_release(state);
    test_keep(copy.data);
    return copy;
}

static omni_status restore(handles *h, om_bytes state, const omni_options *options)
{
    return omni_session_restore(h->cache, state.data, state.length, options, &h->session, &h->sampler,
                                NULL, &test_error);
}

static void check_same_state(const handles *a, const handles *b)
{
    om_bytes first = saved(a), second = saved(b);
    ck_assert_uint_eq(first.length, second.length);
    ck_assert(memcmp(first.data, second.data, first.length) == 0);
}

static const float *logits_of(const handles *h)
{
    const float *logits;
    OK(omni_session_logits(h->session, &logits, &test_error));
    return logits;
}

/* The sampler draws its own seed, so only the saved one can give the same tokens. */
START_TEST(a_run_saved_at_token_5_goes_on_with_the_same_bits)
{
    handles old = open_handles(fixtures[_i / 3], backends[_i % 3]);
    handles new = open_handles(fixtures[_i / 3], backends[_i % 3]);
    start(&old, test_options(sampled), PROMPT);
    answer wanted = {0};
    go_on(&old, 5, &wanted);
    answer got = wanted;
    OK(restore(&new, saved(&old), NULL));
    ck_assert(new.session->computed == PROMPT + 5 && new.session->logits_after == PROMPT + 5);
    check_same_state(&old, &new);
    go_on(&old, ANSWER, &wanted);
    go_on(&new, ANSWER, &got);
    check_same(&got, &wanted);
    check_same_state(&old, &new);
    close_handles(&old);
    close_handles(&new);
}
END_TEST

START_TEST(another_process_goes_on_from_a_file)
{
    const char *path = test_format("%s/state", test_folder());
    omni_options *options = test_options(test_format("%s seed=-3", sampled));
    pid_t child = fork();
    handles h = open_handles("omni-dense", "backend=cpu");
    answer wanted = {0}, got = {0};
    start(&h, options, PROMPT);
    if (!child)
        _exit(omni_session_save_file(h.session, h.sampler, NULL, path, NULL));
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    handles new = open_handles("omni-dense", "backend=cpu threads=1 chunk=7");
    omni_buffer *note;
    OK(omni_session_restore_file(new.cache, path, NULL, &new.session, &new.sampler, &note,
                                 &test_error));
    ck_assert_str_eq(omni_buffer_data(note), "");
    go_on(&h, ANSWER, &wanted);
    go_on(&new, ANSWER, &got);
    check_same(&got, &wanted);
    omni_buffer_release(note);
    close_handles(&h);
    close_handles(&new);
}
END_TEST

START_TEST(another_backend_goes_on_from_it)
{
    handles old = open_handles(fixtures[_i / 2], backends[_i % 2]);
    handles new = open_handles(fixtures[_i / 2], backends[!(_i % 2)]);
    start(&old, NULL, PROMPT - 3);
    OK(restore(&new, saved(&old), NULL));
    OK(omni_session_append(old.session, text + PROMPT - 3, 3, NULL, &test_error));
    OK(omni_session_append(new.session, text + PROMPT - 3, 3, NULL, &test_error));
    ck_assert_double_lt(
        test_relative_error(logits_of(&new), logits_of(&old), omni_model_vocab_size(old.model)),
        0.02);
    close_handles(&old);
    close_handles(&new);
}
END_TEST

START_TEST(the_stored_file_of_version_1_goes_on_as_transformers_does)
{
    handles h = open_handles("tiny-gemma3", backends[_i]);
    omni_buffer *note;
    OK(omni_session_restore_file(h.cache, test_fixture("session-v1.bin"), NULL, &h.session,
                                 &h.sampler, &note, &test_error));
    ck_assert_str_eq(omni_buffer_data(note), "a note");
    ck_assert_ptr_nonnull(h.sampler);
    test_tensor ids = test_expected(test_fixture("tiny-gemma3"), "input_ids");
    test_tensor logits = test_expected(test_fixture("tiny-gemma3"), "logits");
    ck_assert_uint_eq(h.session->computed, ids.count - 5);
    OK(omni_session_append(h.session, ids.ints + ids.count - 5, 5, NULL, &test_error));
    const float *wanted = logits.floats + logits.count - logits.columns;
    ck_assert_double_lt(test_relative_error(logits_of(&h), wanted, logits.columns), 0.02);
    omni_buffer_release(note);
    close_handles(&h);
}
END_TEST

/* A rewind past the window makes the session compute all again, from its inputs alone. */
START_TEST(masks_positions_and_embeddings_are_kept)
{
    handles old = open_handles("tiny-gemma3", "backend=cpu");
    handles new = open_handles("tiny-gemma3", "backend=cpu");
    start(&old, NULL, 0);
    uint64_t state = 1;
    size_t floats = (size_t)4 * old.model->description.hidden_size;
    float *embeddings = test_keep(calloc(floats, sizeof(float)));
    for (size_t i = 0; i < floats; i++)
        embeddings[i] = test_uniform(&state);
    omni_tensors *results;
    OK(omni_cache_evaluate(old.cache, &old.session, 1, (int32_t[]){5, -1, 6, -1}, embeddings, 4,
                           test_options("mask=0,1,1,1 positions=9,7,30,2"), &results, &test_error));
    omni_tensors_release(results);
    OK(omni_session_append(old.session, text, PROMPT, NULL, &test_error));
    if (_i)
        OK(omni_session_rewind(old.session, 8, &test_error));
    OK(restore(&new, saved(&old), NULL));
    OK(omni_session_rewind(old.session, 6, &test_error));
    OK(omni_session_rewind(new.session, 6, &test_error));
    ck_assert_uint_eq(new.session->computed, 0);
    ck_assert_mem_eq(logits_of(&new), logits_of(&old), LEAST_VOCABULARY * sizeof(float));
    close_handles(&old);
    close_handles(&new);
}
END_TEST

START_TEST(every_finite_half_survives_packing)
{
    om_block block;
    ck_assert(om_block_init(&block, OMNI_F16, &(omni_pool_desc){.kv_heads = 1, .head_size = 0x7c00}));
    block.slots = 1;
    for (int i = 0; i < 2 * 0x7c00; i++)
        block.floats[i] = om_half_float(i / 2 | i % 2 << 15);
    ck_assert(om_block_pack(&block));
    memset(block.floats, 0, sizeof(float) * 2 * 0x7c00);
    ck_assert(om_block_unpack(&block));
    int wrong = 0;
    for (int i = 0; i < 2 * 0x7c00; i++)
        wrong += om_float_bits(block.floats[i]) != om_float_bits(om_half_float(i / 2 | i % 2 << 15));
    ck_assert_int_eq(wrong, 0);
    om_block_free(&block);
}
END_TEST

/* ---- Refusals ---- */

static void check_refused(const char *fixture, const char *options, om_bytes state,
                          omni_status status, const char *message)
{
    handles h = open_handles(fixture, options);
    FAILS(restore(&h, state, NULL), status, message);
    ck_assert(!h.session && !h.sampler);
    close_handles(&h);
}

START_TEST(another_model_or_adapter_is_refused)
{
    handles h = open_handles("tiny-llama", ""), new = open_handles("tiny-llama", "backend=cpu");
    start(&h, NULL, 40);
    om_bytes plain = saved(&h);
    check_refused("tiny-llama-bias", "", plain, OMNI_ERROR_FORMAT, "another model");
    check_refused("tiny-llama", "weights=q8", plain, OMNI_ERROR_FORMAT, "another model");
    check_refused("tiny-llama", "config={\"rms_norm_eps\":0.25}", plain, OMNI_ERROR_FORMAT,
                  "another");
    check_refused("tiny-llama", "context=39", plain, OMNI_ERROR_CONTEXT_FULL, "40 tokens");
    check_refused("tiny-llama", "cache_tokens=32", plain, OMNI_ERROR_CACHE_FULL, "cache_tokens");

    omni_options *options[2] = {test_options(""), test_options("")};
    for (int i = 0; i < 2; i++) {
        omni_adapter *adapter;
        OK(omni_adapter_load(i ? new.model : h.model, test_fixture("peft-llama"), NULL, &adapter,
                             &test_error));
        omni_options_set_adapter(options[i], adapter);
        omni_adapter_release(adapter);
    }
    FAILS(restore(&new, plain, options[1]), OMNI_ERROR_FORMAT, "with no adapter");
    omni_session_release(h.session);
    omni_sampler_release(h.sampler);
    start(&h, options[0], 40);
    FAILS(restore(&new, saved(&h), NULL), OMNI_ERROR_FORMAT, "none is given");
    OK(restore(&new, saved(&h), options[1]));
    for (int i = 0; i < 2; i++)
        omni_options_set_adapter(options[i], NULL);
    close_handles(&h);
    close_handles(&new);
}
END_TEST

START_TEST(a_fine_tuned_model_is_refused)
{
    const char *merged = test_format("%s/merged", test_folder());
    OK(omni_model_export(test_fixture("tiny-llama"), test_fixture("peft-llama"), merged, NULL,
                         &test_error));
    handles h = open_handles("tiny-llama", ""), tuned = {.model = open_model(merged, "")};
    OK(omni_cache_create(tuned.model, NULL, &tuned.cache, &test_error));
    start(&h, NULL, 3);
    FAILS(restore(&tuned, saved(&h), NULL), OMNI_ERROR_FORMAT, "another model");
    close_handles(&h);
    close_handles(&tuned);
}
END_TEST

static void seal(char *data, size_t bytes)
{
    uint64_t sum = XXH3_64bits(data, bytes);
    memcpy(data + bytes, &sum, sizeof sum);
}

/* With its checksums put right, a changed state is either refused or usable. */
START_TEST(damage_is_refused_and_takes_no_pages)
{
    handles old = open_handles("tiny-gemma3", "backend=cpu");
    handles h = open_handles("tiny-gemma3", "backend=cpu");
    start(&old, test_options("seed=1"), 3);
    om_bytes state = saved(&old), copy = saved(&old);
    for (size_t at = 0; at < state.length; at++) {
        memcpy(copy.data, state.data, state.length);
        FAILS(restore(&h, (om_bytes){copy.data, .length = at}, NULL), OMNI_ERROR_FORMAT,
              "saved session");
        copy.data[at] = (char)(copy.data[at] ^ 1 << at * 5 % 7);
        FAILS(restore(&h, copy, NULL), at / 4 == 2 ? OMNI_ERROR_UNSUPPORTED : OMNI_ERROR_FORMAT, "");
        seal(copy.data, sizeof(om_state_header));
        seal(copy.data, copy.length - sizeof(uint64_t));
        omni_session *session = NULL;
        omni_sampler *sampler = NULL;
        if (!omni_session_restore(h.cache, copy.data, copy.length, NULL, &session, &sampler, NULL,
                                  NULL))
            OK(omni_session_append(session, text, 1, NULL, &test_error));
        omni_sampler_release(sampler);
        om_session_discard(session);
        ck_assert_uint_eq(om_cache_usage_of(h.cache).active, 0);
    }
    close_handles(&old);
    close_handles(&h);
}
END_TEST

static int count_files(const char *folder)
{
    DIR *list = opendir(folder);
    ck_assert_ptr_nonnull(list);
    int count = 0;
    for (struct dirent *entry; (entry = readdir(list));)
        count += entry->d_name[0] != '.';
    closedir(list);
    return count;
}

START_TEST(a_failure_leaves_the_old_file_and_no_other)
{
    const char *folder = test_folder(), *path = test_format("%s/state", folder);
    handles h = open_handles("omni-dense", "backend=cpu"), new = open_handles("omni-dense", "");
    start(&h, test_options(sampled), 40);
    FAILS(omni_session_save_file(h.session, NULL, NULL, folder, &test_error), OMNI_ERROR_IO, folder);
    FAILS(omni_session_save_file(h.session, NULL, NULL, test_format("%s/a", path), &test_error),
          OMNI_ERROR_IO, "No such file");
    write_text(folder, "state", "old");
    for (long failing = 1;; failing++) {
        test_fail_call(failing);
        omni_status status = omni_session_save_file(h.session, h.sampler, "note", path, NULL);
        struct stat info;
        ck_assert(count_files(folder) == 1 && stat(path, &info) == 0);
        if (!status)
            break;
        ck_assert(status == OMNI_ERROR_MEMORY && info.st_size == 3);
    }
    omni_buffer *note = NULL;
    for (long failing = 1; !note; failing++) {
        test_fail_call(failing);
        if (omni_session_restore_file(new.cache, path, NULL, &new.session, &new.sampler, &note, NULL))
            ck_assert(!new.session && !new.sampler && !note && !om_cache_usage_of(new.cache).active);
    }
    test_fail_call(0);
    ck_assert_str_eq(omni_buffer_data(note), "note");
    omni_buffer_release(note);
    close_handles(&h);
    close_handles(&new);
}
END_TEST

START_TEST(a_generator_saves_and_restores_a_prefix)
{
    static const char options[] = "seed=1 ignore_eos=1 max_tokens=9 logprobs=0";
    const char *path = test_format("%s/state", test_folder());
    uint64_t state = 2;
    random_tokens(&state, text, PROMPT);
    omni_generator *old = open_generator(test_fixture(fixtures[_i]), "backend=cpu");
    omni_generator *new = open_generator(test_fixture(fixtures[_i]), "backend=cpu cache_tokens=128");
    answer wanted = run(old, text, PROMPT, options);
    OK(omni_generator_save(old, text, PROMPT - 2, NULL, NULL, path, &test_error));
    run(new, text + 1, PROMPT - 1, options); /* its pages have to give way */
    OK(omni_generator_restore(new, path, NULL, NULL, &test_error));
    answer got = run(new, text, PROMPT, options);
    check_same(&got, &wanted);
    ck_assert_int_eq(got.reused, PROMPT - 2);
    omni_generator_release(old);
    omni_generator_release(new);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_run_saved_at_token_5_goes_on_with_the_same_bits, 0, 12);
    tcase_add_test(tests, another_process_goes_on_from_a_file);
    tcase_add_loop_test(tests, another_backend_goes_on_from_it, 0, 8);
    tcase_add_loop_test(tests, the_stored_file_of_version_1_goes_on_as_transformers_does, 0, 2);
    tcase_add_loop_test(tests, masks_positions_and_embeddings_are_kept, 0, 2);
    tcase_add_test(tests, every_finite_half_survives_packing);
    tcase_add_test(tests, another_model_or_adapter_is_refused);
    tcase_add_test(tests, a_fine_tuned_model_is_refused);
    tcase_add_test(tests, damage_is_refused_and_takes_no_pages);
    tcase_add_test(tests, a_failure_leaves_the_old_file_and_no_other);
    tcase_add_loop_test(tests, a_generator_saves_and_restores_a_prefix, 0, 2);
}

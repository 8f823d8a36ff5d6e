/* A saved session, whose checksums and model's fingerprint are put right before it is restored. */
#include "fuzz.h"

#include "state/format.h"
#include "state/stream.h"

#include <string.h>

static const char *const caches[] = {"context=128 chunk=16", "context=128 chunk=16 kv=q8"};

static omni_cache *cache_of(size_t variant)
{
    static omni_cache *made[OM_COUNT(caches)];
    variant %= OM_COUNT(caches);
    if (!made[variant]) {
        omni_options *options = fuzz_options(caches[variant]);
        FUZZ_CHECK(!omni_cache_create(fuzz_model(), options, &made[variant], &fuzz_error));
        omni_options_release(options);
    }
    return made[variant];
}

static void save_seed(size_t index, size_t count, const char *settings)
{
    int32_t tokens[64] = {5, 6, 7};
    omni_options *options = fuzz_options(settings);
    omni_session *session;
    omni_sampler *sampler;
    omni_tensors *results;
    char *name = om_format("session/saved-%zu", index);
    FUZZ_CHECK(!omni_sampler_create(fuzz_model(), options, &sampler, &fuzz_error));
    FUZZ_CHECK(!omni_session_create(cache_of(index), NULL, &session, &fuzz_error));
    FUZZ_CHECK(!omni_session_evaluate(session, tokens, count, options, &results, &fuzz_error));
    FUZZ_CHECK(!omni_session_save_file(session, sampler, "note", fuzz_seed(name), &fuzz_error));
    om_free(name);
    omni_tensors_release(results);
    omni_sampler_release(sampler);
    omni_session_release(session);
    omni_options_release(options);
}

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    save_seed(0, 1, "seed=1 temperature=0");
    save_seed(1, 2, "seed=1 logit_bias=3:1,4:-inf logprobs=2 min_p=0.1 presence_penalty=1");
    save_seed(2, 3, "seed=1 mask=1,0,1 positions=4,2,9 regex=[a-c]+ stop_tokens=1");
    save_seed(3, 45, "seed=1 json_schema={} stop_tokens=1,2 repetition_penalty=1.2");
    return 0;
}

static void repair(char *state, size_t size)
{
    om_state_header header;
    if (size < sizeof header + 2 * sizeof(uint64_t))
        return;
    memcpy(state + offsetof(om_state_header, model), &fuzz_model()->fingerprint, sizeof header.model);
    size_t ends[] = {sizeof header, size - sizeof(uint64_t)};
    for (size_t i = 0; i < OM_COUNT(ends); i++) {
        uint64_t sum = XXH3_64bits(state, ends[i]);
        memcpy(state + ends[i], &sum, sizeof sum);
    }
}

static void go_on(omni_session *session, omni_sampler *sampler)
{
    const float *logits;
    int32_t token = 3;
    size_t count;
    if (fuzz_ok(omni_session_logits(session, &logits, &fuzz_error)) && sampler) {
        const int32_t *tokens = omni_session_tokens(session, &count);
        fuzz_ok(omni_sampler_sample(sampler, logits, omni_model_vocab_size(fuzz_model()), tokens,
                                    count, count, &token, &fuzz_error));
    }
    fuzz_ok(omni_session_append(session, &token, 1, NULL, &fuzz_error));
    omni_buffer *state;
    if (fuzz_ok(omni_session_save(session, sampler, NULL, &state, &fuzz_error)))
        omni_buffer_release(state);
    omni_session_tokens(session, &count);
    fuzz_ok(omni_session_rewind(session, count / 2, &fuzz_error));
    fuzz_ok(omni_session_logits(session, &logits, &fuzz_error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *state = om_alloc(size, 1);
    FUZZ_CHECK(state);
    memcpy(state, data, size);
    repair(state, size);
    omni_session *session;
    omni_sampler *sampler;
    omni_buffer *note;
    omni_status status = omni_session_restore(cache_of(size ? data[size - 1] : 0), state, size, NULL,
                                              &session, &sampler, &note, &fuzz_error);
    FUZZ_CHECK(status != OMNI_ERROR_CACHE_FULL); /* every earlier input's pages have come back */
    if (fuzz_ok(status)) {
        go_on(session, sampler);
        omni_session_release(session);
        omni_sampler_release(sampler);
        omni_buffer_release(note);
    }
    om_free(state);
    return 0;
}

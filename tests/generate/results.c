/* What a step gives back: embeddings, the prompt's log probabilities, and only the best logits. */
#include "harness.h"

#include "model/model.h"

#include <math.h>
#include <string.h>

enum { LENGTH = 130 };
static int32_t text[LENGTH + 8];

static omni_model *begin(const char *fixture, const char *options)
{
    uint64_t state = 3;
    random_tokens(&state, text, OM_COUNT(text));
    return open_model(test_fixture(fixture), options);
}

static omni_tensors *evaluate(omni_model *model, const int32_t *tokens, size_t count)
{
    omni_cache *cache;
    omni_tensors *results;
    OK(omni_cache_create(model, NULL, &cache, &test_error));
    OK(omni_cache_evaluate(cache, NULL, 1, tokens, NULL, count,
                           test_options("outputs=logits,logprobs,pooled_mean,pooled_last"), &results,
                           &test_error));
    omni_cache_release(cache);
    return results;
}

static void check_scores(const omni_event *event, const omni_tensors *wanted, size_t vocab_size)
{
    const float *logits = omni_tensors_get(wanted, "logits", NULL, NULL), *scores;
    const float *logprobs = omni_tensors_get(wanted, "logprobs", NULL, NULL);
    const int32_t *tokens;
    ck_assert_uint_eq(omni_event_prompt_logprobs(event, 0, NULL, NULL), 0);
    ck_assert_uint_eq(omni_event_prompt_logprobs(event, LENGTH, NULL, NULL), 0);
    for (size_t i = 1; i < LENGTH; i++, logits += vocab_size) {
        ck_assert_uint_eq(omni_event_prompt_logprobs(event, i, &tokens, &scores), 3);
        ck_assert_int_eq(tokens[0], text[i]);
        ck_assert_float_eq_tol(scores[0], logprobs[i], 1e-5);
        size_t ahead = 0;
        for (size_t id = 0; id < vocab_size; id++)
            ahead += logits[id] > logits[tokens[2]];
        ck_assert(ahead == 1 && scores[1] > scores[2]);
        ck_assert_float_eq_tol(scores[1] - scores[0], logits[tokens[1]] - logits[text[i]], 1e-4);
    }
}

/* In the small cache, the first request grows and puts the others out midway. */
START_TEST(embeddings_and_scores_equal_an_evaluation)
{
    static const char sampled[] = "seed=1 ignore_eos=1 max_tokens=150 logprobs=0";
    static const char *const kinds[] = {"embed=mean", "prompt_logprobs=2 max_tokens=0", "embed=last",
                                        "prompt_logprobs=2 max_tokens=2 sequences=2"};
    static const char *const caches[] = {"chunk=50", "chunk=2 cache_tokens=224"};
    omni_model *model = begin(_i / 2 ? "tiny-gemma3" : "omni-dense", "backend=cpu");
    omni_generator *generator = make_generator(model, caches[_i % 2]);
    omni_tensors *wanted = evaluate(model, text, LENGTH);
    answer got = {0}, alone = by_hand(model, text + 1, 20, test_options(sampled), 150);
    for (size_t kind = 0; kind < OM_COUNT(kinds); kind++) {
        int64_t preempted = statistic(generator, "preempted");
        int64_t first = submit(generator, text + 1, 20, sampled), ends = 0;
        submit(generator, text, LENGTH, kinds[kind]);
        got = (answer){0};
        for (const omni_event *event; (event = pull(generator));) {
            size_t size;
            const float *embedding = omni_event_embedding(event, &size);
            if (omni_event_get(event, OMNI_FIELD_REQUEST) == first) {
                record(&got, event);
                ck_assert(!embedding && !size && !omni_event_prompt_logprobs(event, 1, NULL, NULL));
            } else if (omni_event_get(event, OMNI_FIELD_KIND) == OMNI_EVENT_END &&
                       !omni_event_get(event, OMNI_FIELD_SEQUENCE)) {
                ends++;
                if (kind % 2) {
                    check_scores(event, wanted, omni_model_vocab_size(model));
                    continue;
                }
                ck_assert_uint_eq(size, model->description.hidden_size);
                ck_assert_mem_eq(
                    embedding,
                    omni_tensors_get(wanted, kind ? "pooled_last" : "pooled_mean", NULL, NULL),
                    size * sizeof(float));
            }
        }
        ck_assert_int_eq(ends, 1);
        check_same(&got, &alone);
        if (_i % 2 && kind < 2)
            ck_assert_int_gt(statistic(generator, "preempted"), preempted);
    }
    FAILS(omni_generator_submit(generator, text, 1, test_options("embed=last sequences=2"), NULL,
                                &test_error),
          OMNI_ERROR_ARGUMENT, "embed");
    omni_tensors_release(wanted);
    omni_generator_release(generator);
    omni_model_release(model);
}
END_TEST

/* ---- The best logits. A wrapper round the reference backend coarsens its logits, which makes ties
 *      common, and picks the best by the plugin ABI's rule. ---- */

static omni_backend wrapper;
static const omni_backend *wrapped;
static size_t top_steps, full_steps;
static float coarseness;

static int32_t run_wrapped(void *program, const omni_step *step, omni_message *why)
{
    static float all[64][VOCABULARY];
    omni_step whole = *step;
    whole.top_count = 0;
    whole.logits = step->logits ? all[0] : NULL;
    int32_t result = wrapped->program_run(program, &whole, why);
    ++*(step->top_count ? &top_steps : &full_steps);
    for (size_t row = 0, at = 0; step->logits && row < step->output_count; row++) {
        for (int id = 0; id < VOCABULARY; id++)
            all[row][id] = roundf(all[row][id] / coarseness) * coarseness;
        if (!step->top_count)
            memcpy(step->logits + row * VOCABULARY, all[row], sizeof all[row]);
        for (uint32_t rank = 0; rank < step->top_count; rank++, at++) {
            int32_t best = 0;
            for (int32_t id = 0; id < VOCABULARY; id++)
                best = all[row][id] > all[row][best] ? id : best;
            step->top_tokens[at] = best;
            step->logits[at] = all[row][best];
            all[row][best] = -INFINITY;
        }
    }
    return result;
}

static const struct {
    const char *options;
    bool best_serve;
} samplers[] = {
    {"temperature=0", true},
    {"temperature=0 repetition_penalty=3", true},
    {"temperature=0 presence_penalty=50", true},
    {"temperature=0 logit_bias=5:-inf,6:-1", true},
    {"top_k=1", true},
    {"top_k=5 top_p=1", true},
    {"top_k=9 top_p=0.8 min_p=0.1 repetition_penalty=1.5 frequency_penalty=0.5", true},
    {"top_k=5 sequences=2 prompt_logprobs=0", true},
    {"top_k=0", false},
    {"top_k=100", false},
    {"top_k=5 logprobs=0", false},
    {"top_k=5 logit_bias=7:2", false},
    {"top_k=5 repetition_penalty=0.7", false},
    {"top_k=5 frequency_penalty=-0.5", false},
};

START_TEST(the_best_logits_give_the_tokens_that_all_give)
{
    omni_model *model = begin("omni-dense", "");
    om_device *device = (om_device *)model->device;
    wrapped = device->backend;
    wrapper = *wrapped;
    wrapper.program_run = run_wrapped;
    device->backend = &wrapper;
    device->info.max_top_count = 64;
    coarseness = _i ? 0.5F : 0x1p-12F;
    omni_generator *generator = make_generator(model, "chunk=32 draft_lookup=0");
    const char *common = "seed=2 temperature=2 ignore_eos=1 max_tokens=40";
    size_t repeats = 0;
    answer wanted[OM_COUNT(samplers)], got[OM_COUNT(samplers)] = {0};
    for (size_t i = 0; i < OM_COUNT(samplers); i++) {
        const char *options = test_format("%s %s", common, samplers[i].options);
        wanted[i] = by_hand(model, text + i, 30, test_options(options), 40);
        top_steps = full_steps = 0;
        submit(generator, text + i, 30, options);
        for (const omni_event *event; (event = pull(generator));)
            if (!omni_event_get(event, OMNI_FIELD_SEQUENCE))
                record(&got[i], event);
        check_same(&got[i], &wanted[i]);
        ck_assert_msg(samplers[i].best_serve == (top_steps > 0), "%s", options);
        ck_assert_uint_le(top_steps + full_steps, 40 + 6);
        repeats += top_steps + full_steps - 40;
    }
    ck_assert_uint_gt(repeats, 0);

    int64_t first = 0;
    memset(got, 0, sizeof got);
    for (size_t i = 7; i--;)
        first = submit(generator, text + i, 30, test_format("%s %s", common, samplers[i].options));
    for (const omni_event *event; (event = pull(generator));)
        record(&got[first - omni_event_get(event, OMNI_FIELD_REQUEST)], event);
    for (size_t i = 0; i < 7; i++)
        check_same(&got[i], &wanted[i]);
    omni_generator_release(generator);

    generator = make_generator(model, "chunk=32 draft_tokens=5");
    OK(omni_generator_set_draft(generator, model, &test_error));
    for (size_t i = 0; i < 7; i++) {
        answer drafted =
            run(generator, text + i, 30, test_format("%s %s", common, samplers[i].options));
        check_same(&drafted, &wanted[i]);
    }
    ck_assert_int_gt(statistic(generator, "accepted_tokens"), 100);
    omni_generator_release(generator);

    generator = make_generator(model, _i ? "shortcuts=0" : "device_top_k=0");
    top_steps = 0;
    run(generator, text, 30, "temperature=0 max_tokens=3");
    ck_assert_uint_eq(top_steps, 0);
    omni_generator_release(generator);
    omni_model_release(model);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, embeddings_and_scores_equal_an_evaluation, 0, 4);
    tcase_add_loop_test(tests, the_best_logits_give_the_tokens_that_all_give, 0, 2);
}

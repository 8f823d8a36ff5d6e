/* Sampling policy: which rules apply, and in what order. */
#include "model/model.h"
#include "sampling/internal.h"

#include <math.h>
#include <string.h>
#include <sys/random.h>
#include <xxhash.h>

omni_status om_check_ids(const char *what, const int32_t *ids, size_t count, size_t vocab_size,
                         omni_error **error)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0 || (size_t)ids[i] >= vocab_size)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "%s: token id %d is outside the vocabulary of %zu", what, ids[i],
                           vocab_size);
    return OMNI_OK;
}

static omni_status check_biases(const omni_sampler *sampler, size_t vocab_size, omni_error **error)
{
    for (size_t i = 0; i < sampler->bias_count; i++)
        OM_TRY(om_check_ids("option logit_bias", &sampler->biases[i].token, 1, vocab_size, error));
    return OMNI_OK;
}

static omni_status configure(omni_sampler *sampler, const omni_model *model,
                             const omni_options *options, omni_error **error)
{
#define FROM(id) om_option_source(options, model ? model->defaults : NULL, OM_OPT_##id), OM_OPT_##id
    sampler->temperature = (float)om_option_float(FROM(TEMPERATURE));
    sampler->top_k = (size_t)om_option_int(FROM(TOP_K));
    sampler->top_p = om_option_float(FROM(TOP_P));
    sampler->min_p = (float)om_option_float(FROM(MIN_P));
    sampler->repetition = (float)om_option_float(FROM(REPETITION_PENALTY));
    sampler->presence = (float)om_option_float(FROM(PRESENCE_PENALTY));
    sampler->frequency = (float)om_option_float(FROM(FREQUENCY_PENALTY));
    sampler->sequence = (uint32_t)om_option_int(FROM(SEQUENCE));
    sampler->seed = (uint64_t)om_option_int(FROM(SEED));
    bool seeded = om_option_given(FROM(SEED));
    int64_t logprobs = om_option_int(FROM(LOGPROBS));
    const om_bias *biases = om_option_list(FROM(LOGIT_BIAS), &sampler->bias_count);
#undef FROM

    if (!seeded && getrandom(&sampler->seed, sizeof sampler->seed, 0) < 0)
        return om_fail(error, OMNI_ERROR_IO, "the system gave no random seed; set the option seed");
    sampler->report_capacity = (size_t)(logprobs + 1);
    sampler->report_tokens = om_alloc(sampler->report_capacity, sizeof *sampler->report_tokens);
    sampler->report_logprobs = om_alloc(sampler->report_capacity, sizeof *sampler->report_logprobs);
    sampler->biases = om_alloc(sampler->bias_count, sizeof *biases);
    if (!sampler->report_tokens || !sampler->report_logprobs || !sampler->biases)
        return om_no_memory(error);
    if (biases)
        memcpy(sampler->biases, biases, sampler->bias_count * sizeof *biases);
    return model ? check_biases(sampler, model->description.vocab_size, error) : OMNI_OK;
}

omni_status om_sampler_create(const omni_model *model, const omni_options *options, const char *frame,
                              omni_sampler **sampler, omni_error **error)
{
    omni_sampler *made = om_alloc(1, sizeof *made);
    omni_status status = made ? configure(made, model, options, error) : om_no_memory(error);
    if (!status)
        status = om_constraint_create(model, options, frame, &made->constraint, error);
    if (status)
        omni_sampler_release(made);
    else
        *sampler = made;
    return status;
}

omni_status omni_sampler_create(const omni_model *model, const omni_options *options,
                                omni_sampler **sampler, omni_error **error)
{
    OM_REQUIRE(sampler);
    return om_sampler_create(model, options, NULL, sampler, error);
}

void omni_sampler_release(omni_sampler *sampler)
{
    if (!sampler)
        return;
    om_row_free(&sampler->row);
    om_constraint_free(sampler->constraint);
    om_free(sampler->biases);
    om_free(sampler->report_tokens);
    om_free(sampler->report_logprobs);
    om_free(sampler);
}

static bool penalises(const omni_sampler *sampler)
{
    return sampler->repetition != 1 || sampler->presence != 0 || sampler->frequency != 0;
}

static void penalise(const omni_sampler *sampler, om_row *row, const int32_t *tokens, size_t count,
                     size_t prompt_count)
{
    if (!penalises(sampler))
        return;
    /* Bit 0 of `seen` marks an id of the prompt, and the rest counts it in the output. */
    size_t first = sampler->repetition == 1 ? prompt_count : 0;
    for (size_t i = first; i < count; i++)
        if (tokens[i] != OMNI_NONE)
            row->seen[tokens[i]] = i < prompt_count ? 1 : row->seen[tokens[i]] + 2;
    for (size_t i = first; i < count; i++) {
        uint32_t seen = tokens[i] == OMNI_NONE ? 0 : row->seen[tokens[i]], times = seen / 2;
        if (!seen)
            continue;
        row->seen[tokens[i]] = 0;
        float *score = om_row_edit(row, tokens[i]);
        *score = *score > 0 ? *score / sampler->repetition : *score * sampler->repetition;
        if (times)
            *score -= sampler->presence + sampler->frequency * (float)times;
    }
}

/* Top-p needs no sort. If the winner among all candidates is inside the nucleus, it is the nucleus's
 * winner too; if not, the nucleus lies ahead of it, and those tokens race again with the same noise.
 */
static int32_t draw(const omni_sampler *sampler, om_row *row, size_t position)
{
    const uint64_t place[] = {sampler->sequence, position};
    uint64_t key = XXH64(place, sizeof place, sampler->seed);
    double total = om_row_weigh(row, om_row_kth(row, sampler->top_k), sampler->temperature);
    for (;;) {
        int32_t token = om_row_draw(row, key, sampler->min_p);
        double ahead = sampler->top_p < 1 ? om_row_keep_ahead(row, token) : 0;
        if (ahead == 0 || ahead < sampler->top_p * total)
            return token;
    }
}

size_t om_logprobs(om_row *row, const float *logits, size_t vocab_size, int32_t token, size_t count,
                   int32_t *tokens, float *logprobs)
{
    om_row_open(row, logits, vocab_size);
    om_row_scan(row);
    if (!isfinite(row->best))
        return 0;
    double log_total = log(om_row_weigh(row, -INFINITY, 1));
    tokens[0] = token;
    count = 1 + om_row_top(row, count - 1, tokens + 1);
    for (size_t i = 0; i < count; i++)
        logprobs[i] = (float)((double)logits[tokens[i]] - row->best - log_total);
    return count;
}

uint32_t om_sampler_advance(omni_sampler *sampler, uint32_t sequences)
{
    return sampler->sequence += sequences;
}

/* ---- The best few logits in place of all. While the rules only lower scores, a token that was left
 *      out stays at or below the last that was given. ---- */

static size_t kept_count(const omni_sampler *sampler)
{
    return sampler->temperature > 0 ? sampler->top_k : 1;
}

static bool is_plain_greedy(const omni_sampler *sampler)
{
    return sampler->temperature == 0 && !sampler->bias_count && !penalises(sampler);
}

size_t om_sampler_top_count(const omni_sampler *sampler, uint32_t misses)
{
    bool raises = sampler->repetition < 1 || sampler->presence < 0 || sampler->frequency < 0;
    for (size_t i = 0; i < sampler->bias_count; i++)
        raises |= sampler->biases[i].bias > 0;
    if (raises || sampler->constraint || sampler->report_capacity || !kept_count(sampler) ||
        misses > 2)
        return 0;
    if (is_plain_greedy(sampler))
        return 1;
    size_t spare = 2 + sampler->bias_count + (penalises(sampler) ? 8 + kept_count(sampler) / 2 : 0);
    return kept_count(sampler) + (spare << 2 * misses);
}

static bool is_enough(const omni_sampler *sampler, om_row *row, om_logits logits)
{
    if (!logits.tokens || isnan(row->best) || row->best == INFINITY || is_plain_greedy(sampler))
        return true;
    float last = logits.values[logits.count - 1];
    return row->best > last && om_row_kth(row, kept_count(sampler)) > last;
}

/* ---- Sampling ---- */

/* Leaves the scores in the row, scanned. */
static omni_status score(omni_sampler *sampler, om_row *row, om_logits logits, size_t vocab_size,
                         const int32_t *tokens, size_t count, size_t prompt_count, omni_error **error)
{
    if (!om_row_reserve(row, vocab_size))
        return om_no_memory(error);
    if (logits.tokens)
        om_row_open_some(row, logits.values, logits.tokens, logits.count, vocab_size);
    else
        om_row_open(row, logits.values, vocab_size);
    for (size_t i = 0; i < sampler->bias_count; i++)
        *om_row_edit(row, sampler->biases[i].token) += sampler->biases[i].bias;
    penalise(sampler, row, tokens, count, prompt_count);
    om_row_scan(row);
    if (sampler->constraint && isfinite(row->best)) { /* else the mask could hide a NaN */
        const uint64_t *mask;
        OM_TRY(om_constraint_mask(sampler->constraint, count ? tokens + prompt_count : NULL,
                                  count - prompt_count, vocab_size, &mask, error));
        om_row_mask(row, mask);
        om_row_scan(row);
    }
    return OMNI_OK;
}

bool om_sampler_is_greedy(const omni_sampler *sampler)
{
    return sampler->temperature == 0;
}

int32_t om_sampler_guess(omni_sampler *sampler, om_row *row, om_logits logits, size_t vocab_size,
                         const int32_t *tokens, size_t count, size_t prompt_count, float *lead)
{
    if (score(sampler, row, logits, vocab_size, tokens, count, prompt_count, NULL) ||
        !isfinite(row->best))
        return OMNI_NONE;
    int32_t best;
    om_row_top(row, 1, &best);
    float margin = row->best - om_row_kth(row, 2);
    int32_t token = sampler->temperature > 0 ? draw(sampler, row, count) : best;
    *lead = token == best ? margin : -1;
    return token;
}

omni_status om_sample(omni_sampler *sampler, om_row *row, om_logits logits, size_t vocab_size,
                      const int32_t *tokens, size_t count, size_t prompt_count, int32_t *token,
                      omni_error **error)
{
    OM_TRY(score(sampler, row, logits, vocab_size, tokens, count, prompt_count, error));
    if (!is_enough(sampler, row, logits)) {
        *token = OMNI_NONE;
        return OMNI_OK;
    }
    if (row->best == -INFINITY)
        return om_fail(error, OMNI_ERROR_NUMERIC, "no token is left: every logit is -infinity");
    if (!isfinite(row->best))
        return om_fail(error, OMNI_ERROR_NUMERIC, "the logits after %zu tokens hold %s", count,
                       isnan(row->best) ? "NaN" : "infinity");

    if (sampler->temperature > 0)
        *token = draw(sampler, row, count);
    else
        om_row_top(row, 1, token);
    if (sampler->report_capacity)
        sampler->report_count =
            om_logprobs(row, logits.values, vocab_size, *token, sampler->report_capacity,
                        sampler->report_tokens, sampler->report_logprobs);
    return OMNI_OK;
}

omni_status omni_sampler_sample(omni_sampler *sampler, const float *logits, size_t vocab_size,
                                const int32_t *tokens, size_t count, size_t prompt_count,
                                int32_t *token, omni_error **error)
{
    OM_REQUIRE(sampler);
    OM_REQUIRE(logits);
    OM_REQUIRE(token);
    if (count)
        OM_REQUIRE(tokens);
    if (!vocab_size || vocab_size > 1 << 30)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "vocab_size %zu is outside 1 to 2^30", vocab_size);
    if (prompt_count > count)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "prompt_count %zu is more than the %zu tokens",
                       prompt_count, count);
    for (size_t i = 0; i < count; i++)
        if (tokens[i] != OMNI_NONE && (uint32_t)tokens[i] >= vocab_size)
            return om_check_ids("tokens", tokens + i, 1, vocab_size, error);
    OM_TRY(check_biases(sampler, vocab_size, error));
    return om_sample(sampler, &sampler->row, (om_logits){.values = logits}, vocab_size, tokens, count,
                     prompt_count, token, error);
}

size_t omni_sampler_logprobs(const omni_sampler *sampler, const int32_t **tokens,
                             const float **logprobs)
{
    if (tokens)
        *tokens = sampler ? sampler->report_tokens : NULL;
    if (logprobs)
        *logprobs = sampler ? sampler->report_logprobs : NULL;
    return sampler ? sampler->report_count : 0;
}

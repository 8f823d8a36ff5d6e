#include "generate/speculator.h"

#include "api/options.h"
#include "model/model.h"

enum { FIRST_REST = 48, LONGEST_REST = 768, STEPS_PER_UNREAD = 4 };

/* A row that is less likely to count, or a draft that gains less, is within the error of the costs.
 */
static const float least_chance = 0.1f, least_gain = 1.03f;
/* A guess that is looked up is free, so it goes before a model's if it is this nearly as good. */
static const float free_guess_share = 0.75f;
/* A sequence that runs ahead of its batch saves its rows, but no step while the others go on. */
static const float batch_worth = 0.5f;
static const float class_rate = 1.0f / 24, drafter_rate = 1.0f / 32, hoped_acceptance = 0.8f;

static void meet_drafter(om_speculator *speculator, const omni_model *model)
{
    const omni_model *given = speculator->drafter.given;
    uint64_t bytes = given ? om_model_weight_bytes(&given->description) : model->copy_bytes;
    om_costs_expect_draft(&speculator->costs,
                          (float)bytes / (float)om_model_weight_bytes(&model->description));
    speculator->rest = FIRST_REST;
    speculator->odds[0].drafter = speculator->odds[1].drafter = hoped_acceptance;
}

void om_speculator_init(om_speculator *speculator, const omni_model *model,
                        const omni_options *options, size_t chunk)
{
    speculator->enabled = om_option_int(options, OM_OPT_SHORTCUTS);
    speculator->looks_up = om_option_int(options, OM_OPT_DRAFT_LOOKUP);
    speculator->fixed = (size_t)om_option_int(options, OM_OPT_DRAFT_TOKENS);
    speculator->most_rows = OM_MIN(chunk, OM_MOST_ROWS);
    for (om_odds *odds = speculator->odds; odds < speculator->odds + 2; odds++)
        for (uint32_t i = 0; i < OM_GUESS_CLASSES; i++)
            odds->classes[i] =
                i < OM_LOOKUP_CLASSES ? om_lookup_prior(i) : om_drafter_prior(i - OM_LOOKUP_CLASSES);
    meet_drafter(speculator, model);
}

omni_status om_speculator_give(om_speculator *speculator, omni_model *draft, const omni_model *model,
                               const om_cache_limits *limits, omni_error **error)
{
    OM_TRY(om_drafter_give(&speculator->drafter, draft, model, limits, error));
    meet_drafter(speculator, model);
    return OMNI_OK;
}

void om_speculator_free(om_speculator *speculator)
{
    om_drafter_free(&speculator->drafter);
}

/* ---- Learning ---- */

static om_odds *odds_for(om_speculator *speculator, const om_request *request)
{
    return &speculator->odds[om_sampler_is_greedy(request->sampler)];
}

static void tally(float *chance, bool right, float rate)
{
    *chance += ((float)right - *chance) * rate;
}

/* The drafter's last guesses are judged up to the first wrong one, even if they got no row. */
static void judge_drafter(om_odds *odds, om_request *request)
{
    om_draft *draft = &request->draft;
    bool right = true;
    for (size_t i = 0; right && i < draft->count && draft->first + i < request->count; i++) {
        om_guess guess = draft->guesses[i];
        right = guess.token == request->tokens[draft->first + i];
        if (guess.class >= OM_LOOKUP_CLASSES) {
            tally(&odds->classes[guess.class], right, class_rate);
            tally(&odds->drafter, right, drafter_rate);
        }
    }
    draft->first = request->count;
    draft->count = draft->chosen = 0;
}

/* Indexes the new tokens. The lookup is judged on each, so it learns even while nothing is drafted.
 */
static omni_status judge_lookup(om_odds *odds, om_request *request, omni_error **error)
{
    om_lookup *lookup = &request->lookup;
    for (size_t slot = OM_MAX(lookup->count, request->prompt_count);; slot++) {
        if (!om_lookup_extend(lookup, request->tokens, slot))
            return om_no_memory(error);
        if (slot == request->count)
            return OMNI_OK;
        om_guess guess = om_lookup_guess(lookup, request->tokens, slot);
        if (guess.token != OMNI_NONE)
            tally(&odds->classes[guess.class], guess.token == request->tokens[slot], class_rate);
    }
}

/* ---- Guessing ---- */

/* The tokens for each unit of cost that the drafter gives at its best draft length. */
static float drafter_speed(const om_speculator *speculator, const om_odds *odds)
{
    float best = 0, tokens = 1, reach = 1, step = om_cost(&speculator->costs, OM_DRAFT_STEP);
    for (size_t rows = 2; rows <= OM_MIN(speculator->most_rows, OM_MOST_DRAFT + 1); rows++) {
        reach *= odds->drafter;
        tokens += reach;
        float speed = tokens / (step * (float)(rows - 1) + om_cost(&speculator->costs, rows));
        best = OM_MAX(best, speed);
    }
    return best;
}

/* A drafter that does not pay is tried for one token now and then, and ever more rarely. One with
 * a cache of its own must then read the whole text, so it waits longer. */
static size_t drafter_turns(om_speculator *speculator, const om_request *request, float speed)
{
    if (speculator->fixed || speed > least_gain) {
        speculator->rest = FIRST_REST;
        return OM_MOST_DRAFT;
    }
    size_t unread = speculator->drafter.given ? request->count : 0;
    if (++speculator->rested < speculator->rest + STEPS_PER_UNREAD * unread)
        return 0;
    speculator->rested = 0;
    speculator->rest = OM_MIN(2 * speculator->rest, LONGEST_REST);
    return 1;
}

/* Whether the drafter's next guess, if all before it are right, is worth its step and its row. */
static bool is_worth_asking(const om_speculator *speculator, size_t drafted, float chance,
                            float speed)
{
    const om_costs *costs = &speculator->costs;
    float row = om_cost(costs, drafted + 2) - om_cost(costs, drafted + 1);
    return speculator->fixed || !drafted ||
           chance > speed * (om_cost(costs, OM_DRAFT_STEP) + OM_MAX(row, 0));
}

static size_t room_for_draft(const om_speculator *speculator, const om_batch *batch,
                             const om_request *request)
{
    size_t end = OM_MIN(request->prompt_count + request->max_tokens, request->max_count);
    size_t room = OM_MIN(end - request->count - 1, speculator->most_rows - batch->rows);
    room = OM_MIN(room, speculator->fixed ? speculator->fixed : OM_MOST_DRAFT);
    while (room && !om_session_has_room(request->session, 1 + room))
        room--;
    return room;
}

/* Fills the request's draft, and returns the cost of that. */
static float guess_ahead(om_speculator *speculator, om_batch *batch, om_request *request)
{
    om_odds *odds = odds_for(speculator, request);
    om_draft *draft = &request->draft;
    size_t room = room_for_draft(speculator, batch, request), turns = 0, asked = 0;
    float speed = 0, reach = 1;
    /* With several requests, their own rows already share the reading of the weights. */
    if (room && batch->count == 1 && om_drafter_is_ready(&speculator->drafter, batch)) {
        speed = drafter_speed(speculator, odds);
        turns = drafter_turns(speculator, request, speed);
    }
    while (draft->count < room) {
        size_t count = request->count + draft->count;
        om_guess guess = om_lookup_guess(&request->lookup, request->tokens, count);
        if (asked < turns &&
            (guess.token == OMNI_NONE ||
             odds->classes[guess.class] < free_guess_share * odds->drafter) &&
            is_worth_asking(speculator, draft->count, reach * odds->drafter, speed)) {
            guess = om_drafter_guess(&speculator->drafter, batch, &speculator->costs, request,
                                     draft->count);
            guess.class += OM_LOOKUP_CLASSES;
            asked++;
        }
        reach *= odds->classes[guess.class];
        if (guess.token == OMNI_NONE || (!speculator->fixed && reach < least_chance))
            break;
        request->tokens[count] = guess.token;
        draft->guesses[draft->count] = guess;
        draft->chances[draft->count++] = reach;
    }
    if (asked)
        om_session_truncate(request->session, request->fed);
    return (float)asked * om_cost(&speculator->costs, OM_DRAFT_STEP);
}

/* ---- Choosing ---- */

/* The draft whose next guess is the likeliest to count, or NULL. */
static om_draft *likeliest(const om_batch *batch)
{
    om_draft *best = NULL;
    for (size_t i = 0; i < batch->count; i++) {
        om_draft *draft = &batch->requests[i]->draft;
        if (draft->chosen < draft->count &&
            (!best || draft->chances[draft->chosen] > best->chances[best->chosen]))
            best = draft;
    }
    return best;
}

/* Gives rows to the likeliest guesses, as many as bring the most tokens for the step's cost. */
static void choose(const om_speculator *speculator, const om_batch *batch, float spent)
{
    om_draft *order[OM_MOST_ROWS];
    size_t count = 0, best = 0;
    float tokens = (float)batch->rows, worth = batch->count > 1 ? batch_worth : 1;
    float best_speed = least_gain * tokens / (spent + om_cost(&speculator->costs, batch->rows));
    for (om_draft *draft;
         batch->rows + count < speculator->most_rows && (draft = likeliest(batch));) {
        order[count++] = draft;
        tokens += worth * draft->chances[draft->chosen++];
        float speed = tokens / (spent + om_cost(&speculator->costs, batch->rows + count));
        if (speculator->fixed || speed > best_speed) {
            best_speed = speed;
            best = count;
        }
    }
    while (count > best)
        order[--count]->chosen--;
}

static omni_status add_drafts(om_speculator *speculator, om_batch *batch, omni_error **error)
{
    /* All at once, so that timing has no say in what is allocated. Pages are touched only in use. */
    if (!om_batch_reserve(batch, speculator->most_rows, batch->model->description.vocab_size,
                          batch->max_top_count))
        return om_no_memory(error);
    bool plain = !speculator->fixed && om_costs_wants(&speculator->costs, batch->rows);
    float spent = 0;
    for (size_t i = 0; i < batch->count; i++) {
        om_request *request = batch->requests[i];
        judge_drafter(odds_for(speculator, request), request);
        if (speculator->looks_up)
            OM_TRY(judge_lookup(odds_for(speculator, request), request, error));
        spent += plain ? 0 : guess_ahead(speculator, batch, request);
    }
    choose(speculator, batch, spent);
    for (size_t i = 0; i < batch->count; i++) {
        om_request *request = batch->requests[i];
        size_t rows = request->draft.chosen;
        if (rows && om_session_has_room(request->session, 1 + rows)) {
            OM_TRY(om_session_reserve(request->session, 1 + rows, error));
            om_batch_add_draft(batch, i, rows);
        }
    }
    return OMNI_OK;
}

/* A step with a prompt in it, or with many rows, is bound by arithmetic and has none to spare. */
omni_status om_speculator_run(om_speculator *speculator, om_batch *batch, omni_error **error)
{
    bool drafts = speculator->enabled && batch->rows && batch->rows < speculator->most_rows;
    for (size_t i = 0; drafts && i < batch->count; i++)
        drafts = om_request_is_generating(batch->requests[i]);
    if (!drafts)
        return om_batch_run(batch, error);
    omni_status status = add_drafts(speculator, batch, error);
    for (size_t i = 0; status && i < batch->count; i++)
        batch->requests[i]->stop = OMNI_STOP_ERROR;
    OM_TRY(status);
    double started = om_seconds();
    OM_TRY(om_batch_run(batch, error));
    om_costs_record(&speculator->costs, batch->rows, om_seconds() - started);
    return OMNI_OK;
}

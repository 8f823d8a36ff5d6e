#include "grammar/constraint.h"

#include "api/options.h"
#include "grammar/compile.h"
#include "grammar/masks.h"
#include "model/model.h"
#include "text/parts.h"
#include "text/utf8.h"

enum { MAX_SOURCE = 1 << 20, SPARE_BYTES = 16 << 20 };

struct om_constraint {
    const char *key; /* of the option */
    char *source;    /* its value, or NULL with a frame alone */
    omni_tokenizer *tokenizer;
    size_t vocab_size;
    om_grammar grammar;
    om_expr root;
    om_masker masker;
    int32_t *specials; /* the tokens that end the output, and then those that the grammar names */
    uint64_t *ends;    /* the former, as a mask */
    size_t end_count, special_count, special_capacity;

    struct step {
        int32_t token;
        om_expr state; /* after it */
    } * steps;
    size_t step_count, step_capacity;
    om_mask_cache masks;
    size_t needed_bytes; /* what the grammar held when it last started afresh */
};

static bool is_end(const om_constraint *c, int32_t token)
{
    return (size_t)token < c->vocab_size && c->ends[token / 64] >> token % 64 & 1;
}

/* ---- Creating ---- */

static void add_special(om_constraint *c, int32_t token)
{
    if ((size_t)token < c->vocab_size && !is_end(c, token) &&
        om_grow(&c->grammar, &c->specials, &c->special_capacity, c->special_count + 1, sizeof token))
        c->specials[c->special_count++] = token;
}

static void add_ends(om_constraint *c, const omni_options *options)
{
    size_t count;
    const int32_t *ends = om_option_list(options, OM_OPT_STOP_TOKENS, &count);
    for (size_t i = 0; i < count; i++) {
        add_special(c, ends[i]);
        if ((size_t)ends[i] < c->vocab_size)
            om_mask_set(c->ends, ends[i], true);
    }
    c->end_count = c->special_count;
}

static om_expr read_source(om_constraint *c, om_option kind, const char *source, const om_expr *given)
{
    om_grammar *g = &c->grammar;
    size_t length = strlen(source);
    if (length > MAX_SOURCE)
        return om_refuse(g, OMNI_ERROR_LIMIT, "past the limit of %d bytes", MAX_SOURCE);
    if (om_utf8_valid(source, length) < length)
        return om_refuse(g, OMNI_ERROR_ARGUMENT, "not valid UTF-8");
    return kind == OM_OPT_JSON_SCHEMA ? om_compile_schema(g, source, length)
           : kind == OM_OPT_REGEX     ? om_compile_regex(g, source, OM_AS_UTF8, false)
                                      : om_compile_gbnf(g, source, c->tokenizer, given);
}

static omni_status compile(om_constraint *c, om_option kind, const char *source, const char *frame)
{
    om_grammar *g = &c->grammar;
    if (source) {
        c->source = om_format("%s", source);
        c->root = c->source ? read_source(c, kind, source, NULL) : om_refuse_memory(g);
    }
    if (frame)
        c->root = read_source(c, OM_OPT_GRAMMAR, frame, source ? &c->root : NULL);
    om_grammar_finish(g, c->root);
    for (size_t i = 0; i < g->count; i++)
        if (g->nodes[i].kind == OM_NODE_TOKEN)
            add_special(c, g->nodes[i].a);
    c->needed_bytes = om_grammar_bytes(g);
    return g->status;
}

static omni_status prepare(om_constraint *c, const omni_model *model, const omni_options *options,
                           om_option kind, const char *frame, omni_error **error)
{
    if (!model || !model->tokenizer)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "it needs a model with a tokenizer");
    om_retain(&model->tokenizer->refs);
    c->tokenizer = model->tokenizer;
    c->vocab_size = model->description.vocab_size;
    c->masker.words = (OM_MAX(c->vocab_size, om_tokenizer_size(c->tokenizer)) + 63) / 64;
    c->ends = om_alloc(c->masker.words, sizeof *c->ends);
    if (!c->ends)
        return om_no_memory(error);
    OM_TRY(om_grammar_init(&c->grammar, error));
    add_ends(c, model->defaults);
    add_ends(c, options);
    OM_TRY(compile(c, kind, om_option_text(options, kind), frame));
    if (!c->end_count)
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "the model has no end-of-sequence token; set stop_tokens");
    c->masker.g = &c->grammar;
    return om_lexicon_of(c->tokenizer, &c->masker.lexicon, error);
}

omni_status om_constraint_create(const omni_model *model, const omni_options *options,
                                 const char *frame, om_constraint **constraint, omni_error **error)
{
    static const om_option kinds[] = {OM_OPT_JSON_SCHEMA, OM_OPT_REGEX, OM_OPT_GRAMMAR};
    static const char *const keys[] = {"json_schema", "regex", "grammar"};
    size_t kind = OM_COUNT(kinds) - 1, given = 0;
    for (size_t i = 0; i < OM_COUNT(kinds); i++)
        if (om_option_given(options, kinds[i]))
            kind = i, given++;
    *constraint = NULL;
    if (given > 1)
        return om_fail(error, OMNI_ERROR_ARGUMENT, "set only one of json_schema, regex and grammar");
    if (!given && !frame)
        return OMNI_OK;
    om_constraint *made = om_alloc(1, sizeof *made);
    omni_status status =
        made ? prepare(made, model, options, kinds[kind], frame, error) : om_no_memory(error);
    if (status) {
        om_error_prefix(error, "%s%s", given ? "option " : "", given ? keys[kind] : "constraint");
        om_constraint_free(made);
        return status;
    }
    made->key = keys[kind];
    *constraint = made;
    return OMNI_OK;
}

void om_constraint_free(om_constraint *constraint)
{
    if (!constraint)
        return;
    om_mask_cache_free(&constraint->masks);
    om_free(constraint->ends);
    om_free(constraint->source);
    om_free(constraint->steps);
    om_free(constraint->specials);
    om_masker_free(&constraint->masker);
    om_grammar_free(&constraint->grammar);
    omni_tokenizer_release(constraint->tokenizer);
    om_free(constraint);
}

const char *om_constraint_source(const om_constraint *constraint, const char **key)
{
    *key = constraint->key;
    return constraint->source;
}

const int32_t *om_constraint_ends(const om_constraint *constraint, size_t *count)
{
    *count = constraint->end_count;
    return constraint->specials;
}

/* ---- Matching ---- */

static om_expr advance(om_constraint *c, om_expr state, int32_t token)
{
    om_grammar *g = &c->grammar;
    size_t length;
    const char *text = om_lexicon_text(c->masker.lexicon, token, &length);
    om_expr next = om_derive(g, state, (length ? OM_FIRST_TOKEN : OM_FIRST_CONTROL) + token);
    if (is_end(c, token)) /* the output does not show it, so it is no text */
        return g->nodes[state].nullable || g->nodes[next].nullable ? OM_EMPTY : OM_NOTHING;
    return length ? om_either(g, next, om_derive_text(g, state, text, length)) : next;
}

/* The state after the output, from the last one that an earlier call found on the way there. */
static om_expr follow(om_constraint *c, const int32_t *output, size_t count)
{
    om_grammar *g = &c->grammar;
    size_t at = 0;
    while (at < OM_MIN(count, c->step_count) && c->steps[at].token == output[at])
        at++;
    om_expr state = at ? c->steps[at - 1].state : c->root;
    for (; at < count && om_grow(g, &c->steps, &c->step_capacity, count, sizeof *c->steps); at++) {
        g->work = 0;
        state = output[at] < 0 ? state : advance(c, state, output[at]);
        if (state == OM_NOTHING)
            return om_refuse(g, OMNI_ERROR_ARGUMENT,
                             "it does not allow id %d as token %zu of the output", output[at],
                             at + 1);
        c->steps[at] = (struct step){output[at], state};
        c->step_count = at + 1;
    }
    return state;
}

static void fill(om_constraint *c, om_expr state, uint64_t *mask)
{
    om_grammar *g = &c->grammar;
    const om_lexicon *lexicon = c->masker.lexicon;
    g->work = 0;
    /* No grammar names this symbol, so it stands for each token that is not special. */
    if (om_derive(g, state, OM_FIRST_CONTROL - 1)) {
        for (size_t i = 0; i < lexicon->size; i++)
            om_mask_set(mask, (int32_t)i, lexicon->offsets[i + 1] > lexicon->offsets[i]);
    } else {
        om_masker_add(&c->masker, state, mask);
    }
    for (size_t i = 0; i < c->special_count; i++)
        om_mask_set(mask, c->specials[i], advance(c, state, c->specials[i]) != OM_NOTHING);
    uint64_t any = 0;
    for (size_t i = 0; !any && i < c->masker.words; i++)
        any = mask[i];
    if (!any)
        (void)om_refuse(g, OMNI_ERROR_UNSUPPORTED,
                        "the vocabulary has no token for what must follow");
}

static const uint64_t *mask_of(om_constraint *c, om_expr state)
{
    bool is_new;
    uint64_t *mask = om_mask_cache_get(&c->masker, &c->masks, state, &is_new);
    if (mask && is_new)
        fill(c, state, mask);
    return mask;
}

omni_status om_constraint_mask(om_constraint *constraint, const int32_t *output, size_t count,
                               size_t vocab_size, const uint64_t **mask, omni_error **error)
{
    om_constraint *c = constraint;
    om_grammar *g = &c->grammar;
    if (vocab_size != c->vocab_size)
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "option %s: vocab_size is %zu, not the model's %zu", c->key, vocab_size,
                       c->vocab_size);
    /* Most states were only tried for some token, and what a failure left behind is unsure. */
    bool afresh = g->status || om_grammar_bytes(g) > c->needed_bytes + SPARE_BYTES;
    if (afresh) {
        om_grammar_forget(g);
        c->step_count = 0;
        om_mask_cache_clear(&c->masks);
        om_mask_cache_clear(&c->masker.walks);
    }
    g->error = error;
    om_expr state = follow(c, output, count);
    if (!g->status)
        *mask = mask_of(c, state);
    if (afresh)
        c->needed_bytes = om_grammar_bytes(g);
    if (g->status)
        om_error_prefix(error, "option %s", c->key);
    return g->status;
}

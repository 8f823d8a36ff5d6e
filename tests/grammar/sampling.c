/* Constraints in samplers. tests/command has them in a generator. */
#include "harness.h"

#include "grammar/compile.h"
#include "grammar/masks.h"
#include "sampling/sampler.h"
#include "text/utf8.h"

#include <math.h>
#include <string.h>

enum { MOST = 512, LONGEST = 400 }; /* ids in a vocabulary, and tokens in an output */

static const char *const tokenizers[] = {"bytes", "pieces"};
static const char schema[] =
    "{\"properties\": {\"a\": {\"maxLength\": 9}, \"b\": {\"pattern\": \"^[a-z ]+$\", \"maxLength\": "
    "5},"
    "\"c\": {\"items\": {\"minimum\": 3}, \"maxItems\": 2}}, \"required\": [\"a\", \"b\"]}";

static omni_sampler *sampler_for(const omni_model *model, const omni_options *options)
{
    omni_sampler *sampler;
    OK(omni_sampler_create(model, options, &sampler, &test_error));
    return sampler;
}

/* From logits that depend on the place alone. The first token is the prompt. */
static omni_status draw(const omni_model *model, omni_sampler *sampler, const int32_t *tokens,
                        size_t count, int32_t *token)
{
    float logits[MOST];
    uint64_t state = count;
    for (size_t i = 0; i < MOST; i++)
        logits[i] = test_uniform(&state);
    return omni_sampler_sample(sampler, logits, model->description.vocab_size, tokens, count, 1,
                               token, &test_error);
}

static size_t run_to_end(const omni_model *model, omni_sampler *sampler, int32_t *tokens)
{
    size_t count = 1;
    for (tokens[0] = BOS; tokens[count - 1] != EOS; count++) {
        ck_assert_uint_lt(count, LONGEST);
        tokens[count] = EOS;
        OK(draw(model, sampler, tokens, count, &tokens[count]));
    }
    return count;
}

/* The trie and its slices against trying each token in turn, along random outputs. */
START_TEST(masks_hold_exactly_the_tokens_that_fit)
{
    static const char *const sources[] = {
        "root ::= @json({\"items\": {\"minLength\": 2, \"maxLength\": 6}})",
        "root ::= ([a-z ]{0,5} \".\")*",
        "root ::= ([a-z ]{1,4} [a-m] [0-9] | [^a]{3,40} \"a\")*",
        "root ::= (([a-z] \"e\"? | \" t\"){0,6} \"1\")*",
        "root ::= (([a-z] | \" t\" | \"\\u00e9\"){2,5} \" \"? [0-9] | [a-z]* \"e \")*",
        "root ::= ((([a-z]+ \" \"){1,20} [a-z]+ \".\") | ([a-z] \"e\"?){18,21} \"t\"?)*",
        ("root ::= @json({\"items\": {\"pattern\": \"^[a-z]+( [a-z]+)*$\", \"minLength\": 5, "
         "\"maxLength\": 19}, \"minItems\": 99})"),
    };
    omni_model *model = model_with(tokenizers[_i % 2]);
    om_grammar g = {0};
    OK(om_grammar_init(&g, &test_error));
    om_expr root = om_compile_gbnf(&g, sources[_i / 2], model->tokenizer, NULL), state = root;
    om_grammar_finish(&g, root);
    om_masker masker = {.g = &g, .words = MOST / 64};
    OK(om_lexicon_of(model->tokenizer, &masker.lexicon, &test_error));
    uint64_t random = 1;
    for (int step = 0; step < 300; step++) {
        uint64_t got[MOST / 64] = {0}, wanted[MOST / 64] = {0};
        om_expr nexts[MOST];
        size_t count = 0, length;
        om_masker_add(&masker, state, got);
        for (int32_t token = 0; token < MOST; token++) {
            const char *text = om_lexicon_text(masker.lexicon, token, &length);
            nexts[count] = length ? om_derive_text(&g, state, text, length) : OM_NOTHING;
            om_mask_set(wanted, token, nexts[count]);
            count += nexts[count] != OM_NOTHING;
        }
        OK(g.status);
        ck_assert_mem_eq(got, wanted, sizeof got);
        ck_assert(count || state == OM_EMPTY);
        state = count ? nexts[test_random(&random) % count] : root;
    }
    ck_assert_uint_gt(masker.slice_count + masker.walks.next, 0);
    om_masker_free(&masker);
    om_grammar_free(&g);
}
END_TEST

START_TEST(output_is_whole_characters_and_no_control_token)
{
    omni_model *model = model_with(tokenizers[_i]);
    for (int seed = 0; seed < 20; seed++) {
        omni_sampler *sampler = sampler_for(
            model, constrained(test_format("seed=%d top_k=0", seed), "regex", "[^a]{30}"));
        int32_t tokens[LONGEST];
        size_t count = run_to_end(model, sampler, tokens), characters = 0, length;
        const om_lexicon *lexicon;
        OK(om_lexicon_of(model->tokenizer, &lexicon, &test_error));
        om_bytes text = {0};
        for (size_t i = 1; i + 1 < count; i++) {
            ck_assert(tokens[i] > EOS && (size_t)tokens[i] < lexicon->size);
            const char *bytes = om_lexicon_text(lexicon, tokens[i], &length);
            om_bytes_add(&text, bytes, length);
        }
        ck_assert_uint_eq(om_utf8_valid(text.data, text.length), text.length);
        for (size_t at = 0; at < text.length; at += om_utf8_size(text.data[at]))
            characters++;
        ck_assert_uint_eq(characters, 30);
        om_bytes_free(&text);
        omni_sampler_release(sampler);
    }
}
END_TEST

START_TEST(the_mask_comes_before_top_k)
{
    omni_model *model = model_with("bytes");
    omni_sampler *sampler =
        sampler_for(model, constrained("top_k=1", "grammar", "root ::= <[70]> | <[300]>"));
    float logits[MOST] = {[5] = 50, [EOS] = 40, [70] = -3, [300] = -2};
    int32_t token;
    size_t size = model->description.vocab_size;
    OK(omni_sampler_sample(sampler, logits, size, NULL, 0, 0, &token, &test_error));
    ck_assert_int_eq(token, 300);
    OK(omni_sampler_sample(sampler, logits, size, (int32_t[]){9, -1, 300}, 3, 1, &token,
                           &test_error));
    ck_assert_int_eq(token, EOS);
    FAILS(omni_sampler_sample(sampler, logits, size, (int32_t[]){9}, 1, 0, &token, &test_error),
          OMNI_ERROR_ARGUMENT, "does not allow id 9");
    FAILS(omni_sampler_sample(sampler, logits, size - 1, NULL, 0, 0, &token, &test_error),
          OMNI_ERROR_ARGUMENT, "vocab_size");
    logits[70] = logits[300] = -INFINITY;
    FAILS(omni_sampler_sample(sampler, logits, size, NULL, 0, 0, &token, &test_error),
          OMNI_ERROR_NUMERIC, "no token is left");
    omni_sampler_release(sampler);
}
END_TEST

START_TEST(a_rewound_or_restored_sampler_gives_the_same_tokens)
{
    omni_model *model = model_with("bytes");
    omni_sampler *sampler = sampler_for(model, constrained("", "json_schema", schema)), *restored;
    omni_sampler *other = sampler_for(model, constrained("", "json_schema", schema));
    int32_t tokens[LONGEST], others[LONGEST], token;
    size_t count = run_to_end(model, sampler, tokens), other_count = run_to_end(model, other, others);
    om_bytes settings = {0};
    om_sampler_write(sampler, &settings);
    OK(om_sampler_read(model, &settings, &restored, &test_error));
    for (size_t at = count; --at;) {
        OK(draw(model, sampler, others, OM_MIN(at + 2, other_count), &token));
        OK(draw(model, sampler, tokens, at, &token));
        ck_assert_int_eq(token, tokens[at]);
        OK(draw(model, restored, tokens, at, &token));
        ck_assert_int_eq(token, tokens[at]);
    }
    om_bytes_free(&settings);
    omni_sampler_release(sampler);
    omni_sampler_release(other);
    omni_sampler_release(restored);
}
END_TEST

START_TEST(a_constraint_needs_a_tokenizer_an_end_and_no_other)
{
    omni_model *model = model_with("bytes");
    omni_sampler *sampler;
    FAILS(omni_sampler_create(NULL, test_options("regex=a"), &sampler, &test_error),
          OMNI_ERROR_UNSUPPORTED, "tokenizer");
    FAILS(omni_sampler_create(model, test_options("regex=a json_schema={}"), &sampler, &test_error),
          OMNI_ERROR_ARGUMENT, "only one");
    omni_model endless = {.tokenizer = model->tokenizer, .description = model->description};
    FAILS(omni_sampler_create(&endless, test_options("regex=a"), &sampler, &test_error),
          OMNI_ERROR_ARGUMENT, "stop_tokens");

    om_constraint *constraint;
    OK(om_constraint_create(&endless, test_options("regex=.+ stop_tokens=70"), NULL, &constraint,
                            &test_error));
    ck_assert(!allows(model, constraint, NULL, 0, 70));
    ck_assert(allows(model, constraint, (int32_t[]){71}, 1, 70));
    om_constraint_free(constraint);
}
END_TEST

/* A failure while sampling leaves a sampler that gives the right token at the next try. */
START_TEST(each_allocation_may_fail)
{
    omni_options *options =
        constrained("seed=1", "grammar", test_format("root ::= @mark(\"x\") @json(%s)", schema));
    omni_model *model = model_with("bytes");
    int32_t tokens[LONGEST], token;
    omni_sampler *sampler = sampler_for(model, options);
    size_t count = 12;
    ck_assert_uint_gt(run_to_end(model, sampler, tokens), count);
    omni_sampler_release(sampler);
    for (long n = 1, calls = 1; n <= calls + 1; n++) {
        sampler = NULL;
        test_fail_call(n);
        omni_status status = omni_sampler_create(model, options, &sampler, &test_error);
        if (status)
            FAILS(status, OMNI_ERROR_MEMORY, "memory");
        for (size_t at = 1; sampler && at < count; at++) {
            status = draw(model, sampler, tokens, at, &token);
            if (status) {
                FAILS(status, OMNI_ERROR_MEMORY, "memory");
                OK(draw(model, sampler, tokens, at, &token));
            }
            ck_assert_int_eq(token, tokens[at]);
        }
        calls = test_call_count();
        test_fail_call(0);
        omni_sampler_release(sampler);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, masks_hold_exactly_the_tokens_that_fit, 0, 14);
    tcase_add_loop_test(tests, output_is_whole_characters_and_no_control_token, 0, 2);
    tcase_add_test(tests, the_mask_comes_before_top_k);
    tcase_add_test(tests, a_rewound_or_restored_sampler_gives_the_same_tokens);
    tcase_add_test(tests, a_constraint_needs_a_tokenizer_an_end_and_no_other);
    tcase_add_test(tests, each_allocation_may_fail);
}

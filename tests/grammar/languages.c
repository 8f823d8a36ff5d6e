/* What schemas, patterns and grammars accept, and which are refused. */
#include "base/json.h"
#include "harness.h"

#include "base/file.h"

#include <string.h>

static const char *text_at(json_object *array, size_t index)
{
    return json_object_get_string(json_object_array_get_idx(array, index));
}

START_TEST(verdicts_are_those_of_jsonschema_and_re)
{
    omni_model *model = model_with("bytes");
    om_bytes file = {0};
    json_object *groups;
    OK(om_read_text(test_fixture("constraints.json"), &file, &test_error));
    OK(om_json_parse(file.data, file.length - 1, &groups, &test_error));
    json_object *group = json_object_array_get_idx(groups, _i);
    json_object *texts = om_json_get(group, "texts"), *cases = om_json_get(group, "cases");
    ck_assert(om_json_length(texts) > 10 && om_json_length(cases) > 5);
    for (size_t i = 0; i < om_json_length(cases); i++) {
        const char *source = text_at(json_object_array_get_idx(cases, i), 0);
        const char *valid = text_at(json_object_array_get_idx(cases, i), 1);
        om_constraint *constraint = compiled(model, om_json_text(group, "option"), source);
        for (size_t j = 0; j < om_json_length(texts); j++)
            if (accepts(model, constraint, text_at(texts, j)) != (valid[j] == '1'))
                ck_abort_msg("%s: %s should give %c", source, text_at(texts, j), valid[j]);
        om_constraint_free(constraint);
    }
    json_object_put(groups);
    om_bytes_free(&file);
}
END_TEST

/* Texts are between ~ signs. */
static const struct {
    const char *key, *source, *good, *bad;
} examples[] = {
    {"json_schema", "{}", "{\n  \"a\": [\n\t1,2 ]\n}~-1.5e-7~\"\\u00e9\\/\\ud83d\\ude00\"",
     " 1~1 ~[  1]~[\n\n1]~[1,]~01~1.~\"\\ud83d\"~\"\\ude00\"~\"\t\"~\"<s>\"~{\"a\"}~"},
    {"json_schema", "{\"maxLength\": 1}", "\"\\ud83d\\ude00\"~\"\\n\"", "\"\\n\\n\"~1"},
    {"json_schema", "{\"properties\": {\"a\": {}, \"b\": {}}}", "{\"a\":1,\"b\":1}",
     "{\"b\":1,\"a\":1}~{\"a\":1,\"a\":1}~{\"c\":1}"},
    {"json_schema", "{\"properties\": {\"a\": false}, \"additionalProperties\": true}", "{\"aa\":1}",
     "{\"a\":1}~{\"\\u0061\":1}"},
    {"json_schema", "{\"exclusiveMaximum\": 100}", "99.9999999999", "99.999999999999999"},
    {"json_schema", "{\"multipleOf\": 0.25}", "1.75~-3.00", "1.70~0.2"},
    {"json_schema", "{\"enum\": [[1, {\"a\": 2}]]}", "[1,{\"a\":2}]", "[1]"},
    {"json_schema", "{\"format\": \"uri\"}", "\"https://example.org:80/a?b=%20#c\"", "\"a b\""},
    {"regex", "\\p{Lu}\\P{L}\\w\\W", "É1_-", "é1_-~ÉÉ_-~É1é-~É1_é"},
    {"grammar", "# list\r\nroot ::= item+ # more\r\n\r\nitem ::= \"- \" [^\\r\\n\\x85]+ \"\\n\"\r\n",
     "- a\n~- a\n- é #\n", "~- \n~- a"},
    {"grammar", "root ::= (\n a |\n b-2 ){2,3}\n | \"\"\na ::= | \"x\"\nb-2 ::= [ぁ-ゟ\\]] .",
     "~xxx~の1]é", "xxxx~の"},
    {"grammar", "root ::= \"(\" root \")\" root | ", "~()~(()())()", "(~())"},
    {"grammar", "root ::= root \"+\" root | [0-9]", "1~1+2+3", "~1+~+1"},
    {"grammar", "root ::= \"a\" | \"b\" never\nnever ::= \"c\" never", "a", "b~bc"},
    {"grammar", "root ::= <s> !<[0]>* <unk> \"x\"", "<s><unk>x~<s>any é<unk>x", "<s>a<s><unk>x~<s>x"},
    {"grammar",
     "root ::= @without(\"<t>\" \"aab\") (@mark(\"<t>\") @mark(\"<s>\") @json({\"const\": \")\"}))?",
     "~<<t é aa~a<t><s>\")\"", "aaab~<t>~<t>a<t><s>\")\"~<s>"},
};

static void check_texts(const omni_model *model, om_constraint *constraint, const char *texts,
                        bool good)
{
    for (const char *at = texts;; at++) {
        const char *text = test_format("%.*s", (int)strcspn(at, "~"), at);
        ck_assert_msg(accepts(model, constraint, text) == good, "\"%s\" should give %d", text, good);
        at += strlen(text);
        if (!*at)
            return;
    }
}

START_TEST(examples_are_told_apart)
{
    omni_model *model = model_with("bytes");
    om_constraint *constraint = compiled(model, examples[_i].key, examples[_i].source);
    check_texts(model, constraint, examples[_i].good, true);
    check_texts(model, constraint, examples[_i].bad, false);
    om_constraint_free(constraint);
}
END_TEST

START_TEST(a_frame_surrounds_the_options_constraint)
{
    omni_model *model = model_with("bytes");
    om_constraint *constraint;
    OK(om_constraint_create(model, constrained("", "grammar", "root ::= \"x\" root?"),
                            "root ::= \"(\" @given \")\"", &constraint, &test_error));
    check_texts(model, constraint, "(x)~(xx)", true);
    check_texts(model, constraint, "x~(x(x))", false);
    om_constraint_free(constraint);
}
END_TEST

static void check_refused(const char *key, const char *source, omni_status status, const char *part)
{
    omni_sampler *sampler;
    FAILS(
        omni_sampler_create(model_with("bytes"), constrained("", key, source), &sampler, &test_error),
        status, part);
}

#define SCHEMA(text, status, part)                     \
    {                                                  \
        "json_schema", text, part, OMNI_ERROR_##status \
    }
#define REGEX(text, status, part)                \
    {                                            \
        "regex", text, part, OMNI_ERROR_##status \
    }
#define GBNF(text, status, part)                   \
    {                                              \
        "grammar", text, part, OMNI_ERROR_##status \
    }
static const struct {
    const char *key, *source, *part;
    omni_status status;
} refusals[] = {
    SCHEMA("{", FORMAT, "option json_schema: invalid JSON"),
    SCHEMA("[]", ARGUMENT, "object or a boolean"),
    SCHEMA("{\"items\": {\"not\": {}}}", UNSUPPORTED, "\"not\" is not enforced"),
    SCHEMA("{\"maxlength\": 1}", UNSUPPORTED, "\"maxlength\""),
    SCHEMA("{\"uniqueItems\": true}", UNSUPPORTED, "\"uniqueItems\""),
    SCHEMA("{\"minProperties\": 2}", UNSUPPORTED, "\"minProperties\""),
    SCHEMA("{\"format\": \"iri\"}", UNSUPPORTED, "\"iri\""),
    SCHEMA("{\"multipleOf\": 0}", UNSUPPORTED, "\"multipleOf\""),
    SCHEMA("{\"oneOf\": [{\"type\": \"integer\"}, {\"type\": \"number\"}]}", UNSUPPORTED, "oneOf"),
    SCHEMA("{\"oneOf\": [{\"const\": 1}, {\"const\": 1.0}]}", UNSUPPORTED, "oneOf"),
    SCHEMA("{\"oneOf\": [{\"required\": [\"a\"]}, {\"required\": [\"b\"]}]}", UNSUPPORTED, "oneOf"),
    SCHEMA("{\"type\": [\"int\"]}", ARGUMENT, "\"type\" cannot be \"int\""),
    SCHEMA("{\"type\": [null]}", ARGUMENT, "\"type\" cannot be"),
    SCHEMA("{\"minItems\": -1}", ARGUMENT, "\"minItems\" cannot be -1"),
    SCHEMA("{\"required\": [1]}", ARGUMENT, "\"required\""),
    SCHEMA("{\"$ref\": \"#/$defs/a\"}", ARGUMENT, "leads nowhere"),
    SCHEMA("{\"$ref\": \"other.json\"}", UNSUPPORTED, "outside the schema"),
    SCHEMA("{\"exclusiveMinimum\": 1.7976931348623157e308}", ARGUMENT, "no output"),
    SCHEMA("{\"$ref\": \"#\"}", LIMIT, "loop"),
    SCHEMA("{\"anyOf\": [{\"$ref\": \"#\"}, {\"$ref\": \"#\"}]}", LIMIT, "loop"),
    SCHEMA("{\"type\": \"integer\", \"minimum\": 1.2, \"maximum\": 1.8}", ARGUMENT, "no output"),
    SCHEMA("{\"pattern\": \"^(aa)+$\", \"minLength\": 3, \"maxLength\": 3}", ARGUMENT, "no output"),
    SCHEMA("{\"properties\": {\"a\": {\"$ref\": \"#\"}}, \"required\": [\"a\"]}", ARGUMENT,
           "no output"),
    SCHEMA("{\"pattern\": \"a\", \"minLength\": 2000000000}", LIMIT, "too complex"),
    REGEX("(a", ARGUMENT, "missing )"),
    REGEX("a)", ARGUMENT, "unmatched )"),
    REGEX("[a", ARGUMENT, "early end"),
    REGEX("a\\", ARGUMENT, "early end"),
    REGEX("*a", ARGUMENT, "nothing to repeat"),
    REGEX("[b-a]", ARGUMENT, "bad range"),
    REGEX("\\u12", ARGUMENT, "character code"),
    REGEX("(a)\\1", UNSUPPORTED, "back reference"),
    REGEX("(?<=a)b", UNSUPPORTED, "lookbehind"),
    REGEX("(?i)a", UNSUPPORTED, "flag"),
    REGEX("\xff", ARGUMENT, "UTF-8"),
    GBNF("a ::= \"x\"", ARGUMENT, "\"root\" is not defined"),
    GBNF("root ::= b", ARGUMENT, "\"b\" is not defined"),
    GBNF("root ::= \"a\"\nroot ::= \"b\"", ARGUMENT, "line 2: a rule is defined twice"),
    GBNF("root ::= \"a", ARGUMENT, "not closed"),
    GBNF("root ::= (\"a\"", ARGUMENT, "expected )"),
    GBNF("root ::= \"a\")", ARGUMENT, "expected a rule's name"),
    GBNF("root ::= <none>", ARGUMENT, "no such token"),
    GBNF("root ::= @given", ARGUMENT, "expected a term"),
    GBNF("root ::= root", ARGUMENT, "no output"),
    GBNF("root ::= a \"x\" | \"y\"\na ::= \"z\"? root", UNSUPPORTED, "left recursion"),
};

START_TEST(bad_sources_are_refused)
{
    check_refused(refusals[_i].key, refusals[_i].source, refusals[_i].status, refusals[_i].part);
}
END_TEST

static const char *repeated(const char *start, const char *text, size_t times)
{
    om_bytes all = {0};
    om_bytes_add_text(&all, start);
    while (times--)
        om_bytes_add_text(&all, text);
    return test_keep(all.data);
}

START_TEST(sources_have_limits)
{
    check_refused("regex", repeated("", "(", 100000), OMNI_ERROR_LIMIT, "nested");
    check_refused("grammar", repeated("root ::= ", "(", 100000), OMNI_ERROR_LIMIT, "nested");
    check_refused("regex", repeated("a", "a", 1 << 20), OMNI_ERROR_LIMIT, "1048576 bytes");
    om_bytes chain = {0};
    om_bytes_add_text(&chain, "root ::= ");
    for (int i = 0; i < 3000; i++)
        om_bytes_printf(&chain, "r%d\nr%d ::= \"x\" | ", i, i);
    check_refused("grammar", test_keep(chain.data), OMNI_ERROR_LIMIT, "too complex");
}
END_TEST

/* A matcher that kept each parse apart would need 2^200 of them. */
START_TEST(ambiguity_does_not_blow_up)
{
    static const char *const sources[] = {
        "root ::= \"a\" root \"b\" | \"a\" root \"c\" | ",
        "root ::= x \"b\" | y \"c\" | \nx ::= \"a\" root\ny ::= \"a\" \"d\"? root",
        "root ::= s \"b\"*\ns ::= \"a\" s s | ",
        "root ::= ((\"a\" | \"aa\")* \"b\"?)*",
    };
    omni_model *model = model_with("bytes");
    om_constraint *constraint = compiled(model, "grammar", sources[_i]);
    ck_assert(accepts(model, constraint, repeated(repeated("", "a", 200), "b", 200)));
    ck_assert(!accepts(model, constraint, repeated(repeated("", "a", 200), "e", 1)));
    om_constraint_free(constraint);
}
END_TEST

START_TEST(json_nests_deeply_and_runs_long)
{
    omni_model *model = model_with("bytes");
    om_constraint *constraint = compiled(model, "json_schema", "{}");
    ck_assert(accepts(model, constraint, repeated(repeated("", "[", 3000), "]", 3000)));
    ck_assert(!accepts(model, constraint, repeated(repeated("", "[", 3000), "]", 2999)));
    ck_assert(accepts(model, constraint, test_format("%s1]", repeated("[\n", " ", 40))));
    ck_assert(!accepts(model, constraint, test_format("%s1]", repeated("[\n", " ", 41))));
    om_constraint_free(constraint);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, verdicts_are_those_of_jsonschema_and_re, 0, 4);
    tcase_add_loop_test(tests, examples_are_told_apart, 0, OM_COUNT(examples));
    tcase_add_test(tests, a_frame_surrounds_the_options_constraint);
    tcase_add_loop_test(tests, bad_sources_are_refused, 0, OM_COUNT(refusals));
    tcase_add_test(tests, sources_have_limits);
    tcase_add_loop_test(tests, ambiguity_does_not_blow_up, 0, 4);
    tcase_add_test(tests, json_nests_deeply_and_runs_long);
}

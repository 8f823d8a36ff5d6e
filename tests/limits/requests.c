#include "../grammar/harness.h"
#include "capped.h"

#include <string.h>

static const omni_tokenizer *chat_tokenizer(void)
{
    omni_tokenizer *tokenizer;
    OK(omni_tokenizer_load(test_fixture("chat"), &tokenizer, &test_error));
    return test_keep(tokenizer);
}

#define OFTEN(setup, work) \
    "{% set s = " setup " %}{% for i in range(99999) %}{% set _ = " work " %}{% endfor %}"

static const char *const templates[][2] = {
    {"`4194305*a`", "limit of 4 MiB of source"},
    {"{{ 'a' * 10 ** 12 }}", "limit of 32 MiB of output"},
    {"{{ ('a' * 30000000) | list }}", "limit of 512 MiB of memory"},
    {"{{ `99999*(`", "limit of 128 KiB of stack"},
    {OFTEN("'a' * 9999999", "s.rfind(s)"), "limit of 200000000 steps"},
    {"`190000*{% raw %}{% endraw %}`", NULL},
    {"{% raw %}`1000000*{% `{% endraw %}", NULL},
    {"{{ `500000*'a' `}}", NULL},
    {"{% macro m(`300000*a#,`z) %}{% endmacro %}{{ m() }}", NULL},
    {"`200000*{% set a# = 1 %}`", NULL},
    {"`4000000* `{% if 1 %}{% endif %}", NULL},
};

START_TEST(templates_at_the_limits)
{
    static const char chat[] = "[{\"role\": \"user\", \"content\": \"hi\"}]";
    omni_buffer *text = NULL;
    omni_options *options = constrained("", "chat_template", expanded(templates[_i][0]));
    MEETS(
        omni_tokenizer_chat(chat_tokenizer(), chat, strlen(chat), options, NULL, &text, &test_error),
        templates[_i][1]);
    omni_buffer_release(text);
}

#define STEPS "limit of 4194304 steps"

static const char *const constraints[][3] = {
    {"regex", "`1048577*a`", "limit of 1048576 bytes"},
    {"regex", "`129*(`", "limit of 128 levels"},
    {"grammar", "root ::= `200*(`", "limit of 128 levels"},
    {"regex", "`200*\\W`", STEPS},
    {"regex", "(?=[ab]*a[ab]{30}c)[ab]*b[ab]{30}c", "too complex"},
    {"grammar", "root ::= `3000*'a'? `'b' | (`3000*'a'? `)'c'", "too complex"},
    {"grammar", "root ::= `90000*<[5]> | `<[6]>", NULL},
    {"json_schema", "{'allOf':[`33*{'minimum':#},`true]}", "32 schemas"},
    {"json_schema", "{'prefixItems':[`70000*{'const':0},`true]}", "65536 subschemas"},
    {"json_schema",
     "{'properties':{`5000*'p#':{'type':'integer'},`'z':true},'required':[`5000*'p#',`'z']}", NULL},
    {"json_schema", "{'enum':[`50000*'v#',`0]}", NULL},
};

static omni_status first_mask(const char *key, const char *source)
{
    const omni_model *model = model_with("bytes");
    om_constraint *constraint;
    const uint64_t *mask;
    OM_TRY(om_constraint_create(model, constrained("", key, source), NULL, &constraint, &test_error));
    omni_status status =
        om_constraint_mask(constraint, NULL, 0, model->description.vocab_size, &mask, &test_error);
    om_constraint_free(constraint);
    return status;
}

START_TEST(constraints_at_the_limits)
{
    MEETS(first_mask(constraints[_i][0], expanded(constraints[_i][1])), constraints[_i][2]);
}

/* Large parts of a schema that compile to little. */
static const char *const bulky[] = {
    "{`30000*'x-#':0,`'const':0}",
    "{'type':[`50000*'null',`'null']}",
    "{'const':[`200000*0,`0],'type':'null'}",
    "{'const':'`400000*a`','maxLength':1}",
    "{'pattern':'(?<`400000*a`>b)'}",
    "{'required':[`100000*'a',`'a']}",
};

START_TEST(what_a_schema_reaches_often_is_counted_each_time)
{
    const char *ref = expanded("{'$ref':'#/$defs/d'},");
    om_bytes schema = {0};
    om_bytes_printf(&schema, "{\"$defs\":{\"d\":%s},\"anyOf\":[", expanded(bulky[_i]));
    for (int i = 0; i < 25000; i++)
        om_bytes_add_text(&schema, ref);
    om_bytes_add_text(&schema, "true]}");
    FAILS(first_mask("json_schema", test_keep(schema.data)), OMNI_ERROR_LIMIT, STEPS);
}

START_TEST(stop_strings)
{
    omni_decoder *decoder = NULL;
    omni_options *options = constrained("stop=b", "stop", expanded(_i ? "`65536*a`" : "`65535*a`"));
    const char *limit = _i ? "limit of 64 KiB" : NULL;
    MEETS(omni_decoder_create(chat_tokenizer(), NULL, 0, options, &decoder, &test_error), limit);
    omni_decoder_release(decoder);
}

void add_request_tests(TCase *tests)
{
    tcase_add_loop_test(tests, templates_at_the_limits, 0, OM_COUNT(templates));
    tcase_add_loop_test(tests, constraints_at_the_limits, 0, OM_COUNT(constraints));
    tcase_add_loop_test(tests, what_a_schema_reaches_often_is_counted_each_time, 0, OM_COUNT(bulky));
    tcase_add_loop_test(tests, stop_strings, 0, 2);
}

/* What the template suites share: tests/fixtures/chat, and one call to render with it. */
#ifndef TESTS_TEMPLATE_RENDER_H
#define TESTS_TEMPLATE_RENDER_H

#include "base/json.h"
#include "support/support.h"

#include <string.h>

/* The ids of the fixture's control tokens. */
enum { BOS, END, USER, ASSISTANT, SYSTEM };

#define HELLO "[{\"role\": \"user\", \"content\": \"hi\"}]"

/* A member of cases.json. */
json_object *fixture(const char *key);
const omni_tokenizer *fixture_tokenizer(void);

/* The results of the last render that succeeded. */
extern omni_buffer *prompt_text, *prompt_tokens;
/* `source` is NULL for the tokenizer's own template, and `options` are as test_options takes them. */
omni_status render(const char *source, const char *json, const char *options);
/* The text of a render that must succeed, until the next one. */
const char *rendered(const char *source, const char *json);

#endif

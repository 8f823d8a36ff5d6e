/* The tokenizers of tests/fixtures/tokenizers/cases.json, and what the text suites share. */
#ifndef TESTS_TEXT_CASES_H
#define TESTS_TEXT_CASES_H

#include "base/json.h"
#include "support/support.h"
#include "text/tokenizer.h"

/* A list at the top of cases.json, and an element of a list. */
json_object *cases_list(const char *key);
json_object *cases_at(const json_object *list, size_t index);
json_object *case_named(const char *name);

void write_text(const char *folder, const char *name, const char *text);
/* A new folder with a case's tokenizer.json, patched further by JSON text if that is not NULL. */
const char *case_folder(const char *name, const char *patch);
omni_tokenizer *load_folder(const char *folder);

/* Results as text, ids with a space after each, that lives until the test ends. */
const char *ids_text(const int32_t *ids, size_t count);
const char *encoded(const omni_tokenizer *tokenizer, const char *text, const char *options);
/* Gives the count, at most `room`. */
size_t ids_from_json(const json_object *list, int32_t *ids, size_t room);

/* Loads, encodes and decodes, and counts the calls that could have failed. */
omni_status use_tokenizer(const char *folder, om_bytes *result, long *calls);
/* Does that with each allocation and read failing in turn. */
void fail_each_call(const char *folder);

#endif

/* What the fuzz targets share. A target defines LLVMFuzzerTestOneInput, and is linked with libFuzzer
 * by scripts/fuzz, and otherwise with replay.c. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "base/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
/* A target may define this, to run before any input is looked for. */
int LLVMFuzzerInitialize(int *count, char ***arguments) __attribute__((weak));

/* Ends the process if a promise is broken. */
#define FUZZ_CHECK(promise) ((promise) ? (void)0 : fuzz_fail(#promise, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *promise, const char *file, int line);

/* True if a call that was given `&fuzz_error` succeeded. A failure must have left its error there. */
extern omni_error *fuzz_error;
bool fuzz_ok(omni_status status);

typedef struct fuzz_input {
    const char *data;
    size_t size;
} fuzz_input;

/* Takes the bytes before the next line of "====", or all that is left. */
fuzz_input fuzz_part(fuzz_input *input);
/* The same as text, for om_free. */
char *fuzz_text(fuzz_input *input);
/* Takes one byte; 0 at the end. */
uint8_t fuzz_byte(fuzz_input *input);

/* A folder of this process's own. */
const char *fuzz_folder(void);
/* Makes the input's parts the named files of that folder, and removes those whose part is empty. The
 * names end with NULL. Bit i of the result tells whether file i was written. */
unsigned fuzz_write(fuzz_input input, const char *const *names);
/* A path in that folder, in tests/fixtures or in what seeds.py wrote, valid until the
 * next call of the same function. */
const char *fuzz_path(const char *name);
const char *fuzz_fixture(const char *name);
const char *fuzz_seed(const char *name);

/* Options from "key=value" pairs between spaces, to release. */
omni_options *fuzz_options(const char *pairs);
/* These live as long as the process. The model is tiny, and has a tokenizer and a chat template. */
omni_runtime *fuzz_runtime(void);
omni_model *fuzz_model(void);

/* Loads a tokenizer, encodes and decodes `text` or else a usual one, and renders a chat. */
void fuzz_use_tokenizer(const char *path, fuzz_input text);
/* Inspects and loads a model, and runs a prompt and one more step. `variant` picks the options. */
void fuzz_use_model(const char *path, size_t variant);
/* Loads an adapter and runs with it. `base` names its model's fixture, and is the same in each call.
 */
void fuzz_use_adapter(const char *base, const char *path);

#endif

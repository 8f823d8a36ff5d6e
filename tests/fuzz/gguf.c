/* Parts: a GGUF file, or else nothing and the three parts of a split one. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"a.gguf", "b-00001-of-00003.gguf", "b-00002-of-00003.gguf",
                                        "b-00003-of-00003.gguf", NULL};
    const char *name = names[!(fuzz_write((fuzz_input){(const char *)data, size}, names) & 1)];
    fuzz_use_tokenizer(fuzz_path(name), (fuzz_input){0});
    fuzz_use_model(fuzz_path(name), size);
    return 0;
}

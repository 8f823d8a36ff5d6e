/* Parts: a safetensors header, config.json, generation_config.json, an index of shards and
 * adapter_config.json. The weights are made up, to keep the inputs small. */
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DATA = 256 << 10 };

/* The largest number before a closing bracket, which in a good header is the data's size. */
static size_t data_size(const char *header)
{
    size_t most = 0;
    for (const char *comma = header; (comma = strchr(comma, ',')); comma++) {
        char *end;
        size_t number = strtoul(comma + 1, &end, 10);
        if (*end == ']' && number <= MAX_DATA)
            most = OM_MAX(most, number);
    }
    return most;
}

static void write_weights(const char *name, const char *header)
{
    static uint16_t data[MAX_DATA / 2];
    if (!*data) /* finite as f16, bf16 and f32 */
        for (uint32_t i = 0; i < OM_COUNT(data); i++)
            data[i] = (uint16_t)(0x3c00 | (i * 2654435761U >> 16 & 0x81ff));
    uint64_t length = strlen(header);
    FILE *file = fopen(fuzz_path(name), "wb");
    FUZZ_CHECK(file);
    fwrite(&length, sizeof length, 1, file);
    fwrite(header, 1, length, file);
    fwrite(data, 1, data_size(header), file);
    FUZZ_CHECK(!fclose(file));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"config.json", "generation_config.json",
                                        "model.safetensors.index.json", "adapter_config.json", NULL};
    fuzz_input input = {(const char *)data, size};
    char *header = fuzz_text(&input);
    unsigned written = fuzz_write(input, names);
    const char *name = written & 8   ? "adapter_model.safetensors"
                       : written & 4 ? "shard"
                                     : "model.safetensors";
    write_weights(name, header);
    omni_tensors *tensors;
    if (written & 8)
        fuzz_use_adapter("tiny-llama", fuzz_folder());
    else if (written)
        fuzz_use_model(fuzz_folder(), size);
    else if (fuzz_ok(omni_tensors_load(fuzz_path(name), &tensors, &fuzz_error)))
        omni_tensors_release(tensors);
    remove(fuzz_path(name));
    om_free(header);
    return 0;
}

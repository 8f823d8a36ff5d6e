/* Parts: a PyTorch checkpoint, and config.json. The reader checks no CRC, so a change to the pickle
 * in a zip archive reaches the unpickler. */
#include "fuzz.h"

#include "formats/checkpoint.h"

static void check_extents(const om_checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->count; i++) {
        const om_tensor *tensor = &checkpoint->tensors[i];
        uint64_t size = checkpoint->files[tensor->file].size;
        FUZZ_CHECK(tensor->offset <= size && tensor->bytes <= size - tensor->offset);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const names[] = {"full_sft.pth", "config.json", NULL};
    fuzz_write((fuzz_input){(const char *)data, size}, names);
    om_checkpoint checkpoint = {0};
    if (fuzz_ok(om_checkpoint_open(fuzz_folder(), *names, &checkpoint, &fuzz_error))) {
        check_extents(&checkpoint);
        fuzz_use_model(fuzz_path(*names), size);
        fuzz_use_adapter("omni-dense", fuzz_path(*names));
    }
    om_checkpoint_close(&checkpoint);
    return 0;
}

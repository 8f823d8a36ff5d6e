/* Stands in for libFuzzer: runs the target once on each file in or under its arguments. */
#include "fuzz.h"

#include <ftw.h>
#include <stdio.h>

static size_t replayed;

static int replay(const char *path, const struct stat *info, int kind)
{
    if (kind != FTW_F)
        return 0;
    puts(path);
    fflush(stdout);
    size_t size = (size_t)info->st_size;
    uint8_t *data = om_alloc(size, 1);
    FILE *file = fopen(path, "rb");
    FUZZ_CHECK(data && file && fread(data, 1, size, file) == size && !fclose(file));
    LLVMFuzzerTestOneInput(data, size);
    om_free(data);
    replayed++;
    return 0;
}

int main(int count, char **arguments)
{
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&count, &arguments);
    for (int i = 1; i < count; i++)
        FUZZ_CHECK(!ftw(arguments[i], replay, 8));
    return !replayed;
}

/* Stands in for libFuzzer: runs the target once on each file in or under its arguments. */
#include "fuzz.h"

#include "base/file.h"

#include <ftw.h>
#include <stdio.h>

static size_t replayed;

static int replay(const char *path, const struct stat *info, int kind)
{
    if (kind != FTW_F)
        return 0;
    puts(path);
    fflush(stdout);
    om_file file;
    size_t size = (size_t)info->st_size;
    uint8_t *data = om_alloc(size, 1);
    FUZZ_CHECK(data && !om_file_open(path, &file, &fuzz_error));
    FUZZ_CHECK(!om_file_read(&file, 0, data, size, &fuzz_error));
    om_file_close(&file);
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

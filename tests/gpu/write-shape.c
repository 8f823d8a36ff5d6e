#include "shapes.h"

#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    uint64_t bytes = argc == 4 ? shape_write(argv[1], argv[2], argv[3]) : 0;
    if (bytes)
        printf("%" PRIu64 "\n", bytes);
    else
        fputs("No file was written. Usage: write-shape qwen3-0.6b|llama-1b|llama-7b Q4_0|Q8_0 FILE\n",
              stderr);
    return !bytes;
}

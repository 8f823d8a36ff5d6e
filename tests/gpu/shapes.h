/* GGUF files of published models' shapes with seeded random weights, for timing and for their size.
 */
#ifndef TESTS_GPU_SHAPES_H
#define TESTS_GPU_SHAPES_H

#include <stdint.h>

/* `shape` is qwen3-0.6b, llama-1b or llama-7b, and `type` Q4_0 or Q8_0. Returns the bytes of weights
 * that one generated token reads, or 0 after a failure. */
uint64_t shape_write(const char *shape, const char *type, const char *path);

#endif

/* Stands in for malloc, to reach what the C library and the other dependencies allocate. Under a
 * sanitizer, which has its own, it does nothing. */
#ifndef TESTS_HOST_ALLOCATOR_H
#define TESTS_HOST_ALLOCATOR_H

#include <stdbool.h>

/* From now on test_call_fails decides on those allocations too, except while `*spared`. NULL ends
 * that. */
void allocator_join(const bool *spared);

#endif

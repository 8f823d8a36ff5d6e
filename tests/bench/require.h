/* For benchmarks, which have nothing to time once a call has failed. */
#ifndef TESTS_BENCH_REQUIRE_H
#define TESTS_BENCH_REQUIRE_H

#include <omni/omni.h>
#include <stdio.h>
#include <stdlib.h>

/* `call` takes `&error`. */
#define CHECK(call)                                             \
    do {                                                        \
        omni_error *error = NULL;                               \
        if (call) {                                             \
            fprintf(stderr, "%s\n", omni_error_message(error)); \
            _Exit(EXIT_FAILURE);                                \
        }                                                       \
    } while (0)

#endif

/* What all of core uses: errors, memory, reference counts and growing arrays. */
#ifndef OM_BASE_BASE_H
#define OM_BASE_BASE_H

#include "base/system.h"

#include <omni/omni.h>

#include <stdatomic.h>
#include <stdbool.h>

#define OM_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define OM_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OM_MAX(a, b) ((a) > (b) ? (a) : (b))
#define OM_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

/* Returns from the caller if `call` fails. */
#define OM_TRY(call)                     \
    do {                                 \
        omni_status om_status_ = (call); \
        if (om_status_ != OMNI_OK)       \
            return om_status_;           \
    } while (0)

/* Stores a new error, if `error` is not NULL, and yields `status`. It is a macro so that the compiler
 * and the analyser see the status. Messages are formatted in the C locale. */
#define om_fail(error, status, ...) (om_error_set(error, status, __VA_ARGS__), (omni_status)(status))
#define om_no_memory(error) om_fail(error, OMNI_ERROR_MEMORY, "out of memory")
/* Returns OMNI_ERROR_ARGUMENT from a public function, with its `error`, if a pointer is NULL. */
#define OM_REQUIRE(pointer)                                                                   \
    do {                                                                                      \
        if (!(pointer))                                                                       \
            return om_fail(error, OMNI_ERROR_ARGUMENT, "%s: missing %s", __func__, #pointer); \
    } while (0)

void om_error_set(omni_error **error, omni_status status, const char *format, ...) OM_PRINTF(3);
/* Puts "context: " before the message of the error that a failed call has just stored. */
void om_error_prefix(omni_error **error, const char *format, ...) OM_PRINTF(2);

/* The first member of a handle that children keep alive. It starts at 1. */
typedef atomic_size_t om_refs;

static inline void om_retain(const om_refs *refs)
{
    atomic_fetch_add_explicit((om_refs *)refs, 1, memory_order_relaxed);
}

/* True when the last reference has gone. */
static inline bool om_unref(const om_refs *refs)
{
    return atomic_fetch_sub_explicit((om_refs *)refs, 1, memory_order_acq_rel) == 1;
}

/* Grows the array at `*(T **)array` to hold `count` elements. False, and unchanged, without memory.
 */
bool om_reserve(void *array, size_t *capacity, size_t count, size_t size);

/* Growing bytes, empty when zeroed; `data` is NULL or ends in NUL. Once an append has failed,
 * `failed` stays set and later ones do nothing, so one check at the end serves. */
typedef struct om_bytes {
    char *data;
    size_t length, capacity;
    bool failed;
} om_bytes;

void om_bytes_add(om_bytes *bytes, const void *data, size_t length);
void om_bytes_add_text(om_bytes *bytes, const char *text);
void om_bytes_printf(om_bytes *bytes, const char *format, ...) OM_PRINTF(2);
void om_bytes_free(om_bytes *bytes);
/* Hands the bytes over as a buffer of `element_size` elements. They are empty afterwards either way.
 */
omni_status om_bytes_finish(om_bytes *bytes, size_t element_size, omni_buffer **buffer,
                            omni_error **error);

/* New text for om_free, or NULL. */
char *om_format(const char *format, ...) OM_PRINTF(1);
/* As strtod in the C locale. */
double om_parse_double(const char *text, char **end);

#endif

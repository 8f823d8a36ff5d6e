/* The state of one render. */
#ifndef OM_TEXT_JINJA_RUN_H
#define OM_TEXT_JINJA_RUN_H

#include "text/jinja/jinja.h"

#include <setjmp.h>

enum { JINJA_MAX_ARGUMENTS = 2048 };
#define JINJA_NOWHERE SIZE_MAX

struct jinja {
    jinja_limits limits;
    size_t steps, memory;
    uintptr_t stack_base;

    struct block *blocks;
    char *spare; /* the unused end of the newest small block */
    size_t spare_size;
    om_bytes scratch;
    struct json_object *json; /* while it is being imported */

    value source;
    size_t at; /* the byte of the source that an error points to, or JINJA_NOWHERE */

    value *arguments; /* a stack, for the calls under way */
    size_t argument_count;

    jmp_buf escape;
    omni_status status;
    omni_error **error;
};

#endif

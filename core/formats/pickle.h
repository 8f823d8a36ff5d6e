/* Python's pickle format, protocols 2 to 5, as plain data. Where Python would import or call
 * something, this only records the name and the arguments. */
#ifndef OM_FORMATS_PICKLE_H
#define OM_FORMATS_PICKLE_H

#include "base/file.h"

typedef enum {
    OM_PICKLE_OTHER,   /* None, floats, bytes and whatever else has no bearing on tensors */
    OM_PICKLE_INTEGER, /* past 64 bits, only the low ones are kept */
    OM_PICKLE_TEXT,
    OM_PICKLE_NAME, /* of a class or function; its text is "module.name" */
    OM_PICKLE_LIST, /* or a tuple or a set */
    OM_PICKLE_DICT, /* its items are keys and values in turn */
    OM_PICKLE_CALL, /* `callee` with `arguments`; if the result is a mapping, it has a dict's items */
    OM_PICKLE_STORED /* kept outside the pickle, under the id `arguments` */
} om_pickle_kind;

/* Values and links are indexes. Value 0 is OM_PICKLE_OTHER and link 0 ends a list, so a lookup that
 * misses can go on. Values may be shared, and may hold themselves. */
typedef struct om_pickle_value {
    om_pickle_kind kind;
    uint32_t callee, arguments;
    uint32_t count, first, last; /* its items, as links */
    int64_t integer;             /* or where its text starts */
} om_pickle_value;

typedef struct om_pickle_link {
    uint32_t value, next;
} om_pickle_link;

/* Empty when zeroed. */
typedef struct om_pickle {
    om_pickle_value *values;
    size_t value_count, value_capacity;
    om_pickle_link *links;
    size_t link_count, link_capacity;
    om_bytes text;
    size_t steps; /* of all the reads */
} om_pickle;

/* Adds the pickle that starts at `*offset` and ends by `end`, and moves `*offset` past it. Errors do
 * not always name the file. */
omni_status om_pickle_read(om_pickle *pickle, const om_file *file, uint64_t *offset, uint64_t end,
                           uint32_t *root, omni_error **error);
/* The item at `index`, or 0. */
uint32_t om_pickle_item(const om_pickle *pickle, uint32_t value, size_t index);
/* The text of a value of this kind, or "". It is valid until the next read. */
const char *om_pickle_text(const om_pickle *pickle, uint32_t value, om_pickle_kind kind);
void om_pickle_free(om_pickle *pickle);

#endif

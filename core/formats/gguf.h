/* The header of a GGUF file, version 2 or 3: its metadata, and where its tensors lie. */
#ifndef OM_FORMATS_GGUF_H
#define OM_FORMATS_GGUF_H

#include "base/file.h"

#include <string.h>

enum { OM_GGUF_MAX_RANK = 4 };

typedef enum om_gguf_kind {
    OM_GGUF_INTEGER, /* of any width, or a boolean */
    OM_GGUF_NUMBER,  /* an integer or a float */
    OM_GGUF_STRING
} om_gguf_kind;

/* A metadata entry. A scalar has a count of 1. */
typedef struct om_gguf_value {
    const char *key;
    const char *data; /* unaligned, and known to hold `count` elements */
    size_t count;
    size_t length; /* of a scalar string, which is `data` and ends in NUL */
    uint32_t type; /* of the elements, as the file numbers it */
    bool is_array;
} om_gguf_value;

/* As the file states it: nothing here has been checked but the rank. */
typedef struct om_gguf_tensor {
    const char *name;
    uint32_t type, rank;
    uint64_t sizes[OM_GGUF_MAX_RANK]; /* the innermost first */
    uint64_t offset;                  /* from the end of the header, once that is aligned */
} om_gguf_tensor;

/* Empty when zeroed. Everything that it hands out lives as long as it does. */
typedef struct om_gguf {
    char *header;
    size_t header_bytes;
    om_gguf_value *values;   /* sorted by key */
    om_gguf_tensor *tensors; /* sorted by offset */
    size_t value_count, tensor_count;
} om_gguf;

/* The spellings of tokens that end a turn, for which many files give neither an id nor the type of a
 * control token. The list ends in a zeroed one. */
typedef struct om_gguf_turn_end {
    const char *text;
    bool stops; /* generation */
} om_gguf_turn_end;

extern const om_gguf_turn_end om_gguf_turn_ends[];

/* Whether the file starts as a GGUF file does. */
omni_status om_gguf_recognise(const om_file *file, bool *is_gguf, omni_error **error);
/* Errors name the file. Free `gguf` even after a failure. */
omni_status om_gguf_read(const om_file *file, om_gguf *gguf, omni_error **error);
omni_status om_gguf_open(const char *path, om_gguf *gguf, omni_error **error);
void om_gguf_free(om_gguf *gguf);

/* The entry, or NULL. */
const om_gguf_value *om_gguf_find(const om_gguf *gguf, const char *key);
bool om_gguf_is(const om_gguf_value *value, om_gguf_kind kind);

/* As om_gguf_find. A value of another kind is an error that names the key, and not the file. */
omni_status om_gguf_get(const om_gguf *gguf, const char *key, om_gguf_kind kind, bool is_array,
                        const om_gguf_value **result, omni_error **error);
/* The same for scalars. An absent key leaves the result as it is. */
omni_status om_gguf_integer(const om_gguf *gguf, const char *key, int64_t *result,
                            omni_error **error);
omni_status om_gguf_string(const om_gguf *gguf, const char *key, const char **text,
                           omni_error **error);

/* Elements of a value of that kind. An unsigned integer stops at INT64_MAX. */
int64_t om_gguf_integer_at(const om_gguf_value *value, size_t index);
double om_gguf_number_at(const om_gguf_value *value, size_t index);

/* Steps through an array of strings, from a cursor that starts at its `data`. No NUL follows them. */
static inline const char *om_gguf_next_string(const char **cursor, size_t *length)
{
    uint64_t stated;
    memcpy(&stated, *cursor, sizeof stated);
    *length = stated;
    *cursor += sizeof stated + stated;
    return *cursor - stated;
}

#endif

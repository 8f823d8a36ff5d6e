/* Small helpers. Each ends the program when it fails, unless its comment says otherwise. */
#ifndef TOOLS_UTIL_H
#define TOOLS_UTIL_H

#include <json.h>
#include <omni/omni.h>
#include <stdbool.h>

#define PRINTF(n) __attribute__((format(printf, n, (n) + 1)))

/* Frees a pointer when it goes out of scope. */
#define OWNED __attribute__((cleanup(free_owned)))
void free_owned(void *pointer);

/* Gives back the result of an allocation that succeeded. */
void *must(void *memory) __attribute__((returns_nonnull));
char *format(const char *pattern, ...) PRINTF(1) __attribute__((returns_nonnull));
/* The exact bytes of a file, or of stdin for "-", followed by a NUL. */
char *read_file(const char *path, size_t *length);
/* Whether `word` is among the words that spaces separate in `list`. */
bool has_word(const char *list, const char *word);
bool ends_with(const char *text, const char *end);
/* The length of the byte order mark that starts the text, or 0. */
size_t mark_length(const char *text);
/* A NUL has to follow the text. */
bool is_utf8(const char *text, size_t length);
/* A variable of the environment, or NULL if it is unset or empty. */
const char *setting(const char *name);
const char *either_setting(const char *name, const char *older_name);
/* Whether a setting, which may be NULL, says 1, on, yes or true. */
bool is_on(const char *value);
double seconds_now(void);

/* Empty when zeroed. `data` is NULL or is followed by a NUL. */
typedef struct bytes {
    char *data;
    size_t length, capacity;
} bytes;

void bytes_add(bytes *to, const void *data, size_t length);

/* Parses JSON from the library, and releases the buffer. */
json_object *take_json(omni_buffer *text);
json_object *generator_state(omni_generator *generator);
/* The most tokens that one of its sequences can have. */
size_t generator_context(omni_generator *generator);
/* A member as text, or NULL. */
const char *member_text(json_object *object, const char *name);
void print_json(json_object *value);
/* As JSON, or as a line for each member that is not null. */
void print_object(json_object *object, bool as_json);

#endif

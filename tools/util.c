#include "util.h"

#include "report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void free_owned(void *pointer)
{
    free(*(void **)pointer);
}

void *must(void *memory)
{
    if (!memory)
        die("out of memory");
    return memory;
}

char *format(const char *pattern, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    return must(length < 0 ? NULL : text);
}

char *read_file(const char *path, size_t *length)
{
    bool is_stdin = strcmp(path, "-") == 0;
    FILE *file = is_stdin ? stdin : fopen(path, "rb");
    if (!file)
        die_errno(path);
    char *text = NULL;
    size_t capacity = 1 << 15;
    for (*length = 0; !text || !feof(file);) {
        capacity *= 2;
        text = must(realloc(text, capacity));
        *length += fread(text + *length, 1, capacity - 1 - *length, file);
        if (ferror(file))
            die_errno(is_stdin ? "stdin" : path);
    }
    text[*length] = '\0';
    if (!is_stdin)
        fclose(file);
    return text;
}

bool has_word(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *at = list; at && length && (at = strstr(at, word)); at++)
        if ((at == list || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

size_t mark_length(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
}

bool is_utf8(const char *text, size_t length)
{
    for (size_t at = 0; at < length;) {
        unsigned first = (unsigned char)text[at++], second = (unsigned char)text[at];
        size_t more = (first >= 0xc2) + (first >= 0xe0) + (first >= 0xf0);
        if ((first >= 0x80 && !more) || first > 0xf4 || (first == 0xe0 && second < 0xa0) ||
            (first == 0xed && second > 0x9f) || (first == 0xf0 && second < 0x90) ||
            (first == 0xf4 && second > 0x8f))
            return false;
        for (; more; more--)
            if ((text[at++] & 0xc0) != 0x80)
                return false;
    }
    return true;
}

const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *either_setting(const char *name, const char *older_name)
{
    return setting(name) ? setting(name) : setting(older_name);
}

bool is_on(const char *value)
{
    return value && (!strcmp(value, "1") || !strcasecmp(value, "on") || !strcasecmp(value, "yes") ||
                     !strcasecmp(value, "true"));
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void bytes_add(bytes *to, const void *data, size_t length)
{
    if (!length)
        return;
    if (to->length + length >= to->capacity) {
        to->capacity = to->length + to->length / 2 + length + 1;
        to->data = must(realloc(to->data, to->capacity));
    }
    memcpy(to->data + to->length, data, length);
    to->length += length;
    to->data[to->length] = '\0';
}

json_object *take_json(omni_buffer *text)
{
    json_object *value = json_tokener_parse(omni_buffer_data(text));
    if (!value)
        die("cannot parse the library's description");
    omni_buffer_release(text);
    return value;
}

json_object *generator_state(omni_generator *generator)
{
    omni_buffer *text;
    CHECK(omni_generator_describe(generator, &text, &error));
    return take_json(text);
}

size_t generator_context(omni_generator *generator)
{
    json_object *state = generator_state(generator);
    size_t context = json_object_get_uint64(json_object_object_get(state, "context"));
    json_object_put(state);
    return context;
}

const char *member_text(json_object *object, const char *name)
{
    return json_object_get_string(json_object_object_get(object, name));
}

void print_json(json_object *value)
{
    puts(json_object_to_json_string_ext(value,
                                        JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE));
}

static void print_members(json_object *object, int indent)
{
    json_object_object_foreach (object, name, value) {
        if (json_object_is_type(value, json_type_object)) {
            printf("%*s%s\n", indent, "", name);
            print_members(value, indent + 2);
        } else if (value) {
            printf("%*s%-*s %s\n", indent, "", 27 - indent, name,
                   ends_with(name, "bytes") ? human_size(json_object_get_uint64(value)).text
                                            : json_object_get_string(value));
        }
    }
}

void print_object(json_object *object, bool as_json)
{
    if (as_json)
        print_json(object);
    else
        print_members(object, 0);
}

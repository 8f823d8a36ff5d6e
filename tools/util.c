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

const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

json_object *take_json(omni_buffer *text)
{
    json_object *value = json_tokener_parse(omni_buffer_data(text));
    if (!value)
        die("cannot parse the library's description");
    omni_buffer_release(text);
    return value;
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

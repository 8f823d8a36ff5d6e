/* Growing arrays and text, and the buffers that hand them to the caller. */
#include "base/bytes.h"

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool om_reserve(void *array, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return true;
    size_t wanted = OM_MAX(count, *capacity + *capacity / 2 + 16);
    void *memory;
    memcpy(&memory, array, sizeof memory);
    memory = om_realloc(memory, wanted, size);
    if (!memory)
        return false;
    memcpy(array, &memory, sizeof memory);
    *capacity = wanted;
    return true;
}

static bool make_room(om_bytes *bytes, size_t more)
{
    if (!bytes->failed)
        bytes->failed = more >= SIZE_MAX - bytes->length ||
                        !om_reserve(&bytes->data, &bytes->capacity, bytes->length + more + 1, 1);
    return !bytes->failed;
}

void om_bytes_add(om_bytes *bytes, const void *data, size_t length)
{
    if (!make_room(bytes, length))
        return;
    if (length)
        memcpy(bytes->data + bytes->length, data, length);
    bytes->length += length;
    bytes->data[bytes->length] = 0;
}

void om_bytes_add_text(om_bytes *bytes, const char *text)
{
    om_bytes_add(bytes, text, strlen(text));
}

/* glibc and musl return a static object for this locale, so it cannot fail. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

void om_bytes_vprintf(om_bytes *bytes, const char *format, va_list arguments)
{
    locale_t before = uselocale(c_locale());
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, arguments);
    if (length < 0)
        bytes->failed = true;
    else if (make_room(bytes, (size_t)length))
        bytes->length += vsnprintf(bytes->data + bytes->length, (size_t)length + 1, format, again);
    va_end(again);
    freelocale(uselocale(before));
}

void om_bytes_printf(om_bytes *bytes, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    om_bytes_vprintf(bytes, format, arguments);
    va_end(arguments);
}

void om_bytes_free(om_bytes *bytes)
{
    om_free(bytes->data);
    *bytes = (om_bytes){0};
}

char *om_format(const char *format, ...)
{
    om_bytes text = {0};
    va_list arguments;
    va_start(arguments, format);
    om_bytes_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

double om_parse_double(const char *text, char **end)
{
    locale_t locale = c_locale();
    double value = strtod_l(text, end, locale);
    freelocale(locale);
    return value;
}

struct omni_buffer {
    void *data;
    size_t length;
};

omni_status om_bytes_finish(om_bytes *bytes, size_t element_size, omni_buffer **buffer,
                            omni_error **error)
{
    om_bytes_add(bytes, "", 0);
    omni_buffer *made = bytes->failed ? NULL : om_alloc(1, sizeof *made);
    if (!made) {
        om_bytes_free(bytes);
        return om_no_memory(error);
    }
    *made = (omni_buffer){bytes->data, bytes->length / element_size};
    *bytes = (om_bytes){0};
    *buffer = made;
    return OMNI_OK;
}

const void *omni_buffer_data(const omni_buffer *buffer)
{
    return buffer ? buffer->data : NULL;
}

size_t omni_buffer_length(const omni_buffer *buffer)
{
    return buffer ? buffer->length : 0;
}

void omni_buffer_release(omni_buffer *buffer)
{
    if (buffer)
        om_free(buffer->data);
    om_free(buffer);
}

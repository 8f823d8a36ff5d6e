#include "base/bytes.h"

struct omni_error {
    omni_status status;
    char *message;
};

/* Stands in for an error that could not be allocated. */
static const omni_error no_memory = {OMNI_ERROR_MEMORY, "out of memory"};

void om_error_set(omni_error **error, omni_status status, const char *format, ...)
{
    if (!error)
        return;
    om_bytes message = {0};
    va_list arguments;
    va_start(arguments, format);
    om_bytes_vprintf(&message, format, arguments);
    va_end(arguments);
    omni_error *made = message.failed ? NULL : om_alloc(1, sizeof *made);
    if (made)
        *made = (omni_error){status, message.data};
    else
        om_bytes_free(&message);
    *error = made ? made : (omni_error *)&no_memory;
}

void om_error_prefix(omni_error **error, const char *format, ...)
{
    if (!error || *error == &no_memory)
        return;
    om_bytes message = {0};
    va_list arguments;
    va_start(arguments, format);
    om_bytes_vprintf(&message, format, arguments);
    va_end(arguments);
    om_bytes_printf(&message, ": %s", (*error)->message);
    if (message.failed) {
        om_bytes_free(&message);
        return;
    }
    om_free((*error)->message);
    (*error)->message = message.data;
}

omni_status omni_error_status(const omni_error *error)
{
    return error ? error->status : OMNI_OK;
}

const char *omni_error_message(const omni_error *error)
{
    return error ? error->message : "no error";
}

void omni_error_release(omni_error *error)
{
    if (!error || error == &no_memory)
        return;
    om_free(error->message);
    om_free(error);
}

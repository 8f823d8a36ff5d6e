#ifndef OM_BASE_BYTES_H
#define OM_BASE_BYTES_H

#include "base/base.h"

#include <stdarg.h>

void om_bytes_vprintf(om_bytes *bytes, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0)));

#endif

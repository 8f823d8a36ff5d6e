#include "reference/reference.h"

const omni_backend *omni_plugin_entry(void)
{
    return &reference_backend;
}

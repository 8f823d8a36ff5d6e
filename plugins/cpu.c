#include "cpu/cpu.h"

const omni_backend *omni_plugin_entry(void)
{
    return &cpu_backend;
}

#ifndef BACKENDS_CPU_H
#define BACKENDS_CPU_H

#include <omni/plugin.h>

extern const omni_backend cpu_backend;

#endif

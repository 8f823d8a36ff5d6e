/* A device's threads. The caller of a step is worker 0, and the others stay awake through the step.
 */
#ifndef CPU_WORKERS_H
#define CPU_WORKERS_H

#include "common/common.h"

typedef struct cpu_workers cpu_workers;
typedef void cpu_task(const void *job, uint32_t task, uint32_t worker);

/* `count` includes the caller. No thread starts before the first step. NULL without memory. */
cpu_workers *cpu_workers_create(const omni_host *host, uint32_t count);
void cpu_workers_destroy(cpu_workers *workers);

/* Waits for other callers' steps. False, with nothing to end, if a thread cannot be started. */
bool cpu_workers_begin(cpu_workers *workers);
/* Runs tasks 0 to count - 1. Each worker takes a consecutive share in order, and then helps the
 * others, so a worker that has lost its core holds up only the tasks in its hands. */
void cpu_workers_run(cpu_workers *workers, cpu_task *task, const void *job, uint32_t count);
void cpu_workers_end(cpu_workers *workers);

#endif

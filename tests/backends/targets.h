/* What the conformance suite runs on: the tiers of `cpu`, or the paths of the backend that
 * OMNI_TEST_BACKEND names. */
#ifndef TESTS_BACKENDS_TARGETS_H
#define TESTS_BACKENDS_TARGETS_H

#include "loader/runtime.h"
#include "support/support.h"

typedef struct {
    const char *backend, *variable, *setting;
    const char *sign;         /* in the device's name, if it has this path */
    bool on_device, emulated; /* a GPU backend; on a software driver */
    bool generated;           /* the mark of all rows */
    bool only_products;       /* it differs from an earlier target in nothing else */
    bool in_halves;           /* products round both their sides to f16 */
    double rounding; /* the relative error of a product whose inputs int8 and bf16 can hold */
} rig_target;

extern rig_target rig_targets[];
extern int rig_target_count;

/* Fills the list, and reports what this machine lacks as skipped. */
void rig_find_targets(void);
/* A reference to release. A NULL target is `reference`. */
omni_runtime *rig_runtime(const rig_target *target, uint32_t threads);

#endif

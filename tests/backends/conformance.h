/* One suite for every backend: each op and each fixture model, against `reference`. */
#ifndef TESTS_BACKENDS_CONFORMANCE_H
#define TESTS_BACKENDS_CONFORMANCE_H

#include "rig.h"

/* The target, case and format of a loop test. */
#define TARGET (&rig_targets[_i % rig_target_count])
#define CASE_NUMBER (_i / rig_target_count)
#define FORMAT rig_formats[CASE_NUMBER]

typedef enum {
    ALL_TARGETS,
    BY_FORMAT,     /* the cases are the formats */
    BASIC_TARGETS, /* the test has no product */
    PROMPT_TARGETS /* it marks its own rows */
} target_choice;

void add_cases(TCase *tests, const TTest *test, int cases, target_choice choice);
#define ADD(test, cases, choice) add_cases(tests, test, cases, choice)

void add_product_tests(TCase *tests);
void add_row_tests(TCase *tests);
void add_expert_tests(TCase *tests);
void add_attention_tests(TCase *tests);
void add_model_tests(TCase *tests);

#endif

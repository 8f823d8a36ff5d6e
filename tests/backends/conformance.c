#include "conformance.h"

#include <dlfcn.h>
#include <stdlib.h>

static bool wanted(int _i, target_choice choice)
{
    /* Every format costs a software driver three compilations. The dot product comes after the
     * decoder, so there it gets bytes, groups of 16, plain nibbles and a table. */
    bool sampled = TARGET->emulated && TARGET->only_products && !TARGET->in_halves;
    if (choice == BY_FORMAT && sampled)
        return CASE_NUMBER == 3 || CASE_NUMBER == 5 || CASE_NUMBER == 9 || CASE_NUMBER == 12;
    return !(choice == BASIC_TARGETS && TARGET->only_products) &&
           !(choice == PROMPT_TARGETS && TARGET->generated);
}

void add_cases(TCase *tests, const TTest *test, int cases, target_choice choice)
{
    for (int _i = 0; _i < cases * rig_target_count; _i++)
        if (wanted(_i, choice))
            tcase_add_loop_test(tests, test, _i, _i + 1);
}

/* The loader passes over a layer that it cannot find. */
START_TEST(the_validation_layer_is_loaded)
{
    ck_assert_ptr_nonnull(dlopen("libVkLayer_khronos_validation.so", RTLD_LAZY | RTLD_NOLOAD));
}

void add_tests(TCase *tests)
{
    rig_find_targets();
    if (rig_targets->on_device && getenv("VK_INSTANCE_LAYERS"))
        tcase_add_test(tests, the_validation_layer_is_loaded);
    add_product_tests(tests);
    add_row_tests(tests);
    add_expert_tests(tests);
    add_attention_tests(tests);
    add_model_tests(tests);
}

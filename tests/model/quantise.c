/* Float conversion and quantising, against the definitions of the formats. */
#include "quant/quantise.h"
#include "quant/floats.h"
#include "support/support.h"

#include <math.h>

enum { BLOCKS = 1003, COUNT = BLOCKS * 32 };

static float values[COUNT], restored[COUNT];

static float half_by_definition(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    return half >> 15 ? -magnitude : magnitude;
}

START_TEST(every_half_widens_exactly)
{
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
        uint16_t half = bits;
        float wide[2] = {1, 1}, peak = om_floats_peak(OMNI_F16, &half, 1);
        om_floats_widen(OMNI_F16, &half, 1, 1, 2, wide);
        bool right = (half & 0x7c00) == 0x7c00 ? isinf(peak)
                                               : wide[0] == half_by_definition(half) &&
                                                     wide[1] == 0 && peak == fabsf(wide[0]);
        if (!right)
            ck_abort_msg("f16 %#x", bits);
    }
}
END_TEST

static void fill(float size)
{
    uint64_t seed = 7;
    for (size_t i = 0; i < COUNT; i++) {
        double radius = sqrt(-2 * log((test_random(&seed) + 1.0) * 0x1p-32));
        values[i] = (float)(size * radius * cos(M_PI * test_uniform(&seed)));
    }
}

static double error_of(uint32_t bits)
{
    static uint8_t codes[COUNT];
    static uint16_t scales[BLOCKS];
    om_quantise(bits, values, BLOCKS, codes, scales);
    for (size_t i = 0; i < COUNT; i++) {
        if (codes[i] >> bits)
            ck_abort_msg("code %u of %u bits", codes[i], bits);
        restored[i] = half_by_definition(scales[i / 32]) * (codes[i] - om_quant_format(bits).zero);
    }
    return test_relative_error(restored, values, COUNT);
}

/* Q8_0 and Q4_0 put each block's extreme value at the level 127 or -8. Scales are exact here. */
static double plain_error(float extreme_level, float top_level)
{
    for (size_t at = 0; at < COUNT; at += 32) {
        float extreme = 0;
        for (size_t i = at; i < at + 32; i++)
            extreme = fabsf(values[i]) > fabsf(extreme) ? values[i] : extreme;
        float scale = extreme / extreme_level;
        for (size_t i = at; i < at + 32; i++)
            restored[i] = scale * fminf(roundf(values[i] / scale), top_level);
    }
    return test_relative_error(restored, values, COUNT);
}

START_TEST(as_accurate_as_the_plain_formats)
{
    static const float sizes[] = {0.005f, 1, 20000};
    fill(sizes[_i]);
    ck_assert_double_lt(error_of(8), 1.01 * plain_error(127, 127));
    ck_assert_double_lt(error_of(6), 0.98 * plain_error(-32, 31));
    ck_assert_double_lt(error_of(4), 0.96 * plain_error(-8, 7));
}
END_TEST

START_TEST(accurate_wherever_it_claims_to_fit)
{
    static const struct {
        uint32_t bits;
        double error;
    } cases[] = {{4, 0.09}, {6, 0.024}, {8, 0.006}};
    int fitting = 0;
    for (int exponent = -60; exponent <= 120; exponent += 2) {
        fill(ldexpf(1, exponent));
        double error = error_of(cases[_i].bits);
        if (om_quant_fits(cases[_i].bits, om_floats_peak(OMNI_F32, values, COUNT))) {
            ck_assert_double_lt(error, cases[_i].error);
            fitting++;
        }
    }
    ck_assert_int_ge(fitting, 17);
}
END_TEST

START_TEST(zeros_and_negligible_blocks_stay_negligible)
{
    fill(1e-40f);
    memset(values, 0, 32 * sizeof *values);
    error_of(4 + 2 * _i);
    ck_assert(om_floats_peak(OMNI_F32, restored, 32) == 0);
    ck_assert(om_floats_peak(OMNI_F32, restored, COUNT) < 1e-38f);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, every_half_widens_exactly);
    tcase_add_loop_test(tests, as_accurate_as_the_plain_formats, 0, 3);
    tcase_add_loop_test(tests, accurate_wherever_it_claims_to_fit, 0, 3);
    tcase_add_loop_test(tests, zeros_and_negligible_blocks_stay_negligible, 0, 3);
}

/* Compiled for the baseline instruction set, like everything outside kernels/. */
#include "cpu/kernels.h"

#include <string.h>

extern const cpu_tier tier_portable;

#ifdef __x86_64__
extern const cpu_tier tier_avx2, tier_avx512;
static const cpu_tier *const tiers[] = {&tier_portable, &tier_avx2, &tier_avx512};

/* Every CPU with AVX2 and FMA also has F16C. */
static size_t best_supported(void)
{
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    if (!__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512vnni"))
        return 1;
    return 2;
}
#else
static const cpu_tier *const tiers[] = {&tier_portable};

static size_t best_supported(void)
{
    return 0;
}
#endif

const cpu_tier *cpu_choose_tier(const char *limit)
{
    size_t best = best_supported();
    if (!limit || !*limit)
        return tiers[best];
    for (size_t i = 0; i < sizeof tiers / sizeof(const cpu_tier *); i++)
        if (strcmp(tiers[i]->name, limit) == 0)
            return tiers[MIN(i, best)];
    return NULL;
}

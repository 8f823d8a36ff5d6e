/* Compiled for the baseline instruction set, like everything outside kernels/. */
#include "cpu/kernels.h"

#include <string.h>

static bool always(void)
{
    return true;
}

#if defined(__x86_64__)
#include <cpuid.h>

/* Every CPU with AVX2 and FMA also has F16C. */
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

/* Clang before 19 has no name for this feature. */
static bool has_avxvnni(void)
{
    unsigned features = 0, other;
    return has_avx2() && __get_cpuid_count(7, 1, &features, &other, &other, &other) &&
           features & bit_AVXVNNI;
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni");
}

#define TIERS(X)            \
    X(portable, always)     \
    X(avx2, has_avx2)       \
    X(avxvnni, has_avxvnni) \
    X(avx512, has_avx512)
#elif defined(__aarch64__)
#include <sys/auxv.h>

static bool has_dotprod(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static bool has_i8mm(void)
{
    return has_dotprod() && getauxval(AT_HWCAP2) & HWCAP2_I8MM;
}

#define TIERS(X)            \
    X(neon, always)         \
    X(dotprod, has_dotprod) \
    X(i8mm, has_i8mm)
#else
#define TIERS(X) X(portable, always)
#endif

#define DECLARATION(name, runs) extern const cpu_tier tier_##name;
TIERS(DECLARATION)

/* From worst to best. A CPU may lack a tier and have a better one. */
static const struct {
    const cpu_tier *tier;
    bool (*runs)(void);
} tiers[] = {
#define ENTRY(name, runs) {&tier_##name, runs},
    TIERS(ENTRY)};

#define NAME(name, runs) " " #name
const char cpu_tier_names[] = TIERS(NAME);

const cpu_tier *cpu_choose_tier(const char *limit)
{
    bool allowed = !limit || !*limit;
    for (size_t i = sizeof tiers / sizeof *tiers; i--;) {
        allowed = allowed || strcmp(tiers[i].tier->name, limit) == 0;
        if (allowed && tiers[i].runs())
            return tiers[i].tier;
    }
    return NULL;
}

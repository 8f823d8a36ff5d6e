/* Stands in for the compiler's header, so that tiers run on a CPU that lacks their instructions.
 * SIMDe has most of the intrinsics, and the rest follow the descriptions in Intel's Intrinsics Guide.
 */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/setr.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/avx512/storeu.h>
#include <simde/x86/f16c.h>
#include <simde/x86/fma.h>
#include <stdint.h>

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32 simde_mm256_dpwssd_epi32

typedef int32_t ints_512 __attribute__((vector_size(64)));
typedef int8_t bytes_128 __attribute__((vector_size(16)));
typedef uint16_t shorts_256 __attribute__((vector_size(32)));

#define _mm512_cvtepi32_epi8(v) ((__m128i) __builtin_convertvector((ints_512)(v), bytes_128))
#define _mm512_cvtepi8_epi32(v) ((__m512i) __builtin_convertvector((bytes_128)(v), ints_512))
#define _mm512_cvtepu16_epi32(v) ((__m512i) __builtin_convertvector((shorts_256)(v), ints_512))

#define JOINED(low, high) \
    __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)

static inline __m512 _mm512_cvtph_ps(__m256i halves)
{
    return JOINED(_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 0)),
                  _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)));
}

/* What does not fit, NaN included, becomes INT32_MIN. */
static inline __m512i _mm512_cvtps_epi32(__m512 v)
{
    ints_512 out;
    for (int i = 0; i < 16; i++)
        out[i] = fabsf(v[i]) < 0x1p31f ? (int32_t)rintf(v[i]) : INT32_MIN;
    return (__m512i)out;
}

#define FOLD(name, scalar, vector, lanes, combined)   \
    static inline scalar name(vector v)               \
    {                                                 \
        lanes all = (lanes)v;                         \
        for (int half = 8; half; half /= 2)           \
            for (int i = 0; i < half; i++) {          \
                scalar a = all[i], b = all[i + half]; \
                all[i] = combined;                    \
            }                                         \
        return all[0];                                \
    }
FOLD(_mm512_reduce_add_ps, float, __m512, __m512, a + b)
FOLD(_mm512_reduce_max_ps, float, __m512, __m512, a > b ? a : b)
FOLD(_mm512_reduce_add_epi32, int32_t, __m512i, ints_512, (int32_t)((uint32_t)a + b))
FOLD(_mm512_reduce_max_epi32, int32_t, __m512i, ints_512, a > b ? a : b)

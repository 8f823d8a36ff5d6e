/* AVX2 with FMA and F16C. TIER_VNNI adds AVX-VNNI. See vector.h. */
#include <immintrin.h>

enum { FLOAT_ROWS = 6, CODE_ROWS = 4, REGISTERS = 16 };

#define fma_f(a, b, c) ((vf)_mm256_fmadd_ps(a, b, c))
#define max_f _mm256_max_ps
#define min_f _mm256_min_ps
#define max_i(a, b) ((vi)_mm256_max_epi32((__m256i)(a), (__m256i)(b)))
#define round_i(v) ((vi)_mm256_cvtps_epi32(v))
#define load_f16(from) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from)))
#define load_u16(from) ((vi)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)(from))))
#define load_i8(from) ((vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64((const void *)(from))))
#define times_bytes(u, s) ((vi)_mm256_maddubs_epi16((__m256i)(u), (__m256i)(s)))

#define plus(a, b) ((a) + (b))
#define REDUCTION(name, scalar, vector, combine)                                     \
    INLINE scalar name(vector v)                                                     \
    {                                                                                \
        v = combine(v, __builtin_shufflevector(v, v, 4, 5, 6, 7, 0, 1, 2, 3));       \
        v = combine(v, __builtin_shufflevector(v, v, 2, 3, 0, 1, 6, 7, 4, 5));       \
        return combine(v, __builtin_shufflevector(v, v, 1, 0, 3, 2, 5, 4, 7, 6))[0]; \
    }
REDUCTION(sum_f, float, vf, plus)
REDUCTION(top_f, float, vf, max_f)
REDUCTION(sum_i, int32_t, vi, plus)
REDUCTION(top_i, int32_t, vi, max_i)

INLINE __m256i narrow(vi a, vi b)
{
    return _mm256_permute4x64_epi64(_mm256_packs_epi32((__m256i)a, (__m256i)b), 0xd8);
}

INLINE void store_i8(int8_t *to, vi a, vi b)
{
    __m256i words = narrow(a, b);
    _mm_storeu_si128((void *)to, _mm_packs_epi16(_mm256_castsi256_si128(words),
                                                 _mm256_extracti128_si256(words, 1)));
}

INLINE void store_i16(int16_t *to, vi a, vi b)
{
    _mm256_storeu_si256((void *)to, narrow(a, b));
}

#ifdef TIER_VNNI
#define BYTES BYTES_OFFSET
#define PIN(v) __asm__("" : "+x"(v))
#define dot_i16(sum, a, b) ((vi)_mm256_dpwssd_avx_epi32((__m256i)(sum), (__m256i)(a), (__m256i)(b)))
#define dot_bytes(sum, w, a) ((vi)_mm256_dpbusd_avx_epi32((__m256i)(sum), (__m256i)(w), (__m256i)(a)))
#else
#define BYTES BYTES_WIDENED
#define NARROW_SUMS
#define SEPARATE_ADDS
#define PIN(v) __asm__ volatile("" : "+x"(v))

INLINE vi dot_i16(vi sum, vi a, vi b)
{
    return sum + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

INLINE vi widen_sums(vi start, vi sum)
{
    return dot_i16(start, sum, splat_i(0x10001));
}
#endif

INLINE vi lookup(const int8_t *table, vi codes)
{
    __m256i entries = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return (vi)_mm256_shuffle_epi8(entries, (__m256i)codes);
}

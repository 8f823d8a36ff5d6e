/* AVX-512 with VNNI. See vector.h. */
#include <immintrin.h>

/* Tile heights: FLOAT_ROWS has one accumulator for each output, and CODE_ROWS has two. */
enum { FLOAT_ROWS = 12, CODE_ROWS = 6, REGISTERS = 32 };
#define BYTES BYTES_OFFSET
#define PIN(v) __asm__("" : "+v"(v))

#define fma_f(a, b, c) ((vf)_mm512_fmadd_ps(a, b, c))
#define max_f _mm512_max_ps
#define min_f _mm512_min_ps
#define sum_f _mm512_reduce_add_ps
#define top_f _mm512_reduce_max_ps
#define max_i(a, b) ((vi)_mm512_max_epi32((__m512i)(a), (__m512i)(b)))
#define sum_i(v) _mm512_reduce_add_epi32((__m512i)(v))
#define top_i(v) _mm512_reduce_max_epi32((__m512i)(v))
#define round_i(v) ((vi)_mm512_cvtps_epi32(v))
#define load_f16(from) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(from)))
#define load_u16(from) ((vi)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)(from))))
#define load_i8(from) ((vi)_mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)(from))))
#define dot_i16(sum, a, b) ((vi)_mm512_dpwssd_epi32((__m512i)(sum), (__m512i)(a), (__m512i)(b)))
#define times_bytes(u, s) ((vi)_mm512_maddubs_epi16((__m512i)(u), (__m512i)(s)))
#define dot_bytes(sum, w, a) ((vi)_mm512_dpbusd_epi32((__m512i)(sum), (__m512i)(w), (__m512i)(a)))

INLINE void store_i8(int8_t *to, vi a, vi b)
{
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8((__m512i)a));
    _mm_storeu_si128((void *)(to + LANES), _mm512_cvtepi32_epi8((__m512i)b));
}

INLINE void store_i16(int16_t *to, vi a, vi b)
{
    __m512i order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
    _mm512_storeu_si512(to,
                        _mm512_permutexvar_epi64(order, _mm512_packs_epi32((__m512i)a, (__m512i)b)));
}

INLINE vi lookup(const int8_t *table, vi codes)
{
    __m512i entries = _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table));
    return (vi)_mm512_shuffle_epi8(entries, (__m512i)codes);
}

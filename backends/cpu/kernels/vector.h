/* The kernels are written once over the compiler's vector types, and compiled for each tier. A tier's
 * header supplies its sizes and the operations that C has no operator for:
 *
 *   fma_f, max_f, min_f   max_f and min_f give NaN if their second argument is NaN
 *   max_i, round_i        round_i rounds to nearest even
 *   sum_f, sum_i, top_f, top_i   across the lanes
 *   load_f16, load_u16, load_i8  LANES narrow elements, widened
 *   store_i8, store_i16          two vectors, narrowed
 *   word_at(from, i)             optional: an input_word, which is the `a` of the next two
 *   dot_i16(sum, w, a)           adds the products of pairs of int16
 *   dot_bytes(sum, w, a)         adds the products of quads of bytes, of which BYTES says more
 *   widen_sums(start, sum)       with NARROW_SUMS, dot_bytes sums in int16, and this makes them
 *                                int32 after SMALL_RUN(bits) calls at most
 *   lookup(table, codes)         bytes under 16 through a table of 16
 *   to_squares, dot_squares      with DOT_SQUARES: the layout and the product of a strip of bytes
 *   PIN(v)                       keeps the compiler from reordering a chain of sums, and spilling it
 */
#ifndef CPU_VECTOR_H
#define CPU_VECTOR_H

#include "cpu/kernels.h"

#include <math.h>
#include <string.h>

#if defined(TIER_AVX512)
#define LANES 16
#define PAIRED_LANES 0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15
#elif defined(TIER_AVX2)
#define LANES 8
#define PAIRED_LANES 0, 2, 1, 3, 4, 6, 5, 7
#else
#define LANES 4
#define PAIRED_LANES 0, 2, 1, 3
#endif

/* How a tier multiplies weights that fill a byte. */
#define BYTES_OFFSET 0  /* dot_bytes takes them unsigned */
#define BYTES_SIGNED 1  /* dot_bytes takes them signed */
#define BYTES_WIDENED 2 /* as int16, since dot_bytes takes only unsigned ones under 64 */

enum { PANEL = 2 * LANES, VECTOR_BYTES = 4 * LANES, STEP_VECTORS = STEP / LANES };

typedef float vf __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t vi __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t vu __attribute__((vector_size(VECTOR_BYTES)));
typedef int16_t vs __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t vus __attribute__((vector_size(VECTOR_BYTES)));

#define FORGET_MEMORY() __asm__ volatile("" ::: "memory")
#define INLINE static inline __attribute__((always_inline))
/* ROLLED gives the same results from far less code, for sanitizers and emulation. */
#ifdef ROLLED
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
/* Four copies of a panel's code would outgrow a core's cache of decoded instructions. */
#ifdef TIER_NEON
#define UNROLL_PANELS _Pragma("GCC unroll 1")
#else
#define UNROLL_PANELS UNROLL
#endif
#define JOIN_(a, b) a##_##b
#define JOIN(a, b) JOIN_(a, b)
/* The name of this tier's copy of a function. */
#define TIERED(name) JOIN(name, TIER)

INLINE vi load_i(const void *from)
{
    vi v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE vf load_f(const void *from)
{
    vf v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_f(float *to, vf v)
{
    memcpy(to, &v, sizeof v);
}

INLINE vf splat_f(float x)
{
    return x - (vf){0};
}

INLINE vi splat_i(int32_t x)
{
    return x + (vi){0};
}

/* Four bytes in every lane. */
INLINE vi splat_word(const void *from)
{
    int32_t word;
    memcpy(&word, from, sizeof word);
    return splat_i(word);
}

INLINE vf to_float(vi v)
{
    return __builtin_convertvector(v, vf);
}

/* `a` where the lane of `mask` is all ones, else `b`. */
INLINE vf select_f(vi mask, vf a, vf b)
{
    return (vf)((mask & (vi)a) | (~mask & (vi)b));
}

INLINE vi lane_numbers(void)
{
    static const int32_t numbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_i(numbers);
}

#if defined(TIER_AVX512)
#include "cpu/kernels/avx512.h"
#elif defined(TIER_AVX2)
#include "cpu/kernels/avx2.h"
#elif defined(TIER_NEON)
#include "cpu/kernels/neon.h"
#else
#include "cpu/kernels/portable.h"
#endif

#ifdef ROLLED
#undef PIN
#define PIN(v) (void)(v)
#endif

#ifndef word_at
typedef vi input_word;
#define word_at(from, i) splat_word((const uint8_t *)(from) + (size_t)4 * (i))
#endif

#ifdef NARROW_SUMS
/* An int16 holds 16 products of a 4-bit code and an int8. */
#define SMALL_RUN(bits) ((bits) <= 4 ? 8 : 8 >> ((bits)-4))
#else
#define SMALL_RUN(bits) 0
#define widen_sums(start, sum) (sum)
#endif

#ifndef times_bytes
/* For each int16, the sum of two unsigned bytes times two signed ones. */
INLINE vi times_bytes(vi u, vi s)
{
    return (vi)(((vus)u & 255) * (vus)((vs)((vus)s << 8) >> 8) + ((vus)u >> 8) * (vus)((vs)s >> 8));
}
#endif

/* 2^x, within 2e-7, for x clamped to f32's normal range. */
INLINE vf exp2_f(vf x)
{
    x = min_f(splat_f(126), max_f(splat_f(-126), x));
    /* Adding 1.5 * 2^23 leaves the nearest integer in the low bits. */
    vf shifted = x + 0x1.8p23f, f = x - (shifted - 0x1.8p23f);
    static const float taylor[] = {
        1.5403530e-4f, 1.3333558e-3f, 9.6181291e-3f, 5.5504109e-2f, 2.4022651e-1f, 6.9314718e-1f, 1};
    vf sum = splat_f(taylor[0]);
    UNROLL
    for (size_t i = 1; i < sizeof taylor / sizeof *taylor; i++)
        sum = fma_f(sum, f, splat_f(taylor[i]));
    return sum * (vf)(((vu)shifted + 127) << 23);
}

/* x / (1 + e^-y) */
INLINE vf logistic_f(vf x, vf y)
{
    return x / (1 + exp2_f(y * (float)-M_LOG2E));
}

/* cap * tanh(x / cap) */
INLINE vf cap_f(vf x, float cap)
{
    return logistic_f(splat_f(2 * cap), x * (2 / cap)) - cap;
}

/* Calls `kernel(rows, ...)` with `rows`, from 1 to `most`, as a constant. */
#ifdef ROLLED
#define WITH_CONSTANT_ROWS(rows, most, kernel, ...) kernel(rows, __VA_ARGS__);
#else
#define ROWS_CASE(n, most, kernel, ...) \
    case n:                             \
        if ((n) <= (most))              \
            kernel(n, __VA_ARGS__);     \
        break;
#define WITH_CONSTANT_ROWS(rows, ...) \
    switch (rows) {                   \
        ROWS_CASE(1, __VA_ARGS__)     \
        ROWS_CASE(2, __VA_ARGS__)     \
        ROWS_CASE(3, __VA_ARGS__)     \
        ROWS_CASE(4, __VA_ARGS__)     \
        ROWS_CASE(5, __VA_ARGS__)     \
        ROWS_CASE(6, __VA_ARGS__)     \
        ROWS_CASE(7, __VA_ARGS__)     \
        ROWS_CASE(8, __VA_ARGS__)     \
        ROWS_CASE(9, __VA_ARGS__)     \
        ROWS_CASE(10, __VA_ARGS__)    \
        ROWS_CASE(11, __VA_ARGS__)    \
        ROWS_CASE(12, __VA_ARGS__)    \
    default:                          \
        __builtin_unreachable();      \
    }
#endif

#endif

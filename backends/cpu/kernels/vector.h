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
 *                                (with SEPARATE_ADDS, times_bytes and an addition stand in for it)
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

/* FOURS repeats a shuffle of four lanes over a whole vector. */
#define FOUR(n, a, b, c, d) (a) + (n), (b) + (n), (c) + (n), (d) + (n)
#if defined(TIER_AVX512)
#define LANES 16
#define FOURS(...) \
    FOUR(0, __VA_ARGS__), FOUR(4, __VA_ARGS__), FOUR(8, __VA_ARGS__), FOUR(12, __VA_ARGS__)
#elif defined(TIER_AVX2)
#define LANES 8
#define FOURS(...) FOUR(0, __VA_ARGS__), FOUR(4, __VA_ARGS__)
#else
#define LANES 4
#define FOURS(...) __VA_ARGS__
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
#define UNROLL _Pragma("GCC unroll 128")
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

/* The finite f16 in the high half of each lane. Its exponent needs another bias, and a subnormal its
 * leading 1 taken off again. */
INLINE vf widen_f16(vu bits)
{
    vu size = ((bits & 0x7fff0000) >> 3) + (112 << 23);
    vf value = select_f((bits & 0x7c000000) == 0, (vf)(size + (1 << 23)) - 0x1p-14f, (vf)size);
    return (vf)((vu)value | (bits & 0x80000000));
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

/* A dot product in two parts, for a panel. A tier with SEPARATE_ADDS keeps more of its units busy if
 * it multiplies twice, and then adds the two products from DOT_LAG inputs before. */
#ifdef SEPARATE_ADDS
enum { DOT_LAG = 1 };
typedef vi begun_dot;

INLINE void begin_dots(const bool wide, const vi w[2], input_word a, begun_dot begun[2])
{
    UNROLL
    for (int h = 0; h < 2; h++) {
        vi product = wide ? dot_i16((vi){0}, w[h], a) : times_bytes(w[h], a);
        PIN(product);
        begun[h] = product;
    }
}

INLINE vi end_dot(const bool wide, vi sum, begun_dot product)
{
    sum = wide ? (vi)((vu)sum + (vu)product) : (vi)((vus)sum + (vus)product);
    PIN(sum);
    return sum;
}
#else
enum { DOT_LAG = 0 };
typedef struct {
    vi w;
    input_word a;
} begun_dot;

INLINE void begin_dots(const bool wide, const vi w[2], input_word a, begun_dot begun[2])
{
    (void)wide;
    begun[0] = (begun_dot){w[0], a};
    begun[1] = (begun_dot){w[1], a};
}

INLINE vi end_dot(const bool wide, vi sum, begun_dot terms)
{
    sum = wide ? dot_i16(sum, terms.w, terms.a) : dot_bytes(sum, terms.w, terms.a);
    PIN(sum);
    return sum;
}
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

/* A long chain of operations fills a core's queues before the next chain is reached. So these take
 * `count` vectors through each operation together. */
// NOLINTBEGIN(bugprone-macro-parentheses): `v` is declared
#define EACH(v, count) \
    UNROLL             \
    for (int v = 0; v < (count); v++)
// NOLINTEND(bugprone-macro-parentheses)
enum { MOST_TOGETHER = MAX(STEP_VECTORS, 4) };

/* 2^x within 2e-7, for x up to 126. Under -126 it gives 2^-126. */
INLINE void exp2_each(const int count, vf x[])
{
    /* Adding this leaves the nearest integer, with f32's bias, in the low bits. */
    const float shift = 0x1.8p23f + 127;
    /* The polynomial of least relative error from -1/2 to 1/2. */
    static const float terms[] = {1.32647272e-3f, 9.67151269e-3f, 5.55073374e-2f,
                                  0.240222421f,   0.693146978f,   1};
    vf shifted[MOST_TOGETHER], sum[MOST_TOGETHER];
    EACH (v, count)
        x[v] = max_f(splat_f(-126), x[v]);
    EACH (v, count)
        shifted[v] = x[v] + shift;
    EACH (v, count)
        sum[v] = shifted[v] - shift;
    EACH (v, count)
        x[v] -= sum[v];
    UNROLL
    for (size_t i = 1; i < sizeof terms / sizeof *terms; i++) {
        EACH (v, count)
            sum[v] = fma_f(i > 1 ? sum[v] : splat_f(terms[0]), x[v], splat_f(terms[i]));
    }
    EACH (v, count)
        x[v] = sum[v] * (vf)((vu)shifted[v] << 23);
}

/* x / (1 + e^-y), in place of x. It spoils y. */
INLINE void logistic_each(const int count, vf x[], vf y[])
{
    EACH (v, count)
        y[v] = min_f(splat_f(126), y[v] * (float)-M_LOG2E);
    exp2_each(count, y);
    EACH (v, count)
        x[v] /= 1 + y[v];
}

/* cap * tanh(x / cap) */
INLINE vf cap_f(vf x, float cap)
{
    vf whole = splat_f(2 * cap);
    x *= 2 / cap;
    logistic_each(1, &whole, &x);
    return whole - cap;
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

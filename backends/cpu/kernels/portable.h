/* Plain C over 128-bit vectors, for any little-endian CPU. See vector.h. */

enum { FLOAT_ROWS = 4, CODE_ROWS = 2, REGISTERS = 16 };
#define BYTES BYTES_WIDENED
#define SLOW_LOOKUP
#define PIN(v) (void)(v)

typedef uint8_t vb __attribute__((vector_size(VECTOR_BYTES)));

INLINE vf fma_f(vf a, vf b, vf c)
{
    return a * b + c;
}

INLINE vf max_f(vf a, vf b)
{
    return select_f(a > b, a, b);
}

INLINE vf min_f(vf a, vf b)
{
    return select_f(a < b, a, b);
}

INLINE vi max_i(vi a, vi b)
{
    return (vi)select_f(a > b, (vf)a, (vf)b);
}

INLINE vi round_i(vf v)
{
    return (vi)((vu)(v + 0x1.8p23f) - (vu)splat_f(0x1.8p23f));
}

INLINE float sum_f(vf v)
{
    return (v[0] + v[2]) + (v[1] + v[3]);
}

INLINE int32_t sum_i(vi v)
{
    vu u = (vu)v;
    return (int32_t)(u[0] + u[1] + u[2] + u[3]);
}

INLINE float top_f(vf v)
{
    return MAX(MAX(v[0], v[2]), MAX(v[1], v[3]));
}

INLINE int32_t top_i(vi v)
{
    return MAX(MAX(v[0], v[2]), MAX(v[1], v[3]));
}

INLINE vi load_u16(const void *from)
{
    uint16_t narrow __attribute__((vector_size(2 * LANES)));
    memcpy(&narrow, from, sizeof narrow);
    return __builtin_convertvector(narrow, vi);
}

INLINE vi load_i8(const void *from)
{
    const int8_t *bytes = from;
    return (vi){bytes[0], bytes[1], bytes[2], bytes[3]};
}

#define load_f16(from) widen_f16((vu)load_u16(from) << 16)

INLINE void store_i8(int8_t *to, vi a, vi b)
{
    for (int i = 0; i < LANES; i++) {
        to[i] = (int8_t)a[i];
        to[i + LANES] = (int8_t)b[i];
    }
}

INLINE void store_i16(int16_t *to, vi a, vi b)
{
    for (int i = 0; i < LANES; i++) {
        to[i] = (int16_t)a[i];
        to[i + LANES] = (int16_t)b[i];
    }
}

INLINE vi low_halves(vi v)
{
    return (vi)((vu)v << 16) >> 16;
}

INLINE vi dot_i16(vi sum, vi a, vi b)
{
#ifdef __SSE2__
    return (vi)((vu)sum + (vu)__builtin_ia32_pmaddwd128((vs)a, (vs)b));
#else
    return (vi)((vu)sum + (vu)(low_halves(a) * low_halves(b)) + (vu)((a >> 16) * (b >> 16)));
#endif
}

INLINE vi dot_bytes(vi sum, vi w, vi a)
{
    vus even = (vus)((vs)((vus)w << 8) >> 8) * (vus)((vs)((vus)a << 8) >> 8);
    vi pairs = (vi)(even + (vus)((vs)w >> 8) * (vus)((vs)a >> 8));
    return sum + low_halves(pairs) + (pairs >> 16);
}

INLINE vi lookup(const int8_t *table, vi codes)
{
    vb bytes = (vb)codes;
    for (int i = 0; i < VECTOR_BYTES; i++)
        bytes[i] = (uint8_t)table[bytes[i]];
    return (vi)bytes;
}

/* Reading integer weights from a matrix or from a strip, which is some steps of one band unpacked to
 * the operands of the dot products, with their scales in f32. */
#ifndef CPU_CODES_H
#define CPU_CODES_H

#include "cpu/kernels/tier.h"

/* The format that a kernel is compiled for. */
typedef struct {
    int bits, group, sub_bits;
    bool has_min, has_table;
} shape;

/* One step of a band. In a strip, `words` is all that is set. */
typedef struct {
    const uint8_t *words, *header;
    size_t strand_bytes, in_block;
    uint8_t scale_type;
    const int8_t *table;
} source;

/* Whether the weights were f16 or bf16, and so have no scales but their rows' units. */
INLINE bool is_half(const shape s)
{
    return s.bits > 8;
}

INLINE bool full_range(const shape s)
{
    return s.bits == 8 || s.has_table;
}

#define IS_WIDE(bits, has_table) \
    ((bits) > 8 || (BYTES == BYTES_WIDENED && ((bits) == 8 || (has_table))))
/* Whether the operands are pairs of int16, and not quads of bytes. */
INLINE bool is_wide(const shape s)
{
    return IS_WIDE(s.bits, s.has_table);
}

INLINE int operands(const shape s)
{
    return is_wide(s) ? STEP / 2 : STEP / 4;
}

/* How far up its operand a code lies. That is free, and gives all offset codes one zero. */
INLINE int place(const shape s)
{
    return is_half(s) ? 0 : is_wide(s) ? 8 : BYTES == BYTES_OFFSET && !s.has_table ? 8 - s.bits : 0;
}

/* The operand that stands for a level of 0. */
INLINE int zero(const shape s)
{
    if (s.has_min || is_wide(s))
        return 0;
    return full_range(s) ? (BYTES == BYTES_OFFSET ? 128 : 0) : 1 << (s.bits - 1 + place(s));
}

/* The number of a strip's words in one step: operands, then scales and mins for each group. */
INLINE size_t strip_words(const shape s)
{
    return operands(s) + (is_half(s) ? 0 : STEP / s.group * (1 + s.has_min));
}

/* Only MXFP4 has scales that f16 cannot hold. */
INLINE bool any_scale_type(const shape s)
{
    return s.has_table && !s.sub_bits;
}

INLINE size_t block_steps(const shape s)
{
    return s.sub_bits ? 256 / STEP : 1;
}

INLINE source source_at(const shape s, const cpu_matrix *weight, size_t band, size_t step)
{
    size_t block = step / block_steps(s);
    return (source){
        .words = weight->data + (band * weight->steps + step) * strand_step_bytes(s.bits),
        .header = weight->headers + (band * weight->blocks + block) * weight->header_bytes,
        .strand_bytes = weight->strand_bytes,
        .in_block = step % block_steps(s),
        .scale_type = any_scale_type(s) ? weight->desc->format.scale_type : OMNI_F16,
        .table = weight->desc->format.table,
    };
}

INLINE vu load_word(const shape s, const source *from, const int word, const int vector)
{
    return (vu)load_i(from->words + word_offset(s.bits, from->strand_bytes, word) +
                      (size_t)vector * VECTOR_BYTES);
}

INLINE vi load_operand(const shape s, const source *from, const int vector, const int i)
{
    if (s.bits == 16)
        return (vi)load_word(s, from, i, vector);
    if (s.bits == 12) {
        static const int8_t factors[16] = {1,  2,  4,  8,  16,  32,  64,  0,
                                           -1, -2, -4, -8, -16, -32, -64, 0};
        vu nibbles = move_bits(load_word(s, from, 8 + i / 4, vector), 4, i / 2 % 2 * 4, 0);
        vu sizes = load_word(s, from, i / 2, vector) & (i % 2 ? 0xff00ff00 : 0x00ff00ff);
        return times_bytes((vi)sizes, lookup(factors, (vi)nibbles));
    }
    vu codes = {0};
    UNROLL
    for (int word = 0; word < s.bits; word++) {
        const field f = field_of(s.bits, is_wide(s) ? i / 2 : i, word);
        if (f.width > 0)
            codes |= move_bits(load_word(s, from, word, vector), f.width, f.in_word,
                               f.in_code + place(s) % 8);
    }
    if (s.has_table)
        codes = (vu)lookup(from->table, (vi)codes) ^ (BYTES == BYTES_OFFSET ? 0x80808080U : 0U);
    if (is_wide(s))
        return i % 2 ? (vi)(codes & 0xff00ff00) : (vi)((vus)codes << 8);
    return (vi)codes;
}

/* The zero for which the activations' offsets are worked out. */
INLINE float offset_zero(const shape s)
{
    return s.group == STEP ? STEP_ZERO : HALF_ZERO;
}

/* The scales of a group's codes, and its mins in units of offset_zero. */
INLINE void load_scales(const shape s, const source *from, const int vector, const int part,
                        vf *scale, vf *min)
{
    *scale = load_half(from->scale_type, from->header + (size_t)vector * 2 * LANES);
    if (s.has_min)
        *min = load_half(from->scale_type, from->header + ((size_t)vector * LANES + STEP) * 2) *
               (1 / offset_zero(s));
    if (!s.sub_bits)
        return;
    size_t group = from->in_block * (STEP / s.group) + part;
    const uint8_t *subs = from->header + (size_t)(s.has_min ? 4 : 2) * STEP + (size_t)vector * LANES;
    if (!s.has_min) {
        *scale *= to_float(load_i8(subs + group * STEP));
    } else if (s.sub_bits == 4) {
        vi both = load_i8(subs + group * STEP);
        *scale *= to_float(both & 15);
        *min *= to_float(both >> 4 & 15);
    } else {
        *scale *= to_float(load_i8(subs + group * 2 * STEP));
        *min *= to_float(load_i8(subs + (group * 2 + 1) * STEP));
    }
}

INLINE size_t strip_offset(const int word, const int vector)
{
    return (size_t)word * WORD_BYTES + (size_t)vector * VECTOR_BYTES;
}

/* Whether each two words of a strip went through to_squares. */
INLINE bool in_squares(const shape s)
{
#ifdef DOT_SQUARES
    return !is_wide(s);
#else
    (void)s;
    return false;
#endif
}

/* Where a column of an output lies in a step of a strip of bytes. */
INLINE size_t strip_byte(const shape s, size_t output, size_t column)
{
    if (in_squares(s))
        return (column / 8 * 2 + output / 2 % 2) * WORD_BYTES + output / 4 * 16 + output % 2 * 8 +
               column % 8;
    return column / 4 * WORD_BYTES + output * 4 + column % 4;
}

INLINE int strip_scale_word(const shape s, const int part)
{
    return operands(s) + part * (1 + s.has_min);
}

INLINE void unpack_step(const shape s, source from, uint8_t *strip)
{
    for (int vector = 0; vector < STEP_VECTORS; vector++) {
        vi words[STEP / 2];
        UNROLL
        for (int i = 0; i < operands(s); i++)
            words[i] = load_operand(s, &from, vector, i);
#ifdef DOT_SQUARES
        UNROLL
        for (int i = 0; i < operands(s); i += 2)
            if (in_squares(s))
                to_squares(words + i);
#endif
        UNROLL
        for (int i = 0; i < operands(s); i++)
            memcpy(strip + strip_offset(i, vector), &words[i], VECTOR_BYTES);
        for (int part = 0; !is_half(s) && part < STEP / s.group; part++) {
            vf scale, min;
            load_scales(s, &from, vector, part, &scale, &min);
            scale *= 1.0f / (float)(1 << place(s));
            memcpy(strip + strip_offset(strip_scale_word(s, part), vector), &scale, VECTOR_BYTES);
            if (s.has_min)
                memcpy(strip + strip_offset(strip_scale_word(s, part) + 1, vector), &min,
                       VECTOR_BYTES);
        }
    }
}

#endif

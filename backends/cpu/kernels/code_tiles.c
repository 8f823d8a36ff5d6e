/* Tiles of integer weights: exact integer dot products within a group, scaled and summed in f32. */
#include "cpu/kernels/codes.h"

INLINE size_t input_bytes(const shape s)
{
    return form_step_bytes(is_wide(s) ? FORM_I16 : FORM_Q8);
}

/* The dot products of `part` of a step, for the panel that starts at `vector`. */
INLINE void dot_group(const int rows, const shape s, const bool strip, const source *from,
                      const int vector, const int part, const uint8_t *in, vi dots[][2])
{
    const int count = operands(s) * s.group / STEP;
#ifdef DOT_SQUARES
    if (strip && in_squares(s)) {
        UNROLL
        for (int r = 0; r < rows; r += 2)
            dot_squares(from->words + strip_offset(0, vector), part * count, count,
                        (const cpu_q8 *)in + r, dots + r);
        return;
    }
#endif
    const bool narrow = SMALL_RUN(s.bits) != 0 && !is_wide(s);
    const int run = narrow ? MIN(count, SMALL_RUN(s.bits)) : count;
    vi partial[CODE_ROWS][2], w[2];
    begun_dot begun[DOT_LAG + 1][2];
    UNROLL
    for (int k = 0; k < count * rows + DOT_LAG; k++) {
        const int i = part * count + k / rows, late = k - DOT_LAG, n = late / rows, r = late % rows;
        if (k < count * rows && k % rows == 0) {
            EACH (h, 2)
                w[h] = strip ? load_i(from->words + strip_offset(i, vector + h))
                             : load_operand(s, from, vector + h, i);
        }
        if (k < count * rows)
            begin_dots(is_wide(s), w, word_at(in + k % rows * input_bytes(s), i),
                       begun[k % (DOT_LAG + 1)]);
        if (late < 0)
            continue;
        EACH (h, 2) {
            vi sum = n % run ? partial[r][h] : (vi){0};
            partial[r][h] = sum = end_dot(is_wide(s), sum, begun[late % (DOT_LAG + 1)][h]);
            if ((n + 1) % run == 0)
                dots[r][h] = narrow ? widen_sums(n < run ? (vi){0} : dots[r][h], sum) : sum;
        }
    }
}

INLINE void add_group(const int rows, const shape s, const bool strip, const source *from,
                      const int vector, const int part, const uint8_t *in, vf sums[][STEP_VECTORS])
{
    vi dots[CODE_ROWS][2];
    dot_group(rows, s, strip, from, vector, part, in, dots);
    vf scale[2] = {0}, min[2] = {0};
    UNROLL
    for (int h = 0; h < 2; h++) {
        if (is_half(s))
            continue;
        if (!strip) {
            load_scales(s, from, vector + h, part, &scale[h], &min[h]);
            scale[h] *= 1.0f / (float)(1 << place(s));
            continue;
        }
        scale[h] = load_f(from->words + strip_offset(strip_scale_word(s, part), vector + h));
        if (s.has_min)
            min[h] = load_f(from->words + strip_offset(strip_scale_word(s, part) + 1, vector + h));
    }
    UNROLL
    for (int r = 0; r < rows; r++) {
        const cpu_q8 *a = (const cpu_q8 *)in + r;
        vf unit = splat_f(is_wide(s) ? ((const cpu_i16 *)in)[r].scale : a->scale), offset = {0};
        if (zero(s) || s.has_min)
            offset = splat_f(s.group == STEP ? a->offset : a->half_offsets[part]);
        if (zero(s))
            offset *= (float)zero(s) / offset_zero(s);
        UNROLL
        for (int h = 0; h < 2; h++) {
            vf x = to_float(dots[r][h]), sum = sums[r][vector + h];
            if (s.has_min)
                sum = fma_f(min[h], offset, sum);
            if (is_half(s))
                sum = fma_f(x, unit, sum);
            else
                sum = fma_f(zero(s) ? fma_f(x, unit, offset) : x * unit, scale[h], sum);
            sums[r][vector + h] = sum;
        }
    }
}

INLINE void add_step(const int rows, const shape s, const bool strip, const source *from,
                     const uint8_t *in, vf sums[][STEP_VECTORS])
{
    UNROLL_PANELS
    for (int vector = 0; vector < STEP_VECTORS; vector += 2) {
        UNROLL
        for (int part = 0; part < STEP / s.group; part++) {
            add_group(rows, s, strip, from, vector, part, in, sums);
            /* Otherwise the compiler keeps the inputs for the next panel, and spills them. */
            if (!sums_fit(rows))
                FORGET_MEMORY();
        }
    }
}

INLINE void direct_tile(const int rows, const shape s, const cpu_piece *piece, const uint8_t *in,
                        vf out[][STEP_VECTORS])
{
    const cpu_matrix weight = *piece->weight;
    vf held[CODE_ROWS][STEP_VECTORS], (*sums)[STEP_VECTORS] = sums_fit(rows) ? held : out;
    copy_sums(sums_fit(rows) ? rows : 0, held, out);
    for (size_t step = piece->first, end = piece->end, band = piece->band; step < end;
         step++, in += rows * input_bytes(s)) {
        source from = source_at(s, &weight, band, step);
        prefetch_step(s.bits, from.words, from.strand_bytes);
        if (!is_half(s))
            __builtin_prefetch(from.header + HEADER_PREFETCH_BYTES + from.in_block * 64);
        add_step(rows, s, false, &from, in, sums);
    }
    copy_sums(sums_fit(rows) ? rows : 0, out, held);
}

/* Meanwhile it fetches the next tile's inputs, and the first few tiles the next piece's weights. */
INLINE void strip_tile(const shape s, const cpu_piece *piece, const uint8_t *strip, const uint8_t *in,
                       size_t tile, vf out[][STEP_VECTORS])
{
    const size_t bytes = CODE_ROWS * input_bytes(s), steps = piece->end - piece->first;
    const size_t tile_bytes = piece->weight->steps * bytes, shares = 16 / CODE_ROWS;
    const size_t share = strand_step_bytes(s.bits) / shares;
    source next = source_at(s, piece->weight, piece->band, piece->end);
    next.words += tile * steps * share;
    next.header += tile * steps * 32;
    vf held[CODE_ROWS][STEP_VECTORS], (*sums)[STEP_VECTORS] = sums_fit(CODE_ROWS) ? held : out;
    copy_sums(sums_fit(CODE_ROWS) ? CODE_ROWS : 0, held, out);
    for (size_t step = 0; step < steps; step++, in += bytes, strip += strip_words(s) * WORD_BYTES) {
        prefetch(in + tile_bytes, bytes);
        if (tile < shares) {
            EACH (strand, (int)strands(s.bits))
                prefetch(next.words + strand * next.strand_bytes + step * share, share);
            if (!is_half(s))
                __builtin_prefetch(next.header + step * 32);
        }
        add_step(CODE_ROWS, s, true, &(source){.words = strip}, in, sums);
    }
    copy_sums(sums_fit(CODE_ROWS) ? CODE_ROWS : 0, out, held);
}

INLINE void unpack(const shape s, const cpu_piece *piece, uint8_t *strip)
{
    const cpu_matrix weight = *piece->weight;
    for (size_t step = piece->first; step < piece->end; step++, strip += strip_words(s) * WORD_BYTES)
        unpack_step(s, source_at(s, &weight, piece->band, step), strip);
}

INLINE void read_step(const shape s, const uint8_t *strip, size_t output, float *out)
{
    const uint8_t *own = strip + output * 4;
    for (int i = 0; i < STEP; i++) {
        int level = strip[strip_byte(s, output, i)];
        if (is_wide(s))
            level = ((const int16_t *)(own + (size_t)(paired(i) / 2) * WORD_BYTES))[paired(i) % 2];
        else if (BYTES == BYTES_SIGNED)
            level = (level ^ 128) - 128;
        const float *scale = (const float *)(own + strip_offset(strip_scale_word(s, i / s.group), 0));
        out[i] = (float)(level - zero(s));
        if (!is_half(s))
            out[i] = *scale * out[i] - (s.has_min ? scale[STEP] * offset_zero(s) : 0);
    }
}

/* bits, group, sub_bits, has_min, has_table */
#define SHAPES(X)      \
    X(16, 32, 0, 0, 0) \
    X(12, 32, 0, 0, 0) \
    X(8, 32, 0, 0, 0)  \
    X(6, 32, 0, 0, 0)  \
    X(6, 16, 8, 0, 0)  \
    X(5, 32, 0, 0, 0)  \
    X(5, 32, 0, 1, 0)  \
    X(5, 32, 8, 1, 0)  \
    X(4, 32, 0, 0, 0)  \
    X(4, 32, 0, 1, 0)  \
    X(4, 32, 8, 1, 0)  \
    X(4, 32, 0, 0, 1)  \
    X(4, 32, 8, 0, 1)  \
    X(3, 16, 8, 0, 0)  \
    X(2, 16, 4, 1, 0)

#define KERNELS_(name, s, words, wide)                                                        \
    static void direct_##name(const cpu_piece *piece, const uint8_t *in, uint32_t rows,       \
                              step_sums *out)                                                 \
    {                                                                                         \
        WITH_CONSTANT_ROWS(rows, CODE_ROWS, direct_tile, s, piece, in, out)                   \
    }                                                                                         \
    static void unpack_##name(const cpu_piece *piece, uint8_t *strip)                         \
    {                                                                                         \
        unpack(s, piece, strip);                                                              \
    }                                                                                         \
    static void strip_##name(const cpu_piece *piece, const uint8_t *strip, const uint8_t *in, \
                             size_t tile, step_sums *out)                                     \
    {                                                                                         \
        strip_tile(s, piece, strip, in, tile, out);                                           \
    }                                                                                         \
    static void read_##name(const cpu_piece *piece, size_t output, float *out)                \
    {                                                                                         \
        _Alignas(64) uint8_t strip[(STEP / 2 + 1) * WORD_BYTES];                              \
        unpack_##name(piece, strip);                                                          \
        read_step(s, strip, output, out);                                                     \
    }                                                                                         \
    static const cpu_kernels kernels_##name = {words,         (wide) ? FORM_I16 : FORM_Q8,    \
                                               direct_##name, unpack_##name,                  \
                                               strip_##name,  read_##name};
#define KERNELS(b, g, sub, min, table) \
    KERNELS_(b##_##g##_##sub##min##table, ((shape){b, g, sub, min, table}), b, IS_WIDE(b, table))
SHAPES(KERNELS)

const cpu_kernels *TIERED(code_kernels)(const omni_format *format)
{
    static const struct {
        shape shape;
        const cpu_kernels *kernels;
    } all[] = {
#define ENTRY(b, g, sub, min, table) \
    {{b, g, sub, min, table}, &kernels_##b##_##g##_##sub##min##table},
        SHAPES(ENTRY)
    };
#ifndef SLOW_LOOKUP
    if (format->type == OMNI_BF16 && format->bits == 12)
        return &kernels_12_32_000;
#endif
    if (format->type != OMNI_CODES)
        return &kernels_16_32_000;
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        shape s = all[i].shape;
        if (format->bits == s.bits && format->group == s.group && format->sub_bits == s.sub_bits &&
            format->has_min == s.has_min && format->has_table == s.has_table &&
            (format->scale_type == OMNI_F16 || any_scale_type(s)))
            return all[i].kernels;
    }
    return NULL;
}

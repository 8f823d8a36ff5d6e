/* Tiles of integer codes: exact integer dot products within a group, scaled and summed in f32. */
#include "cpu/kernels/tier.h"

/* What a kernel is compiled for. The rest of a format is read at run time, once for each group. */
typedef struct {
    int bits, group;
    bool has_min, has_table;
} shape;

enum { QUADS = STEP / 4 };

/* Quad `j` of a plane of `width` bits, moved up by `place` bits. */
INLINE vi plane_quad(const uint8_t *words, const int width, const int j, const int place)
{
    int shift = j % (8 / width) * width - place;
    vu word = (vu)load_i(words + (size_t)(j / (8 / width)) * 2 * VECTOR_BYTES);
    if (width == 8)
        return (vi)word;
    return (vi)((shift >= 0 ? word >> shift : word << -shift) &
                (((1U << width) - 1) << place) * 0x01010101U);
}

INLINE vi load_quad(const shape s, const omni_format *format, const uint8_t *words, const int j)
{
    const int low = low_plane_bits(s.bits);
    vi codes = plane_quad(words, low, j, 0);
    if (s.bits > low)
        codes |= plane_quad(words + (size_t)low * 2 * VECTOR_BYTES, s.bits - low, j, low);
    return s.has_table ? lookup(format->table, codes) : codes;
}

INLINE vf load_scale(const omni_format *format, const uint8_t *from)
{
    return format->scale_type == OMNI_F16 ? (vf)load_f16(from) : (vf)((vu)load_u16(from) << 16);
}

/* A group's scales and mins, for one half of the panel. The mins are scaled to suit cpu_q8's offsets.
 */
INLINE void load_scales(const shape s, const omni_format *format, const uint8_t *header, size_t group,
                        size_t half, vf *scale, vf *min)
{
    *scale = load_scale(format, header + half * 2 * LANES);
    if (s.has_min)
        *min = load_scale(format, header + (2 + half) * 2 * LANES) * (1.0f / 128);
    if (!format->sub_bits)
        return;
    const uint8_t *subs = header + (size_t)(s.has_min ? 4 : 2) * PANEL + half * LANES;
    if (!s.has_min) {
        *scale *= to_float(load_i8(subs + group * PANEL));
    } else if (format->sub_bits == 4) {
        vi both = load_i8(subs + group * PANEL);
        *scale *= to_float(both & 15);
        *min *= to_float(both >> 4 & 15);
    } else {
        *scale *= to_float(load_i8(subs + group * 2 * PANEL));
        *min *= to_float(load_i8(subs + (group * 2 + 1) * PANEL));
    }
}

INLINE int32_t group_offset(const shape s, const cpu_q8 *a, const int part)
{
    return s.group == STEP ? a->offset : a->half_offsets[part];
}

/* The dot products of one group: `part` of a step. Each starts from what the codes' zero takes away.
 */
INLINE void dot_group(const int rows, const shape s, const omni_format *format, const uint8_t *words,
                      const cpu_q8 *a, const int part, vi dots[][2])
{
    const bool full_range = s.bits == 8 || s.has_table;
    const int quads = s.group / 4;
    UNROLL
    for (int r = 0; r < rows; r++) {
        vi offset = splat_i(group_offset(s, &a[r], part));
        vi start = full_range ? offset : offset >> (8 - s.bits);
        dots[r][0] = dots[r][1] = (full_range ? SIGNED_BYTES : s.has_min) ? (vi){0} : start;
    }
#ifdef NARROW_SUMS
    vi partial[CODE_ROWS][2] = {0};
#else
    vi(*partial)[2] = dots;
#endif
    UNROLL
    for (int i = 0; i < quads; i++) {
        const int j = part * quads + i;
        vi w[2] = {load_quad(s, format, words, j), load_quad(s, format, words + VECTOR_BYTES, j)};
        UNROLL
        for (int r = 0; r < rows; r++) {
            vi quad = splat_word(a[r].codes + (size_t)4 * j);
            UNROLL
            for (int h = 0; h < 2; h++) {
                if (full_range) {
                    dots[r][h] = dot_bytes(dots[r][h], w[h], quad);
                    continue;
                }
                partial[r][h] = dot_small(partial[r][h], w[h], quad);
#ifdef NARROW_SUMS
                if ((i + 1) % MIN(quads, SMALL_RUN(s.bits)) == 0) {
                    dots[r][h] = widen_small(dots[r][h], partial[r][h]);
                    partial[r][h] = (vi){0};
                }
#endif
            }
        }
    }
}

INLINE void add_step(const int rows, const shape s, const omni_format *format, const uint8_t *header,
                     size_t step, const uint8_t *words, const cpu_q8 *a, vf sums[][2])
{
    const int parts = STEP / s.group;
    UNROLL
    for (int part = 0; part < parts; part++) {
        vi dots[ROW_UNIT][2];
        dot_group(rows, s, format, words, a, part, dots);
        vf scale[2], min[2] = {0};
        load_scales(s, format, header, step * parts + part, 0, &scale[0], &min[0]);
        load_scales(s, format, header, step * parts + part, 1, &scale[1], &min[1]);
        UNROLL
        for (int r = 0; r < rows; r++) {
            UNROLL
            for (int h = 0; h < 2; h++) {
                vf x = to_float(dots[r][h]) * scale[h];
                if (s.has_min)
                    x = fma_f(min[h], to_float(splat_i(group_offset(s, &a[r], part))), x);
                sums[r][h] = fma_f(x, splat_f(a[r].scale), sums[r][h]);
            }
        }
    }
}

INLINE void code_tile(const int rows, const shape s, const cpu_matrix *weight, const uint8_t *panel,
                      const uint8_t *tile, float *out)
{
    const omni_format *format = &weight->desc->format;
    const int step_bytes = s.bits * 2 * VECTOR_BYTES;
    const cpu_q8 *a = (const cpu_q8 *)tile;
    const uint8_t *header = panel;
    size_t last_in_block = format->block / STEP - 1;
    vf sums[ROW_UNIT][2];
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r][0] = sums[r][1] = (vf){0};
    for (size_t step = 0; step < weight->steps; step++, panel += step_bytes, a += rows) {
        if ((step & last_in_block) == 0) {
            header = panel;
            panel += weight->header_bytes;
            for (const uint8_t *at = header; at < panel; at += 64)
                prefetch(at, 64);
        }
        prefetch(panel, step_bytes);
        add_step(rows, s, format, header, step & last_in_block, panel, a, sums);
    }
    UNROLL
    for (int r = 0; r < rows; r++, out += STEP) {
        store_f(out, sums[r][0]);
        store_f(out + LANES, sums[r][1]);
    }
}

/* bits, group, has_min, has_table */
#define SHAPES(X)  \
    X(8, 32, 0, 0) \
    X(6, 32, 0, 0) \
    X(6, 16, 0, 0) \
    X(5, 32, 0, 0) \
    X(5, 32, 1, 0) \
    X(4, 32, 0, 0) \
    X(4, 32, 1, 0) \
    X(4, 32, 0, 1) \
    X(3, 16, 0, 0) \
    X(2, 16, 1, 0)

#define KERNEL(bits, group, min, table)                                                              \
    static void tile_##bits##_##group##_##min##table(const cpu_matrix *weight, const uint8_t *panel, \
                                                     const uint8_t *tile, uint32_t rows, float *out) \
    {                                                                                                \
        const shape s = {bits, group, min, table};                                                   \
        WITH_CONSTANT_ROWS(rows, CODE_ROWS, code_tile, s, weight, panel, tile, out)                  \
    }
SHAPES(KERNEL)

tile_kernel *TIERED(code_kernel)(const omni_format *format)
{
#define CHOOSE(b, g, min, table)                                                   \
    if (format->bits == (b) && format->group == (g) && format->has_min == (min) && \
        format->has_table == (table))                                              \
        return tile_##b##_##g##_##min##table;
    SHAPES(CHOOSE)
    return NULL;
}

/* Tiles of f32, f16 and bf16 weights. */
#include "cpu/kernels/tier.h"

/* The weights of one column, or of a pair of them for dot_bf16. */
INLINE vf load_weights(const int type, const uint8_t *step, size_t column, size_t half)
{
    if (type == OMNI_F32)
        return load_f(step + (column * 2 + half) * VECTOR_BYTES);
    if (type == OMNI_F16)
        return load_f16(step + (column * 2 + half) * (VECTOR_BYTES / 2));
    vu pairs = (vu)load_i(step + (column / 2 * 2 + half) * VECTOR_BYTES);
#ifdef TIER_BF16_DOT
    return (vf)pairs;
#else
    return (vf)(column % 2 ? pairs & 0xffff0000 : pairs << 16);
#endif
}

INLINE void add_pair(const int rows, const int type, const uint8_t *step, const uint8_t *tile,
                     size_t pair, vf sums[][2])
{
#ifdef TIER_BF16_DOT
    if (type == OMNI_BF16) {
        vf w[2] = {load_weights(type, step, 2 * pair, 0), load_weights(type, step, 2 * pair, 1)};
        UNROLL
        for (int r = 0; r < rows; r++) {
            vi a = splat_word(tile + r * form_step_bytes(FORM_BF16) + pair * 4);
            sums[r][0] = dot_bf16(sums[r][0], w[0], a);
            sums[r][1] = dot_bf16(sums[r][1], w[1], a);
        }
        return;
    }
#endif
    UNROLL
    for (size_t i = 0; i < 2; i++) {
        size_t column = 2 * pair + i;
        vf w[2] = {load_weights(type, step, column, 0), load_weights(type, step, column, 1)};
        UNROLL
        for (int r = 0; r < rows; r++) {
            vf a = splat_f(((const float *)tile)[(size_t)r * STEP + column]);
            sums[r][0] = fma_f(w[0], a, sums[r][0]);
            sums[r][1] = fma_f(w[1], a, sums[r][1]);
        }
    }
}

INLINE void float_tile(const int rows, const int type, const cpu_matrix *weight, const uint8_t *panel,
                       const uint8_t *tile, float *out)
{
    const int pair_bytes = 2 * PANEL * (type == OMNI_F32 ? 4 : 2);
    vf sums[ROW_UNIT][2];
    UNROLL
    for (int r = 0; r < rows; r++)
        sums[r][0] = sums[r][1] = (vf){0};
    for (uint32_t step = 0; step < weight->steps; step++) {
        _Pragma("GCC unroll 2") for (size_t pair = 0; pair < STEP / 2; pair++)
        {
            prefetch(panel + pair * pair_bytes, pair_bytes);
            add_pair(rows, type, panel, tile, pair, sums);
        }
        panel += (size_t)STEP / 2 * pair_bytes;
        tile += rows * form_step_bytes(weight->form);
    }
    UNROLL
    for (int r = 0; r < rows; r++, out += STEP) {
        store_f(out, sums[r][0]);
        store_f(out + LANES, sums[r][1]);
    }
}

#define KERNEL(name, type)                                                                \
    static void name(const cpu_matrix *weight, const uint8_t *panel, const uint8_t *tile, \
                     uint32_t rows, float *out)                                           \
    {                                                                                     \
        WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, float_tile, type, weight, panel, tile, out)  \
    }
KERNEL(tile_f32, OMNI_F32)
KERNEL(tile_f16, OMNI_F16)
KERNEL(tile_bf16, OMNI_BF16)

tile_kernel *TIERED(float_kernel)(const omni_format *format)
{
    return format->type == OMNI_F32 ? tile_f32 : format->type == OMNI_F16 ? tile_f16 : tile_bf16;
}

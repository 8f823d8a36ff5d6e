/* Tiles of f32 weights, and of bf16 where an instruction multiplies those. */
#include "cpu/kernels/tier.h"

INLINE vf dot_floats(const int words, vf sum, vi w, vi a)
{
#ifdef TIER_BF16_DOT
    if (words == 16)
        return dot_bf16(sum, w, a);
#endif
    (void)words;
    return fma_f((vf)w, (vf)a, sum);
}

/* `words` is 32 for f32 and 16 for bf16. */
INLINE void float_tile(const int rows, const int words, const cpu_piece *piece, const uint8_t *tile,
                       step_sums *out)
{
    const cpu_matrix *weight = piece->weight;
    const size_t apart = weight->strand_bytes, count = strands(words);
    for (size_t vector = 0; vector < STEP_VECTORS; vector += 2) {
        const uint8_t *at = cpu_word(weight, piece->band, piece->first, 0) + vector * VECTOR_BYTES, *in = tile;
        vf sums[FLOAT_ROWS][2];
        UNROLL
        for (int r = 0; r < rows; r++)
            memcpy(sums[r], &out[r][vector], sizeof sums[r]);
        for (size_t step = piece->first; step < piece->end; step++, in += (size_t)(rows - 1) * words * 4)
            for (size_t run = 0; run < words / count; run++, at += WORD_BYTES) {
                UNROLL
                for (size_t strand = 0; strand < count; strand++, in += 4) {
                    const uint8_t *word = at + strand * apart;
                    prefetch(word + PREFETCH_BYTES, (size_t)2 * VECTOR_BYTES);
                    vi w[2] = {load_i(word), load_i(word + VECTOR_BYTES)};
                    UNROLL
                    for (int r = 0; r < rows; r++) {
                        vi a = splat_word(in + (size_t)r * words * 4);
                        sums[r][0] = dot_floats(words, sums[r][0], w[0], a);
                        sums[r][1] = dot_floats(words, sums[r][1], w[1], a);
                    }
                }
            }
        UNROLL
        for (int r = 0; r < rows; r++)
            memcpy(&out[r][vector], sums[r], sizeof sums[r]);
    }
}

static void direct_f32(const cpu_piece *piece, const uint8_t *tile, uint32_t rows, step_sums *out)
{
    WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, float_tile, 32, piece, tile, out)
}

static void read_floats(const cpu_piece *piece, size_t output, float *out)
{
    bool halves = piece->weight->words == 16;
    for (int i = 0; i < STEP; i++) {
        uint32_t word = ((const uint32_t *)cpu_word(piece->weight, piece->band, piece->first, i >> halves))[output];
        word = !halves ? word : i % 2 ? word & 0xffff0000 : word << 16;
        memcpy(&out[i], &word, sizeof word);
    }
}

#ifdef TIER_BF16_DOT
static void direct_bf16(const cpu_piece *piece, const uint8_t *tile, uint32_t rows, step_sums *out)
{
    WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, float_tile, 16, piece, tile, out)
}
#endif

const cpu_kernels *TIERED(float_kernels)(const omni_format *format, cpu_form *form)
{
#ifdef TIER_BF16_DOT
    static const cpu_kernels bf16 = {.direct = direct_bf16, .read = read_floats};
    if (format->type == OMNI_BF16) {
        *form = FORM_BF16;
        return &bf16;
    }
#endif
    static const cpu_kernels f32 = {.direct = direct_f32, .read = read_floats};
    *form = FORM_F32;
    return format->type == OMNI_F32 ? &f32 : NULL;
}

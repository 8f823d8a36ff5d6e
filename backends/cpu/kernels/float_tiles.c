/* Tiles of f32 weights. */
#include "cpu/kernels/tier.h"

enum { WORDS = 32 };

INLINE void float_tile(const int rows, const cpu_piece *piece, const uint8_t *tile, step_sums *out)
{
    const cpu_matrix *weight = piece->weight;
    const size_t apart = weight->strand_bytes, count = strands(WORDS);
    for (size_t vector = 0; vector < STEP_VECTORS; vector += 2) {
        const uint8_t *at = cpu_word(weight, piece->band, piece->first, 0) + vector * VECTOR_BYTES;
        const float *in = (const float *)tile;
        vf sums[FLOAT_ROWS][2];
        UNROLL
        for (int r = 0; r < rows; r++)
            memcpy(sums[r], &out[r][vector], sizeof sums[r]);
        for (size_t step = piece->first; step < piece->end; step++, in += (size_t)(rows - 1) * STEP)
            for (size_t run = 0; run < WORDS / count; run++, at += WORD_BYTES) {
                UNROLL
                for (size_t strand = 0; strand < count; strand++, in++) {
                    const uint8_t *word = at + strand * apart;
                    prefetch(word + PREFETCH_BYTES, (size_t)2 * VECTOR_BYTES);
                    vf w[2] = {load_f(word), load_f(word + VECTOR_BYTES)};
                    UNROLL
                    for (int r = 0; r < rows; r++) {
                        vf a = splat_f(in[(size_t)r * STEP]);
                        sums[r][0] = fma_f(w[0], a, sums[r][0]);
                        sums[r][1] = fma_f(w[1], a, sums[r][1]);
                    }
                }
            }
        UNROLL
        for (int r = 0; r < rows; r++)
            memcpy(&out[r][vector], sums[r], sizeof sums[r]);
    }
}

static void direct(const cpu_piece *piece, const uint8_t *tile, uint32_t rows, step_sums *out)
{
    WITH_CONSTANT_ROWS(rows, FLOAT_ROWS, float_tile, piece, tile, out)
}

static void read_step(const cpu_piece *piece, size_t output, float *out)
{
    for (int i = 0; i < STEP; i++)
        out[i] = ((const float *)cpu_word(piece->weight, piece->band, piece->first, i))[output];
}

const cpu_kernels TIERED(float_kernels) = {WORDS, FORM_F32, .direct = direct, .read = read_step};

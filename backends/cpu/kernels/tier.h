/* What the files of one tier share. kernels.h gives the contracts. */
#ifndef CPU_TIER_H
#define CPU_TIER_H

#include "cpu/kernels/vector.h"

INLINE uint32_t tile_rows(cpu_form form)
{
    return form == FORM_Q8 || form == FORM_I16 ? CODE_ROWS : FLOAT_ROWS;
}

/* The tile that starts at `row`. */
INLINE uint8_t *tile_at(const cpu_value *value, cpu_form form, size_t row)
{
    return value->staged[form] + row * value->steps * form_step_bytes(form);
}

/* Where a step of a row is staged. */
INLINE uint8_t *staged_at(const cpu_value *out, const cpu_form form, size_t row, size_t step)
{
    size_t top = row - row % tile_rows(form), height = MIN(tile_rows(form), out->rows - top);
    return tile_at(out, form, top) + (step * height + row - top) * form_step_bytes(form);
}

/* The L2 norm of a head in int16, and the sum of a span of attention weights. */
enum { CODE_NORM = 32760 };

/* The zeros of unsigned codes for which cpu_q8's offsets are worked out: the commonest ones. */
enum { STEP_ZERO = BYTES == BYTES_OFFSET ? 128 : 8, HALF_ZERO = BYTES == BYTES_OFFSET ? 128 : 32 };

/* How far ahead each stream is fetched. Much more, and it displaces the hardware's own fetching. */
enum { PREFETCH_BYTES = 1024, HEADER_PREFETCH_BYTES = 512 };

INLINE void prefetch(const uint8_t *at, const size_t bytes)
{
    _Pragma("GCC unroll 8") for (size_t i = 0; i < bytes; i += 64) __builtin_prefetch(at + i, 0, 3);
}

INLINE void prefetch_step(const int words, const uint8_t *step, size_t strand_bytes)
{
    UNROLL
    for (int word = 0; word < words; word++)
        prefetch(step + word_offset(words, strand_bytes, word) + PREFETCH_BYTES, WORD_BYTES);
}

/* The bits of a quad that lie in one word. There are none unless `width` is positive. */
typedef struct {
    int width, in_word, in_code;
} field;

INLINE field field_of(const int bits, const int quad, const int word)
{
    const int whole = 8 / bits, spare = 8 % bits;
    if (quad < whole * bits)
        return (field){quad / whole == word ? bits : 0, quad % whole * bits, 0};
    const int start = (quad - whole * bits) * bits, first = MAX(start, word * spare);
    return (field){MIN(start + bits, (word + 1) * spare) - first, 8 - spare + first - word * spare,
                   first - start};
}

/* In every byte, `width` bits moved from one place to another, and the rest cleared. */
INLINE vu move_bits(vu bytes, const int width, const int from, const int to)
{
    return (from >= to ? bytes >> (from - to) : bytes << (to - from)) &
           (((1U << width) - 1) << to) * 0x01010101U;
}

INLINE void store_pairs(int16_t *to, vf a, vf b)
{
    store_i16(to, round_i(__builtin_shufflevector(a, a, FOURS(0, 2, 1, 3))),
              round_i(__builtin_shufflevector(b, b, FOURS(0, 2, 1, 3))));
}

INLINE vf load_half(uint8_t type, const void *from)
{
    return type == OMNI_F16 ? (vf)load_f16(from) : (vf)((vu)load_u16(from) << 16);
}

/* One row's sums for a band. */
typedef vf step_sums[STEP_VECTORS];

/* Whether a tile's sums can stay in registers, beside its dot products. */
INLINE bool sums_fit(const int rows)
{
    return rows * (STEP_VECTORS + 2) + 6 <= REGISTERS;
}

INLINE void copy_sums(const int rows, step_sums *to, step_sums *from)
{
    UNROLL
    for (int r = 0; r < rows; r++) {
        UNROLL
        for (int vector = 0; vector < STEP_VECTORS; vector++)
            to[r][vector] = from[r][vector];
    }
}

/* Some steps of one band. */
typedef struct {
    const cpu_matrix *weight;
    size_t band, first, end;
} cpu_piece;

/* `direct` and `strip` add a piece times one tile to `out`, with the same bits. `in` is the tile at
 * the piece's first step. */
typedef struct cpu_kernels {
    uint32_t words;
    cpu_form form;
    void (*direct)(const cpu_piece *piece, const uint8_t *in, uint32_t rows, step_sums *out);
    /* For many rows: unpack once, then each whole tile by its number. Floats have neither. */
    void (*unpack)(const cpu_piece *piece, uint8_t *strip);
    void (*strip)(const cpu_piece *piece, const uint8_t *strip, const uint8_t *in, size_t tile,
                  step_sums *out);
    /* One output's weights in a piece of one step. */
    void (*read)(const cpu_piece *piece, size_t output, float *out);
} cpu_kernels;

extern const cpu_kernels TIERED(float_kernels);
/* For any other format, or NULL. */
const cpu_kernels *TIERED(code_kernels)(const omni_format *format);

bool TIERED(choose)(cpu_matrix *matrix);
void TIERED(pack)(const cpu_matrix *matrix, size_t band, const omni_weight_chunk *chunk, size_t first,
                  size_t rows);
void TIERED(add_row)(const cpu_matrix *matrix, size_t row, float scale, float *out);
void TIERED(emit)(const cpu_value *out, uint32_t row, uint32_t first, uint32_t steps,
                  const float *in);
/* The same for one step of consecutive rows. */
void TIERED(emit_column)(const cpu_value *out, size_t first_row, size_t rows, size_t column,
                         const float *in);
void TIERED(norm)(const omni_op *op, uint32_t count, const float *in, const float *weight,
                  const float *bias, float *out);
void TIERED(product)(const cpu_product *product, uint32_t first_row, uint32_t rows, uint32_t column,
                     cpu_product_scratch *scratch);
float TIERED(encode_head)(const omni_op *op, const cpu_head *head, const float *in,
                          const float *weight, const float *angles, float *scratch, int16_t *codes);
void TIERED(attend)(const cpu_span *span, cpu_partial *partials);
void TIERED(score)(const cpu_span *span, float *scores);
void TIERED(merge)(const cpu_head *head, cpu_partial *state, const cpu_partial *next);

#endif

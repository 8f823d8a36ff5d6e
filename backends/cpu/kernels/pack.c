/* Packs a band of weights as kernels.h describes. */
#include "cpu/kernels/tier.h"

typedef uint32_t four_words __attribute__((vector_size(16), aligned(1)));

/* A vector made of four lanes of every fourth row. */
#define ROW(r) (*(const four_words *)(rows[r] + at))
#define JOIN_ROWS(a, b) __builtin_shufflevector(ROW(a), ROW(b), 0, 1, 2, 3, 4, 5, 6, 7)
#if LANES == 16
#define ROWS_FROM(r) \
    __builtin_shufflevector(JOIN_ROWS(r, (r) + 4), JOIN_ROWS((r) + 8, (r) + 12), FOURS(0, 1, 2, 3))
#elif LANES == 8
#define ROWS_FROM(r) JOIN_ROWS(r, (r) + 4)
#else
#define ROWS_FROM(r) ROW(r)
#endif
#define MIX(x, y, ...) __builtin_shufflevector(x, y, FOURS(__VA_ARGS__))

/* `count` words of LANES rows, from byte `at`, as one vector for each word. */
INLINE void transpose(const int count, const uint8_t *const *rows, size_t at, vu *words)
{
    UNROLL
    for (int i = 0; i < count; i += 4, at += 16) {
        vu a = (vu)ROWS_FROM(0), b = (vu)ROWS_FROM(1), c = (vu)ROWS_FROM(2), d = (vu)ROWS_FROM(3);
        vu low[2] = {MIX(a, b, 0, LANES, 1, LANES + 1), MIX(c, d, 0, LANES, 1, LANES + 1)};
        vu high[2] = {MIX(a, b, 2, LANES + 2, 3, LANES + 3), MIX(c, d, 2, LANES + 2, 3, LANES + 3)};
        words[i] = MIX(low[0], low[1], 0, 1, LANES, LANES + 1);
        words[i + 1] = MIX(low[0], low[1], 2, 3, LANES + 2, LANES + 3);
        words[i + 2] = MIX(high[0], high[1], 0, 1, LANES, LANES + 1);
        words[i + 3] = MIX(high[0], high[1], 2, 3, LANES + 2, LANES + 3);
    }
}

/* LANES rows of a band. Those past the matrix repeat its last, and are stored as zeros. */
typedef struct {
    vu real;
    const cpu_matrix *matrix;
    const uint8_t *rows[LANES];
    size_t row_bytes;
    uint8_t *to; /* their place in the band's first word */
} lanes;

/* A step that has `count` words in each row, with zeros past the row's end. */
INLINE void get_step(const int count, const lanes *from, size_t step, vu *words)
{
    size_t bytes = (size_t)count * 4, at = step * bytes;
    if (at + bytes <= from->row_bytes) {
        transpose(count, from->rows, at, words);
        return;
    }
    memset(words, 0, count * sizeof *words);
    for (size_t r = 0; r < LANES; r++)
        for (size_t i = 0; at + i < from->row_bytes; i++)
            ((uint8_t *)&words[i / 4])[r * 4 + i % 4] = from->rows[r][at + i];
}

INLINE void put_word(const int count, const lanes *from, size_t step, const int word, vu value)
{
    *(vu *)(from->to + step * strand_step_bytes(count) +
            word_offset(count, from->matrix->strand_bytes, word)) = value & from->real;
}

static void pack_floats(const lanes *from)
{
    for (size_t step = 0; step < from->matrix->steps; step++) {
        vu words[32];
        get_step(32, from, step, words);
        for (int word = 0; word < 32; word++)
            put_word(32, from, step, word, words[word]);
    }
}

/* The least power of two that brings a row of f16 or bf16 within its bits. */
static float unit_of(uint8_t type, const uint8_t *row, size_t columns)
{
    const int16_t *halves = (const int16_t *)row;
    int16_t peak[LANES] = {0};
    for (size_t i = 0; i < columns; i++)
        peak[0] = (int16_t)MAX(peak[0], (int16_t)(halves[i] & INT16_MAX));
    int exponent;
    frexpf(load_half(type, peak)[0], &exponent);
    return ldexpf(1, MAX(exponent - (type == OMNI_F16 ? 15 : 14), -126));
}

/* The weight in the low or high half of each lane, times `inverse`. */
INLINE vf scaled(const int type, vu word, const int half, vf inverse)
{
    vu bits = half ? word & 0xffff0000 : word << 16;
    return (type == OMNI_BF16 ? (vf)bits : widen_f16(bits)) * inverse;
}

INLINE vu pair_of(const int type, const vu *quad, const int odd, vf inverse)
{
    return ((vu)round_i(scaled(type, quad[0], odd, inverse)) & 0xffff) |
           (vu)round_i(scaled(type, quad[1], odd, inverse)) << 16;
}

/* One quad's significant bits, and its signs and shifts. */
INLINE void shorten(const vu *quad, vf inverse, vu *sizes, vu *nibbles)
{
    *sizes = *nibbles = (vu){0};
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        vs pair = (vs)pair_of(OMNI_BF16, quad, odd, inverse), negative = pair < 0;
        vs size = (pair ^ negative) - negative, nibble = negative & 8;
        UNROLL
        for (int shift = 4; shift; shift /= 2) {
            vs over = size > (int16_t)((128 << shift) - 1);
            size = (size >> shift & over) | (size & ~over);
            nibble |= over & (int16_t)shift;
        }
        *sizes |= (vu)size << 8 * odd;
        *nibbles |= (vu)nibble << 8 * odd;
    }
}

INLINE void pack_halves(const int type, const int count, const lanes *from, float *units)
{
    for (size_t r = 0; r < LANES; r++)
        units[r] = unit_of(type, from->rows[r], from->row_bytes / 2);
    vf inverse = 1 / load_f(units);
    for (size_t step = 0; step < from->matrix->steps; step++) {
        vu words[16], sizes, nibbles[2];
        get_step(16, from, step, words);
        UNROLL
        for (int quad = 0; quad < STEP / 4; quad++) {
            const vu *own = words + (size_t)2 * quad;
            if (count == 16) {
                put_word(16, from, step, 2 * quad, pair_of(type, own, 0, inverse));
                put_word(16, from, step, 2 * quad + 1, pair_of(type, own, 1, inverse));
                continue;
            }
            shorten(own, inverse, &sizes, &nibbles[quad % 2]);
            put_word(12, from, step, quad, sizes);
            if (quad % 2)
                put_word(12, from, step, 8 + quad / 2, nibbles[0] | nibbles[1] << 4);
        }
    }
}

/* One element of each row, side by side. */
INLINE void gather(const size_t size, const void *from, size_t stride, size_t rows, uint8_t *to)
{
    _Pragma("GCC unroll 8") for (size_t r = 0; r < rows; r++)
        memcpy(to + r * size, (const uint8_t *)from + r * stride * size, size);
}

/* `block` counts over the whole chunk. */
static void pack_header(const omni_format *format, const omni_weight_chunk *chunk, size_t block,
                        size_t blocks, size_t rows, uint8_t *header)
{
    gather(2, chunk->scales + block, blocks, rows, header);
    if (format->has_min)
        gather(2, chunk->mins + block, blocks, rows, header + (size_t)2 * STEP);
    size_t groups = format->block / format->group, bytes = sub_bytes(format);
    uint8_t *subs = header + (size_t)(format->has_min ? 4 : 2) * STEP, mins[STEP];
    for (size_t g = block * groups; bytes && g < (block + 1) * groups; g++, subs += bytes * STEP) {
        gather(1, chunk->sub_scales + g, blocks * groups, rows, subs);
        if (!format->has_min)
            continue;
        gather(1, chunk->sub_mins + g, blocks * groups, rows, bytes == 2 ? subs + STEP : mins);
        for (size_t r = 0; bytes == 1 && r < rows; r++)
            subs[r] |= mins[r] << 4;
    }
}

INLINE vu pack_word(const int bits, const vu *quads, const int word)
{
    vu packed = {0};
    UNROLL
    for (int quad = 0; quad < STEP / 4; quad++) {
        const field f = field_of(bits, quad, word);
        if (f.width > 0)
            packed |= move_bits(quads[quad], f.width, f.in_code, f.in_word);
    }
    return packed;
}

INLINE void pack_codes(const int bits, const lanes *from)
{
    for (size_t step = 0; step < from->matrix->steps; step++) {
        vu quads[STEP / 4];
        transpose(STEP / 4, from->rows, step * STEP, quads);
        UNROLL
        for (int word = 0; word < bits; word++)
            put_word(bits, from, step, word,
                     pack_word(bits, quads, word) ^
                         (bits == 8 && BYTES != BYTES_OFFSET ? 0x80808080U : 0));
    }
}

static void pack_lanes(lanes from, float *units)
{
    const cpu_matrix matrix = *from.matrix; /* a copy, which no store can change */
    from.matrix = &matrix;
#define CODES(bits)              \
    case bits:                   \
        pack_codes(bits, &from); \
        break;
    switch (matrix.words) {
        CODES(2)
        CODES(3)
        CODES(4)
        CODES(5)
        CODES(6)
        CODES(8)
    case 12:
        pack_halves(OMNI_BF16, 12, &from, units);
        break;
    case 16:
        if (matrix.desc->format.type == OMNI_F16)
            pack_halves(OMNI_F16, 16, &from, units);
        else
            pack_halves(OMNI_BF16, 16, &from, units);
        break;
    default:
        pack_floats(&from);
    }
}

void TIERED(pack)(const cpu_matrix *matrix, size_t band, const omni_weight_chunk *chunk, size_t first,
                  size_t rows)
{
    const omni_format *format = &matrix->desc->format;
    bool codes = format->type == OMNI_CODES;
    size_t row_bytes = codes ? (size_t)matrix->blocks * format->block
                             : (size_t)matrix->desc->columns * (format->type == OMNI_F32 ? 4 : 2);
    const uint8_t *from = (const uint8_t *)chunk->data + first * row_bytes;
    for (size_t block = 0; codes && block < matrix->blocks; block++)
        pack_header(format, chunk, first * matrix->blocks + block, matrix->blocks, rows,
                    matrix->headers + (band * matrix->blocks + block) * matrix->header_bytes);
    for (size_t top = 0; top < rows; top += LANES) {
        lanes some = {
            .matrix = matrix, .row_bytes = row_bytes, .to = cpu_word(matrix, band, 0, 0) + top * 4};
        some.real = (vu)(lane_numbers() < (int32_t)(rows - top));
        for (size_t r = 0; r < LANES; r++)
            some.rows[r] = from + MIN(top + r, rows - 1) * row_bytes;
        pack_lanes(some, codes ? NULL : (float *)matrix->headers + band * STEP + top);
    }
}

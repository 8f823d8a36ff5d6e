/* Packs a band of weights as kernels.h describes. */
#include "cpu/kernels/tier.h"

/* One step of each of a band's rows. */
typedef uint32_t step_words[STEP][STEP];

INLINE void put_step(const int words, const cpu_matrix *matrix, size_t band, size_t step,
                     step_words from)
{
    uint8_t *first = cpu_word(matrix, band, step, 0);
    size_t apart = matrix->strand_bytes;
    UNROLL
    for (int word = 0; word < words; word++) {
        uint32_t *restrict to = (uint32_t *)(first + word_offset(words, apart, word));
        UNROLL
        for (size_t r = 0; r < STEP; r++)
            to[r] = from[r][word];
    }
}

/* A step of a row, with zeros past its end. */
INLINE const uint8_t *padded_step(const uint8_t *row, size_t row_bytes, size_t step,
                                  const size_t bytes, uint8_t *spare)
{
    size_t at = step * bytes;
    if (at + bytes <= row_bytes)
        return row + at;
    memset(spare, 0, bytes);
    return memcpy(spare, row + at, row_bytes - at);
}

static void pack_floats(const cpu_matrix *matrix, size_t band, const uint8_t *from, size_t rows)
{
    size_t row_bytes = (size_t)matrix->desc->columns * sizeof(float);
    step_words packed = {0};
    for (size_t step = 0; step < matrix->steps; step++) {
        uint8_t spare[STEP * 4];
        for (size_t r = 0; r < rows; r++)
            memcpy(packed[r], padded_step(from + r * row_bytes, row_bytes, step, sizeof spare, spare),
                   sizeof spare);
        put_step(32, matrix, band, step, packed);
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

/* One quad of a vector of outputs, from the two words of int16 that hold it. */
INLINE void shorten(const vs pairs[2], vu *sizes, vu *nibbles)
{
    *sizes = *nibbles = (vu){0};
    UNROLL
    for (int odd = 0; odd < 2; odd++) {
        vs negative = pairs[odd] < 0, size = (pairs[odd] ^ negative) - negative,
           nibble = negative & 8;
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

INLINE void put_halves(const cpu_matrix *matrix, size_t band, size_t step, step_words from)
{
    if (matrix->words == 16) {
        put_step(16, matrix, band, step, from);
        return;
    }
    vs pairs[STEP_VECTORS][16];
    for (size_t r = 0; r < STEP; r++) {
        UNROLL
        for (size_t word = 0; word < 16; word++)
            ((uint32_t *)&pairs[r / LANES][word])[r % LANES] = from[r][word];
    }
    uint8_t *first = cpu_word(matrix, band, step, 0);
    for (size_t vector = 0; vector < STEP_VECTORS; vector++, first += VECTOR_BYTES)
        for (size_t quad = 0; quad < STEP / 4; quad += 2) {
            vu sizes[2], nibbles[2];
            UNROLL
            for (size_t i = 0; i < 2; i++) {
                shorten(&pairs[vector][2 * (quad + i)], &sizes[i], &nibbles[i]);
                *(vu *)(first + word_offset(12, matrix->strand_bytes, quad + i)) = sizes[i];
            }
            *(vu *)(first + word_offset(12, matrix->strand_bytes, 8 + quad / 2)) =
                nibbles[0] | nibbles[1] << 4;
        }
}

static void pack_halves(const cpu_matrix *matrix, size_t band, const uint8_t *from, size_t rows)
{
    uint8_t type = matrix->desc->format.type;
    size_t row_bytes = (size_t)matrix->desc->columns * 2;
    float *units = (float *)matrix->headers + band * STEP, inverses[STEP];
    for (size_t r = 0; r < rows; r++)
        inverses[r] = 1 / (units[r] = unit_of(type, from + r * row_bytes, matrix->desc->columns));
    step_words packed = {0};
    for (size_t step = 0; step < matrix->steps; step++) {
        for (size_t r = 0; r < rows; r++) {
            uint8_t spare[STEP * 2];
            const uint8_t *halves =
                padded_step(from + r * row_bytes, row_bytes, step, sizeof spare, spare);
            UNROLL
            for (size_t i = 0; i < STEP; i += PANEL)
                store_pairs((int16_t *)packed[r] + i, load_half(type, halves + 2 * i) * inverses[r],
                            load_half(type, halves + 2 * (i + LANES)) * inverses[r]);
        }
        put_halves(matrix, band, step, packed);
    }
}

/* `block` counts over the whole chunk. */
static void pack_header(const omni_format *format, const omni_weight_chunk *chunk, size_t block,
                        size_t blocks, size_t rows, uint8_t *header)
{
    for (size_t r = 0; r < rows; r++)
        ((uint16_t *)header)[r] = chunk->scales[block + r * blocks];
    for (size_t r = 0; format->has_min && r < rows; r++)
        ((uint16_t *)header)[STEP + r] = chunk->mins[block + r * blocks];
    size_t groups = format->block / format->group, bytes = sub_bytes(format);
    for (size_t r = 0; bytes && r < rows; r++, block += blocks) {
        uint8_t *subs = header + (size_t)(format->has_min ? 4 : 2) * STEP + r;
        for (size_t g = block * groups; g < (block + 1) * groups; g++, subs += bytes * STEP) {
            subs[0] = chunk->sub_scales[g];
            if (bytes == 2)
                subs[STEP] = chunk->sub_mins[g];
            else if (format->has_min)
                subs[0] |= chunk->sub_mins[g] << 4;
        }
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

INLINE void pack_codes(const int bits, const cpu_matrix *matrix, size_t band, const uint8_t *codes,
                       size_t row_bytes, size_t rows)
{
    vu quads[STEP_VECTORS][STEP / 4] = {0};
    for (size_t step = 0; step < matrix->steps; step++, codes += STEP) {
        for (size_t r = 0; r < rows; r++) {
            UNROLL
            for (size_t j = 0; j < STEP / 4; j++)
                memcpy((uint32_t *)&quads[r / LANES][j] + r % LANES, codes + r * row_bytes + 4 * j,
                       4);
        }
        uint8_t *first = cpu_word(matrix, band, step, 0);
        for (size_t vector = 0; vector < STEP_VECTORS; vector++) {
            UNROLL
            for (int word = 0; word < bits; word++) {
                vu packed = pack_word(bits, quads[vector], word);
                packed ^= bits == 8 && BYTES != BYTES_OFFSET ? 0x80808080U : 0;
                memcpy(first + word_offset(bits, matrix->strand_bytes, word) + vector * VECTOR_BYTES,
                       &packed, sizeof packed);
            }
        }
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
#define CODES(bits)                                            \
    case bits:                                                 \
        pack_codes(bits, matrix, band, from, row_bytes, rows); \
        break;
    switch (matrix->words) {
        CODES(2)
        CODES(3)
        CODES(4)
        CODES(5)
        CODES(6)
        CODES(8)
    case 32:
        pack_floats(matrix, band, from, rows);
        break;
    default:
        pack_halves(matrix, band, from, rows);
    }
}

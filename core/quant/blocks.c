/* Each function unpacks block `i`, whose fields its comment lists in order with their bytes. `d` and
 * `m` are an f16 scale and minimum. */
#include "quant/blocks.h"

#include "quant/floats.h"

#include <math.h>

#define INLINE static inline __attribute__((always_inline))

typedef uint8_t bytes16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint8_t bytes32 __attribute__((vector_size(32), aligned(1), may_alias));
typedef uint16_t half __attribute__((aligned(1), may_alias));
typedef uint32_t word __attribute__((aligned(1), may_alias));

/* The vector or scalar at a byte offset. */
#define AT(type, base, offset) (*(type *)((base) + (offset)))

/* 32 codes from 16 bytes: the low nibbles, then the high ones. */
INLINE void nibbles(const uint8_t *from, uint8_t *to)
{
    bytes16 both = AT(const bytes16, from, 0);
    AT(bytes16, to, 0) = both & 15;
    AT(bytes16, to, 16) = both >> 4;
}

/* As nibbles, after 4 bytes whose bit c is the fifth bit of code c. */
INLINE void fifths(const uint8_t *from, uint8_t *to)
{
    const bytes16 bit = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    bytes16 start = AT(const bytes16, from, 0), both = AT(const bytes16, from, 4);
    bytes16 low =
        __builtin_shufflevector(start, start, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1);
    bytes16 high =
        __builtin_shufflevector(start, start, 2, 2, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3);
    AT(bytes16, to, 0) = (both & 15) | ((bytes16)((low & bit) == bit) & 16);
    AT(bytes16, to, 16) = both >> 4 | ((bytes16)((high & bit) == bit) & 16);
}

/* d 2, signed codes 32 */
INLINE void q8_0(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    AT(bytes32, out.codes, 32 * i) = AT(const bytes32, block, 2) ^ 128;
}

/* d 2, nibbles 16. IQ4_NL differs only in its table. */
INLINE void q4_0(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    nibbles(block + 2, out.codes + 32 * i);
}

/* d 2, m 2 (which is added), nibbles 16 */
INLINE void q4_1(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    out.mins[i] = AT(const half, block, 2) ^ 0x8000;
    nibbles(block + 4, out.codes + 32 * i);
}

/* d 2, fifth bits 4, nibbles 16 */
INLINE void q5_0(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    fifths(block + 2, out.codes + 32 * i);
}

/* d 2, m 2 (which is added), fifth bits 4, nibbles 16 */
INLINE void q5_1(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    out.mins[i] = AT(const half, block, 2) ^ 0x8000;
    fifths(block + 4, out.codes + 32 * i);
}

/* e 1, nibbles 16. The table holds twice the E2M1 values, so the scale is 2^(e - 128), in bf16. */
INLINE void mxfp4(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = block[0] < 2 ? 0x20 << block[0] : (block[0] - 1) << 7;
    nibbles(block + 1, out.codes + 32 * i);
}

/* In the types of 256 elements, a run of 32 bytes holds one bit field for each of 32 codes. This is
 * field `run` of `bits` bits, counted upwards through the first run's bytes and then the next's. */
#define FIELD(base, bits, run)                                                             \
    (AT(const bytes32, base, (run) / (8 / (bits)) * 32) >> (run) % (8 / (bits)) * (bits) & \
     ((1 << (bits)) - 1))
#define EACH_RUN _Pragma("GCC unroll 8") for (size_t run = 0; run < 8; run++)

/* sub-scales and sub-minimums as nibbles 16, 2-bit codes 64, d 2, m 2 */
INLINE void q2_k(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 80);
    out.mins[i] = AT(const half, block, 82);
    AT(bytes16, out.sub_scales, 16 * i) = AT(const bytes16, block, 0) & 15;
    AT(bytes16, out.sub_mins, 16 * i) = AT(const bytes16, block, 0) >> 4;
    EACH_RUN
    AT(bytes32, out.codes, 256 * i + 32 * run) = FIELD(block + 16, 2, run);
}

/* third bits 32, 2-bit codes 64, the sub-scales' low 4 bits 8 and high 2 bits 4, d 2 */
INLINE void q3_k(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 108);
    for (size_t quad = 0; quad < 4; quad++) {
        uint32_t low = AT(const word, block, 96 + quad % 2 * 4) >> quad / 2 * 4 & 0x0f0f0f0f;
        uint32_t high = AT(const word, block, 104) >> quad * 2 & 0x03030303;
        /* Adding 96 and flipping the top bit takes 32 from each byte, with no borrow between them. */
        AT(word, out.sub_scales, 16 * i + 4 * quad) = ((low | high << 4) + 0x60606060) ^ 0x80808080;
    }
    EACH_RUN
    AT(bytes32, out.codes, 256 * i + 32 * run) = FIELD(block + 32, 2, run) | FIELD(block, 1, run)
                                                                                 << 2;
}

/* d 2, m 2, then eight 6-bit sub-scales and sub-minimums: the low 6 bits of 8 bytes hold the first
 * four of each. The rest have their low nibbles in 4 more bytes, and their top bits in those 8. */
INLINE void k_header(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    out.mins[i] = AT(const half, block, 2);
    int8_t *subs[] = {out.sub_scales, out.sub_mins};
    for (size_t which = 0; which < 2; which++) {
        uint32_t first = AT(const word, block, 4 + 4 * which);
        uint32_t rest = AT(const word, block, 12) >> 4 * which & 0x0f0f0f0f;
        AT(word, subs[which], 8 * i) = first & 0x3f3f3f3f;
        AT(word, subs[which], 8 * i + 4) = rest | (first >> 2 & 0x30303030);
    }
}

/* header 16, nibbles 128 */
INLINE void q4_k(const uint8_t *block, size_t i, om_codes out)
{
    k_header(block, i, out);
    EACH_RUN
    AT(bytes32, out.codes, 256 * i + 32 * run) = FIELD(block + 16, 4, run);
}

/* header 16, fifth bits 32, nibbles 128 */
INLINE void q5_k(const uint8_t *block, size_t i, om_codes out)
{
    k_header(block, i, out);
    EACH_RUN
    AT(bytes32, out.codes, 256 * i + 32 * run) = FIELD(block + 48, 4, run) | FIELD(block + 16, 1, run)
                                                                                 << 4;
}

/* nibbles 128, top 2 bits 64, signed sub-scales 16, d 2. Nibbles go in runs of 64, so the middle two
 * of each four runs of 32 change places. */
INLINE void q6_k(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 208);
    AT(bytes16, out.sub_scales, 16 * i) = AT(const bytes16, block, 192);
    EACH_RUN
    {
        size_t low = (run & 4) | (run & 1) << 1 | (run & 2) >> 1;
        AT(bytes32, out.codes, 256 * i + 32 * run) = FIELD(block, 4, low) | FIELD(block + 128, 2, run)
                                                                                << 4;
    }
}

/* d 2, the sub-scales' high 2 bits 2 and low 4 bits 4, nibbles 8 x 16 */
INLINE void iq4_xs(const uint8_t *block, size_t i, om_codes out)
{
    out.scales[i] = AT(const half, block, 0);
    uint32_t high = AT(const half, block, 2), low = AT(const word, block, 4);
    EACH_RUN
    {
        out.sub_scales[8 * i + run] =
            (int8_t)(((low >> 4 * run & 15) | (high >> 2 * run & 3) << 4) - 32);
        nibbles(block + 8 + 16 * run, out.codes + 256 * i + 32 * run);
    }
}

#define UNPACKER(name, bytes)                                                                  \
    enum { name##_bytes = (bytes) };                                                           \
    OM_VECTORISED static void unpack_##name(const uint8_t *blocks, size_t count, om_codes out) \
    {                                                                                          \
        for (size_t i = 0; i < count; i++)                                                     \
            name(blocks + i * name##_bytes, i, out);                                           \
    }
UNPACKER(q8_0, 34)
UNPACKER(q4_0, 18)
UNPACKER(q4_1, 20)
UNPACKER(q5_0, 22)
UNPACKER(q5_1, 24)
UNPACKER(mxfp4, 17)
UNPACKER(q2_k, 84)
UNPACKER(q3_k, 110)
UNPACKER(q4_k, 144)
UNPACKER(q5_k, 176)
UNPACKER(q6_k, 210)
UNPACKER(iq4_xs, 136)

#define TYPE(name, layout, elements, ...)                                                   \
    {                                                                                       \
        name, layout##_bytes, OMNI_CODES, &(const om_blocks)                                \
        {                                                                                   \
            elements, {.type = OMNI_CODES, .block = elements, __VA_ARGS__}, unpack_##layout \
        }                                                                                   \
    }
#define CENTRED(n) .bits = (n), .zero = 1 << ((n)-1), .scale_type = OMNI_F16
#define WITH_MIN(n) .bits = (n), .has_min = 1, .scale_type = OMNI_F16
#define TABLE(scale, ...) .bits = 4, .scale_type = (scale), .has_table = 1, .table = {__VA_ARGS__}
#define NONLINEAR \
    TABLE(OMNI_F16, -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
#define E2M1 TABLE(OMNI_BF16, 0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12)

// clang-format off
static const om_element_type types[] = {
    [0] = {"F32", 4, OMNI_F32, NULL},
    [1] = {"F16", 2, OMNI_F16, NULL},
    [30] = {"BF16", 2, OMNI_BF16, NULL},
    [2] = TYPE("Q4_0", q4_0, 32, CENTRED(4), .group = 32),
    [3] = TYPE("Q4_1", q4_1, 32, WITH_MIN(4), .group = 32),
    [6] = TYPE("Q5_0", q5_0, 32, CENTRED(5), .group = 32),
    [7] = TYPE("Q5_1", q5_1, 32, WITH_MIN(5), .group = 32),
    [8] = TYPE("Q8_0", q8_0, 32, CENTRED(8), .group = 32),
    [10] = TYPE("Q2_K", q2_k, 256, WITH_MIN(2), .group = 16, .sub_bits = 4),
    [11] = TYPE("Q3_K", q3_k, 256, CENTRED(3), .group = 16, .sub_bits = 8),
    [12] = TYPE("Q4_K", q4_k, 256, WITH_MIN(4), .group = 32, .sub_bits = 8),
    [13] = TYPE("Q5_K", q5_k, 256, WITH_MIN(5), .group = 32, .sub_bits = 8),
    [14] = TYPE("Q6_K", q6_k, 256, CENTRED(6), .group = 16, .sub_bits = 8),
    [20] = TYPE("IQ4_NL", q4_0, 32, NONLINEAR, .group = 32),
    [23] = TYPE("IQ4_XS", iq4_xs, 256, NONLINEAR, .group = 32, .sub_bits = 8),
    [39] = TYPE("MXFP4", mxfp4, 32, E2M1, .group = 32),

    [9].name = "Q8_1", [15].name = "Q8_K", [16].name = "IQ2_XXS", [17].name = "IQ2_XS",
    [18].name = "IQ3_XXS", [19].name = "IQ1_S", [21].name = "IQ3_S", [22].name = "IQ2_S",
    [24].name = "I8", [25].name = "I16", [26].name = "I32", [27].name = "I64", [28].name = "F64",
    [29].name = "IQ1_M", [31].name = "Q4_0_4_4", [32].name = "Q4_0_4_8", [33].name = "Q4_0_8_8",
    [34].name = "TQ1_0", [35].name = "TQ2_0", [36].name = "IQ4_NL_4_4", [37].name = "IQ4_NL_4_8",
    [38].name = "IQ4_NL_8_8", [40].name = "NVFP4", [41].name = "Q1_0", [42].name = "Q2_0",
};
// clang-format on

const om_element_type *om_gguf_type(uint32_t number)
{
    return number < OM_COUNT(types) && types[number].name ? &types[number] : NULL;
}

/* Only a bf16 scale can be finite and yet overflow, and its levels stay within 12. */
bool om_blocks_finite(const om_blocks *blocks, om_codes codes, size_t count)
{
    const omni_format *format = &blocks->format;
    return !isinf(12 * om_floats_peak(format->scale_type, codes.scales, count)) &&
           !(format->has_min && isinf(om_floats_peak(format->scale_type, codes.mins, count)));
}

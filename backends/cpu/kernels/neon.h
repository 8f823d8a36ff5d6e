/* AArch64. TIER_DOTPROD adds sdot, and TIER_I8MM adds smmla to that. See vector.h. */
#include <arm_neon.h>

enum { FLOAT_ROWS = 6, CODE_ROWS = 4, REGISTERS = 32 };
#define PIN(v) (void)(v)
/* With nothing like times_bytes, unpacking bf16 from 12 bits would cost twice what its product does.
 */
#define SLOW_LOOKUP

#define fma_f(a, b, c) ((vf)vfmaq_f32(c, a, b))
#define max_f vmaxq_f32
#define min_f vminq_f32
#define max_i vmaxq_s32
#define round_i vcvtnq_s32_f32
#define sum_f vaddvq_f32
#define top_f vmaxvq_f32
#define sum_i vaddvq_s32
#define top_i vmaxvq_s32
#define load_f16(from) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const void *)(from))))
#define load_u16(from) ((vi)vmovl_u16(vld1_u16((const void *)(from))))
#define lookup(table, codes) ((vi)vqtbl1q_s8(vld1q_s8(table), (uint8x16_t)(codes)))

INLINE vi load_i8(const void *from)
{
    return vmovl_s16(vget_low_s16(vmovl_s8(vget_low_s8((int8x16_t)splat_word(from)))));
}

INLINE int16x8_t narrow(vi a, vi b)
{
    return vqmovn_high_s32(vqmovn_s32(a), b);
}

#define store_i8(to, a, b) vst1_s8(to, vqmovn_s16(narrow(a, b)))
#define store_i16(to, a, b) vst1q_s16(to, narrow(a, b))

/* The instructions take an input from any lane, so one load serves four words. */
typedef struct {
    vi words;
    size_t lane;
} input_word;
#define word_at(from, i) \
    ((input_word){load_i((const uint8_t *)(from) + (size_t)(i) / 4 * 16), (i) % 4})

/* An intrinsic's lane must be a literal. */
#define BY_LANE(lane, call) \
    ((lane) == 0 ? call(0) : (lane) == 1 ? call(1) : (lane) == 2 ? call(2) : call(3))

/* The first halves of the words, and then their second halves. All of a tile's rows share this. */
INLINE int16x8_t split_words(vi w)
{
    const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return (int16x8_t)vqtbl1q_u8((uint8x16_t)w, order);
}

INLINE vi dot_i16(vi sum, vi w, input_word a)
{
    int16x8_t halves = split_words(w), inputs = (int16x8_t)a.words;
#define PAIR(lane)                                                                               \
    vmlal_high_laneq_s16(vmlal_laneq_s16(sum, vget_low_s16(halves), inputs, 2 * (lane)), halves, \
                         inputs, 2 * (lane) + 1)
    return BY_LANE(a.lane, PAIR);
}

#ifdef TIER_DOTPROD
#define BYTES BYTES_SIGNED

INLINE vi dot_bytes(vi sum, vi w, input_word a)
{
#define QUAD(lane) vdotq_laneq_s32(sum, (int8x16_t)w, (int8x16_t)a.words, lane)
    return BY_LANE(a.lane, QUAD);
}
#else
#define BYTES BYTES_WIDENED
#define NARROW_SUMS
#define widen_sums(start, sum) ((vi)vpadalq_s16(start, (int16x8_t)(sum)))

INLINE vi dot_bytes(vi sum, vi w, input_word a)
{
    int8x16_t halves = (int8x16_t)split_words(w);
    const uint8x16_t order = {0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3};
    int8x16_t inputs = vqtbl1q_s8((int8x16_t)a.words, order + (uint8_t)(4 * a.lane));
    int16x8_t half = vmlal_s8((int16x8_t)sum, vget_low_s8(halves), vget_low_s8(inputs));
    return (vi)vmlal_high_s8(half, halves, inputs);
}
#endif

#ifdef TIER_I8MM
#define DOT_SQUARES

/* From two consecutive quads of four outputs, eight columns of two outputs in each. */
INLINE void to_squares(vi w[2])
{
    vi first = vzip1q_s32(w[0], w[1]);
    w[1] = vzip2q_s32(w[0], w[1]);
    w[0] = first;
}

INLINE vi join_halves(const int half, vi a, vi b)
{
    return half ? __builtin_shufflevector(a, b, 2, 3, 6, 7)
                : __builtin_shufflevector(a, b, 0, 1, 4, 5);
}

/* Two rows of inputs times a panel of a strip, over `count` quads from `first`. Each smmla sums eight
 * columns for a square of two rows and two outputs. */
INLINE void dot_squares(const uint8_t *panel, const int first, const int count, const cpu_q8 in[2],
                        vi dots[2][2])
{
    vi squares[2][2] = {0};
    UNROLL
    for (int i = first; i < first + count; i += 2) {
        vi a = join_halves(i / 2 % 2, word_at(in[0].codes, i).words, word_at(in[1].codes, i).words);
        UNROLL
        for (size_t n = 0; n < 4; n++) {
            vi w = load_i(panel + (i + n % 2) * WORD_BYTES + n / 2 * VECTOR_BYTES);
            squares[n / 2][n % 2] = vmmlaq_s32(squares[n / 2][n % 2], (int8x16_t)a, (int8x16_t)w);
        }
    }
    UNROLL
    for (int n = 0; n < 4; n++)
        dots[n % 2][n / 2] = join_halves(n % 2, squares[n / 2][0], squares[n / 2][1]);
}
#endif

/* Kernels over one row: staging it for a product, norms, and the encoding of a head. */
#include "cpu/kernels/tier.h"

/* As integers, NaN is the largest magnitude, so it reaches the scale and is not lost. */
INLINE float peak_of_step(const float *in)
{
    vi sizes = {0};
    UNROLL
    for (size_t v = 0; v < STEP_VECTORS; v++)
        sizes = max_i(sizes, load_i(in + v * LANES) & INT32_MAX);
    return ((vf)splat_i(top_i(sizes)))[0];
}

/* The greatest magnitude that the form must hold. For int16, that may be half of their sum. */
INLINE float reach_of_step(const cpu_form form, const float *in)
{
    float most = peak_of_step(in);
    if (form == FORM_Q8)
        return most;
    vf sizes = {0};
    UNROLL
    for (size_t v = 0; v < STEP_VECTORS; v++)
        sizes += (vf)(load_i(in + v * LANES) & INT32_MAX);
    float total = sum_f(sizes) / 2;
    return total > most ? total : most;
}

INLINE void step_to_i16(const float *in, float reach, cpu_i16 *out)
{
    /* A power of two, so that inputs of few bits stay exact. The margin is for the rounding. */
    vu exponent = (vu)splat_f(MAX(0x1p-110f, reach) * (1 + 0x1p-10f)) & 0x7f800000;
    vf inverse = (vf)(((254U + 14) << 23) - exponent);
    UNROLL
    for (size_t i = 0; i < STEP; i += PANEL)
        store_pairs(out->codes + i, load_f(in + i) * inverse, load_f(in + i + LANES) * inverse);
    out->scale = reach < INFINITY ? ((vf)exponent)[0] * 0x1p-14f : NAN;
}

/* Returns terms of the sums of the codes' halves, the second above the first. */
INLINE vi step_to_q8(const float *in, float inverse, cpu_q8 *out)
{
    vi codes[STEP_VECTORS];
    vu halves[2] = {0};
    EACH (v, STEP_VECTORS) {
        codes[v] = round_i(load_f(in + (size_t)v * LANES) * inverse);
        halves[v >= STEP_VECTORS / 2] += (vu)codes[v];
    }
    UNROLL
    for (size_t v = 0; v < STEP_VECTORS; v += 2)
        store_i8(out->codes + v * LANES, codes[v], codes[v + 1]);
    return (vi)(halves[0] + (halves[1] << 16));
}

/* Up to RUN steps, to the places in `to`. Each pass is short, so a core overlaps several steps. */
enum { RUN = 2 * ROW_UNIT };

INLINE void stage_run(const cpu_form form, const float *in, size_t count, uint8_t *const *to)
{
    for (size_t i = 0; form == FORM_F32 && i < count; i++)
        memcpy(to[i], in + i * STEP, STEP * sizeof *in);
    if (form == FORM_F32)
        return;
    float reaches[RUN], inverses[RUN];
    int32_t sums[RUN];
    for (size_t i = 0; i < count; i++)
        reaches[i] = reach_of_step(form, in + i * STEP);
    for (size_t i = 0; form == FORM_I16 && i < count; i++)
        step_to_i16(in + i * STEP, reaches[i], (cpu_i16 *)to[i]);
    if (form == FORM_I16)
        return;
    for (size_t i = 0; i < count; i++)
        inverses[i] = reaches[i] > 1e-30f ? 127 / reaches[i] : 0;
    for (size_t i = 0; i < count; i++)
        sums[i] = sum_i(step_to_q8(in + i * STEP, inverses[i], (cpu_q8 *)to[i]));
    for (size_t i = 0; i < count; i++) {
        cpu_q8 *out = (cpu_q8 *)to[i];
        int32_t first = (int16_t)sums[i], second = (sums[i] - first) >> 16;
        out->scale = reaches[i] * (1.0f / 127);
        out->offset = out->scale * (float)(-STEP_ZERO * (first + second));
        out->half_offsets[0] = out->scale * (float)(-HALF_ZERO * first);
        out->half_offsets[1] = out->scale * (float)(-HALF_ZERO * second);
    }
}

INLINE void put_plain(const cpu_value *out, size_t row, size_t step, const float *in)
{
    float *to = out->plain + row * out->stride + step * STEP;
    if ((step + 1) * STEP > out->stride) {
        memcpy(to, in, (out->stride - step * STEP) * sizeof *in);
        return;
    }
    EACH (v, STEP_VECTORS)
        store_f(to + (size_t)v * LANES, load_f(in + (size_t)v * LANES));
}

/* `count` steps, which lie along a row or down a column. */
INLINE void emit_line(const bool down, const cpu_value out, size_t row, size_t step, size_t count,
                      const float *in)
{
    for (size_t i = 0; out.plain && i < count; i++)
        put_plain(&out, row + down * i, step + !down * i, in + i * STEP);
    UNROLL
    for (cpu_form form = 0; form < FORM_COUNT; form++)
        for (size_t first = 0; out.staged[form] && first < count; first += RUN) {
            uint8_t *to[RUN];
            size_t run = MIN(RUN, count - first);
            for (size_t i = first; i < first + run; i++) {
                to[i - first] = staged_at(&out, form, row + down * i, step + !down * i);
                __builtin_prefetch(to[i - first], 1);
            }
            stage_run(form, in + first * STEP, run, to);
        }
}

void TIERED(emit)(const cpu_value *out, uint32_t row, uint32_t first, uint32_t steps, const float *in)
{
    emit_line(false, *out, row, first, steps, in);
}

void TIERED(emit_column)(const cpu_value *out, size_t first_row, size_t rows, size_t column,
                         const float *in)
{
    emit_line(true, *out, first_row, column, rows, in);
}

/* Over whole steps. */
INLINE float sum_of_squares(const float *in, size_t count)
{
    vf sums[2] = {0};
    for (size_t i = 0; i < count; i += PANEL) {
        sums[0] = fma_f(load_f(in + i), load_f(in + i), sums[0]);
        sums[1] = fma_f(load_f(in + i + LANES), load_f(in + i + LANES), sums[1]);
    }
    return sum_f(sums[0] + sums[1]);
}

void TIERED(norm)(const omni_op *op, uint32_t count, const float *in, const float *weight,
                  const float *bias, float *out)
{
    size_t padded = round_up(count, STEP);
    if (op->centred) {
        vf sum = {0};
        for (size_t i = 0; i < padded; i += LANES)
            sum += load_f(in + i);
        float mean = sum_f(sum) / (float)count;
        for (size_t i = 0; i < padded; i += LANES)
            store_f(out + i, select_f(lane_numbers() + (int32_t)i < (int32_t)count,
                                      load_f(in + i) - mean, (vf){0}));
        in = out;
    }
    /* A sum that overflows must show as NaN, not scale the row to zeros. */
    float squares = sum_of_squares(in, padded);
    float factor = squares < INFINITY ? 1 / sqrtf(squares / (float)count + op->epsilon) : NAN;
    for (size_t i = 0; i < padded; i += LANES) {
        vf x = load_f(in + i) * factor * load_f(weight + i);
        store_f(out + i, bias ? x + load_f(bias + i) : x);
    }
}

static void rotate(float *restrict x, float *restrict y, const float *restrict angles, size_t half)
{
    for (size_t i = 0; i < half; i++) {
        float cosine = angles[i], sine = angles[half + i], first = x[i];
        x[i] = first * cosine - y[i] * sine;
        y[i] = y[i] * cosine + first * sine;
    }
}

float TIERED(encode_head)(const omni_op *op, const cpu_head *head, const float *in,
                          const float *weight, const float *angles, float *scratch, int16_t *codes)
{
    /* Values have slack after their last row, so whole vectors may be read. */
    for (size_t i = 0; i < head->padded; i += LANES)
        store_f(scratch + i,
                select_f(lane_numbers() + (int32_t)i < (int32_t)head->size, load_f(in + i), (vf){0}));
    if (weight)
        TIERED(norm)(op, head->size, scratch, weight, NULL, scratch);
    if (angles)
        rotate(scratch, scratch + head->rope_size / 2, angles, head->rope_size / 2);
    float length = sqrtf(sum_of_squares(scratch, head->padded));
    float inverse = length > 1e-17f ? CODE_NORM / length : 0;
    for (size_t i = 0; i < head->padded; i += PANEL)
        store_i16(codes + i, round_i(load_f(scratch + i) * inverse),
                  round_i(load_f(scratch + i + LANES) * inverse));
    return length < INFINITY ? length * (1.0f / CODE_NORM) : NAN;
}

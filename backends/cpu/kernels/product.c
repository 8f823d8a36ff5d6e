/* A product's tiles, and what follows them while their sums are still in L1. */
#include "cpu/kernels/tier.h"

bool TIERED(choose)(cpu_matrix *matrix)
{
    const omni_format *format = &matrix->desc->format;
    matrix->kernels =
        format->type == OMNI_F32 ? &TIERED(float_kernels) : TIERED(code_kernels)(format);
    if (!matrix->kernels)
        return false;
    matrix->form = matrix->kernels->form;
    matrix->words = matrix->kernels->words;
    return true;
}

/* For f16 and bf16 that became int16, the unit of each of a band's outputs. Otherwise NULL. */
static const float *units_of(const cpu_matrix *weight, size_t band)
{
    return weight->words == 12 || weight->words == 16 ? (const float *)weight->headers + band * STEP
                                                      : NULL;
}

void TIERED(add_row)(const cpu_matrix *matrix, size_t row, float scale, float *out)
{
    const float *units = units_of(matrix, row / STEP);
    float unit = units ? units[row % STEP] : 1, weights[STEP];
    for (size_t step = 0; step < matrix->steps; step++, out += STEP) {
        matrix->kernels->read(&(cpu_piece){matrix, row / STEP, step, step + 1}, row % STEP, weights);
        for (size_t i = 0; i < MIN(STEP, matrix->desc->columns - step * STEP); i++)
            out[i] += scale * (unit * weights[i]);
    }
}

/* By Abramowitz and Stegun's formula 7.1.26 for erfc, within 2e-7. */
INLINE vf gelu(vf x)
{
    static const float terms[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f,
                                  0.254829592f};
    vf z = (vf)((vi)x & INT32_MAX) * (float)M_SQRT1_2, t = 1 / (1 + 0.3275911f * z), sum = {0};
    UNROLL
    for (size_t i = 0; i < sizeof terms / sizeof *terms; i++)
        sum = (sum + terms[i]) * t;
    vf tail = 0.5f * sum * exp2_f(z * z * (float)-M_LOG2E);
    return x * select_f(x < 0, tail, 1 - tail);
}

INLINE vf activate(uint32_t activation, vf x)
{
    switch (activation) {
    case OMNI_SILU:
        return logistic_f(x, x);
    case OMNI_GELU_TANH:
        return logistic_f(x, x * (1.5957691f + 0.07135482f * x * x));
    case OMNI_GELU:
        return gelu(x);
    case OMNI_RELU:
        return max_f((vf){0}, x);
    default:
        return x;
    }
}

/* Pieces are cut so that each stays in L1 while all the tiles pass. */
static void sum_band(const cpu_value *in, const cpu_matrix *weight, size_t band, size_t first_row,
                     size_t rows, uint8_t *strip, step_sums *sums)
{
    const cpu_kernels *kernels = weight->kernels;
    size_t height = tile_rows(weight->form), bytes = form_step_bytes(weight->form);
    size_t stripped = kernels->unpack && rows >= 2 * height ? rows / height : 0;
    size_t steps = weight->form == FORM_Q8 && weight->desc->format.group == STEP ? 16 : 8;
    steps =
        rows <= height ? weight->steps : divide_up(weight->steps, divide_up(weight->steps, steps));
    memset(sums, 0, rows * sizeof *sums);
    for (cpu_piece piece = {weight, band, 0, 0}; piece.first < weight->steps; piece.first += steps) {
        piece.end = MIN(piece.first + steps, weight->steps);
        if (stripped)
            kernels->unpack(&piece, strip);
        for (size_t tile = 0, row = 0; row < rows; tile++, row += height) {
            size_t own = MIN(height, rows - row);
            const uint8_t *at =
                tile_at(in, weight->form, first_row + row) + piece.first * own * bytes;
            if (tile < stripped)
                kernels->strip(&piece, strip, at, tile, sums + row);
            else
                kernels->direct(&piece, at, own, sums + row);
        }
    }
}

/* The product by `weight`, or by `weight2` if `which` is 1. */
static void multiply(const cpu_product *p, size_t which, size_t first_row, size_t rows, size_t column,
                     uint8_t *strip, step_sums *sums)
{
    const cpu_matrix *weight = which ? p->weight2 : p->weight;
    size_t band = p->matrix * weight->bands + column;
    const float *bias = which ? p->bias2 : p->bias, *adapted = p->adapted[which],
                *units = units_of(weight, band);
    sum_band(&p->in, weight, band, first_row, rows, strip, sums);
    for (size_t r = 0; units && r < rows; r++)
        for (size_t v = 0; v < STEP_VECTORS; v++)
            sums[r][v] *= load_f(units + v * LANES);
    for (size_t r = 0; bias && r < rows; r++)
        for (size_t v = 0; v < STEP_VECTORS; v++)
            sums[r][v] += load_f(bias + column * STEP + v * LANES);
    for (size_t r = 0; adapted && r < rows; r++)
        for (size_t at = 0; at < MIN(STEP, p->out.stride - column * STEP); at++)
            ((float *)sums[r])[at] += adapted[(first_row + r) * p->out.stride + column * STEP + at];
}

static void finish(const cpu_product *p, size_t first_row, size_t rows, size_t column,
                   step_sums *sums, step_sums *factors)
{
    const omni_op op = *p->op;
    const float *residual =
        p->residual ? p->residual + first_row * p->out.stride + column * STEP : NULL;
    bool gated = p->weight2;
    for (size_t r = 0; r < rows; r++) {
        if (residual)
            prefetch((const uint8_t *)(residual + (r + ROW_UNIT) * p->out.stride), sizeof *sums);
        for (size_t v = 0; v < STEP_VECTORS; v++) {
            vf x = activate(op.activation, sums[r][v]);
            x *= gated ? factors[r][v] : splat_f(op.scale);
            if (op.cap != 0)
                x = cap_f(x, op.cap);
            sums[r][v] = residual ? x + load_f(residual + r * p->out.stride + v * LANES) : x;
        }
    }
    TIERED(emit_column)(&p->out, first_row, rows, column, (const float *)sums);
}

void TIERED(product)(const cpu_product *p, uint32_t first_row, uint32_t rows, uint32_t column,
                     cpu_product_scratch *scratch)
{
    step_sums *sums = (step_sums *)scratch->sums, *factors = sums + rows;
    multiply(p, 0, first_row, rows, column, scratch->strip, sums);
    if (p->weight2)
        multiply(p, 1, first_row, rows, column, scratch->strip, factors);
    finish(p, first_row, rows, column, sums, factors);
}

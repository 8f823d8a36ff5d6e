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
    z = z * z * (float)-M_LOG2E;
    exp2_each(1, &z);
    vf tail = 0.5f * sum * z;
    return x * select_f(x < 0, tail, 1 - tail);
}

INLINE void activate(const uint32_t activation, step_sums *sums, size_t rows)
{
    for (size_t r = 0; r < rows; r++) {
        step_sums x, y;
        EACH (v, STEP_VECTORS) {
            x[v] = y[v] = sums[r][v];
            if (activation == OMNI_GELU_TANH)
                y[v] *= 1.5957691f + 0.07135482f * x[v] * x[v];
        }
        if (activation == OMNI_SILU || activation == OMNI_GELU_TANH)
            logistic_each(STEP_VECTORS, x, y);
        EACH (v, STEP_VECTORS)
            sums[r][v] = activation == OMNI_GELU   ? gelu(x[v])
                         : activation == OMNI_RELU ? (vf)max_f((vf){0}, x[v])
                                                   : x[v];
    }
}

/* Where a tile's results go. Another core may have those lines, so they are sent for meanwhile. */
INLINE void fetch_results(const cpu_product *p, size_t first_row, size_t rows, size_t column)
{
    const cpu_value *out = &p->out;
    for (size_t row = first_row; row < first_row + rows; row++) {
        size_t at = row * out->stride + column * STEP;
        if (p->residual && p->residual != out->plain)
            prefetch((const uint8_t *)(p->residual + at), sizeof(step_sums));
        for (size_t i = 0; out->plain && i < STEP; i += 64 / sizeof(float))
            __builtin_prefetch(out->plain + at + i, 1);
        EACH (form, FORM_COUNT)
            if (out->staged[form])
                __builtin_prefetch(staged_at(out, form, row, column), 1);
    }
}

/* Pieces are cut so that each stays in L1 while all the tiles pass. */
static void sum_band(const cpu_product *p, const cpu_matrix *weight, size_t first_row, size_t rows,
                     size_t column, uint8_t *strip, step_sums *sums)
{
    const cpu_value *in = &p->in;
    size_t band = p->matrix * weight->bands + column;
    const cpu_kernels *kernels = weight->kernels;
    size_t height = tile_rows(weight->form), bytes = form_step_bytes(weight->form);
    size_t stripped = kernels->unpack && rows >= MIN(3 * height, ROW_UNIT) ? rows / height : 0;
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
            if (piece.end == weight->steps && (!p->weight2 || weight == p->weight2))
                fetch_results(p, first_row + row, own, column);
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
    sum_band(p, weight, first_row, rows, column, strip, sums);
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
    const omni_op *op = p->op;
    if (op->activation == OMNI_SILU)
        activate(OMNI_SILU, sums, rows);
    else if (op->activation != OMNI_IDENTITY)
        activate(op->activation, sums, rows);
    for (size_t r = 0; p->weight2 && r < rows; r++) {
        EACH (v, STEP_VECTORS)
            sums[r][v] *= factors[r][v];
    }
    const float scale = p->weight2 ? 1 : op->scale, cap = op->cap;
    for (size_t r = 0; (scale != 1 || cap != 0) && r < rows; r++)
        for (size_t v = 0; v < STEP_VECTORS; v++)
            sums[r][v] = cap != 0 ? cap_f(sums[r][v] * scale, cap) : sums[r][v] * scale;
    const size_t stride = p->out.stride;
    const float *residual = p->residual ? p->residual + first_row * stride + column * STEP : NULL;
    for (size_t r = 0; residual && r < rows; r++, residual += stride) {
        EACH (v, STEP_VECTORS)
            sums[r][v] += load_f(residual + (size_t)v * LANES);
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

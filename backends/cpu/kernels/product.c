/* A product's tiles, and what follows them while their sums are still in L1. */
#include "cpu/kernels/tier.h"

static tile_kernel *kernel_for(const omni_format *format)
{
    return format->type == OMNI_CODES ? TIERED(code_kernel)(format) : TIERED(float_kernel)(format);
}

bool TIERED(supports)(const omni_format *format)
{
    return kernel_for(format) != NULL;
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

typedef float unit_sums[ROW_UNIT][STEP];

/* The product by `weight`, or by `weight2` if `which` is 1. */
static void multiply(const cpu_product *p, size_t which, size_t first_row, size_t rows, size_t column,
                     unit_sums sums)
{
    const cpu_matrix *weight = which ? p->weight2 : p->weight;
    const float *bias = which ? p->bias2 : p->bias, *adapted = p->adapted[which];
    tile_kernel *kernel = kernel_for(&weight->desc->format);
    size_t height = tile_rows(weight->form);
    const uint8_t *panel = weight->data + p->matrix * weight->matrix_bytes +
                           column * (STEP / PANEL) * weight->panel_bytes;
    for (size_t at = 0; at < STEP; at += PANEL, panel += weight->panel_bytes)
        for (size_t r = 0; r < rows; r += height)
            kernel(weight, panel, tile_at(&p->in, weight->form, first_row + r), MIN(height, rows - r),
                   &sums[r][at]);
    for (size_t r = 0; bias && r < rows; r++)
        for (size_t at = 0; at < STEP; at += LANES)
            store_f(&sums[r][at], load_f(&sums[r][at]) + load_f(bias + column * STEP + at));
    for (size_t r = 0; adapted && r < rows; r++)
        for (size_t at = 0; at < MIN(STEP, p->out.stride - column * STEP); at++)
            sums[r][at] += adapted[(first_row + r) * p->out.stride + column * STEP + at];
}

static void finish(const cpu_product *p, size_t first_row, size_t rows, size_t column, unit_sums sums,
                   unit_sums factors)
{
    const omni_op *op = p->op;
    for (size_t r = 0; r < rows; r++) {
        for (size_t at = 0; at < STEP; at += LANES) {
            vf x = activate(op->activation, load_f(&sums[r][at]));
            x *= p->weight2 ? load_f(&factors[r][at]) : splat_f(op->scale);
            if (op->cap != 0)
                x = cap_f(x, op->cap);
            if (p->residual)
                x += load_f(p->residual + (first_row + r) * p->out.stride + column * STEP + at);
            store_f(&sums[r][at], x);
        }
    }
    for (size_t r = 0; r < rows; r++)
        TIERED(emit)(&p->out, first_row + r, column, 1, sums[r]);
}

/* The outputs' cache lines arrive while the tiles run. */
static void prefetch_outputs(const cpu_value *out, size_t first_row, size_t rows, size_t column)
{
    for (size_t r = 0; out->plain && r < rows; r++) {
        const float *at = out->plain + (first_row + r) * out->stride + column * STEP;
        __builtin_prefetch(at, 1);
        __builtin_prefetch(at + STEP / 2, 1);
    }
}

void TIERED(product)(const cpu_product *p, uint32_t first_row, uint32_t rows, uint32_t column)
{
    _Alignas(64) unit_sums sums, factors;
    for (size_t row = first_row; row < first_row + rows; row += ROW_UNIT) {
        size_t height = MIN(ROW_UNIT, first_row + rows - row);
        prefetch_outputs(&p->out, row, height, column);
        multiply(p, 0, row, height, column, sums);
        if (p->weight2)
            multiply(p, 1, row, height, column, factors);
        finish(p, row, height, column, sums, factors);
    }
}

/* Each op for one row, in the words of plugin.h. */
#include "reference/reference.h"

#include <math.h>
#include <string.h>

typedef struct {
    const ref_program *program;
    const omni_op *op;
    const omni_step *step;
    uint32_t row; /* among the op's rows */
} context;

static float *value(const context *c, int32_t id, size_t width)
{
    if (id == OMNI_NONE)
        return NULL;
    return (id == OMNI_VALUE_LOGITS ? c->step->logits : c->program->values[id]) + c->row * width;
}

static const float *weight_row(const context *c, int32_t id, size_t row)
{
    const ref_weights *weights = c->program->weights;
    return id == OMNI_NONE ? NULL : weights->data[id] + row * weights->descs[id].columns;
}

static float or_zero(const float *values, size_t i)
{
    return values ? values[i] : 0;
}

static double dot(const float *a, const float *b, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += (double)a[i] * b[i];
    return sum;
}

static double activate(uint32_t activation, double x)
{
    switch (activation) {
    case OMNI_SILU:
        return x / (1 + exp(-x));
    case OMNI_GELU_TANH:
        return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    case OMNI_GELU:
        return x / 2 * (1 + erf(x / M_SQRT2));
    case OMNI_RELU:
        return x < 0 ? 0 : x;
    default:
        return x;
    }
}

static double scale_and_cap(const omni_op *op, double x)
{
    x *= op->scale;
    return op->cap == 0 ? x : op->cap * tanh(x / op->cap);
}

static void embed(const context *c)
{
    const omni_op *op = c->op;
    bool given = c->step->tokens[c->row] == OMNI_NONE;
    const float *token = given ? c->step->embeddings + (size_t)c->row * op->width
                               : weight_row(c, op->weight, c->step->tokens[c->row]);
    const float *position = weight_row(c, op->weight2, c->step->positions[c->row]);
    float *out = value(c, op->out, op->width);
    for (size_t i = 0; i < op->width; i++)
        out[i] = (given ? 1 : op->scale) * token[i] + or_zero(position, i);
}

static void normalise(const context *c, const float *in, const float *residual, float *out,
                      size_t count)
{
    const float *weight = weight_row(c, c->op->weight, 0), *bias = weight_row(c, c->op->bias, 0);
    double mean = 0, variance = 0;
    for (size_t i = 0; c->op->centred && i < count; i++)
        mean += in[i] / (double)count;
    for (size_t i = 0; i < count; i++)
        variance += (in[i] - mean) * (in[i] - mean) / (double)count;
    double factor = 1 / sqrt(variance + c->op->epsilon);
    for (size_t i = 0; i < count; i++)
        out[i] =
            (float)(or_zero(residual, i) + (in[i] - mean) * factor * weight[i] + or_zero(bias, i));
}

static const omni_segment *own_segment(const context *c)
{
    return segment_of(c->step, step_row(c->op, c->step, c->row));
}

/* Adds B A in, if the row's adapter changes this weight. */
static void adapt(const context *c, int32_t weight, const float *in, double *out)
{
    const omni_adapter_desc *adapter = own_segment(c)->adapter;
    int32_t pair = adapter ? adapter->pairs[weight] : OMNI_NONE;
    if (pair == OMNI_NONE)
        return;
    const ref_weights *own = adapter->weights;
    size_t rank = own->descs[pair].rows, columns = own->descs[pair].columns;
    for (size_t r = 0; r < rank; r++) {
        double inner = dot(own->data[pair] + r * columns, in, columns);
        for (size_t i = 0; i < own->descs[pair + 1].rows; i++)
            out[i] += own->data[pair + 1][i * rank + r] * inner;
    }
}

/* out = weight[matrix] in + bias */
static void affine(const context *c, int32_t weight, int32_t bias, size_t matrix, const float *in,
                   double *out)
{
    const omni_weight_desc *desc = &c->program->weights->descs[weight];
    for (size_t i = 0; i < desc->rows; i++)
        out[i] = dot(weight_row(c, weight, matrix * desc->rows + i), in, desc->columns) +
                 or_zero(weight_row(c, bias, 0), i);
    adapt(c, weight, in, out);
}

/* out = activation(weight in + bias), times (weight2 in + bias2) if the op has that */
static void activated(const context *c, size_t matrix, double *out)
{
    const omni_op *op = c->op;
    const omni_weight_desc *desc = &c->program->weights->descs[op->weight];
    const float *in = value(c, op->in, desc->columns);
    double *factors = c->program->sums[1];
    affine(c, op->weight, op->bias, matrix, in, out);
    if (op->weight2 != OMNI_NONE)
        affine(c, op->weight2, op->bias2, matrix, in, factors);
    for (size_t i = 0; i < desc->rows; i++)
        out[i] = activate(op->activation, out[i]) * (op->weight2 == OMNI_NONE ? 1 : factors[i]);
}

static void matmul(const context *c)
{
    const omni_op *op = c->op;
    const float *residual = value(c, op->residual, op->width);
    float *out = value(c, op->out, op->width);
    double *sums = c->program->sums[0];
    activated(c, 0, sums);
    for (size_t i = 0; i < op->width; i++)
        out[i] = (float)(or_zero(residual, i) + scale_and_cap(op, sums[i]));
}

static void route(const context *c)
{
    const omni_op *op = c->op;
    size_t choices = op->choices, count = op->width - 2 * choices, chosen = 0;
    const float *in = value(c, op->in, count);
    float *out = value(c, op->out, op->width), *p = out + 2 * choices;
    double most = -INFINITY, total = 0, taken = 0;
    for (size_t e = 0; e < count; e++)
        most = fmax(most, in[e]);
    for (size_t e = 0; e < count; e++)
        total += exp(in[e] - most);
    for (size_t e = 0; e < count; e++) {
        p[e] = (float)(exp(in[e] - most) / total);
        size_t ahead = 0;
        for (size_t other = 0; other < count; other++)
            ahead += in[other] > in[e] || (in[other] == in[e] && other < e);
        if (ahead < choices && chosen < choices) {
            out[chosen++] = (float)e;
            taken += p[e];
        }
    }
    for (size_t i = 0; i < choices; i++)
        out[choices + i] = (float)(p[(size_t)out[i]] / (op->normalised ? taken : 1));
}

static void experts(const context *c)
{
    const omni_op *op = c->op;
    const omni_weight_desc *gate = &c->program->weights->descs[op->weight];
    const float *routes = value(c, op->in2, 2 * op->choices + gate->stack);
    const float *residual = value(c, op->residual, op->width);
    float *out = value(c, op->out, op->width);
    double *sums = c->program->sums[0];
    for (size_t i = 0; i < op->width; i++)
        out[i] = or_zero(residual, i);
    for (size_t choice = 0; choice < op->choices; choice++) {
        activated(c, (size_t)routes[choice], sums);
        for (size_t i = 0; i < gate->rows; i++)
            c->program->row[i] = (float)sums[i];
        affine(c, op->weight3, OMNI_NONE, (size_t)routes[choice], c->program->row, sums);
        for (size_t i = 0; i < op->width; i++)
            out[i] = (float)(out[i] + routes[op->choices + choice] * sums[i]);
    }
}

/* rope(head_norm(in)) */
static void prepare_head(const context *c, const float *in, float *out)
{
    size_t size = c->program->pool->desc->head_size, half = c->program->desc->rope_size / 2;
    if (c->op->weight == OMNI_NONE)
        memcpy(out, in, size * sizeof *out);
    else
        normalise(c, in, NULL, out, size);
    const float *angles = rope_angles(c->op, c->step, 2 * half, step_row(c->op, c->step, c->row));
    for (size_t i = 0; angles && i < half; i++) {
        double x = out[i], y = out[i + half];
        out[i] = (float)(x * angles[i] - y * angles[i + half]);
        out[i + half] = (float)(y * angles[i] + x * angles[i + half]);
    }
}

static float *cached(const context *c, const omni_segment *segment, size_t slot, size_t which)
{
    const omni_op *op = c->op;
    return ref_slot(c->program->pool, op->group, op->layer,
                    segment->pages[op->group][slot / OMNI_PAGE_TOKENS], which,
                    slot % OMNI_PAGE_TOKENS);
}

static void kv_store(const context *c)
{
    const omni_op *op = c->op;
    const omni_segment *segment = segment_of(c->step, c->row);
    size_t slot = slot_of(segment, c->row);
    for (size_t at = 0; at < op->width; at += c->program->pool->desc->head_size)
        prepare_head(c, value(c, op->in, op->width) + at, cached(c, segment, slot, KEYS) + at);
    memcpy(cached(c, segment, slot, VALUES), value(c, op->in2, op->width), op->width * sizeof(float));
}

/* The score of a slot for the prepared query, or -infinity if it is hidden. */
static double score(const context *c, size_t slot, size_t kv_at)
{
    const omni_segment *segment = own_segment(c);
    if (segment->key_mask && !segment->key_mask[slot])
        return -INFINITY;
    return scale_and_cap(c->op, dot(c->program->row, cached(c, segment, slot, KEYS) + kv_at,
                                    c->program->pool->desc->head_size));
}

/* Writes the head's result to `out`, or its softmax to `shares`. */
static void attend_head(const context *c, size_t kv_at, float *out, float *shares)
{
    size_t size = c->program->pool->desc->head_size;
    const omni_segment *segment = own_segment(c);
    uint32_t own = slot_of(segment, step_row(c->op, c->step, c->row));
    double *sums = memset(c->program->sums[0], 0, size * sizeof *sums), most = -INFINITY, total = 0;
    /* A running maximum, so that no row of scores is stored. */
    for (size_t slot = window_start(c->op, own); slot <= own; slot++) {
        double x = score(c, slot, kv_at);
        if (x == -INFINITY)
            continue;
        const float *stored = cached(c, segment, slot, VALUES) + kv_at;
        double fade = x > most ? exp(most - x) : 1;
        most = MAX(most, x);
        double share = exp(x - most);
        total = total * fade + share;
        for (size_t i = 0; i < size; i++)
            sums[i] = sums[i] * fade + share * stored[i];
    }
    for (size_t i = 0; out && i < size; i++)
        out[i] = total == 0 ? 0 : (float)(sums[i] / total);
    for (size_t slot = 0; shares && slot < c->step->tap_slots; slot++) {
        bool seen = total != 0 && slot >= window_start(c->op, own) && slot <= own;
        shares[slot] = seen ? (float)(exp(score(c, slot, kv_at) - most) / total) : 0;
    }
}

static void attention(const context *c)
{
    const omni_op *op = c->op;
    const omni_pool_desc *pool = c->program->pool->desc;
    size_t size = pool->head_size, heads = op->width / size;
    for (size_t head = 0; head < heads; head++) {
        size_t kv_at = head * pool->kv_heads / heads * size;
        prepare_head(c, value(c, op->in, op->width) + head * size, c->program->row);
        if (op->kind == OMNI_OP_ATTENTION)
            attend_head(c, kv_at, value(c, op->out, op->width) + head * size, NULL);
        else
            attend_head(c, kv_at, NULL,
                        op_tap(op, c->step) + (c->row * heads + head) * c->step->tap_slots);
    }
}

static void run_row(const context *c)
{
    const omni_op *op = c->op;
    size_t width = op->width;
    switch (op->kind) {
    case OMNI_OP_EMBED:
        embed(c);
        break;
    case OMNI_OP_NORM:
        normalise(c, value(c, op->in, width), value(c, op->residual, width), value(c, op->out, width),
                  width);
        break;
    case OMNI_OP_MATMUL:
    case OMNI_OP_GATED_MATMUL:
        matmul(c);
        break;
    case OMNI_OP_ROUTE:
        route(c);
        break;
    case OMNI_OP_EXPERTS:
        experts(c);
        break;
    case OMNI_OP_KV_STORE:
        kv_store(c);
        break;
    case OMNI_OP_ATTENTION:
    case OMNI_OP_TAP_ATTENTION:
        attention(c);
        break;
    case OMNI_OP_GATHER:
        memcpy(value(c, op->out, width),
               c->program->values[op->in] + c->step->output_rows[c->row] * width,
               width * sizeof(float));
        break;
    case OMNI_OP_TAP:
        memcpy(op_tap(op, c->step) + c->row * width, value(c, op->in, width), width * sizeof(float));
        break;
    }
}

void ref_run_op(const ref_program *program, const omni_op *op, const omni_step *step)
{
    for (uint32_t row = 0; !op_skipped(op, step) && row < op_rows(op, step); row++)
        run_row(&(context){program, op, step, row});
}

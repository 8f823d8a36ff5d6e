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
    const float *token = weight_row(c, op->weight, c->step->tokens[c->row]);
    const float *position = weight_row(c, op->weight2, c->step->positions[c->row]);
    float *out = value(c, op->out, op->width);
    for (size_t i = 0; i < op->width; i++)
        out[i] = op->scale * token[i] + or_zero(position, i);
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

static double affine(const context *c, int32_t weight, int32_t bias, size_t output)
{
    size_t columns = c->program->weights->descs[weight].columns;
    return dot(weight_row(c, weight, output), value(c, c->op->in, columns), columns) +
           or_zero(weight_row(c, bias, 0), output);
}

static void matmul(const context *c)
{
    const omni_op *op = c->op;
    const float *residual = value(c, op->residual, op->width);
    float *out = value(c, op->out, op->width);
    for (size_t i = 0; i < op->width; i++) {
        double x = activate(op->activation, affine(c, op->weight, op->bias, i));
        if (op->kind == OMNI_OP_GATED_MATMUL)
            out[i] = (float)(x * affine(c, op->weight2, op->bias2, i));
        else
            out[i] = (float)(or_zero(residual, i) + scale_and_cap(op, x));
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

enum { KEYS, VALUES };

static float *cached(const context *c, const omni_segment *segment, size_t slot, size_t which)
{
    const ref_pool *pool = c->program->pool;
    size_t group = c->op->group, width = (size_t)pool->desc->kv_heads * pool->desc->head_size;
    size_t page = segment->pages[group][slot / OMNI_PAGE_TOKENS];
    size_t row = ((size_t)c->op->layer * 2 + which) * OMNI_PAGE_TOKENS + slot % OMNI_PAGE_TOKENS;
    return pool->data[group] + page * ref_page_floats(pool->desc, group) + row * width;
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

/* The softmax keeps a running maximum, so that no row of scores is stored. */
static void attend_head(const context *c, size_t kv_at, float *out)
{
    size_t size = c->program->pool->desc->head_size;
    uint32_t row = step_row(c->op, c->step, c->row);
    const omni_segment *segment = segment_of(c->step, row);
    uint32_t own = slot_of(segment, row);
    double *sums = memset(c->program->sums, 0, size * sizeof *sums), most = -INFINITY, total = 0;
    for (size_t slot = window_start(c->op, own); slot <= own; slot++) {
        if (segment->key_mask && !segment->key_mask[slot])
            continue;
        const float *key = cached(c, segment, slot, KEYS) + kv_at;
        const float *stored = cached(c, segment, slot, VALUES) + kv_at;
        double score = scale_and_cap(c->op, dot(c->program->head, key, size));
        double fade = score > most ? exp(most - score) : 1;
        most = MAX(most, score);
        double share = exp(score - most);
        total = total * fade + share;
        for (size_t i = 0; i < size; i++)
            sums[i] = sums[i] * fade + share * stored[i];
    }
    for (size_t i = 0; i < size; i++)
        out[i] = total == 0 ? 0 : (float)(sums[i] / total);
}

static void attention(const context *c)
{
    const omni_op *op = c->op;
    const omni_pool_desc *pool = c->program->pool->desc;
    size_t size = pool->head_size, heads = op->width / size;
    for (size_t head = 0; head < heads; head++) {
        prepare_head(c, value(c, op->in, op->width) + head * size, c->program->head);
        attend_head(c, head * pool->kv_heads / heads * size,
                    value(c, op->out, op->width) + head * size);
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
        if (op->out != OMNI_VALUE_LOGITS || c->step->logits)
            matmul(c);
        break;
    case OMNI_OP_KV_STORE:
        kv_store(c);
        break;
    case OMNI_OP_ATTENTION:
        attention(c);
        break;
    case OMNI_OP_GATHER:
        memcpy(value(c, op->out, width),
               c->program->values[op->in] + c->step->output_rows[c->row] * width,
               width * sizeof(float));
        break;
    case OMNI_OP_TAP:
        if (c->step->hidden && c->step->tap == op->tap)
            memcpy(c->step->hidden + c->row * width, value(c, op->in, width), width * sizeof(float));
        break;
    }
}

void ref_run_op(const ref_program *program, const omni_op *op, const omni_step *step)
{
    for (uint32_t row = 0; row < op_rows(op, step); row++)
        run_row(&(context){program, op, step, row});
}

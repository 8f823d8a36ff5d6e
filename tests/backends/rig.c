#include "rig.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROWS = 2048 };

#define CODES(bits, zero, group, block, sub_bits, has_min) \
    OMNI_CODES, bits, zero, group, block, OMNI_F16, sub_bits, has_min
#define TABLE                                                                  \
    1,                                                                         \
    {                                                                          \
        -128, -99, -80, -61, -45, -31, -19, -8, 1, 12, 26, 40, 55, 73, 95, 127 \
    }

const omni_format rig_formats[RIG_FORMATS] = {
    {.type = OMNI_F32},
    {.type = OMNI_F16},
    {.type = OMNI_BF16},
    {CODES(8, 128, 32, 32, 0, 0), 0, {0}},
    {CODES(6, 32, 32, 32, 0, 0), 0, {0}},
    {CODES(6, 32, 16, 256, 8, 0), 0, {0}},
    {CODES(5, 16, 32, 32, 0, 0), 0, {0}},
    {CODES(5, 0, 32, 32, 0, 1), 0, {0}},
    {CODES(5, 0, 32, 256, 8, 1), 0, {0}},
    {CODES(4, 8, 32, 32, 0, 0), 0, {0}},
    {CODES(4, 0, 32, 32, 0, 1), 0, {0}},
    {CODES(4, 0, 32, 256, 8, 1), 0, {0}},
    {CODES(4, 0, 32, 32, 0, 0), TABLE},
    {CODES(4, 0, 32, 256, 8, 0), TABLE},
    {OMNI_CODES, 4, 0, 32, 32, OMNI_BF16, 0, 0, TABLE},
    {CODES(3, 4, 16, 256, 8, 0), 0, {0}},
    {CODES(2, 0, 16, 256, 4, 1), 0, {0}},
    {.type = OMNI_BF16, .bits = 12},
};

void rig_init(rig *r, uint64_t seed)
{
    *r = (rig){.seed = seed};
    r->program = (omni_program_desc){
        .size = sizeof r->program, .ops = r->ops, .value_widths = r->widths, .max_rows = MOST_ROWS};
    r->pool = (omni_pool_desc){1, 1, 1, {{1, 1}}, 0};
}

void rig_free(rig *r)
{
    for (const omni_weight_chunk *chunk = r->chunks; chunk < r->chunks + r->weight_count; chunk++) {
        free((void *)chunk->data);
        free((void *)chunk->scales);
        free((void *)chunk->sub_scales);
    }
}

uint32_t rig_pick(rig *r, uint32_t low, uint32_t high)
{
    return low + test_random(&r->seed) % (high - low + 1);
}

/* Either sign, from 2^(top - 3) to 2^top, or now and then a subnormal f16. Those of bf16 are
 * subnormal in f32 too, which a GPU may flush to zero. */
static uint16_t random_half(rig *r, uint8_t type, int top)
{
    uint32_t bits = type == OMNI_F16 ? 10 : 7, bias = type == OMNI_F16 ? 15 : 127;
    uint32_t exponent = rig_pick(r, 0, 50) || type != OMNI_F16 ? bias + top - rig_pick(r, 1, 3) : 0;
    return rig_pick(r, 0, 1) << 15 | exponent << bits | rig_pick(r, 0, (1 << bits) - 1);
}

static size_t padded_columns(const omni_weight_desc *desc)
{
    size_t block = desc->format.type == OMNI_CODES ? desc->format.block : 1;
    return (desc->columns + block - 1) / block * block;
}

static void fill_codes(rig *r, const omni_format *format, size_t count, bool extreme,
                       omni_weight_chunk *chunk)
{
    size_t blocks = count / format->block, groups = count / format->group;
    uint8_t *codes = (uint8_t *)chunk->data, top = (1 << format->bits) - 1;
    uint16_t *scales = calloc(2 * blocks, sizeof *scales);
    int8_t *subs = calloc(2, groups);
    for (size_t i = 0; i < count; i++)
        codes[i] = !extreme ? rig_pick(r, 0, top) : i % 32 ? codes[i - 1] : top * rig_pick(r, 0, 1);
    for (size_t i = 0; i < 2 * blocks; i++)
        scales[i] = random_half(r, format->scale_type, 1 - format->bits - format->sub_bits / 2);
    for (size_t i = 0; i < 2 * groups; i++)
        subs[i] = (int8_t)rig_pick(r, 0, (1 << format->sub_bits) - 1);
    chunk->scales = scales;
    chunk->mins = scales + blocks;
    chunk->sub_scales = subs;
    chunk->sub_mins = subs + groups;
}

int32_t rig_matrix(rig *r, omni_format format, uint32_t stack, uint32_t rows, uint32_t columns,
                   bool extreme)
{
    omni_weight_desc *desc = &r->descs[r->weight_count];
    omni_weight_chunk *chunk = &r->chunks[r->weight_count];
    *desc = (omni_weight_desc){.stack = stack, .rows = rows, .columns = columns, .format = format};
    size_t count = padded_columns(desc) * rows * stack;
    void *data = calloc(count, sizeof(float));
    chunk->data = data;
    if (format.type == OMNI_CODES)
        fill_codes(r, &format, count, extreme, chunk);
    for (size_t i = 0; format.type != OMNI_CODES && i < count; i++) {
        if (format.type == OMNI_F32)
            ((float *)data)[i] = test_uniform(&r->seed);
        else
            ((uint16_t *)data)[i] = random_half(r, format.type, 0);
    }
    return (int32_t)r->weight_count++;
}

int32_t rig_vector(rig *r, uint32_t count)
{
    int32_t index = rig_matrix(r, (omni_format){.type = OMNI_F32}, 1, 1, count, false);
    r->descs[index].is_vector = 1;
    return index;
}

omni_op *rig_op(rig *r, uint32_t kind, int32_t in, uint32_t width)
{
    omni_op *op = &r->ops[r->program.op_count++];
    *op = (omni_op){.kind = kind, .width = width, .in = in, .scale = 1, .epsilon = 1e-5f};
    op->out = op->in2 = op->residual = op->rope = OMNI_NONE;
    op->weight = op->bias = op->weight2 = op->bias2 = op->weight3 = OMNI_NONE;
    if (kind != OMNI_OP_KV_STORE && kind != OMNI_OP_TAP && kind != OMNI_OP_TAP_ATTENTION) {
        op->out = (int32_t)r->program.value_count++;
        r->widths[op->out] = width;
    }
    return op;
}

int32_t rig_input(rig *r, uint32_t rows, uint32_t width, float **data)
{
    omni_op *op = rig_op(r, OMNI_OP_EMBED, OMNI_NONE, width);
    op->weight = rig_matrix(r, (omni_format){.type = OMNI_F32}, 1, rows, width, false);
    if (data)
        *data = (float *)r->chunks[op->weight].data;
    return op->out;
}

uint32_t rig_columns(rig *r, const omni_format *format)
{
    return format->block == 256 ? 256 * rig_pick(r, 1, 2) : rig_pick(r, 1, 200);
}

int32_t rig_exact_input(rig *r, uint32_t rows, uint32_t columns, float unit, bool extreme)
{
    float *data;
    int32_t value = rig_input(r, rows, columns, &data);
    for (size_t i = 0; i < (size_t)rows * columns; i++) {
        bool first = i % columns % 32 == 0;
        if (first)
            data[i] = unit * (rig_pick(r, 0, 1) ? 127.0f : -127.0f);
        else
            data[i] = extreme ? data[i - 1] : unit * ((float)rig_pick(r, 0, 254) - 127);
    }
    return value;
}

omni_op *rig_matmul(rig *r, omni_format format, int32_t in, uint32_t outputs, bool extreme)
{
    omni_op *op = rig_op(r, OMNI_OP_MATMUL, in, outputs);
    op->weight = rig_matrix(r, format, 1, outputs, r->widths[in], extreme);
    return op;
}

static void write_weight(const rig *r, const omni_backend *backend, void *weights, uint32_t index)
{
    const omni_weight_desc *desc = &r->descs[index];
    const omni_format *format = &desc->format;
    size_t element = format->type == OMNI_F32 ? 4 : format->type == OMNI_CODES ? 1 : 2;
    for (uint32_t matrix = 0; matrix < desc->stack; matrix++)
        for (uint32_t row = 0; row < desc->rows; row += 2 * OMNI_CHUNK_ROWS) {
            omni_weight_chunk chunk = r->chunks[index];
            size_t skipped = ((size_t)matrix * desc->rows + row) * padded_columns(desc);
            chunk.matrix = matrix;
            chunk.first_row = row;
            chunk.rows = OM_MIN(2 * OMNI_CHUNK_ROWS, desc->rows - row);
            chunk.data = (const char *)chunk.data + skipped * element;
            if (format->type == OMNI_CODES) {
                chunk.scales += skipped / format->block;
                chunk.mins += skipped / format->block;
                chunk.sub_scales += skipped / format->group;
                chunk.sub_mins += skipped / format->group;
            }
            ck_assert(!backend->weights_write(weights, index, &chunk, &(omni_message){0}));
        }
}

void rig_run(const rig *r, const rig_target *target, uint32_t threads, const omni_step *steps,
             size_t count)
{
    static uint8_t generated[MOST_ROWS];
    memset(generated, 1, sizeof generated);
    omni_runtime *runtime = rig_runtime(target, threads);
    const om_device *device;
    OK(om_runtime_device(runtime, target ? target->backend : "reference", 0, &device, &test_error));
    const omni_backend *backend = device->backend;
    void *weights, *pool, *program;
    omni_message why = {0};
    ck_assert(!backend->weights_create(device->handle, r->descs, r->weight_count, &weights, &why));
    for (uint32_t i = 0; i < r->weight_count; i++)
        write_weight(r, backend, weights, i);
    ck_assert(!backend->pool_create(device->handle, &r->pool, &pool, &why));
    ck_assert(!backend->program_create(device->handle, &r->program, weights, pool, &program, &why));
    if (r->adapter)
        r->adapter->weights = weights;
    for (size_t i = 0; i < count; i++) {
        omni_step step = steps[i];
        step.generated = target && target->generated ? generated : step.generated;
        ck_assert_msg(!backend->program_run(program, &step, &why), "%s", why.text);
    }
    if (r->keys)
        ck_assert(!backend->pool_read(pool, 1, 1, steps[count - 1].segments->pages[1][0],
                                      OMNI_PAGE_TOKENS, r->keys, r->values, &why));
    backend->program_destroy(program);
    backend->pool_destroy(pool);
    backend->weights_destroy(weights);
    omni_runtime_release(runtime);
}

omni_step rig_step(uint32_t first, uint32_t rows, omni_segment *segment, float *const *tap)
{
    static uint32_t numbers[MOST_ROWS];
    static const uint8_t prompt[MOST_ROWS];
    for (uint32_t i = 0; i < MOST_ROWS; i++)
        numbers[i] = i;
    segment->rows = rows;
    segment->first_slot = first;
    return (omni_step){
        .size = sizeof(omni_step),
        .rows = rows,
        .tokens = (const int32_t *)numbers + first,
        .positions = (const int32_t *)numbers + first,
        .generated = prompt,
        .segments = segment,
        .segment_count = 1,
        .output_rows = numbers,
        .output_count = rows,
        .taps = tap,
    };
}

double rig_compare(rig *r, const rig_target *target, uint32_t rows)
{
    const omni_op *last = &r->ops[r->program.op_count - 1];
    size_t width = last->width;
    rig_op(r, OMNI_OP_TAP, last->out, width);
    float *wanted = calloc(2 * width * rows, sizeof *wanted), *got = wanted + width * rows;
    omni_segment segment = {0};
    omni_step step = rig_step(0, rows, &segment, &wanted);
    rig_run(r, NULL, 1, &step, 1);
    step.taps = &got;
    rig_run(r, target, 2, &step, 1);
    double worst = 0;
    for (size_t row = 0; row < rows; row++) {
        double error = test_relative_error(got + row * width, wanted + row * width, width);
        worst = isnan(error) || error > worst ? error : worst;
    }
    free(wanted);
    rig_free(r);
    return worst;
}

/* Plans matrix products: plain, side by side, gated, adapted, and by expert. */
#include "gpu/planner.h"

#include <math.h>
#include <string.h>

enum { MOST_PARTS = 3, GEMV_ROWS = 4, GEMM_THREADS = 128, ROUTING_THREADS = 128, F16_EXPONENT = 15 };

_Static_assert(GPU_SILU == OMNI_SILU && GPU_GELU_TANH == OMNI_GELU_TANH && GPU_GELU == OMNI_GELU &&
                   GPU_RELU == OMNI_RELU && GPU_MAX_EXPERTS == OMNI_MAX_EXPERTS,
               "the kernels use plugin.h's numbers");

/* The rows that go into some products, and their copies so far in each form. */
typedef struct {
    gpu_input from;
    uint32_t rows;
    uint32_t staged[GPU_AS_HALVES + 1]; /* or 0, where the pass's inputs are */
    gpu_routing *routing;               /* if the matrices are experts */
} source;

typedef struct {
    const gpu_weights *owner;
    int32_t index;
    uint32_t bias, result;
} matrix;

static const omni_weight_desc *desc_of(const matrix *m)
{
    return &m->owner->descs[m->index];
}

static const gpu_weight *weight_of(const matrix *m)
{
    return &m->owner->each[m->index];
}

static matrix model_matrix(const gpu_planner *planner, int32_t weight, int32_t bias, uint32_t result)
{
    return (matrix){planner->program->weights, weight, gpu_vector(planner, bias), result};
}

static source plain_source(uint32_t at, uint32_t columns, uint32_t rows)
{
    return (source){{at, columns, GPU_NONE, GPU_NONE, 0, 0}, rows, {0}, NULL};
}

static source op_source(const gpu_planner *planner, const omni_op *op)
{
    source in =
        plain_source(gpu_value(planner, op->in), planner->program->weights->descs[op->weight].columns,
                     gpu_pass_rows(planner->pass, op));
    const omni_op *norm = gpu_fused_norm(planner, op);
    if (norm)
        in.from = gpu_normed(planner, norm);
    return in;
}

static gpu_product plain_product(uint32_t rows)
{
    gpu_product product = {.rows = rows, .scale = 1, .gain = 1};
    product.residual = product.addend = product.factor = product.routes = product.order = GPU_NONE;
    return product;
}

static uint32_t take_rows(gpu_planner *planner, size_t rows, size_t width)
{
    return gpu_take(planner, rows * GPU_STRIDE(width));
}

/* ---- One dispatch ---- */

/* Weights in f32 are never rounded to f16. */
static bool on_matrix_units(const gpu_planner *planner, const matrix *m)
{
    return planner->traits->unit_threads && desc_of(m)->format.type != OMNI_F32;
}

static uint32_t tile_rows(const gpu_planner *planner, const matrix *m)
{
    return on_matrix_units(planner, m) ? GPU_MATRIX_ROWS : GPU_TILE_ROWS;
}

/* The input for a kernel of prompt rows, which neither normalises nor converts. */
static gpu_input staged_input(gpu_planner *planner, source *in, const matrix *m)
{
    uint32_t form = on_matrix_units(planner, m)             ? GPU_AS_HALVES
                    : desc_of(m)->format.type == OMNI_CODES ? GPU_AS_CODES
                                                            : GPU_AS_FLOATS;
    size_t columns = in->from.columns;
    if (form == GPU_AS_FLOATS && in->from.weight == GPU_NONE)
        return in->from;
    if (!in->staged[form]) {
        size_t strides[] = {GPU_STRIDE(columns), GPU_CODES_STRIDE(columns),
                            GPU_HALVES_STRIDE(columns)};
        in->staged[form] = gpu_take(planner, in->rows * strides[form]);
        gpu_stage(planner, (gpu_norm){in->from, in->staged[form], GPU_NONE, GPU_NONE}, in->rows,
                  form);
    }
    return plain_source(in->staged[form], columns, in->rows).from;
}

/* Pairs of a row and a choice fill at most so many tiles, when each tile has one expert. */
static size_t tile_count(const gpu_product *product, size_t experts, size_t rows_each)
{
    if (product->routes == GPU_NONE)
        return divide_up(product->rows, rows_each);
    return product->rows / rows_each + MIN(experts, product->rows);
}

static gpu_launch choose_kernel(const gpu_planner *planner, const gpu_product *product,
                                const matrix *m)
{
    const omni_weight_desc *desc = desc_of(m);
    const gpu_traits *traits = planner->traits;
    gpu_launch launch = {.variant = gpu_format_variant(&desc->format)};
    gpu_variant *variant = &launch.variant;
    bool generated = planner->pass->shape.generated;
    if (!generated && on_matrix_units(planner, m)) {
        variant->kind = gpu_kernel_matrix;
        variant->THREADS = GPU_MATRIX_ROWS / 32 * traits->unit_threads;
        variant->UNIT_ROWS = traits->unit_rows;
        variant->UNIT_OUTPUTS = traits->unit_outputs;
        variant->UNIT_DEPTH = traits->unit_depth;
    } else {
        variant->kind = generated ? gpu_kernel_gemv : gpu_kernel_gemm;
        variant->THREADS = GEMM_THREADS;
        variant->integer_dot = traits->fast_dot && desc->format.type == OMNI_CODES;
    }
    if (generated) {
        variant->THREADS = gpu_gemv_threads(desc->columns);
        variant->ROWS = product->rows == 1 || product->routes != GPU_NONE ? 1 : GEMV_ROWS;
    }
    launch.x = generated ? divide_up(product->rows, variant->ROWS)
                         : tile_count(product, desc->stack, tile_rows(planner, m));
    return launch;
}

static gpu_launch routing_launch(uint32_t kind, size_t x, size_t y)
{
    return (gpu_launch){{.kind = kind, .THREADS = ROUTING_THREADS}, .x = x, .y = y};
}

/* Where the pairs are, in `tiles` tiles of this height. They are sorted when first asked for. */
static uint32_t sorted_pairs(gpu_planner *planner, gpu_routing *routing, uint32_t height,
                             size_t tiles)
{
    if (routing->tile_rows != height) {
        routing->tile_rows = height;
        routing->tiles = tiles;
        routing->order = gpu_take(planner, tiles * height);
        gpu_dispatch(planner, routing_launch(gpu_kernel_sort, 1, 1), routing);
    }
    return routing->order;
}

/* Has the product write the sum that is waiting, if that is its input and it overwrites no term. */
static bool take_on_sum(gpu_planner *planner, gpu_product *product, const matrix *each, size_t count)
{
    const gpu_norm *sum = &planner->sum;
    const gpu_input *from = &product->from;
    bool fits = planner->sum_rows == product->rows && from->at == sum->result &&
                product->routes == GPU_NONE && product->residual == GPU_NONE &&
                from->weight != GPU_NONE && from->epsilon == sum->from.epsilon &&
                (from->flags & GPU_CENTRED) == sum->from.flags;
    for (size_t i = 0; i < count; i++)
        fits &= each[i].result != sum->from.at;
    if (fits) {
        product->base = sum->residual;
        product->added = sum->from.at;
        product->added_weight = sum->from.weight;
        planner->sum_rows = 0;
    }
    return fits;
}

static void shift(uint32_t *place, uint32_t by)
{
    *place += *place == GPU_NONE ? 0 : by;
}

/* Multiplies by one piece of each matrix. Those lie in one buffer and have one format. */
static void multiply_piece(gpu_planner *planner, source *in, gpu_product product, const matrix *each,
                           size_t count, uint32_t number)
{
    bool generated = planner->pass->shape.generated, gated = product.from.flags & GPU_GATED;
    uint32_t flags = product.from.flags;
    product.from = generated ? in->from : staged_input(planner, in, each);
    product.from.flags |= flags;
    product.stride = count == 1 || gated ? GPU_STRIDE(desc_of(each)->rows) : 0;

    gpu_launch launch = choose_kernel(planner, &product, each);
    if (in->routing && !generated)
        product.order = sorted_pairs(planner, in->routing, tile_rows(planner, each), launch.x);
    const gpu_piece *first = &weight_of(each)->pieces[number];
    int exponent = -100;
    for (size_t i = 0; i < count; i++) {
        const gpu_piece *piece = &weight_of(&each[i])->pieces[number];
        product.parts[i] = (gpu_part){piece->at, piece->rows, each[i].result, each[i].bias};
        shift(&product.parts[i].result, piece->first_row);
        shift(&product.parts[i].bias, piece->first_row);
        if (!gated || i == 0)
            launch.y += divide_up(piece->rows, generated || gated ? GPU_PANEL : GPU_TILE_OUTPUTS);
        launch.work += (double)product.rows * piece->rows * product.from.columns;
        exponent = MAX(exponent, weight_of(&each[i])->exponent);
    }
    if (desc_of(each)->format.type != OMNI_F16)
        product.gain = ldexpf(1, F16_EXPONENT - exponent);
    shift(&product.residual, first->first_row);
    shift(&product.addend, first->first_row);
    shift(&product.factor, first->first_row);
    launch.data = first->buffer;
    launch.variant.ADDS = take_on_sum(planner, &product, each, count);
    gpu_dispatch(planner, launch, &product);
}

static void multiply(gpu_planner *planner, source *in, gpu_product product, const matrix *each,
                     size_t count)
{
    for (uint32_t number = 0; number < weight_of(each)->piece_count; number++)
        multiply_piece(planner, in, product, each, count, number);
}

/* ---- Which matrices share a dispatch ---- */

/* The index of the adapter's A for this matrix of the model, or OMNI_NONE. */
static int32_t adapter_pair(const gpu_planner *planner, const matrix *m)
{
    const omni_adapter_desc *adapter = planner->pass->adapter;
    return adapter ? adapter->pairs[m->index] : OMNI_NONE;
}

static bool can_share(const gpu_planner *planner, const matrix *a, const matrix *b)
{
    gpu_variant first = gpu_format_variant(&desc_of(a)->format),
                second = gpu_format_variant(&desc_of(b)->format);
    return memcmp(&first, &second, sizeof first) == 0 && weight_of(a)->piece_count == 1 &&
           weight_of(b)->piece_count == 1 &&
           weight_of(a)->pieces->buffer == weight_of(b)->pieces->buffer &&
           adapter_pair(planner, a) == OMNI_NONE && adapter_pair(planner, b) == OMNI_NONE;
}

/* One matrix, with the adapter's B A as an addend. */
static void multiply_adapted(gpu_planner *planner, source *in, gpu_product product, const matrix *m)
{
    int32_t pair = adapter_pair(planner, m);
    if (pair != OMNI_NONE) {
        const gpu_weights *own = planner->pass->adapter->weights;
        uint32_t rank = own->descs[pair].rows;
        matrix down = {own, pair, GPU_NONE, take_rows(planner, in->rows, rank)};
        matrix up = {own, pair + 1, GPU_NONE, take_rows(planner, in->rows, desc_of(m)->rows)};
        source inner = plain_source(down.result, rank, in->rows);
        multiply(planner, in, plain_product(in->rows), &down, 1);
        multiply(planner, &inner, plain_product(in->rows), &up, 1);
        product.addend = up.result;
    }
    multiply(planner, in, product, m, 1);
}

static void multiply_gated(gpu_planner *planner, source *in, gpu_product product, const omni_op *op,
                           uint32_t result)
{
    matrix both[] = {model_matrix(planner, op->weight, op->bias, result),
                     model_matrix(planner, op->weight2, op->bias2, GPU_NONE)};
    if (can_share(planner, &both[0], &both[1])) {
        product.from.flags |= GPU_GATED;
        product.from.flags |= op->activation << GPU_ACTIVATION_SHIFT;
        multiply(planner, in, product, both, 2);
        return;
    }
    both[1].result = take_rows(planner, product.rows, desc_of(both)->rows);
    multiply_adapted(planner, in, product, &both[1]);
    product.factor = both[1].result;
    product.from.flags |= op->activation << GPU_ACTIVATION_SHIFT;
    multiply_adapted(planner, in, product, &both[0]);
}

/* A bare product, which can run beside others of the same input. */
static bool is_bare(const omni_op *op)
{
    return op->kind == OMNI_OP_MATMUL && op->out >= 0 && op->residual == OMNI_NONE &&
           op->activation == OMNI_IDENTITY && op->scale == 1 && op->cap == 0;
}

static size_t multiply_bare(gpu_planner *planner, source *in, const omni_op *op)
{
    matrix left[MOST_PARTS];
    size_t taken = 0;
    for (const omni_op *next = op; taken < MOST_PARTS && next < planner->end && is_bare(next);
         next++) {
        bool repeats = false;
        for (const omni_op *before = op; before < next; before++)
            repeats |= before->out == next->out;
        if (repeats || next->in != op->in ||
            gpu_fused_norm(planner, next) != gpu_fused_norm(planner, op))
            break;
        left[taken++] =
            model_matrix(planner, next->weight, next->bias, gpu_value(planner, next->out));
    }
    for (size_t count = taken; count;) {
        matrix together[MOST_PARTS] = {left[0]};
        size_t joined = 1, kept = 0;
        for (size_t i = 1; i < count; i++)
            *(can_share(planner, together, &left[i]) ? &together[joined++] : &left[kept++]) = left[i];
        if (joined == 1)
            multiply_adapted(planner, in, plain_product(in->rows), together);
        else
            multiply(planner, in, plain_product(in->rows), together, joined);
        count = kept;
    }
    return taken;
}

size_t gpu_plan_products(gpu_planner *planner, const omni_op *op, uint32_t result)
{
    source in = op_source(planner, op);
    if (is_bare(op))
        return multiply_bare(planner, &in, op);
    gpu_product product = plain_product(in.rows);
    if (op->kind == OMNI_OP_GATED_MATMUL) {
        multiply_gated(planner, &in, product, op, result);
        return 1;
    }
    matrix m = model_matrix(planner, op->weight, op->bias, result);
    product.from.flags |= op->activation << GPU_ACTIVATION_SHIFT;
    product.scale = op->scale;
    product.cap = op->cap;
    product.residual = gpu_value(planner, op->residual);
    multiply_adapted(planner, &in, product, &m);
    return 1;
}

/* ---- Experts ---- */

void gpu_plan_route(gpu_planner *planner, const omni_op *op)
{
    gpu_routing routing = {
        .scores = gpu_value(planner, op->in),
        .routes = gpu_value(planner, op->out),
        .experts = op->width - 2 * op->choices,
        .choices = op->choices,
        .normalised = op->normalised,
    };
    gpu_dispatch(planner, routing_launch(gpu_kernel_route, gpu_pass_rows(planner->pass, op), 1),
                 &routing);
}

void gpu_plan_experts(gpu_planner *planner, const omni_op *op)
{
    source in = op_source(planner, op);
    const omni_weight_desc *gate = &planner->program->weights->descs[op->weight];
    gpu_routing routing = {
        .routes = gpu_value(planner, op->in2),
        .rows = in.rows,
        .experts = gate->stack,
        .choices = op->choices,
        .columns = op->width,
        .residual = gpu_value(planner, op->residual),
        .result = gpu_value(planner, op->out),
    };
    gpu_product product = plain_product(in.rows * op->choices);
    product.routes = routing.routes;
    product.routes_stride = GPU_STRIDE(2 * op->choices + gate->stack);
    product.from.flags = op->choices << GPU_CHOICES_SHIFT;
    source inner =
        plain_source(take_rows(planner, product.rows, gate->rows), gate->rows, product.rows);
    matrix down =
        model_matrix(planner, op->weight3, OMNI_NONE, take_rows(planner, product.rows, op->width));
    in.routing = inner.routing = &routing;
    multiply_gated(planner, &in, product, op, inner.from.at);
    product.from.flags |= GPU_BY_PAIR;
    multiply(planner, &inner, product, &down, 1);
    routing.parts = down.result;
    size_t spans = divide_up(op->width, (size_t)4 * ROUTING_THREADS);
    gpu_dispatch(planner, routing_launch(gpu_kernel_combine, in.rows, spans), &routing);
}

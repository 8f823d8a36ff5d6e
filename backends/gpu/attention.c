/* Plans the ops around the KV cache. Each takes a dispatch for every bank of its layer. */
#include "gpu/planner.h"

enum { LEAST_LANES = 8, MOST_QUADS = 8, PROMPT_SLOTS_EACH = 4 };

static gpu_heads heads_of(const gpu_planner *planner, const omni_op *op)
{
    return (gpu_heads){
        .at = gpu_value(planner, op->in),
        .stride = GPU_STRIDE(op->width),
        .weight = gpu_vector(planner, op->weight),
        .angles = op->rope == OMNI_NONE ? GPU_NONE : planner->pass->ropes[op->rope],
        .rope_size = planner->program->desc->rope_size,
        .epsilon = op->epsilon,
    };
}

static gpu_attention attention_of(const gpu_planner *planner, const omni_op *op)
{
    const omni_pool_desc *pool = planner->program->pool->desc;
    return (gpu_attention){
        .queries = heads_of(planner, op),
        .values = GPU_NONE,
        .head_size = pool->head_size,
        .rows = gpu_pass_rows(planner->pass, op),
        .records = gpu_records(planner, op),
        .group = op->group,
        .window = op->window,
        .heads = op->width / pool->head_size,
        .sharing = op->width / pool->head_size / pool->kv_heads,
        .scale = op->scale,
        .cap = op->cap,
        .result = gpu_value(planner, op->out),
    };
}

static gpu_launch launch_of(const gpu_planner *planner, uint32_t kind, size_t x)
{
    uint32_t chunks = GPU_CHUNKS(planner->program->pool->desc->head_size);
    gpu_variant variant = {.kind = kind, .THREADS = GPU_ATTEND_THREADS, .HEAD_LANES = LEAST_LANES};
    if (kind == gpu_kernel_store || kind == gpu_kernel_attend)
        variant.HEAD_LANES = MAX(LEAST_LANES, power_of_two_from(chunks));
    return (gpu_launch){variant, .x = x};
}

/* `threads_each` is the threads that one KV head takes, along y. */
static void dispatch_banks(gpu_planner *planner, const omni_op *op, gpu_launch launch,
                           size_t threads_each, gpu_attention *attention)
{
    const gpu_pool *pool = planner->program->pool;
    for (uint32_t i = 0; i < pool->groups[op->group].banks_each; i++) {
        const gpu_bank *bank = &gpu_banks(pool, op->group, op->layer)[i];
        attention->first_head = bank->first_head;
        attention->head_count = bank->heads;
        launch.data = &bank->buffer;
        launch.y = divide_up(bank->heads * threads_each, GPU_ATTEND_THREADS);
        gpu_dispatch(planner, launch, attention);
    }
}

static void add_keys(const gpu_planner *planner, const omni_op *store, gpu_attention *attention)
{
    attention->keys = heads_of(planner, store);
    attention->values = gpu_value(planner, store->in2);
}

void gpu_plan_store(gpu_planner *planner, const omni_op *op)
{
    /* A row that is alone in its sequence is the only reader of what it stores. */
    const gpu_shape *shape = &planner->pass->shape;
    const omni_op *next = gpu_next_cache_op(planner, op);
    if (shape->generated && shape->lone_rows && next && next->kind == OMNI_OP_ATTENTION &&
        next->group == op->group && next->layer == op->layer &&
        gpu_pass_rows(planner->pass, next) == shape->rows) {
        planner->store = op;
        return;
    }
    gpu_attention attention = attention_of(planner, op);
    gpu_launch launch = launch_of(planner, gpu_kernel_store, shape->rows);
    add_keys(planner, op, &attention);
    dispatch_banks(planner, op, launch, launch.variant.HEAD_LANES, &attention);
}

/* An upper bound on the slots that a row of the pass sees. */
static size_t most_seen(const gpu_planner *planner, const omni_op *op)
{
    uint32_t slots = planner->pass->shape.slots;
    return op->window ? MIN(slots, op->window) : slots;
}

/* Refuses work that would make a thread run into the driver's limit on loops. */
static void check_turns(gpu_planner *planner, const omni_op *op, size_t turns)
{
    enum { OTHER_TURNS = 8000 };
    uint32_t limit = planner->traits->loop_limit;
    if (limit && turns + OTHER_TURNS > limit && !planner->result)
        planner->result =
            refuse(planner->why, OMNI_PLUGIN_FAILED,
                   "this driver cuts long loops short, so it cannot attend to over %zu tokens",
                   most_seen(planner, op) / 2);
}

void gpu_plan_attention(gpu_planner *planner, const omni_op *op)
{
    bool generated = planner->pass->shape.generated;
    gpu_attention attention = attention_of(planner, op);
    gpu_launch launch = launch_of(planner, gpu_kernel_attend, 0);
    size_t size = attention.head_size, seen = most_seen(planner, op);
    size_t quads = generated ? 1 : MIN(MOST_QUADS, GPU_ATTEND_THREADS / launch.variant.HEAD_LANES);
    size_t queries =
        (size_t)attention.rows * (generated ? GPU_STRIDE(attention.sharing) : attention.sharing);
    size_t tile = generated ? GPU_ATTEND_THREADS : GPU_ATTEND_THREADS / quads * PROMPT_SLOTS_EACH;
    /* A window starts anywhere in a tile. */
    size_t tiles = divide_up(seen, tile) + (seen < planner->pass->shape.slots);
    launch.variant.QUADS = quads;
    launch.variant.SPLITS = generated;
    launch.x = divide_up(queries, 4 * quads);
    launch.z = attention.splits = generated ? MIN(tiles, GPU_MAX_SPLITS) : 1;
    launch.work = 2.0 * attention.rows * op->width * (double)seen;

    size_t chunks = GPU_CHUNKS(size),
           slices = GPU_ATTEND_THREADS / (launch.variant.HEAD_LANES * quads);
    size_t sequences =
        generated ? 1 : MIN(planner->pass->run_count, divide_up(4 * quads, attention.sharing) + 1);
    check_turns(planner, op, sequences * divide_up(tiles, launch.z) * (chunks + tile / slices + 24));
    if (attention.splits > 1)
        attention.partials = gpu_take(planner, (size_t)attention.rows * attention.heads *
                                                   attention.splits * GPU_PARTIAL_WORDS(size));
    if (planner->store)
        add_keys(planner, planner->store, &attention);
    planner->store = NULL;
    dispatch_banks(planner, op, launch, GPU_ATTEND_THREADS, &attention);
    if (attention.splits > 1) {
        launch = launch_of(planner, gpu_kernel_merge, attention.rows);
        launch.y = attention.heads;
        gpu_dispatch(planner, launch, &attention);
    }
}

void gpu_plan_shares(gpu_planner *planner, const omni_op *op)
{
    gpu_attention attention = attention_of(planner, op);
    gpu_launch launch = launch_of(planner, gpu_kernel_shares, attention.rows);
    attention.tap_slots = planner->pass->shape.tap_slots;
    attention.result = gpu_take(planner, attention.rows * gpu_result_stride(planner->program, op));
    check_turns(planner, op,
                divide_up(attention.tap_slots, GPU_ATTEND_THREADS) *
                    (GPU_CHUNKS(attention.head_size) + 4));
    dispatch_banks(planner, op, launch, (size_t)attention.sharing * GPU_ATTEND_THREADS, &attention);
    gpu_give(planner, op, attention.result);
}

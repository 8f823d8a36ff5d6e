#include "graph/forward.h"

/* The scratch values. STREAM is the residual stream of every row, and KEPT is that of the output
 * rows. */
enum {
    STREAM,
    KEPT,
    NORMED,
    QUERY,
    KEY,
    VALUE,
    ATTENDED,
    INNER,
    RESULT,
    SCORES,
    ROUTES,
    VALUE_COUNT
};

typedef struct {
    const om_description *model;
    om_graph *graph;
    int32_t stream; /* STREAM, then KEPT */
} recorder;

/* ---- One function for each op ---- */

static omni_op op(const recorder *r, uint32_t kind, int32_t out, int32_t in, om_affine weights)
{
    return (omni_op){
        .kind = kind,
        .outputs_only = r->stream == KEPT,
        .out = out,
        .in = in,
        .in2 = OMNI_NONE,
        .residual = OMNI_NONE,
        .weight = weights.weight,
        .bias = weights.bias,
        .weight2 = OMNI_NONE,
        .bias2 = OMNI_NONE,
        .weight3 = OMNI_NONE,
        .scale = 1,
        .epsilon = r->model->epsilon,
        .rope = OMNI_NONE,
    };
}

static const om_affine no_weights = {OMNI_NONE, OMNI_NONE};

static void record(recorder *r, omni_op next, uint32_t width)
{
    if (next.out >= 0)
        r->graph->widths[next.out] = OM_MAX(r->graph->widths[next.out], width);
    next.width = width;
    om_bytes_add(&r->graph->ops, &next, sizeof next);
}

static void record_product(recorder *r, omni_op next)
{
    record(r, next, r->model->weights[next.weight].rows);
}

static void embed(recorder *r)
{
    omni_op next = op(r, OMNI_OP_EMBED, STREAM, OMNI_NONE, no_weights);
    next.weight = r->model->embedding;
    next.weight2 = r->model->position_embedding;
    next.scale = r->model->embedding_scale;
    record(r, next, r->model->hidden_size);
}

static void norm(recorder *r, om_affine weights)
{
    omni_op next = op(r, OMNI_OP_NORM, NORMED, r->stream, weights);
    next.centred = r->model->centred_norms;
    record(r, next, r->model->hidden_size);
}

static void project(recorder *r, int32_t out, om_affine weights)
{
    record_product(r, op(r, OMNI_OP_MATMUL, out, NORMED, weights));
}

static void add_to_stream(recorder *r, int32_t in, om_affine weights, om_affine post_norm)
{
    omni_op next = op(r, OMNI_OP_MATMUL, r->stream, in, weights);
    next.scale = r->model->residual_scale;
    if (post_norm.weight != OMNI_NONE) {
        record_product(r, op(r, OMNI_OP_MATMUL, RESULT, in, weights));
        next = op(r, OMNI_OP_NORM, r->stream, RESULT, post_norm);
    }
    next.residual = r->stream;
    record(r, next, r->model->hidden_size);
}

static void keep_output_rows(recorder *r)
{
    r->stream = KEPT;
    record(r, op(r, OMNI_OP_GATHER, KEPT, STREAM, no_weights), r->model->hidden_size);
}

static void tap(recorder *r, int32_t in, om_tap_kind kind, uint32_t layer)
{
    omni_op next = op(r, OMNI_OP_TAP, OMNI_NONE, in, no_weights);
    next.tap = om_tap(r->model, kind, layer);
    record(r, next, r->graph->widths[in]);
}

/* Gives the layer a place in the pool, beside the others of its window. */
static omni_op cache_op(recorder *r, const om_layer *layer)
{
    omni_pool_desc *pool = &r->graph->pool;
    omni_op next = op(r, OMNI_OP_KV_STORE, OMNI_NONE, KEY, layer->k_norm);
    next.in2 = VALUE;
    next.rope = layer->rope;
    next.window = layer->windowed ? r->model->window : 0;
    while (next.group < pool->group_count && r->graph->windows[next.group] != next.window)
        next.group++;
    pool->group_count = OM_MAX(pool->group_count, next.group + 1);
    r->graph->windows[next.group] = next.window;
    next.layer = pool->groups[next.group].layers++;
    return next;
}

static void attend(recorder *r, const om_layer *layer, const omni_op *store)
{
    omni_op next = op(r, OMNI_OP_ATTENTION, ATTENDED, QUERY, layer->q_norm);
    next.rope = store->rope;
    next.window = store->window;
    next.group = store->group;
    next.layer = store->layer;
    next.scale = r->model->attention_scale;
    next.cap = r->model->attention_cap;
    record(r, next, r->model->heads * r->model->head_size);
    next.kind = OMNI_OP_TAP_ATTENTION;
    next.out = OMNI_NONE;
    next.tap = om_tap(r->model, OM_TAP_ATTENTION, layer - r->model->layers);
    record(r, next, r->model->heads * r->model->head_size);
}

static void route(recorder *r, const om_layer *layer)
{
    project(r, SCORES, layer->router);
    omni_op next = op(r, OMNI_OP_ROUTE, ROUTES, SCORES, no_weights);
    next.choices = r->model->expert_choices;
    next.normalised = r->model->normalise_choices;
    record(r, next, 2 * next.choices + r->model->expert_count);
    tap(r, ROUTES, OM_TAP_ROUTES, layer - r->model->layers);
}

static void add_experts(recorder *r, const om_ffn *experts)
{
    omni_op next = op(r, OMNI_OP_EXPERTS, r->stream, NORMED, experts->gate);
    next.in2 = ROUTES;
    next.residual = r->stream;
    next.weight2 = experts->up.weight;
    next.weight3 = experts->down.weight;
    next.activation = r->model->activation;
    next.choices = r->model->expert_choices;
    record(r, next, r->model->hidden_size);
}

static void logits(recorder *r)
{
    omni_op next = op(r, OMNI_OP_MATMUL, OMNI_VALUE_LOGITS, NORMED, r->model->head);
    next.scale = r->model->logit_scale;
    next.cap = r->model->logit_cap;
    record_product(r, next);
}

/* ---- The mathematics ---- */

static void attention_block(recorder *r, const om_layer *layer, bool last)
{
    norm(r, layer->attention_norm);
    project(r, KEY, layer->k);
    project(r, VALUE, layer->v);
    if (!last)
        project(r, QUERY, layer->q);
    omni_op store = cache_op(r, layer);
    record(r, store, r->model->kv_heads * r->model->head_size);
    /* Once the last keys and values are stored, only the output rows have work left. */
    if (last) {
        keep_output_rows(r);
        norm(r, layer->attention_norm);
        project(r, QUERY, layer->q);
    }
    attend(r, layer, &store);
    add_to_stream(r, ATTENDED, layer->o, layer->attention_post_norm);
}

static void add_ffn(recorder *r, const om_ffn *ffn, om_affine post_norm)
{
    omni_op inner = op(r, OMNI_OP_MATMUL, INNER, NORMED, ffn->up);
    if (ffn->gate.weight != OMNI_NONE) {
        inner = op(r, OMNI_OP_GATED_MATMUL, INNER, NORMED, ffn->gate);
        inner.weight2 = ffn->up.weight;
        inner.bias2 = ffn->up.bias;
    }
    inner.activation = r->model->activation;
    record_product(r, inner);
    add_to_stream(r, INNER, ffn->down, post_norm);
}

static void feed_forward_block(recorder *r, const om_layer *layer)
{
    norm(r, layer->ffn_norm);
    if (layer->router.weight != OMNI_NONE) {
        route(r, layer);
        add_experts(r, &layer->experts);
    }
    if (layer->ffn.up.weight != OMNI_NONE)
        add_ffn(r, &layer->ffn, layer->ffn_post_norm);
    for (uint32_t i = 0; i < layer->more_ffn_count; i++)
        add_ffn(r, &layer->more_ffns[i], no_weights);
}

static void forward(recorder *r)
{
    const om_description *model = r->model;
    embed(r);
    for (uint32_t i = 0; i < model->layer_count; i++) {
        tap(r, STREAM, OM_TAP_HIDDEN, i);
        attention_block(r, &model->layers[i], i + 1 == model->layer_count);
        feed_forward_block(r, &model->layers[i]);
    }
    norm(r, model->final_norm);
    tap(r, NORMED, OM_TAP_HIDDEN, model->layer_count);
    logits(r);
}

omni_status om_graph_record(const om_description *model, om_graph *graph, omni_error **error)
{
    _Static_assert((int)VALUE_COUNT <= (int)OM_MAX_VALUES, "om_graph has a width for each value");
    graph->pool.kv_heads = model->kv_heads;
    graph->pool.head_size = model->head_size;
    forward(&(recorder){model, graph, STREAM});
    graph->program = (omni_program_desc){
        .size = sizeof graph->program,
        .ops = (const omni_op *)graph->ops.data,
        .op_count = graph->ops.length / sizeof(omni_op),
        .value_widths = graph->widths,
        .value_count = VALUE_COUNT,
        .rope_size = model->rope_size,
    };
    return graph->ops.failed ? om_no_memory(error) : OMNI_OK;
}

void om_graph_free(om_graph *graph)
{
    om_bytes_free(&graph->ops);
}

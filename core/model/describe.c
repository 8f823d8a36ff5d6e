/* A model's summary and memory estimate, as JSON. */
#include "model/model.h"

#include "api/options.h"
#include "base/json.h"
#include "cache/cache.h"
#include "quant/quantise.h"
#include "text/tokenizer.h"

#include <inttypes.h>

static void add_number(om_bytes *out, const char *key, uint64_t value)
{
    om_bytes_printf(out, ", \"%s\": %" PRIu64, key, value);
}

static void add_flag(om_bytes *out, const char *key, bool value)
{
    om_bytes_printf(out, ", \"%s\": %s", key, value ? "true" : "false");
}

static void add_text(om_bytes *out, const char *key, const char *text)
{
    om_bytes_add_text(out, ", ");
    om_json_member(out, key, text);
}

/* Names the format that most matrices have. */
static void add_precision(om_bytes *out, const om_description *model)
{
    static const char *const names[] = {"f32", "f16", "bf16", "q2", "q3",
                                        "q4",  "q5",  "q6",   "q7", "q8"};
    uint32_t counts[OM_COUNT(names)] = {0}, most = 0;
    for (uint32_t i = 0; i < model->weight_count; i++) {
        const omni_format *format = &model->weights[i].format;
        uint32_t name = format->type == OMNI_CODES ? OMNI_CODES + format->bits - 2U : format->type;
        counts[name] += model->weights[i].is_vector ? 0 : model->weights[i].stack;
        most = counts[name] > counts[most] ? name : most;
    }
    add_text(out, "weights", names[most]);
}

/* Counts the slots of all layers, in a cache that is filled with whole contexts. */
static uint64_t cache_slots(const om_description *model, const om_cache_limits *limits)
{
    uint64_t sequences = (limits->capacity + limits->context - 1) / limits->context;
    uint64_t pages = om_window_pages(model->window, limits->chunk);
    uint64_t windowed = OM_MIN(sequences * pages * OMNI_PAGE_TOKENS, limits->capacity), slots = 0;
    for (uint32_t i = 0; i < model->layer_count; i++)
        slots += model->layers[i].windowed ? windowed : limits->capacity;
    return slots;
}

static uint64_t slot_bytes(const om_description *model, const om_cache_limits *limits)
{
    return (limits->byte_kv ? 2ULL : 4ULL) * model->kv_heads * model->head_size;
}

uint64_t om_model_weight_bytes(const om_description *model)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < model->weight_count; i++)
        bytes += om_weight_bytes(&model->weights[i]);
    return bytes;
}

/* Few contexts are ever filled, so a cache whose size was not asked for counts with a usual one. */
uint64_t om_model_device_bytes(const om_description *model, const omni_options *options)
{
    enum { USUAL_TOKENS = 8192, SCRATCH_BYTES = 256 << 20 };
    om_cache_limits limits;
    if (om_cache_limits_for(model, options, &limits, NULL) || limits.byte_kv)
        return UINT64_MAX;
    if (!om_option_int(options, OM_OPT_CONTEXT) && !om_option_int(options, OM_OPT_CACHE_TOKENS))
        limits.capacity = OM_MIN(limits.capacity, USUAL_TOKENS);
    return om_model_weight_bytes(model) + slot_bytes(model, &limits) * cache_slots(model, &limits) +
           SCRATCH_BYTES;
}

/* A step's activations, and an allowance for the tokenizer, the logits and the library itself. */
static uint64_t work_bytes(const om_description *model, const om_cache_limits *limits)
{
    uint64_t inner = 0, hidden = model->hidden_size;
    for (const om_layer *layer = model->layers; layer < model->layers + model->layer_count; layer++) {
        if (layer->ffn.up.weight != OMNI_NONE)
            inner = OM_MAX(inner, model->weights[layer->ffn.up.weight].rows);
        if (layer->router.weight != OMNI_NONE)
            inner = OM_MAX(inner, model->expert_choices *
                                      (model->weights[layer->experts.up.weight].rows + 2 * hidden));
    }
    uint64_t row = 4 * (hidden + (uint64_t)model->heads * model->head_size) + inner;
    return (64 << 20) + limits->chunk * row * sizeof(float);
}

omni_status om_model_json(const omni_model *model, const omni_options *options, omni_buffer **json,
                          omni_error **error)
{
    const om_description *sizes = &model->description;
    om_cache_limits limits;
    OM_TRY(om_cache_limits_for(sizes, options, &limits, error));
    uint64_t parameters = 0;
    for (uint32_t i = 0; i < sizes->weight_count; i++) {
        const omni_weight_desc *weight = &sizes->weights[i];
        parameters += (uint64_t)weight->stack * weight->rows * weight->columns;
    }

    om_bytes out = {0};
    om_bytes_add_text(&out, "{");
    om_json_member(&out, "architecture", model->architecture);
    add_number(&out, "parameters", parameters);
    add_number(&out, "layers", sizes->layer_count);
    add_number(&out, "hidden_size", sizes->hidden_size);
    add_number(&out, "heads", sizes->heads);
    add_number(&out, "kv_heads", sizes->kv_heads);
    add_number(&out, "head_size", sizes->head_size);
    add_number(&out, "vocab_size", sizes->vocab_size);
    add_number(&out, "context", sizes->context);
    if (sizes->window)
        add_number(&out, "window", sizes->window);
    if (sizes->expert_count) {
        add_number(&out, "experts", sizes->expert_count);
        add_number(&out, "experts_per_token", sizes->expert_choices);
    }
    add_precision(&out, sizes);
    add_flag(&out, "tokenizer", model->tokenizer);
    add_flag(&out, "chat_template",
             model->tokenizer && om_tokenizer_template(model->tokenizer, "default"));
    size_t count;
    const int32_t *stops = om_option_list(model->defaults, OM_OPT_STOP_TOKENS, &count);
    om_bytes_add_text(&out, ", \"stop_tokens\": [");
    for (size_t i = 0; i < count; i++)
        om_bytes_printf(&out, "%s%d", i ? ", " : "", stops[i]);
    om_bytes_add_text(&out, "]");
    add_number(&out, "weight_bytes", om_model_weight_bytes(sizes));
    if (model->copy_bytes)
        add_number(&out, "draft_bytes", model->copy_bytes);
    add_number(&out, "kv_bytes_per_token", slot_bytes(sizes, &limits) * sizes->layer_count);
    add_number(&out, "cache_tokens", limits.capacity);
    add_number(&out, "work_bytes", work_bytes(sizes, &limits));
    add_number(&out, "memory_bytes",
               om_model_weight_bytes(sizes) + model->copy_bytes + work_bytes(sizes, &limits) +
                   slot_bytes(sizes, &limits) * cache_slots(sizes, &limits));
    if (model->device) {
        add_text(&out, "backend", model->device->backend_name);
        add_text(&out, "device", model->device->info.name.text);
        add_number(&out, "threads", model->device->info.threads);
    }
    om_bytes_add_text(&out, "}");
    return om_bytes_finish(&out, 1, json, error);
}

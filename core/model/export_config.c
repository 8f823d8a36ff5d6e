/* The config of an exported model. omni's own model types need their authors' code in transformers,
 * so they become the stock architecture with the same arithmetic, where there is one. */
#include "model/export.h"

#include <math.h>
#include <string.h>

static void add_key(om_bytes *text, const char *key)
{
    om_bytes_add_text(text, text->length ? ",\n  " : "{\n  ");
    om_json_quote(text, key, strlen(key));
    om_bytes_add_text(text, ": ");
}

static void add(om_bytes *text, const char *key, const char *json)
{
    add_key(text, key);
    if (json)
        om_bytes_add_text(text, json);
    else
        text->failed = true;
}

static void add_value(om_bytes *text, const char *key, json_object *value)
{
    enum { STYLE = JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE };
    add(text, key, om_json_print(value, STYLE));
}

static void add_integer(om_bytes *text, const char *key, double value)
{
    add_key(text, key);
    om_bytes_printf(text, "%.0f", value);
}

/* transformers refuses an integer in a field for a float. */
static void add_float(om_bytes *text, const char *key, double value)
{
    add_key(text, key);
    om_bytes_printf(text, value == floor(value) ? "%.1f" : "%.15g", value);
}

static void add_stated(om_bytes *text, const json_object *json, const char *key, const char *fallback)
{
    if (om_json_get(json, key))
        add_value(text, key, om_json_get(json, key));
    else if (fallback)
        add(text, key, fallback);
}

static void add_type(om_bytes *text, const char *type, const char *class)
{
    add_key(text, "architectures");
    om_bytes_printf(text, "[\"%sForCausalLM\"]", class);
    add_key(text, "model_type");
    om_json_quote(text, type, strlen(type));
}

/* omni ends its ramp by the last frequency, and transformers does not. With a small theta, a greater
 * beta_slow has the same effect. */
static void add_yarn(om_bytes *text, const double *values)
{
    enum { ORIGINAL = 2048 };
    if (!values[OM_SET_FIXED_YARN] || values[OM_SET_CONTEXT] <= ORIGINAL)
        return;
    double size = values[OM_SET_HEAD_SIZE];
    double turns = ORIGINAL / (2 * M_PI) * pow(values[OM_SET_THETA], (3 - size) / size);
    add_key(text, "rope_scaling");
    om_bytes_printf(
        text,
        "{\"rope_type\": \"yarn\", \"factor\": 16.0, \"attention_factor\": 1.0, "
        "\"original_max_position_embeddings\": %d, \"beta_fast\": 32.0, \"beta_slow\": %.6f}",
        ORIGINAL, fmax(turns, 1));
}

static void add_stock(om_bytes *text, const om_headers *headers)
{
    static const struct {
        const char *key;
        om_setting id;
    } sizes[] = {
        {"vocab_size", OM_SET_VOCAB},          {"hidden_size", OM_SET_HIDDEN},
        {"intermediate_size", OM_SET_FFN},     {"num_hidden_layers", OM_SET_LAYERS},
        {"num_attention_heads", OM_SET_HEADS}, {"num_key_value_heads", OM_SET_KV_HEADS},
        {"head_dim", OM_SET_HEAD_SIZE},        {"max_position_embeddings", OM_SET_CONTEXT},
    };
    static const char *const dtypes[] = {
        [OMNI_F32] = "\"float32\"", [OMNI_F16] = "\"float16\"", [OMNI_BF16] = "\"bfloat16\""};
    const om_description *model = &headers->description;
    const double *values = headers->config.values;
    if (model->expert_count)
        add_type(text, "qwen3_moe", "Qwen3Moe");
    else if (values[OM_SET_QK_NORM])
        add_type(text, "qwen3", "Qwen3");
    else
        add_type(text, "llama", "Llama");
    add(text, "torch_dtype", dtypes[headers->plan.sources->tensor->type->weight_type]);
    for (size_t i = 0; i < OM_COUNT(sizes); i++)
        add_integer(text, sizes[i].key, values[sizes[i].id]);
    add_stated(text, headers->json, "hidden_act", "\"silu\"");
    add_float(text, "rms_norm_eps", values[OM_SET_EPSILON]);
    add_float(text, "rope_theta", values[OM_SET_THETA]);
    add_yarn(text, values);
    if (model->expert_count) {
        add_integer(text, "num_experts", model->expert_count);
        add_integer(text, "num_experts_per_tok", model->expert_choices);
        add_integer(text, "moe_intermediate_size", values[OM_SET_EXPERT_FFN]);
        add(text, "norm_topk_prob", model->normalise_choices ? "true" : "false");
        add_float(text, "router_aux_loss_coef", values[OM_SET_AUX_WEIGHT]);
    }
    add_stated(text, headers->json, "bos_token_id", "1");
    add_stated(text, headers->json, "eos_token_id", "2");
    add_stated(text, headers->json, "pad_token_id", NULL);
}

/* "auto_map" names Python files, which stay behind. */
static void add_members(om_bytes *text, const json_object *json, const char *const *except)
{
    if (!json_object_is_type(json, json_type_object))
        return;
    json_object_iter member;
    json_object_object_foreachC (json, member) {
        bool keep =
            strcmp(member.key, "tie_word_embeddings") != 0 && strcmp(member.key, "auto_map") != 0;
        for (const char *const *key = except; key && *key; key++)
            keep &= strcmp(member.key, *key) != 0;
        if (keep)
            add_value(text, member.key, member.val);
    }
}

/* Gemma 3 without its vision tower. */
static void add_section(om_bytes *text, const json_object *json, const json_object *section)
{
    add_type(text, "gemma3_text", "Gemma3");
    add_members(text, section, (const char *[]){"model_type", "architectures", "eos_token_id", NULL});
    add_stated(text, om_json_get(json, "eos_token_id") ? json : section, "eos_token_id", NULL);
}

void om_export_config(const om_headers *headers, bool tied, om_bytes *text)
{
    const om_architecture *architecture = headers->config.architecture;
    /* No stock architecture has MiniMind2's shared experts, or experts without q and k norms. */
    if (architecture->inferable &&
        (headers->config.values[OM_SET_QK_NORM] || !headers->description.expert_count))
        add_stock(text, headers);
    else if (architecture->section)
        add_section(text, headers->json, om_json_get(headers->json, architecture->section));
    else
        add_members(text, headers->json, NULL);
    add(text, "tie_word_embeddings", tied ? "true" : "false");
    om_bytes_add_text(text, "\n}\n");
}

/* Writes the config.json that a GGUF file's metadata and tensors stand for. A member that is written
 * twice has its later value, so defaults come first. */
#include "formats/gguf_model.h"

#include "quant/floats.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>

enum { MAX_HEAD_SIZE = 1 << 10, MAX_LAYERS = 1 << 12 };

typedef struct {
    const om_gguf *gguf;
    const om_gguf_architecture *architecture;
    const om_checkpoint *checkpoint;
    bool *read; /* by metadata entry */
    double hidden, heads, head_size, layers, context;
    om_bytes json;
    omni_error **error;
} writer;

/* Keys that change nothing when they have this value, or for NAN whatever they hold. Any other key
 * of the architecture that was not read must be 0. */
static const struct {
    const char *key;
    double value;
} neutral_keys[] = {
    {"vocab_size", NAN},
    {"pooling_type", NAN},
    {"tensor_data_layout", NAN},
    {"rope.scaling.finetuned", NAN},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_ext_factor", 1},
    {"attention.causal", 1},
    {"expert_gating_func", 1},
    {"expert_group_count", 1},
    {"expert_group_used_count", 1},
};

static const om_gguf_name yarn_keys[] = {
    {"rope.scaling.yarn_attn_factor", "attention_factor"},
    {"rope.scaling.yarn_beta_fast", "beta_fast"},
    {"rope.scaling.yarn_beta_slow", "beta_slow"},
    {0},
};

static const om_gguf_name sampling_keys[] = {
    {"general.sampling.temp", "temperature"},
    {"general.sampling.top_k", "top_k"},
    {"general.sampling.top_p", "top_p"},
    {"general.sampling.min_p", "min_p"},
    {"general.sampling.penalty_repeat", "repetition_penalty"},
};

static const char *const stop_keys[] = {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id",
                                        "tokenizer.ggml.eom_token_id"};

/* A file may list these by layer, even if all layers agree. */
static bool may_vary(const char *key)
{
    return fnmatch("attention.head_count*", key, 0) == 0 || strcmp(key, "feed_forward_length") == 0;
}

static omni_status lookup(writer *self, const char *key, om_gguf_kind kind,
                          const om_gguf_value **value)
{
    char full[128];
    snprintf(full, sizeof full, "%s.%s", self->architecture->name, key);
    *value = om_gguf_find(self->gguf, full);
    if (!*value)
        return OMNI_OK;
    self->read[*value - self->gguf->values] = true;
    bool listed = (*value)->is_array && (*value)->count && may_vary(key);
    OM_TRY(om_gguf_get(self->gguf, full, kind, listed, value, self->error));
    for (size_t i = 1; listed && i < (*value)->count; i++)
        if (om_gguf_number_at(*value, i) != om_gguf_number_at(*value, 0))
            return om_fail(self->error, OMNI_ERROR_UNSUPPORTED, "%s differs between layers", full);
    return OMNI_OK;
}

/* An absent key leaves `result` as it is. */
static omni_status number(writer *self, const char *key, double *result)
{
    const om_gguf_value *value;
    OM_TRY(lookup(self, key, OM_GGUF_NUMBER, &value));
    if (!value)
        return OMNI_OK;
    *result = om_gguf_number_at(value, 0);
    return isfinite(*result)
               ? OMNI_OK
               : om_fail(self->error, OMNI_ERROR_FORMAT, "%s is not finite", value->key);
}

/* A size that `result` does not give a default for is required. */
static omni_status size(writer *self, const char *key, double max, double *result)
{
    OM_TRY(number(self, key, result));
    if (*result >= 1 && *result <= max)
        return OMNI_OK;
    return om_fail(self->error, *result > max ? OMNI_ERROR_LIMIT : OMNI_ERROR_FORMAT,
                   "%s.%s is missing, or outside 1 to %.0f", self->architecture->name, key, max);
}

static omni_status unsupported(const writer *self, const char *key)
{
    return om_fail(self->error, OMNI_ERROR_UNSUPPORTED, "this value of %s.%.200s is not supported",
                   self->architecture->name, key);
}

static void put(writer *self, const char *name, double value)
{
    om_bytes_printf(&self->json, "\"%s\": %.17g,", name, value);
}

/* Closes a list or an object, whose members each end in a comma. */
static void end(writer *self, const char *bracket)
{
    self->json.length -= !self->json.failed && self->json.data[self->json.length - 1] == ',';
    om_bytes_add_text(&self->json, bracket);
}

/* A key that is 0 counts as absent. */
static omni_status put_keys(writer *self, const om_gguf_name *rows)
{
    for (; rows && rows->from; rows++) {
        double value = 0;
        OM_TRY(number(self, rows->from, &value));
        if (value)
            put(self, rows->to, value);
    }
    return OMNI_OK;
}

static const om_tensor *tensor(const writer *self, const char *pattern)
{
    for (size_t i = 0; i < self->checkpoint->count; i++)
        if (fnmatch(pattern, self->checkpoint->tensors[i].name, 0) == 0)
            return &self->checkpoint->tensors[i];
    return NULL;
}

static omni_status read_sizes(writer *self)
{
    OM_TRY(size(self, "embedding_length", INT32_MAX, &self->hidden));
    OM_TRY(size(self, "attention.head_count", INT32_MAX, &self->heads));
    OM_TRY(size(self, "block_count", MAX_LAYERS, &self->layers));
    OM_TRY(size(self, "context_length", UINT32_MAX, &self->context));
    double value_size = self->head_size = floor(self->hidden / self->heads);
    OM_TRY(size(self, "attention.key_length", MAX_HEAD_SIZE, &self->head_size));
    OM_TRY(number(self, "attention.value_length", &value_size));
    return value_size == self->head_size ? OMNI_OK : unsupported(self, "attention.value_length");
}

/* What the file leaves to its reader, or shows only through its tensors. */
static omni_status put_defaults(writer *self)
{
    const om_gguf_architecture *architecture = self->architecture;
    double experts = 0;
    OM_TRY(number(self, "expert_count", &experts));
    const char *type = experts ? architecture->routed_type : architecture->model_type;
    if (!type)
        return unsupported(self, "expert_count");
    om_bytes_printf(&self->json, "{\"model_type\": \"%s\",%s", type,
                    architecture->fixed ? architecture->fixed : "");
    const om_tensor *embedding = tensor(self, "embed_tokens.weight");
    embedding = embedding ? embedding : tensor(self, "wte.weight");
    if (!embedding)
        return om_fail(self->error, OMNI_ERROR_FORMAT, "no tensor token_embd.weight");
    put(self, "vocab_size", (double)embedding->shape[0]);
    put(self, "tie_word_embeddings", !tensor(self, "lm_head.weight"));
    put(self, "attention_bias", tensor(self, "layers.0.self_attn.q_proj.bias") != NULL);
    put(self, "mlp_bias", tensor(self, "layers.0.mlp.down_proj.bias") != NULL);
    put(self, "num_key_value_heads", self->heads);
    put(self, "head_dim", self->head_size);
    put(self, "rope_theta", 1e4);
    if (architecture->wide_scale_layers)
        put(self, "query_pre_attn_scalar",
            self->layers == architecture->wide_scale_layers ? floor(self->hidden / self->heads)
                                                            : self->head_size);
    if (strcmp(type, "granite") != 0)
        return OMNI_OK;
    put(self, "attention_multiplier", 1 / sqrt(self->head_size));
    double has_rope = 1; /* Granite gives the key this meaning */
    OM_TRY(number(self, "rope.scaling.finetuned", &has_rope));
    return has_rope ? OMNI_OK : unsupported(self, "rope.scaling.finetuned");
}

/* Writes a list by layer, in which each `period`-th has the `rare` value. */
static void put_pattern(writer *self, const char *name, double period, const char *usual,
                        const char *rare)
{
    om_bytes_printf(&self->json, "\"%s\": [", name);
    for (uint32_t layer = 1; layer <= self->layers; layer++)
        om_bytes_printf(&self->json, "%s,", fmod(layer, period) == 0 ? rare : usual);
    end(self, "],");
}

static omni_status put_layers(writer *self)
{
    if (self->architecture->no_rope_period)
        put_pattern(self, "no_rope_layers", self->architecture->no_rope_period, "1", "0");
    double period = self->architecture->window_period, window = self->architecture->window;
    if (!period)
        return OMNI_OK;
    OM_TRY(number(self, "attention.sliding_window", &window));
    OM_TRY(number(self, "attention.sliding_window_pattern", &period));
    put(self, "sliding_window", window);
    put_pattern(self, "layer_types", window ? period : 1, "\"sliding_attention\"",
                "\"full_attention\"");
    return OMNI_OK;
}

/* A tensor that divides each pair's frequency by its own number. */
static omni_status put_factors(writer *self, const char *name, const om_tensor *factors)
{
    float stored[MAX_HEAD_SIZE / 2], values[MAX_HEAD_SIZE / 2];
    if (!factors || factors->rank != 1 || factors->shape[0] > OM_COUNT(values))
        return om_fail(self->error, OMNI_ERROR_FORMAT, "no vector holds RoPE's %s", name);
    size_t count = factors->shape[0];
    OM_TRY(om_file_read(&self->checkpoint->files[factors->file], factors->offset, stored,
                        factors->bytes, self->error));
    if (isinf(om_floats_peak(factors->type->weight_type, stored, count)))
        return om_fail(self->error, OMNI_ERROR_NUMERIC, "tensor %s holds NaN or infinity",
                       factors->name);
    om_floats_widen(factors->type->weight_type, stored, 1, count, count, values);
    om_bytes_printf(&self->json, "\"%s\": [", name);
    for (size_t i = 0; i < count; i++)
        om_bytes_printf(&self->json, "%.17g,", values[i]);
    end(self, "],");
    return OMNI_OK;
}

static omni_status put_scaling(writer *self, double *original)
{
    const om_gguf_value *stated;
    double factor = 0;
    OM_TRY(lookup(self, "rope.scaling.type", OM_GGUF_STRING, &stated));
    OM_TRY(number(self, "rope.scale_linear", &factor));
    OM_TRY(number(self, "rope.scaling.factor", &factor));
    const char *type = stated ? stated->data : "linear";
    bool linear = strcmp(type, "linear") == 0, yarn = strcmp(type, "yarn") == 0;
    bool by_pair = strcmp(type, "longrope") == 0 || tensor(self, "rope_f*");
    bool scaled = (linear || yarn) && factor != 0 && factor != 1;
    if (!linear && !yarn && strcmp(type, "longrope") != 0 && strcmp(type, "none") != 0)
        return om_fail(self->error, OMNI_ERROR_UNSUPPORTED,
                       "the RoPE type \"%.80s\" is not supported", type);
    if (by_pair && scaled)
        return unsupported(self, "rope.scaling.factor");
    om_bytes_printf(&self->json, "\"rope_type\": \"%s\",",
                    by_pair  ? "longrope"
                    : scaled ? type
                             : "default");
    if (scaled)
        put(self, "factor", factor);
    if (!by_pair)
        return yarn ? put_keys(self, yarn_keys) : OMNI_OK;
    double magnitude = 1;
    OM_TRY(number(self, "rope.scaling.attn_factor", &magnitude));
    put(self, "attention_factor", magnitude);
    const om_tensor *always = tensor(self, "rope_freqs.weight");
    *original = always ? self->context : *original;
    OM_TRY(put_factors(self, "short_factor",
                       always ? always : tensor(self, "rope_factors_short.weight")));
    return put_factors(self, "long_factor",
                       always ? always : tensor(self, "rope_factors_long.weight"));
}

static omni_status put_rope(writer *self)
{
    double rotated = self->head_size, original = self->context;
    OM_TRY(number(self, "rope.dimension_count", &rotated));
    OM_TRY(number(self, "rope.scaling.original_context_length", &original));
    if (rotated != self->head_size && self->architecture->interleaved)
        return unsupported(self, "rope.dimension_count");
    /* The product with the head size is rounded down, so this must not fall short. */
    if (rotated != self->head_size)
        put(self, "partial_rotary_factor", nextafter(rotated / self->head_size, INFINITY));
    om_bytes_add_text(&self->json, "\"rope_scaling\": {");
    OM_TRY(put_scaling(self, &original));
    put(self, "original_max_position_embeddings", original);
    end(self, "},");
    put(self, "original_max_position_embeddings", original);
    return OMNI_OK;
}

static omni_status put_stops(writer *self)
{
    om_bytes_add_text(&self->json, "\"eos_token_id\": [");
    for (size_t i = 0; i < OM_COUNT(stop_keys); i++) {
        int64_t id = -1;
        OM_TRY(om_gguf_integer(self->gguf, stop_keys[i], &id, self->error));
        if (id >= 0 && id <= INT32_MAX)
            om_bytes_printf(&self->json, "%d,", (int)id);
    }
    const om_gguf_value *tokens;
    OM_TRY(
        om_gguf_get(self->gguf, "tokenizer.ggml.tokens", OM_GGUF_STRING, true, &tokens, self->error));
    const char *cursor = tokens ? tokens->data : NULL;
    for (size_t id = 0, length; tokens && id < tokens->count; id++) {
        const char *text = om_gguf_next_string(&cursor, &length);
        for (const om_gguf_turn_end *row = om_gguf_turn_ends; length && *text == '<' && row->text;
             row++)
            if (row->stops && strlen(row->text) == length && memcmp(row->text, text, length) == 0)
                om_bytes_printf(&self->json, "%zu,", id);
    }
    end(self, "],");
    return OMNI_OK;
}

static omni_status put_sampling(writer *self)
{
    for (size_t i = 0; i < OM_COUNT(sampling_keys); i++) {
        const om_gguf_value *value;
        OM_TRY(om_gguf_get(self->gguf, sampling_keys[i].from, OM_GGUF_NUMBER, false, &value,
                           self->error));
        if (value && isfinite(om_gguf_number_at(value, 0)))
            put(self, sampling_keys[i].to, om_gguf_number_at(value, 0));
    }
    return OMNI_OK;
}

static omni_status check_unread(const writer *self)
{
    size_t length = strlen(self->architecture->name);
    for (size_t i = 0; i < self->gguf->value_count; i++) {
        const om_gguf_value *value = &self->gguf->values[i];
        if (self->read[i] || strncmp(value->key, self->architecture->name, length) != 0 ||
            value->key[length] != '.')
            continue;
        const char *key = value->key + length + 1;
        double neutral = 0;
        for (size_t row = 0; row < OM_COUNT(neutral_keys); row++)
            if (strcmp(neutral_keys[row].key, key) == 0)
                neutral = neutral_keys[row].value;
        if (!isnan(neutral) && (value->is_array || !om_gguf_is(value, OM_GGUF_NUMBER) ||
                                om_gguf_number_at(value, 0) != neutral))
            return unsupported(self, key);
    }
    return OMNI_OK;
}

static omni_status write_config(writer *self, json_object **config)
{
    OM_TRY(read_sizes(self));
    OM_TRY(put_defaults(self));
    for (size_t i = 0; i < OM_COUNT(self->architecture->keys); i++)
        OM_TRY(put_keys(self, self->architecture->keys[i]));
    OM_TRY(put_layers(self));
    OM_TRY(put_rope(self));
    OM_TRY(put_stops(self));
    OM_TRY(put_sampling(self));
    OM_TRY(check_unread(self));
    end(self, "}");
    return self->json.failed ? om_no_memory(self->error)
                             : om_json_parse(self->json.data, self->json.length, config, self->error);
}

omni_status om_gguf_config(const om_gguf *gguf, const om_gguf_architecture *architecture,
                           om_checkpoint *checkpoint, uint32_t *head_size, omni_error **error)
{
    writer self = {gguf, architecture, checkpoint, om_alloc(gguf->value_count, sizeof(bool)),
                   .error = error};
    omni_status status = self.read ? write_config(&self, &checkpoint->config) : om_no_memory(error);
    *head_size = status ? 0 : (uint32_t)self.head_size;
    om_free(self.read);
    om_bytes_free(&self.json);
    return status;
}

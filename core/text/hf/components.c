/* tokenizer.json: turns its normaliser, pre-tokenizer, post-processor and decoder into steps. */
#include "text/hf/hf.h"
#include "text/presets.h"

/* `type` is the object's, and not "Sequence". */
typedef omni_status (*read_fn)(omni_tokenizer *t, const char *type, const json_object *json,
                               omni_error **error);

#define IS(name) (strcmp(type, name) == 0)
#define WORD "\\w\\p{Join_Control}"

enum { MAX_WRAPPING = 1024, MAX_GROWTH = 32 };

static omni_status unsupported(omni_error **error)
{
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "not supported");
}

static omni_status get_text(const json_object *json, const char *key, const char **text,
                            size_t *length, omni_error **error)
{
    *text = om_json_text(json, key);
    *length = json_object_get_string_len(om_json_get(json, key));
    return *text ? OMNI_OK : om_fail(error, OMNI_ERROR_FORMAT, "%s must be a string", key);
}

/* The place of a member among `names`, which end in NULL. An absent one leaves `*choice` alone. */
static omni_status get_choice(const json_object *json, const char *key, const char *const *names,
                              int *choice, omni_error **error)
{
    const char *name;
    if (!om_json_get(json, key))
        return OMNI_OK;
    OM_TRY(get_text(json, key, &name, &(size_t){0}, error));
    for (int i = 0; names[i]; i++)
        if (strcmp(name, names[i]) == 0) {
            *choice = i;
            return OMNI_OK;
        }
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "%s %.80s is not supported", key, name);
}

static omni_status get_pattern(const json_object *json, om_step_spec *spec, omni_error **error)
{
    json_object *pattern = om_json_get(json, "pattern");
    spec->regex = om_json_get(pattern, "Regex");
    return get_text(pattern, spec->regex ? "Regex" : "String", &spec->pattern, &spec->pattern_length,
                    error);
}

static omni_status get_replace(const json_object *json, om_step_spec *spec, omni_error **error)
{
    spec->kind = OM_STEP_REPLACE;
    OM_TRY(get_pattern(json, spec, error));
    return get_text(json, "content", &spec->text, &spec->text_length, error);
}

static omni_status get_metaspace(const json_object *json, om_step_spec *spec, omni_error **error)
{
    static const char *const schemes[] = {"always", "first", "never", NULL};
    int prefix = OM_PREFIX_ALWAYS;
    OM_TRY(get_choice(json, "prepend_scheme", schemes, &prefix, error));
    spec->kind = OM_STEP_SPACES;
    spec->prefix = om_hf_flag(json, "add_prefix_space", true) ? prefix : OM_PREFIX_NEVER;
    return get_text(json, "replacement", &spec->text, &spec->text_length, error);
}

static omni_status read_normalizer(omni_tokenizer *t, const char *type, const json_object *json,
                                   omni_error **error)
{
    static const char *const plain[] = {[OM_STEP_NFC] = "NFC",
                                        [OM_STEP_NFD] = "NFD",
                                        [OM_STEP_NFKC] = "NFKC",
                                        [OM_STEP_NFKD] = "NFKD",
                                        [OM_STEP_LOWERCASE] = "Lowercase"};
    for (size_t kind = 0; kind < OM_COUNT(plain); kind++)
        if (plain[kind] && IS(plain[kind]))
            return OM_ADD_STEP(&t->normalizer, kind);
    if (IS("Strip"))
        return OM_ADD_STEP(&t->normalizer, OM_STEP_TRIM, .left = om_hf_flag(json, "strip_left", true),
                           .right = om_hf_flag(json, "strip_right", true));
    om_step_spec spec = {.kind = OM_STEP_PREPEND};
    if (IS("Prepend"))
        OM_TRY(get_text(json, "prepend", &spec.text, &spec.text_length, error));
    else if (IS("Replace"))
        OM_TRY(get_replace(json, &spec, error));
    else
        return unsupported(error);
    return om_steps_add(&t->normalizer, spec, error);
}

static omni_status split_at(om_steps *steps, const char *regex, om_behaviour behaviour,
                            omni_error **error)
{
    return OM_ADD_STEP(steps, OM_STEP_SPLIT, .pattern = regex, .regex = true, .behaviour = behaviour);
}

static omni_status read_splitter(omni_tokenizer *t, const char *type, const json_object *json,
                                 omni_error **error)
{
    static const char *const behaviours[] = {"Isolated",       "Removed",    "MergedWithPrevious",
                                             "MergedWithNext", "Contiguous", NULL};
    om_steps *steps = &t->splitter;
    int behaviour = OM_SPLIT_ISOLATED;
    OM_TRY(get_choice(json, "behavior", behaviours, &behaviour, error));
    om_step_spec spec = {
        .kind = OM_STEP_SPLIT, .behaviour = behaviour, .invert = om_hf_flag(json, "invert", false)};
    if (IS("Split")) {
        OM_TRY(get_pattern(json, &spec, error));
        return om_steps_add(steps, spec, error);
    }
    if (IS("ByteLevel")) {
        if (om_hf_flag(json, "add_prefix_space", true))
            OM_TRY(OM_ADD_STEP(steps, OM_STEP_SPACES, .text = " "));
        if (om_hf_flag(json, "use_regex", true))
            OM_TRY(split_at(steps, OM_GPT2_WORDS, OM_SPLIT_ISOLATED, error));
        return OM_ADD_STEP(steps, OM_STEP_ALPHABET);
    }
    if (IS("Metaspace")) {
        OM_TRY(get_metaspace(json, &spec, error));
        OM_TRY(om_steps_add(steps, spec, error));
        if (!om_hf_flag(json, "split", true))
            return OMNI_OK;
        return OM_ADD_STEP(steps, OM_STEP_SPLIT, .pattern = spec.text,
                           .pattern_length = spec.text_length, .behaviour = OM_SPLIT_WITH_NEXT);
    }
    if (IS("Digits"))
        return split_at(steps, om_hf_flag(json, "individual_digits", false) ? "\\p{N}" : "\\p{N}+",
                        OM_SPLIT_ISOLATED, error);
    if (IS("Punctuation"))
        return split_at(steps, "[\\p{P}$+<=>^`|~]", behaviour, error);
    if (IS("WhitespaceSplit"))
        return split_at(steps, "\\s+", OM_SPLIT_REMOVED, error);
    if (IS("Whitespace"))
        return OM_ADD_STEP(steps, OM_STEP_SPLIT, .pattern = "[" WORD "]+|[^" WORD "\\s]+",
                           .regex = true, .behaviour = OM_SPLIT_REMOVED, .invert = true);
    return unsupported(error);
}

/* Puts ids outside those of the post-processors before. */
static omni_status wrap(omni_tokenizer *t, const json_object *id, bool before, omni_error **error)
{
    int32_t value = json_object_get_int(id);
    if (!json_object_is_type(id, json_type_int) || value < 0 || value >= OM_MAX_TOKENS)
        return om_fail(error, OMNI_ERROR_FORMAT, "a special token has no valid id");
    if ((t->before.length + t->after.length) / sizeof value == MAX_WRAPPING)
        return om_fail(error, OMNI_ERROR_LIMIT, "past the limit of %d ids around a text",
                       MAX_WRAPPING);
    om_bytes *ids = before ? &t->before : &t->after;
    om_bytes_add(ids, &value, sizeof value);
    if (before && !ids->failed) {
        memmove(ids->data + sizeof value, ids->data, ids->length - sizeof value);
        memcpy(ids->data, &value, sizeof value);
    }
    return OMNI_OK;
}

static json_object *element(const json_object *array, size_t index)
{
    return index < om_json_length(array) ? json_object_array_get_idx(array, index) : NULL;
}

static omni_status wrap_in_item(omni_tokenizer *t, const json_object *json, const json_object *item,
                                bool before, omni_error **error)
{
    const char *name = om_json_text(om_json_get(item, "SpecialToken"), "id");
    if (!name)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "single must hold the text once");
    json_object *ids = om_json_get(om_json_get(om_json_get(json, "special_tokens"), name), "ids");
    if (!ids)
        return om_fail(error, OMNI_ERROR_FORMAT, "special_tokens lacks %s", name);
    for (size_t i = 0, count = om_json_length(ids); i < count; i++)
        OM_TRY(wrap(t, element(ids, before ? count - 1 - i : i), before, error));
    return OMNI_OK;
}

static omni_status read_processor(omni_tokenizer *t, const char *type, const json_object *json,
                                  omni_error **error)
{
    if (IS("ByteLevel")) /* it only moves offsets */
        return OMNI_OK;
    if (IS("RobertaProcessing") || IS("BertProcessing")) {
        OM_TRY(wrap(t, element(om_json_get(json, "cls"), 1), true, error));
        return wrap(t, element(om_json_get(json, "sep"), 1), false, error);
    }
    if (!IS("TemplateProcessing"))
        return unsupported(error);
    json_object *items = om_json_get(json, "single");
    size_t count = om_json_length(items), text = 0;
    while (text < count && !om_json_get(element(items, text), "Sequence"))
        text++;
    if (text == count)
        return om_fail(error, OMNI_ERROR_FORMAT, "single has no place for the text");
    for (size_t i = 0; i < count; i++)
        if (i != text)
            OM_TRY(
                wrap_in_item(t, json, element(items, i < text ? text - 1 - i : i), i < text, error));
    return OMNI_OK;
}

static omni_status read_decoder(omni_tokenizer *t, const char *type, const json_object *json,
                                omni_error **error)
{
    om_step_spec spec = {.left = json_object_get_uint64(om_json_get(json, "start")),
                         .right = json_object_get_uint64(om_json_get(json, "stop"))};
    if (IS("ByteLevel")) {
        spec.kind = OM_STEP_ALPHABET;
    } else if (IS("ByteFallback")) {
        spec.kind = OM_STEP_BYTE_TOKENS;
    } else if (IS("Fuse")) {
        spec.kind = OM_STEP_FUSE;
    } else if (IS("Metaspace")) {
        OM_TRY(get_metaspace(json, &spec, error));
    } else if (IS("Replace")) {
        OM_TRY(get_replace(json, &spec, error));
        if (spec.regex || !spec.pattern_length)
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "only a literal pattern is supported");
    } else if (IS("Strip")) {
        spec.kind = OM_STEP_STRIP;
        OM_TRY(get_text(json, "content", &spec.text, &spec.text_length, error));
    } else {
        return unsupported(error);
    }
    OM_TRY(om_steps_add(&t->decoder, spec, error));
    /* Fused text arrives in parts, so a step there must not need to see the whole. */
    bool streams = spec.kind == OM_STEP_FUSE || (spec.kind == OM_STEP_STRIP && !spec.right) ||
                   (spec.kind == OM_STEP_SPACES && spec.prefix == OM_PREFIX_NEVER) ||
                   (spec.pattern && spec.pattern_length == om_utf8_size(*spec.pattern));
    if (t->decoder.at[t->decoder.count - 1].fused && !streams)
        return om_fail(error, OMNI_ERROR_UNSUPPORTED, "not supported after tokens are fused");
    return OMNI_OK;
}

typedef struct component {
    const char *key, *list; /* `list` holds the members of a Sequence */
    read_fn read;
} component;

static omni_status read_component(omni_tokenizer *t, const component *c, const json_object *json,
                                  omni_error **error)
{
    const char *type = om_json_text(json, "type");
    if (!type)
        return om_fail(error, OMNI_ERROR_FORMAT, "%s has no type", c->key);
    if (!IS("Sequence")) {
        omni_status status = c->read(t, type, json, error);
        if (status)
            om_error_prefix(error, "%s %s", c->key, type);
        return status;
    }
    json_object *list = om_json_get(json, c->list);
    if (!json_object_is_type(list, json_type_array))
        return om_fail(error, OMNI_ERROR_FORMAT, "%s Sequence has no %s", c->key, c->list);
    for (size_t i = 0; i < om_json_length(list); i++)
        OM_TRY(read_component(t, c, element(list, i), error));
    return OMNI_OK;
}

/* Splitting and decoding pass pieces on as they come, so their growth is bounded in advance. */
static omni_status check_growth(const om_steps *steps, const char *key, omni_error **error)
{
    double growth = 1;
    for (const om_step *step = steps->at; step < steps->at + steps->count; step++) {
        if (step->kind == OM_STEP_SPACES || step->kind == OM_STEP_ALPHABET)
            growth *= 2;
        else if (step->kind == OM_STEP_REPLACE)
            growth *= OM_MAX((double)step->text.length / (double)step->pattern.literal.length, 1);
    }
    return growth > MAX_GROWTH
               ? om_fail(error, OMNI_ERROR_LIMIT, "its %s can grow a text past the limit of %d times",
                         key, MAX_GROWTH)
               : OMNI_OK;
}

omni_status om_hf_read_components(omni_tokenizer *tokenizer, const json_object *root,
                                  omni_error **error)
{
    static const component components[] = {{"normalizer", "normalizers", read_normalizer},
                                           {"pre_tokenizer", "pretokenizers", read_splitter},
                                           {"post_processor", "processors", read_processor},
                                           {"decoder", "decoders", read_decoder}};
    for (size_t i = 0; i < OM_COUNT(components); i++) {
        json_object *json = om_json_get(root, components[i].key);
        if (json)
            OM_TRY(read_component(tokenizer, &components[i], json, error));
    }
    OM_TRY(check_growth(&tokenizer->splitter, "pre_tokenizer", error));
    OM_TRY(check_growth(&tokenizer->decoder, "decoder", error));
    return om_json_get(root, "decoder") ? OMNI_OK : OM_ADD_STEP(&tokenizer->decoder, OM_STEP_JOIN);
}

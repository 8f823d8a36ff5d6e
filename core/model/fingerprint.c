/* Parts are hashed apart and summed, so the order in which weights are listed makes no difference. */
#include "model/fingerprint.h"

#include <string.h>
#include <xxhash.h>

enum { SAMPLE_BYTES = 4096 };

/* Numbers go in as f32, which hides differences between maths libraries. */
static uint64_t mix(uint64_t hash, double number)
{
    float rounded = (float)number;
    return XXH3_64bits_withSeed(&rounded, sizeof rounded, hash);
}

static uint64_t hash_name(const char *name, uint64_t seed)
{
    return XXH3_64bits_withSeed(name, strlen(name), seed);
}

static uint64_t hash_arithmetic(const om_description *model)
{
    const double numbers[] = {
        model->vocab_size,      model->hidden_size,    model->heads,
        model->kv_heads,        model->head_size,      model->window,
        model->centred_norms,   model->epsilon,        model->activation,
        model->attention_scale, model->attention_cap,  model->logit_cap,
        model->embedding_scale, model->residual_scale, model->logit_scale,
        model->expert_count,    model->expert_choices, model->normalise_choices,
    };
    uint64_t hash = 0;
    for (size_t i = 0; i < OM_COUNT(numbers); i++)
        hash = mix(hash, numbers[i]);
    for (uint32_t i = 0; i < model->layer_count; i++)
        hash = mix(mix(hash, model->layers[i].rope), model->layers[i].windowed);
    for (const om_rope *rope = model->ropes; rope < model->ropes + model->rope_count; rope++) {
        hash = mix(mix(mix(hash, rope->magnitude), rope->fixed_length), rope->growth);
        for (uint32_t i = 0; i < model->rope_size / 2; i++)
            hash = mix(mix(hash, rope->frequencies[i]),
                       rope->long_frequencies ? rope->long_frequencies[i] : 0);
    }
    return hash;
}

omni_status om_model_fingerprint(const om_plan *plan, const om_description *model,
                                 uint64_t *fingerprint, omni_error **error)
{
    uint64_t sum = hash_arithmetic(model);
    for (const om_source *source = plan->sources; source < plan->sources + plan->count; source++) {
        const omni_weight_desc *weight = &model->weights[source->weight];
        const om_tensor *tensor = source->tensor;
        uint64_t run = source->column_stride == 1 ? weight->columns : weight->rows;
        size_t bytes = OM_MIN(om_element_bytes(tensor->type, run), SAMPLE_BYTES);
        char sample[SAMPLE_BYTES];
        OM_TRY(om_file_read(&plan->checkpoint.files[tensor->file], source->offset, sample, bytes,
                            error));
        sum += XXH3_64bits_withSeed(
            sample, bytes,
            hash_name(tensor->name, weight->format.type == OMNI_CODES ? weight->format.bits : 0));
    }
    *fingerprint = sum;
    return OMNI_OK;
}

uint64_t om_lora_fingerprint(const om_lora *lora, const om_description *model)
{
    uint64_t sum = 0;
    for (uint32_t i = 0; i < model->weight_count; i++) {
        if (lora->by_weight[i] == OMNI_NONE)
            continue;
        const om_lora_module *module = &lora->modules[lora->by_weight[i]];
        const om_origin *origin = &model->origins[i];
        size_t bytes = module->rank * sizeof(float);
        uint64_t hash = hash_name(origin->module, origin->first_row);
        hash = XXH3_64bits_withSeed(module->a, bytes * model->weights[i].columns, hash);
        sum += XXH3_64bits_withSeed(module->b + (size_t)origin->first_row * module->rank,
                                    bytes * model->weights[i].rows, hash);
    }
    return sum;
}

#include "running.h"

#include <stdlib.h>
#include <string.h>

const adapted adapted_cases[] = {
    {"omni-dense", "omni-dense/lora.pth", "omni-dense"},
    {"tiny-llama", "peft-llama", "peft-llama"},
    {"tiny-qwen2", "peft-qwen2/adapter_model.safetensors", "peft-qwen2"},
    {"tiny-gpt2", "peft-gpt2", "peft-gpt2"},
    {"tiny-phi3", "peft-phi3/adapter_config.json", "peft-phi3"},
};

omni_session *session_with(omni_cache *cache, omni_adapter *adapter)
{
    omni_options *options = test_options("");
    omni_session *session;
    omni_options_set_adapter(options, adapter);
    OK(omni_session_create(cache, options, &session, &test_error));
    omni_options_set_adapter(options, NULL);
    return session;
}

test_tensor logits_of(const char *path, const char *adapter, const char *options, test_tensor ids)
{
    omni_model *model;
    omni_adapter *loaded = NULL;
    omni_cache *cache;
    omni_tensors *results;
    OK(folder_load(path, test_options(options), &model));
    if (adapter)
        OK(omni_adapter_load(model, adapter, NULL, &loaded, &test_error));
    OK(omni_cache_create(model, NULL, &cache, &test_error));
    omni_session *session = session_with(cache, loaded);
    size_t columns = omni_model_vocab_size(model), bytes = ids.count * columns * sizeof(float);
    omni_adapter_release(loaded);
    omni_model_release(model);
    omni_cache_release(cache);
    OK(omni_session_evaluate(session, ids.ints, ids.count, NULL, &results, &test_error));
    float *logits = test_keep(malloc(bytes));
    memcpy(logits, omni_tensors_get(results, "logits", NULL, NULL), bytes);
    omni_tensors_release(results);
    omni_session_release(session);
    return (test_tensor){logits, NULL, ids.count * columns, ids.count, columns};
}

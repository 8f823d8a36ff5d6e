/* Logits of models with and without adapters. */
#ifndef TESTS_TORCH_RUNNING_H
#define TESTS_TORCH_RUNNING_H

#include "../model/folders.h"
#include "support/expected.h"

/* A model and an adapter among the fixtures, and the folder of their "input_ids" and "logits_lora".
 */
typedef struct adapted {
    const char *model, *adapter, *expected;
} adapted;

enum { ADAPTED_COUNT = 5 };
extern const adapted adapted_cases[ADAPTED_COUNT];

/* `adapter` may be NULL. */
omni_session *session_with(omni_cache *cache, omni_adapter *adapter);
/* Loads and runs a model. `adapter` is a path or NULL. The logits live until the test ends. */
test_tensor logits_of(const char *path, const char *adapter, const char *options, test_tensor ids);

#endif

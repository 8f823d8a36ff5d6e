/* A LoRA's files, matched with a model and read into memory. */
#ifndef OM_MODEL_LORA_H
#define OM_MODEL_LORA_H

#include "model/description.h"

/* The module's matrix W [rows, columns] becomes W + B A. */
typedef struct om_lora_module {
    uint32_t rows, columns, rank;
    float *a, *b; /* [rank, columns], and [rows, rank] with the scale in it */
} om_lora_module;

/* Empty when zeroed. */
typedef struct om_lora {
    om_lora_module *modules;
    size_t count;
    /* By the model's weight: a module, or OMNI_NONE. Weights that were saved fused share one. For a
     * tied embedding it changes the head alone. */
    int32_t *by_weight;
} om_lora;

/* Of the options it reads "threads" and progress. Free the LoRA even after a failure. */
omni_status om_lora_read(const char *path, const om_description *model, const omni_options *options,
                         om_lora *lora, omni_error **error);
void om_lora_free(om_lora *lora);

#endif

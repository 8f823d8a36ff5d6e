/* A GGUF file as a checkpoint, with the tensor names and config of the model that it was made from.
 */
#ifndef OM_FORMATS_GGUF_MODEL_H
#define OM_FORMATS_GGUF_MODEL_H

#include "formats/checkpoint.h"
#include "formats/gguf.h"

/* A name in the file, and its counterpart in a Hugging Face folder. Lists end in a zeroed one. */
typedef struct om_gguf_name {
    const char *from, *to;
} om_gguf_name;

typedef struct om_gguf_architecture {
    const char *name;
    const char *model_type, *routed_type; /* without experts and with them; NULL if it cannot be */
    /* Numbers under "NAME.", and tensors without their ".weight" or ".bias", in which # stands for a
     * number. The first list that has a name decides. */
    const om_gguf_name *keys[2], *tensors[2];
    const char *fixed;       /* members of the config that the file takes for granted */
    bool interleaved;        /* the converter has reordered each head's rows of Q and K */
    bool transposed;         /* and has turned the layers' matrices from [in, out] to [out, in] */
    uint32_t window_period;  /* if not 0, all layers are windowed but each this-many-th */
    uint32_t window;         /* theirs, if the file states none */
    uint32_t no_rope_period; /* if not 0, each this-many-th layer has no RoPE */
    /* With this many layers, attention is scaled by hidden size / heads and not by the head size. */
    uint32_t wide_scale_layers;
} om_gguf_architecture;

extern const om_gguf_architecture om_gguf_architectures[];

/* Adds the tensors of the checkpoint's newest file and of its other parts, and sets the config. */
omni_status om_gguf_model_read(om_checkpoint *checkpoint, omni_error **error);

/* Sets the config of a checkpoint that has all its tensors. Errors name the key, and not the file. */
omni_status om_gguf_config(const om_gguf *gguf, const om_gguf_architecture *architecture,
                           om_checkpoint *checkpoint, uint32_t *head_size, omni_error **error);

#endif

/* The block types of GGUF files, which unpack without loss into the plugin ABI's codes. */
#ifndef OM_QUANT_BLOCKS_H
#define OM_QUANT_BLOCKS_H

#include "base/base.h"

/* The arrays of an omni_weight_chunk. Those that a format lacks are not written. */
typedef struct om_codes {
    uint8_t *codes;
    uint16_t *scales, *mins;
    int8_t *sub_scales, *sub_mins;
} om_codes;

typedef struct om_blocks {
    uint32_t elements; /* in a block */
    omni_format format;
    void (*unpack)(const uint8_t *blocks, size_t count, om_codes out);
} om_blocks;

/* How a file stores elements. */
typedef struct om_element_type {
    const char *name;
    uint32_t bytes;          /* of an element, or of a block of codes */
    int32_t weight_type;     /* OMNI_F32 and so on, or OMNI_NONE if it cannot be a weight */
    const om_blocks *blocks; /* for OMNI_CODES */
} om_element_type;

/* The type with this number in GGUF files. One that is not supported has only a name, or is NULL. */
const om_element_type *om_gguf_type(uint32_t number);
/* Whether `count` unpacked blocks stand for finite values only. */
bool om_blocks_finite(const om_blocks *blocks, om_codes codes, size_t count);

#endif

/* The block types of GGUF files, which unpack without loss into the plugin ABI's codes. */
#ifndef OM_QUANT_BLOCKS_H
#define OM_QUANT_BLOCKS_H

#include "base/base.h"

typedef struct om_blocks {
    uint32_t elements; /* in a block */
    omni_format format;
} om_blocks;

#endif

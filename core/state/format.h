/* The layout of a saved session, which docs/saved-sessions.md describes. */
#ifndef OM_STATE_FORMAT_H
#define OM_STATE_FORMAT_H

#include "cache/internal.h"

#define OM_STATE_MAGIC "OMNISESS"
enum { OM_STATE_VERSION = 1 };
enum { OM_STATE_VISIBLE = 1, OM_STATE_GENERATED = 2 };

typedef struct om_state_header {
    char magic[8];
    uint32_t version, kv_type;
    uint64_t model, adapter; /* fingerprints; 0 for no adapter */
    uint32_t count, computed, embedding_count, logit_count;
    uint32_t first_pages[2];
    uint64_t note_bytes, sampler_bytes;
} om_state_header;

typedef struct om_state_token {
    int32_t id, position;
    uint32_t length, flags;
} om_state_token;

_Static_assert(sizeof(om_state_header) == 72 && OMNI_MAX_GROUPS == 2 && OMNI_PAGE_TOKENS == 32,
               "this needs a new version of the format");

/* ---- packing.c ---- */

/* One layer of a page, on its way between a pool and a stream. */
typedef struct om_block {
    uint32_t type, kv_heads, head_size, slots;
    float *floats; /* K, then V */
    float *scales; /* NULL unless the type is OMNI_CODES */
    void *packed;
} om_block;

/* It needs om_block_free even after a failure. */
bool om_block_init(om_block *block, uint32_t type, const omni_pool_desc *pool);
void om_block_free(om_block *block);
float *om_block_values(const om_block *block);
/* The packed size of one slot. */
size_t om_slot_bytes(uint32_t type, const omni_pool_desc *pool);
/* Each is false if there is NaN or infinity. */
bool om_block_pack(const om_block *block);
bool om_block_unpack(const om_block *block);

static inline uint32_t om_page_slots(size_t computed, size_t page)
{
    return OM_MIN(computed - page * OMNI_PAGE_TOKENS, OMNI_PAGE_TOKENS);
}

#endif

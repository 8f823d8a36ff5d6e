/* K and V in the type that the saving backend keeps them in, so that no bit is lost or wasted. */
#include "quant/floats.h"
#include "state/format.h"

#include <math.h>

size_t om_slot_bytes(uint32_t type, const omni_pool_desc *pool)
{
    size_t scale = type == OMNI_CODES ? sizeof(float) : 0;
    return (size_t)2 * pool->kv_heads * (pool->head_size * om_float_size(type) + scale);
}

bool om_block_init(om_block *block, uint32_t type, const omni_pool_desc *pool)
{
    size_t heads = (size_t)2 * OMNI_PAGE_TOKENS * pool->kv_heads;
    *block = (om_block){
        .type = type,
        .kv_heads = pool->kv_heads,
        .head_size = pool->head_size,
        .floats = om_alloc(heads, pool->head_size * sizeof(float)),
        .packed = om_alloc(OMNI_PAGE_TOKENS, om_slot_bytes(type, pool)),
    };
    block->scales = type == OMNI_CODES ? block->packed : NULL;
    return block->floats && block->packed;
}

void om_block_free(om_block *block)
{
    om_free(block->floats);
    om_free(block->packed);
}

static size_t head_count(const om_block *block)
{
    return (size_t)2 * block->slots * block->kv_heads;
}

float *om_block_values(const om_block *block)
{
    return block->floats + head_count(block) / 2 * block->head_size;
}

static bool is_finite(uint32_t type, const void *data, size_t count)
{
    return !isinf(om_floats_peak(type, data, count));
}

/* For values that f16 holds exactly. */
static void pack_halves(const float *in, size_t count, uint16_t *out)
{
    for (size_t i = 0; i < count; i++) {
        float size = fabsf(in[i]);
        uint32_t magnitude =
            size < 0x1p-14F ? (uint32_t)(size * 0x1p24F) : (om_float_bits(size) - (112U << 23)) >> 13;
        out[i] = (uint16_t)(magnitude | (om_float_bits(in[i]) >> 16 & 0x8000));
    }
}

/* A product of scale and code is rounded to 24 bits, so the quotient is very near the code. */
OM_VECTORISED static void pack_codes(const om_block *block)
{
    size_t size = block->head_size, heads = head_count(block);
    int16_t *codes = (int16_t *)(block->scales + heads);
    for (size_t head = 0; head < heads; head++) {
        float scale = block->scales[head] != 0 ? block->scales[head] : 1;
        for (size_t i = head * size; i < (head + 1) * size; i++)
            codes[i] = (int16_t)(block->floats[i] / scale + copysignf(0.5F, block->floats[i]));
    }
}

OM_VECTORISED static void unpack_codes(const om_block *block)
{
    size_t size = block->head_size, heads = head_count(block);
    const int16_t *codes = (const int16_t *)(block->scales + heads);
    for (size_t head = 0; head < heads; head++) {
        float scale = block->scales[head];
        for (size_t i = head * size; i < (head + 1) * size; i++)
            block->floats[i] = scale * (float)codes[i];
    }
}

bool om_block_pack(const om_block *block)
{
    size_t count = head_count(block) * block->head_size;
    if (!is_finite(OMNI_F32, block->floats, count))
        return false;
    if (block->type == OMNI_CODES)
        pack_codes(block);
    else if (block->type == OMNI_F16)
        pack_halves(block->floats, count, block->packed);
    else
        memcpy(block->packed, block->floats, count * sizeof(float));
    return true;
}

bool om_block_unpack(const om_block *block)
{
    size_t count = head_count(block) * block->head_size;
    if (block->type == OMNI_CODES) {
        unpack_codes(block);
        return is_finite(OMNI_F32, block->floats, count);
    }
    if (!is_finite(block->type, block->packed, count))
        return false;
    om_floats_widen(block->type, block->packed, 1, count, count, block->floats);
    return true;
}

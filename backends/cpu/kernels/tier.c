#include "cpu/kernels/tier.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const cpu_tier TIERED(tier) = {
    .name = QUOTE(TIER),
    .panel = PANEL,
    .signed_bytes = SIGNED_BYTES,
#ifdef TIER_BF16_DOT
    .bf16_dot = true,
#endif
    .supports = TIERED(supports),
    .emit = TIERED(emit),
    .norm = TIERED(norm),
    .product = TIERED(product),
    .encode_head = TIERED(encode_head),
    .attend = TIERED(attend),
    .score = TIERED(score),
    .merge = TIERED(merge),
};

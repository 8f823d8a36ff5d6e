#include "cpu/kernels/tier.h"

#define QUOTE_(name) #name
#define QUOTE(name) QUOTE_(name)

const cpu_tier TIERED(tier) = {
    .name = QUOTE(TIER),
    .panel = PANEL,
    .choose = TIERED(choose),
    .pack = TIERED(pack),
    .add_row = TIERED(add_row),
    .emit = TIERED(emit),
    .norm = TIERED(norm),
    .product = TIERED(product),
    .encode_head = TIERED(encode_head),
    .attend = TIERED(attend),
    .score = TIERED(score),
    .merge = TIERED(merge),
};

/* What the planner and the kernels agree on. This file is C, GLSL and OpenCL C at once.
 *
 * Every kernel sees three buffers: `data` (weights or KV pages), `vectors` (norm weights and biases)
 * and `scratch` (the pass's inputs, its values and all that lies between them). Places in them are
 * counted in 32-bit words. Rows of a value lie GPU_STRIDE apart, and what pads them is undefined. */
#ifndef GPU_LAYOUT_H
#define GPU_LAYOUT_H

#define GPU_NONE 0xffffffffU
#define GPU_DIVIDE_UP(count, unit) (((count) + (unit)-1U) / (unit))
#define GPU_STRIDE(width) (GPU_DIVIDE_UP(width, 4U) * 4U)

/* What a kernel is compiled for. Those from TYPE on are an omni_format's. */
#define GPU_CONSTANTS(X) \
    X(0, THREADS)        \
    X(1, ROWS)           \
    X(2, FORM)           \
    X(3, ADDS)           \
    X(4, HEAD_LANES)     \
    X(5, QUADS)          \
    X(6, SPLITS)         \
    X(7, UNIT_ROWS)      \
    X(8, UNIT_OUTPUTS)   \
    X(9, UNIT_DEPTH)     \
    X(10, TYPE)          \
    X(11, BITS)          \
    X(12, ZERO)          \
    X(13, GROUP)         \
    X(14, BLOCK)         \
    X(15, SCALE_TYPE)    \
    X(16, SUB_WORDS)     \
    X(17, SUB_BITS)      \
    X(18, HAS_MIN)       \
    X(19, HAS_TABLE)     \
    X(20, TABLE0)        \
    X(21, TABLE1)        \
    X(22, TABLE2)        \
    X(23, TABLE3)

/* These have plugin.h's values. */
#define GPU_F32 0U
#define GPU_F16 1U
#define GPU_CODES 3U
#define GPU_SILU 1U
#define GPU_GELU_TANH 2U
#define GPU_GELU 3U
#define GPU_RELU 4U
#define GPU_PAGE 32U
#define GPU_MAX_EXPERTS 1024U

/* ---- Weights ----
 *
 * A matrix is cut into panels of 32 rows and steps of 32 columns. A thread works on a quad of 4 rows,
 * one to each component of a vector, so all loads of codes are 16 bytes wide whatever the format, and
 * the 8 threads of a panel read 128 bytes in a row. A panel holds, in this order:
 *
 *   elements    [step][BITS words][row]
 *   scales      [block][quad][4 scales, then 4 mins if any], 16 bits each
 *   sub-scales  [step][quad][SUB_WORDS], a byte for each row: by group, the sub-scales and then the
 *               sub-mins, which with 4 bits share a byte
 *
 * Codes are split into planes of 8, 4, 2 and 1 bits, as the binary digits of BITS say, with the low
 * bits in the widest. In a plane of w bits, column 4 j + b is in byte b of word j w / 8, from bit
 * j w % 8. Codes of 8 bits are signed. */
#define GPU_PANEL 32U
#define GPU_STEP 32U
/* `halves` is the 16-bit numbers that a row has for each block. */
#define GPU_PANEL_WORDS(columns, bits, sub_words, block, halves)                          \
    (GPU_DIVIDE_UP(columns, GPU_STEP) * ((bits)*GPU_PANEL + (sub_words)*GPU_PANEL / 4U) + \
     GPU_DIVIDE_UP(columns, block) * (halves)*GPU_PANEL / 2U)

/* ---- The forms in which a row goes into a product ---- */

#define GPU_AS_FLOATS 0U
/* For each step: 32 int8, their scale, their sum, the sum of the first 16, and a spare word. */
#define GPU_AS_CODES 1U
#define GPU_CODES_STRIDE(columns) (GPU_DIVIDE_UP(columns, GPU_STEP) * 12U)
/* Whole steps of f16, then the power of two that scales them. */
#define GPU_AS_HALVES 2U
#define GPU_HALVES_STRIDE(columns) (GPU_DIVIDE_UP(columns, GPU_STEP) * 16U + 4U)

/* ---- KV pages ----
 *
 * A head's vector is int16 times a power of two, which is NaN if the vector was not finite. A chunk
 * is 8 elements. One head's part of a page holds the scales of K and of V by slot, K as [chunk][slot]
 * and V as [slot][chunk]. */
#define GPU_CHUNKS(head_size) GPU_DIVIDE_UP(head_size, 8U)
#define GPU_KEYS_AT (2U * GPU_PAGE)
#define GPU_VALUES_AT(head_size) ((GPU_CHUNKS(head_size) * 4U + 2U) * GPU_PAGE)
#define GPU_HEAD_WORDS(head_size) ((GPU_CHUNKS(head_size) * 8U + 2U) * GPU_PAGE)

/* ---- The record of a row ---- */

#define GPU_TOKEN 0U
#define GPU_POSITION 1U
#define GPU_SLOT 2U
#define GPU_SOURCE 3U  /* its number among all the rows of the pass */
#define GPU_RUN_END 4U /* one past the last row of the same sequence */
#define GPU_MASK 5U    /* where the sequence has a bit for each slot, or GPU_NONE */
#define GPU_PAGES 6U   /* where it has the page table of each group */
#define GPU_RECORD 8U

/* ---- Parameters, of 128 bytes at most. What is not used is GPU_NONE. ---- */

#define GPU_CENTRED 1U
#define GPU_GATED 2U   /* part 0 is the gate of part 1 */
#define GPU_BY_PAIR 4U /* the input has a row for each choice of each row */
/* A product's flags hold two numbers as well, for lack of room. */
#define GPU_ACTIVATION_SHIFT 8U
#define GPU_CHOICES_SHIFT 16U

// clang-format off
/* A value, seen through a norm if there is a `weight`. */
STRUCT(gpu_input) {
    uint at, columns, weight, bias, flags;
    float epsilon;
};

STRUCT(gpu_embed) {
    uint result, columns, records, field;
    uint weights, first_row, rows; /* the piece of the table at hand */
    uint given;
    float scale;
};

STRUCT(gpu_norm) {
    gpu_input from;
    uint result, residual;
    uint records; /* if any, row i is read from its GPU_SOURCE */
};

STRUCT(gpu_part) {
    uint weights, rows, result, bias;
};

/* result = residual + cap(scale * activation(weights from + bias + addend) * factor), for up to three
 * matrices of one format. With `routes`, a row is a pair of a token and one of its choices. */
#define GPU_TILE_ROWS 64U
#define GPU_MATRIX_ROWS 128U
#define GPU_TILE_OUTPUTS 64U
STRUCT(gpu_product) {
    gpu_input from;
    uint rows;
    float scale, cap;
    uint residual, addend, factor;
    uint stride; /* of the result and of those three; 0 is that of each part's rows */
    uint routes, routes_stride;
    uint order; /* the pairs of each tile, which share an expert */
    float gain; /* a power of two that brings the weights into f16's range */
    /* With ADDS, `from` is first written: it is `base` plus `added`, normalised by `added_weight`. */
    uint base, added, added_weight;
    gpu_part parts[3];
};

/* Heads on their way through the norm and RoPE. */
STRUCT(gpu_heads) {
    uint at, stride, weight, angles, rope_size;
    float epsilon;
};

#define GPU_ATTEND_THREADS 128U
#define GPU_MAX_SPLITS 32U
#define GPU_PARTIAL_WORDS(head_size) ((head_size) + 2U) /* the sums, their maximum and their total */
STRUCT(gpu_attention) {
    gpu_heads queries, keys;
    uint values, head_size;
    uint rows, records, group, window;
    uint first_head, head_count; /* the KV heads in `data` */
    uint heads, sharing;         /* query heads in all, and for each KV head */
    float scale, cap;
    uint result, partials, splits, tap_slots;
};

STRUCT(gpu_routing) {
    uint scores, routes, rows, experts, choices, normalised;
    uint order, tiles, tile_rows;
    uint parts, columns, residual, result;
};

/* Keeps the best `count` of every GPU_TOP_RUN candidates. */
#define GPU_TOP_RUN 1024U
#define GPU_MAX_TOP 256U
STRUCT(gpu_top) {
    uint logits, stride, candidates, total, count, ids, values;
};
    // clang-format on

#endif

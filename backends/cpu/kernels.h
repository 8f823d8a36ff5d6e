/* The kernels of one instruction set, and the layouts that they work on. A kernel has no threads,
 * allocation or errors.
 *
 * Every output of a product is summed in a vector lane of its own, from the first column to the last.
 * So no tile shape, thread count or neighbouring row can change a bit of it. */
#ifndef CPU_KERNELS_H
#define CPU_KERNELS_H

#include "common/common.h"

enum {
    STEP = 32,     /* columns that share an activation scale; also the outputs of one task */
    ROW_UNIT = 12, /* a multiple of every tile's height */
    SPAN = 128,    /* keys in one softmax; spans start at multiples of this slot */
    SPAN_PAGES = SPAN / OMNI_PAGE_TOKENS
};

/* ---- Activations ---- */

/* The forms in which products read their input. Rows lie in tiles of the tier's height (the last may
 * be lower), and a tile is [step][row][STEP elements], so a kernel reads it as one stream. */
typedef enum { FORM_F32, FORM_BF16, FORM_Q8, FORM_COUNT } cpu_form;

typedef struct {
    int8_t codes[STEP];
    float scale;
    int32_t offset, half_offsets[2]; /* -128 times the sum of the codes, and of each half of them */
} cpu_q8;

static inline size_t form_step_bytes(cpu_form form)
{
    return form == FORM_Q8 ? sizeof(cpu_q8) : (size_t)STEP * (form == FORM_F32 ? 4 : 2);
}

/* A value in each form that some op needs; the others are NULL. Rows are padded with zeros to whole
 * steps, except in `plain` when `stride` is less than that. */
typedef struct {
    uint32_t rows, steps;
    float *plain;
    size_t stride;
    uint8_t *staged[FORM_COUNT];
} cpu_value;

/* ---- Weights ---- */

/* A matrix lies in panels of the tier's width, two vectors of outputs, so that one load feeds every
 * lane. Rows are padded to STEP and columns to whole steps. Within a panel:
 *
 *   f32, f16  [column][output]
 *   bf16      [column / 2][output][2]
 *   codes     for each block, a header: scales [output], mins [output], then for each group its
 *             sub-scales [output] and sub-mins [output] (sharing a byte if sub_bits is 4);
 *             then for each step, `bits` words [output][4 bytes].
 *
 * A step's codes are 8 quads of 4 columns, cut into a low and a high bit plane. A plane of w bits
 * takes w words, and has quad j in word j / (8 / w), at bit j % (8 / w) * w of each byte. */
typedef struct {
    const omni_weight_desc *desc;
    uint8_t *data;
    cpu_form form;
    uint32_t steps;
    size_t header_bytes, panel_bytes, matrix_bytes;
} cpu_matrix;

static inline int low_plane_bits(int bits)
{
    return bits == 8 ? 8 : bits >= 4 ? 4 : 2;
}

/* out = residual + cap(scale * activation(in weight + bias) * (in weight2 + bias2)) */
typedef struct {
    const omni_op *op;
    const cpu_matrix *weight, *weight2;
    const float *bias, *bias2;
    const float *residual, *adapted[2]; /* with the stride of `out`; `adapted` adds to each product */
    uint32_t matrix;                    /* of the stack */
    cpu_value in, out;
} cpu_product;

/* ---- Attention ---- */

/* Queries, keys and values are int16, each vector scaled to a fixed L2 norm. That is finer than f16,
 * has f32's range, and keeps every dot product inside int32.
 *
 * One head's share of a page: key scales [slot], value scales [slot], keys as panels of slots
 * [element / 2][slot][2], and values as panels of elements [slot / 2][element][2]. */
typedef struct {
    uint32_t size, padded; /* elements of a head, and that in whole steps */
    uint32_t rope_size;
    size_t keys_at, values_at, bytes;
} cpu_head;

typedef struct {
    float scale;          /* of its codes, times the op's scale */
    uint32_t first, last; /* the slots that it sees */
} cpu_query;

/* A softmax over some of the keys, followed by `padded` floats: the sum of weighted values. */
typedef struct {
    float most;   /* the highest score, in bits */
    float total;  /* of the weights; 0 if no key was visible, and then the rest means nothing */
    float factor; /* multiplies `sums` */
    _Alignas(64) float sums[];
} cpu_partial;

static inline size_t partial_bytes(const cpu_head *head)
{
    return sizeof(cpu_partial) + head->padded * sizeof(float);
}

static inline cpu_partial *partial_at(const cpu_partial *first, const cpu_head *head, size_t index)
{
    return (cpu_partial *)((char *)first + index * partial_bytes(head));
}

/* Queries, in order of their slots, against one span of one KV head. */
typedef struct {
    const cpu_head *head;
    const uint8_t *pages[SPAN_PAGES]; /* those that the queries see */
    uint32_t first_slot;
    const uint8_t *key_mask;
    float cap;
    uint32_t count;
    const cpu_query *queries;
    const int16_t *codes; /* [count][padded] */
} cpu_span;

/* ---- Tiers ---- */

typedef struct {
    const char *name;
    uint32_t panel;
    bool signed_bytes; /* 8-bit codes and table entries are int8, not offset by 128 */
    bool bf16_dot;     /* bf16 weights read FORM_BF16 */

    bool (*supports)(const omni_format *format);
    /* Writes `steps` steps of one row, from step `first`, in every form of `out`. */
    void (*emit)(const cpu_value *out, uint32_t row, uint32_t first, uint32_t steps, const float *in);
    /* out = normalised(in) * weight + bias, over zero-padded rows. `bias` may be NULL. */
    void (*norm)(const omni_op *op, uint32_t count, const float *in, const float *weight,
                 const float *bias, float *out);
    /* The STEP outputs of step `column`, for rows from a multiple of ROW_UNIT. */
    void (*product)(const cpu_product *product, uint32_t first_row, uint32_t rows, uint32_t column);
    /* Norms (by `weight`, if any), rotates (by `angles`, if any) and quantises a head. Returns the
     * scale of the codes. `scratch` and `codes` have `padded` elements. */
    float (*encode_head)(const omni_op *op, const cpu_head *head, const float *in,
                         const float *weight, const float *angles, float *scratch, int16_t *codes);
    /* Writes one partial for each query. */
    void (*attend)(const cpu_span *span, cpu_partial *partials);
    /* The scores of the span's first query in bits, for the pages that it sees. */
    void (*score)(const cpu_span *span, float *scores);
    /* Folds `next` into `state`, whose factor counts as 1. */
    void (*merge)(const cpu_head *head, cpu_partial *state, const cpu_partial *next);
} cpu_tier;

/* The best tier that this CPU runs, up to the one named, which may be NULL. NULL for an unknown name.
 */
const cpu_tier *cpu_choose_tier(const char *limit);

#endif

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
    MOST_BLOCK_ROWS = 22 * ROW_UNIT, /* in one task */
    SPAN = 128,                      /* keys in one softmax; spans start at multiples of this slot */
    SPAN_PAGES = SPAN / OMNI_PAGE_TOKENS
};

/* ---- Activations ---- */

/* The forms in which products read their input. Rows lie in tiles of the tier's height (the last may
 * be lower), and a tile is [step][row][STEP elements], so a kernel reads it as one stream. */
typedef enum { FORM_F32, FORM_I16, FORM_Q8, FORM_COUNT } cpu_form;

typedef struct {
    int8_t codes[STEP];
    float scale;
    float offset, half_offsets[2]; /* a constant times the sum of the values, and of each half */
} cpu_q8;

/* The codes' magnitudes add up to less than 2^16, so no dot product overflows. The middle two of
 * every four change places, which pairs them as widening a word of bytes does. */
typedef struct {
    int16_t codes[STEP];
    float scale;
} cpu_i16;

/* Where element `i` lies in cpu_i16. */
static inline int paired(int i)
{
    return (i & ~3) | (i & 1) << 1 | (i >> 1 & 1);
}

static inline size_t form_step_bytes(cpu_form form)
{
    return form == FORM_Q8    ? sizeof(cpu_q8)
           : form == FORM_I16 ? sizeof(cpu_i16)
                              : STEP * sizeof(float);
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

/* A matrix lies in bands of STEP outputs, padded with zeros to whole bands and steps. A step of a
 * band is as many words as its elements have bits, and a word is [output][4 bytes]:
 *
 *   f32        one column
 *   f16, bf16  two columns as int16, ordered as in cpu_i16. The band's header has a power of two for
 *              each output, which brings its largest weight to 15 bits, or for bf16 to 14.
 *   12 bits    The same integers of bf16, which have at most 8 significant bits: 8 words of those
 * bits by quad, then 4 words of nibbles, which give each a sign (bit 3) and a shift. codes      A
 * step is 8 quads of 4 columns, and each column of a quad has its own byte of the words. A byte takes
 * as many whole codes as fit, from its low bits up. The high bits that are left over run on from word
 * to word, and hold the last quads. Each block has a header: scales [output], mins [output], then for
 * each group its sub-scales [output] and sub-mins [output] (sharing a byte if sub_bits is 4).
 *
 * The words of a step are dealt out to several strands, each [band][step][word], because a core reads
 * a few streams of memory at once about half again as fast as it reads one. */
enum { WORD_BYTES = 4 * STEP };

typedef struct {
    const omni_weight_desc *desc;
    const struct cpu_kernels *kernels;
    uint8_t *data, *headers; /* the latter [band][block] */
    cpu_form form;
    uint32_t words, steps, blocks;
    size_t bands; /* of one matrix of the stack */
    size_t header_bytes, strand_bytes;
} cpu_matrix;

static inline size_t strands(int words)
{
    return words % 4 == 0 ? 4 : words == 6 ? 3 : words;
}

static inline size_t strand_step_bytes(int words)
{
    return words / strands(words) * WORD_BYTES;
}

/* From a step's first word. */
static inline size_t word_offset(int words, size_t strand_bytes, size_t word)
{
    return word % strands(words) * strand_bytes + word / strands(words) * WORD_BYTES;
}

static inline uint8_t *cpu_word(const cpu_matrix *matrix, size_t band, size_t step, size_t word)
{
    int words = (int)matrix->words;
    return matrix->data + (band * matrix->steps + step) * strand_step_bytes(words) +
           word_offset(words, matrix->strand_bytes, word);
}

/* The bytes that each output has in a block's header for each group. */
static inline size_t sub_bytes(const omni_format *format)
{
    return !format->sub_bits ? 0 : format->has_min && format->sub_bits == 8 ? 2 : 1;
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

enum { STRIP_BYTES = 20 << 10 };

typedef struct {
    _Alignas(64) uint8_t strip[STRIP_BYTES];
    float sums[2 * MOST_BLOCK_ROWS][STEP];
} cpu_product_scratch;

/* ---- Attention ---- */

/* Queries, keys and values are int16, each vector scaled to a fixed L2 norm. That is finer than f16,
 * has f32's range, and keeps every dot product inside int32.
 *
 * One head's share of a page: key scales [slot], value scales [slot], keys as panels of slots
 * [element / 2][slot][2], and values as panels of elements [slot / 2][element][2]. An 8-bit cache has
 * four codes in a word, ordered as in cpu_i16, and each vector's largest is 127. */
typedef struct {
    uint32_t size, padded; /* elements of a head, and that in whole steps */
    uint32_t rope_size;
    uint32_t word_codes; /* 2 or 4 */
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
    /* Of this span and the next. A page that the queries do not see is replaced by one that they do.
     */
    const uint8_t *pages[SPAN_PAGES], *next_pages[SPAN_PAGES];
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
    uint32_t panel; /* two vectors: the keys or elements that attention takes at once */

    /* Sets a matrix's kernels, form and words from its description. False if there are none. */
    bool (*choose)(cpu_matrix *matrix);
    /* Packs `rows` of the chunk, from its row `first`, as one band. */
    void (*pack)(const cpu_matrix *matrix, size_t band, const omni_weight_chunk *chunk, size_t first,
                 size_t rows);
    /* Adds `scale` times a row of the matrix to `out`, in whole steps. */
    void (*add_row)(const cpu_matrix *matrix, size_t row, float scale, float *out);
    /* Writes `steps` steps of one row, from step `first`, in every form of `out`. */
    void (*emit)(const cpu_value *out, uint32_t row, uint32_t first, uint32_t steps, const float *in);
    /* out = normalised(in) * weight + bias, over zero-padded rows. `bias` may be NULL. */
    void (*norm)(const omni_op *op, uint32_t count, const float *in, const float *weight,
                 const float *bias, float *out);
    /* The STEP outputs of step `column`, for rows from a multiple of ROW_UNIT. */
    void (*product)(const cpu_product *product, uint32_t first_row, uint32_t rows, uint32_t column,
                    cpu_product_scratch *scratch);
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
extern const char cpu_tier_names[]; /* each after a space */

#endif

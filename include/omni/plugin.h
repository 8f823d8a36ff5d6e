/* The libomni plugin ABI: what a backend implements. SPDX-License-Identifier: MIT
 *
 * A plugin is a shared object, `omni-NAME.so`, that exports omni_plugin_entry and does not link to
 * libomni. The host validates everything that it passes in. It keeps a device alive longer than the
 * weights and pools on it, and those longer than their programs. Descriptions passed to a create slot
 * stay valid until the object is destroyed.
 *
 * omni_host, omni_backend, omni_program_desc and omni_step start with their size and grow only at the
 * end; neither side reads past the size that the other gave. No other struct changes. The host sends
 * a newer op, format or field only to a backend whose table says that it knows it.
 */
#ifndef OMNI_PLUGIN_H
#define OMNI_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum omni_plugin_constant {
    OMNI_PLUGIN_ABI = 1,
    OMNI_NONE = -1,          /* no value, weight or table */
    OMNI_PAGE_TOKENS = 32,   /* tokens in a KV page */
    OMNI_MAX_GROUPS = 2,     /* layer groups in a pool */
    OMNI_MAX_ROPES = 2,      /* RoPE tables in a program */
    OMNI_MAX_EXPERTS = 1024, /* in one layer */
    OMNI_MAX_CHOICES = 32,   /* experts for one token */
    OMNI_MAX_ADAPTER_RANK = 1024,
    OMNI_CHUNK_ROWS = 32,   /* weight chunks start at multiples of this row */
    OMNI_MESSAGE_SIZE = 256 /* bytes in a name or a reason, with the NUL */
};

/* What a fallible slot returns. It writes the reason for a failure into `why`. */
enum omni_plugin_result { OMNI_PLUGIN_OK = 0, OMNI_PLUGIN_NO_MEMORY = 1, OMNI_PLUGIN_FAILED = 2 };

typedef struct omni_message {
    char text[OMNI_MESSAGE_SIZE];
} omni_message;

/* ---- The host's services. All are safe from any thread, and return NULL on failure. ---- */

typedef struct omni_thread omni_thread;

typedef struct omni_host {
    size_t size;
    void *(*alloc)(size_t count, size_t size); /* zeroed */
    void (*free)(void *memory);
    void *(*map)(size_t bytes); /* zeroed, page-aligned, and committed as it is touched */
    void (*unmap)(void *memory, size_t bytes); /* accepts NULL, as free does */
    omni_thread *(*thread_start)(void (*run)(void *), void *argument); /* with signals blocked */
    void (*thread_join)(omni_thread *thread);
    void (*thread_forget)(omni_thread *thread); /* frees the handle in the child of a fork */
} omni_host;

/* ---- Weights ---- */

enum omni_element_type {
    OMNI_F32 = 0,
    OMNI_F16 = 1,
    OMNI_BF16 = 2,
    OMNI_CODES = 3 /* integer codes with scales: the packed and byte families */
};

/* Element c of a row of OMNI_CODES is, in f32 and in this order,
 *
 *     (scale[c / block] * sub_scale[c / group]) * level - (min[c / block] * sub_min[c / group])
 *
 * where level is table[code] if has_table, and else code - zero. When block equals group there are
 * no sub-scales (they count as 1), and without has_min the second term is absent.
 *
 * For OMNI_BF16, `bits` of 12 invites a backend to hold it in fewer bytes, if no result changes. */
typedef struct omni_format {
    uint8_t type;
    uint8_t bits;       /* of a code: 2 to 6 (packed), or 8 (byte, with no min) */
    uint8_t zero;       /* 0 with has_min or has_table, else 2^(bits - 1) */
    uint8_t group;      /* 16 or 32 */
    uint16_t block;     /* 32 (with group 32), or 256 */
    uint8_t scale_type; /* OMNI_F16 or OMNI_BF16, for scale and min */
    uint8_t sub_bits;   /* 0 without sub-scales; 8 for any int8; 4 for 0 to 15, with has_min */
    uint8_t has_min;
    uint8_t has_table; /* only with 4 bits */
    int8_t table[16];
} omni_format;

/* `stack` matrices of [rows, columns], which multiply inputs of `columns` or are looked up by row. A
 * vector (a norm's weights or a bias) has is_vector set, one row and the type OMNI_F32. */
typedef struct omni_weight_desc {
    uint32_t stack, rows, columns;
    uint32_t is_vector;
    omni_format format;
} omni_weight_desc;

/* Consecutive rows of one matrix, row-major and unpacked: a backend packs them as it likes. Rows of
 * floats have `columns` elements. Rows of codes have one byte per element, and they and their scales
 * are padded to whole blocks. */
typedef struct omni_weight_chunk {
    uint32_t matrix, first_row, rows;
    const void *data;
    const uint16_t *scales, *mins;       /* per block */
    const int8_t *sub_scales, *sub_mins; /* per group */
} omni_weight_chunk;

/* A low-rank change to a model's weights. For its rows, a MATMUL or GATED_MATMUL takes weight w as
 * w + B A. `pairs[w]` is OMNI_NONE, or the index of A [rank, columns] among the adapter's own
 * `weights`, and B [rows, rank] comes next. Both are OMNI_F32. */
typedef struct omni_adapter_desc {
    void *weights;
    const int32_t *pairs;
} omni_adapter_desc;

/* ---- KV pools ---- */

/* Layers that share page tables. A page holds K and V of OMNI_PAGE_TOKENS tokens in all of them. */
typedef struct omni_group_desc {
    uint32_t layers, pages;
} omni_group_desc;

typedef struct omni_pool_desc {
    uint32_t kv_heads, head_size;
    uint32_t group_count;
    omni_group_desc groups[OMNI_MAX_GROUPS];
    uint32_t bits; /* 8 asks a device that `has_byte_kv` for a smaller, coarser cache; else 0 */
} omni_pool_desc;

/* ---- Programs: ops over values. A value is a scratch matrix of f32 with one row per token, which
 *      later ops overwrite. No op writes to a value that it reads, except to its `residual`. ---- */

enum omni_op_kind {
    /* out = scale * weight[token] + weight2[position]. Where the token is OMNI_NONE, the row of the
     * step's `embeddings` stands for the first term. */
    OMNI_OP_EMBED = 0,
    /* out = residual + (weight * normalised(in) + bias), by RMS, or if `centred` by variance. */
    OMNI_OP_NORM = 1,
    /* out = residual + cap(scale * activation(weight in + bias)) */
    OMNI_OP_MATMUL = 2,
    /* out = activation(weight in + bias) * (weight2 in + bias2) */
    OMNI_OP_GATED_MATMUL = 3,
    /* Stores K = rope(head_norm(in)) and V = in2 in each row's slot. head_norm is an RMS norm of each
     * head by `weight`, if there is one. */
    OMNI_OP_KV_STORE = 4,
    /* out = softmax(cap(scale * q K)) V, with q = rope(head_norm(in)), over the visible slots up to
     * the row's own. Query head j reads KV head j / (heads / kv_heads). No visible slot gives zeros.
     */
    OMNI_OP_ATTENTION = 5,
    /* out[i] = in[output_rows[i]] */
    OMNI_OP_GATHER = 6,
    /* Copies `in` to the op's tap. */
    OMNI_OP_TAP = 7,
    /* Writes the softmax of the ATTENTION with the same fields to the op's tap, as [rows, heads,
     * tap_slots], with 0 for a slot that is not visible. */
    OMNI_OP_TAP_ATTENTION = 8,
    /* p = softmax(in), over width - 2 * choices experts. A row of `out` is the numbers of the
     * `choices` likeliest (as floats, rising; ties go to the lower number, and NaN still gives valid
     * ones), then their shares, then p. A share is p, over the chosen ones' sum if `normalised`. */
    OMNI_OP_ROUTE = 9,
    /* out = residual + the sum, in the order of the ROUTE result `in2`, of
     * share * weight3[e] (activation(weight[e] in) * (weight2[e] in)) for each chosen expert e. */
    OMNI_OP_EXPERTS = 10
};

enum omni_activation {
    OMNI_IDENTITY = 0,
    OMNI_SILU = 1,
    OMNI_GELU_TANH = 2,
    OMNI_GELU = 3,
    OMNI_RELU = 4
};

/* As the `out` of a MATMUL: the step's `logits`. The op is skipped when that is NULL. */
enum omni_special_value { OMNI_VALUE_LOGITS = -2 };

/* What an op does not use is OMNI_NONE, or 0 where that is not an index. cap(x) is cap * tanh(x /
 * cap), or x when `cap` is 0. */
typedef struct omni_op {
    uint32_t kind;
    uint32_t outputs_only; /* its values have one row for each of the step's output rows */
    uint32_t width; /* of its result, or of `in` if it has none; rows of a value lie this far apart */
    int32_t out, in, in2, residual;                /* values */
    int32_t weight, bias, weight2, bias2, weight3; /* weights */
    uint32_t activation;
    uint32_t centred;
    uint32_t choices, normalised;
    float scale, cap, epsilon;
    uint32_t group, layer; /* a layer of the pool, counted within its group */
    int32_t rope;          /* a table; element i of a head pairs with i + rope_size / 2 */
    uint32_t window;       /* if not 0, a row sees this many slots, its own included */
    uint32_t tap;          /* an index into the step's `taps` */
} omni_op;

typedef struct omni_program_desc {
    size_t size;
    const omni_op *ops;
    uint32_t op_count;
    const uint32_t *value_widths; /* the widest that each gets */
    uint32_t value_count;
    uint32_t rope_size; /* the leading elements of a head that rotate */
    uint32_t max_rows;  /* in one step */
} omni_program_desc;

/* ---- Steps: one ragged batch. Prompts, decoding and any mix of them are the same call. ---- */

/* A run of rows that continue one sequence: row first_row + i takes slot first_slot + i. */
typedef struct omni_segment {
    uint32_t first_row, rows, first_slot;
    const int32_t *pages[OMNI_MAX_GROUPS]; /* by slot / OMNI_PAGE_TOKENS; OMNI_NONE behind a window */
    const uint8_t *key_mask;               /* by slot, 0 hiding it; or NULL */
    const omni_adapter_desc *adapter;      /* or NULL */
} omni_segment;

typedef struct omni_step {
    size_t size;
    uint32_t rows;
    const int32_t *tokens, *positions;
    const float *embeddings; /* [rows, width of the EMBED], or NULL if every row has a token */
    /* By row: 1 for a generated token and 0 for a prompt's. A row's arithmetic may depend on this
     * mark, and never on its neighbours. */
    const uint8_t *generated;
    const float *ropes[OMNI_MAX_ROPES]; /* [rows, rope_size]: the cosines, then the sines */
    const omni_segment *segments;       /* in row order */
    uint32_t segment_count, output_count;
    const uint32_t *output_rows; /* ascending */
    float *logits;               /* [output_count, vocabulary] or NULL */
    /* Where the two TAP ops write. One is skipped when this, or its entry, is NULL. */
    float *const *taps;
    uint32_t tap_slots; /* more than any row's slot */
    /* If not 0, `logits` and `top_tokens` are [output_count, top_count] and get each row's best
     * logits, best first. Ties go to the lower id, and NaN ranks highest. It is at most the device's
     * `max_top_count` and the vocabulary. */
    uint32_t top_count;
    int32_t *top_tokens;
} omni_step;

/* ---- The vtable ---- */

typedef struct omni_device_info {
    omni_message name;
    uint32_t threads; /* host threads that it uses by default, or 0 */
    uint32_t max_top_count;
    uint32_t is_gpu;       /* real hardware, which `auto` may choose */
    uint64_t memory;       /* bytes that are free for weights and KV, or 0 if it uses the host's */
    uint32_t marks_matter; /* 1 if a row's arithmetic depends on omni_step.generated */
    /* What holds its pools' K and V without loss: OMNI_F32, OMNI_F16, or OMNI_CODES for int16 codes
     * times an f32 scale for each head of a slot. */
    uint32_t kv_type;
    uint32_t has_byte_kv;
} omni_device_info;

/* Objects are the backend's own. Devices and written weights are shared between threads. A pool and
 * its programs have one caller at a time. */
typedef struct omni_backend {
    size_t size;
    uint32_t abi;

    /* Describes device `index`. It fails past the last one, and for index 0 says why there is none.
     */
    int32_t (*device_info)(const omni_host *host, uint32_t index, omni_device_info *info,
                           omni_message *why);
    /* `threads` is 0 for the default. */
    int32_t (*device_open)(const omni_host *host, uint32_t index, uint32_t threads, void **device,
                           omni_message *why);
    void (*device_close)(void *device);

    int32_t (*weights_create)(void *device, const omni_weight_desc *descs, uint32_t count,
                              void **weights, omni_message *why);
    /* Called once for every row before any program is made, from several threads at once. */
    int32_t (*weights_write)(void *weights, uint32_t index, const omni_weight_chunk *chunk,
                             omni_message *why);
    void (*weights_destroy)(void *weights);

    int32_t (*pool_create)(void *device, const omni_pool_desc *desc, void **pool, omni_message *why);
    int32_t (*pool_copy)(void *pool, uint32_t group, uint32_t to_page, uint32_t from_page,
                         omni_message *why);
    /* The first `slots` slots of one layer of a page, each as [slots, kv_heads * head_size]. */
    int32_t (*pool_read)(void *pool, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                         float *keys, float *values, omni_message *why);
    void (*pool_destroy)(void *pool);

    int32_t (*program_create)(void *device, const omni_program_desc *desc, void *weights, void *pool,
                              void **program, omni_message *why);
    /* Returns when the step's outputs are in place. */
    int32_t (*program_run)(void *program, const omni_step *step, omni_message *why);
    void (*program_destroy)(void *program);

    /* Stores finite K and V, laid out as pool_read gives them; what that gave comes back to the same
     * bits. `scales` is NULL, or what pool_scales gave with them on some backend. */
    int32_t (*pool_write)(void *pool, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                          const float *keys, const float *values, const float *scales,
                          omni_message *why);
    /* The scales of what pool_read gives, as [K or V, slots, kv_heads]. NULL unless the device's
     * `kv_type` is OMNI_CODES. */
    int32_t (*pool_scales)(void *pool, uint32_t group, uint32_t layer, uint32_t page, uint32_t slots,
                           float *scales, omni_message *why);
} omni_backend;

/* The one exported symbol. It returns a static table and touches no driver. */
__attribute__((visibility("default"))) const omni_backend *omni_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif

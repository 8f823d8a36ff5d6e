#include "shapes.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    GGUF_U32 = 4,
    GGUF_F32 = 6,
    GGUF_STRING = 8,
    TENSOR_F32 = 0,
    TENSOR_Q4_0 = 2,
    TENSOR_Q8_0 = 8
};
enum { BLOCK = 32, ALIGNMENT = 32, POOL_BLOCKS = 100003, KEYS = 11 };

typedef struct {
    const char *name, *architecture;
    uint32_t layers, hidden, heads, kv_heads, head_size, inner, vocabulary;
    bool tied;
} model_shape;

static const model_shape shapes[] = {
    {"qwen3-0.6b", "qwen3", 28, 1024, 16, 8, 128, 3072, 151936, true},
    {"llama-1b", "llama", 16, 2048, 32, 8, 64, 8192, 128256, true},
    {"llama-7b", "llama", 32, 4096, 32, 32, 128, 11008, 32000, false},
};

typedef struct {
    FILE *file;
    const model_shape *shape;
    uint32_t type;
    size_t block_bytes;
    const uint8_t *pool; /* of random blocks, which the matrices go round and round */
    enum { COUNTING, LISTING, FILLING } phase;
    uint64_t tensors, bytes, read_bytes, next_block;
} writer;

#define PUT(w, type, value) fwrite(&(type){value}, sizeof(type), 1, (w)->file)

static void put_text(writer *w, const char *text)
{
    PUT(w, uint64_t, strlen(text));
    fputs(text, w->file);
}

static void put_key(writer *w, const char *key, uint32_t type)
{
    char name[80];
    snprintf(name, sizeof name, "%s.%s", w->shape->architecture, key);
    put_text(w, name);
    PUT(w, uint32_t, type);
}

static void put_count(writer *w, const char *key, uint32_t count)
{
    put_key(w, key, GGUF_U32);
    PUT(w, uint32_t, count);
}

static void put_header(writer *w)
{
    const model_shape *s = w->shape;
    fputs("GGUF", w->file);
    PUT(w, uint32_t, 3);
    PUT(w, uint64_t, w->tensors);
    PUT(w, uint64_t, KEYS);
    put_text(w, "general.architecture");
    PUT(w, uint32_t, GGUF_STRING);
    put_text(w, s->architecture);
    put_count(w, "block_count", s->layers);
    put_count(w, "context_length", 32768);
    put_count(w, "embedding_length", s->hidden);
    put_count(w, "feed_forward_length", s->inner);
    put_count(w, "attention.head_count", s->heads);
    put_count(w, "attention.head_count_kv", s->kv_heads);
    put_count(w, "attention.key_length", s->head_size);
    put_count(w, "attention.value_length", s->head_size);
    put_key(w, "rope.freq_base", GGUF_F32);
    PUT(w, float, 1e6f);
    put_key(w, "attention.layer_norm_rms_epsilon", GGUF_F32);
    PUT(w, float, 1e-6f);
}

/* A vector if `rows` is 0. Every size here is a multiple of the alignment. */
static uint64_t tensor(writer *w, int layer, const char *part, uint64_t rows, uint64_t columns)
{
    uint64_t blocks = rows * columns / BLOCK,
             bytes = rows ? blocks * w->block_bytes : columns * sizeof(float);
    if (w->phase == LISTING) {
        char name[80];
        if (layer < 0)
            snprintf(name, sizeof name, "%s.weight", part);
        else
            snprintf(name, sizeof name, "blk.%d.%s.weight", layer, part);
        put_text(w, name);
        PUT(w, uint32_t, rows ? 2 : 1);
        fwrite((uint64_t[]){columns, rows}, sizeof(uint64_t), rows ? 2 : 1, w->file);
        PUT(w, uint32_t, rows ? w->type : TENSOR_F32);
        PUT(w, uint64_t, w->bytes);
    }
    for (uint64_t i = 0; w->phase == FILLING && !rows && i < columns; i++)
        PUT(w, float, 1);
    for (uint64_t run; w->phase == FILLING && blocks; blocks -= run) {
        run = POOL_BLOCKS - w->next_block < blocks ? POOL_BLOCKS - w->next_block : blocks;
        fwrite(w->pool + w->next_block * w->block_bytes, w->block_bytes, run, w->file);
        w->next_block = (w->next_block + run) % POOL_BLOCKS;
    }
    w->tensors++;
    w->bytes += bytes;
    return bytes;
}

static void all_tensors(writer *w)
{
    const model_shape *s = w->shape;
    uint64_t queries = (uint64_t)s->heads * s->head_size, keys = (uint64_t)s->kv_heads * s->head_size;
    w->tensors = w->bytes = 0;
    uint64_t table = tensor(w, -1, "token_embd", s->vocabulary, s->hidden);
    for (int layer = 0; layer < (int)s->layers; layer++) {
        tensor(w, layer, "attn_norm", 0, s->hidden);
        tensor(w, layer, "attn_q", queries, s->hidden);
        tensor(w, layer, "attn_k", keys, s->hidden);
        tensor(w, layer, "attn_v", keys, s->hidden);
        if (strcmp(s->architecture, "qwen3") == 0) {
            tensor(w, layer, "attn_q_norm", 0, s->head_size);
            tensor(w, layer, "attn_k_norm", 0, s->head_size);
        }
        tensor(w, layer, "attn_output", s->hidden, queries);
        tensor(w, layer, "ffn_norm", 0, s->hidden);
        tensor(w, layer, "ffn_gate", s->inner, s->hidden);
        tensor(w, layer, "ffn_up", s->inner, s->hidden);
        tensor(w, layer, "ffn_down", s->hidden, s->inner);
    }
    tensor(w, -1, "output_norm", 0, s->hidden);
    if (!s->tied)
        tensor(w, -1, "output", s->vocabulary, s->hidden);
    w->read_bytes = w->bytes - (s->tied ? 0 : table);
}

/* The f16 scales are of either sign, and give weights of about 0.02. */
static void fill_pool(const writer *w, uint8_t *pool)
{
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < POOL_BLOCKS * w->block_bytes; i++) {
        pool[i] = (uint8_t)(nrand48(seed) >> 8);
        if (i % w->block_bytes == 1)
            pool[i] = (pool[i] & 0x80) | (w->type == TENSOR_Q4_0 ? 0x1c : 0x0c);
    }
}

uint64_t shape_write(const char *shape, const char *type, const char *path)
{
    bool bytes = strcmp(type, "Q8_0") == 0;
    writer w = {.type = bytes ? TENSOR_Q8_0 : TENSOR_Q4_0,
                .block_bytes = 2 + (bytes ? BLOCK : BLOCK / 2)};
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        w.shape = strcmp(shapes[i].name, shape) == 0 ? &shapes[i] : w.shape;
    uint8_t *pool = malloc(POOL_BLOCKS * w.block_bytes);
    w.file = pool && w.shape && (bytes || strcmp(type, "Q4_0") == 0) ? fopen(path, "wb") : NULL;
    bool failed = !w.file;
    if (w.file) {
        fill_pool(&w, pool);
        w.pool = pool;
        all_tensors(&w);
        put_header(&w);
        w.phase = LISTING;
        all_tensors(&w);
        while (ftell(w.file) > 0 && ftell(w.file) % ALIGNMENT && fputc(0, w.file) != EOF)
            continue;
        w.phase = FILLING;
        all_tensors(&w);
        failed = ferror(w.file);
        failed |= fclose(w.file) != 0;
    }
    free(pool);
    return failed ? 0 : w.read_bytes;
}

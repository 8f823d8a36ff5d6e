/* The passes over a row of logits. A row is cut into blocks, and most passes visit only the blocks
 * whose maximum shows that they matter. Nothing is sorted, and every ISA gives the same bits. */
#ifndef OM_SAMPLING_ROW_H
#define OM_SAMPLING_ROW_H

#include "base/base.h"

/* Working memory, empty when zeroed. It holds nothing from one token to the next, so any number of
 * samplers can take turns with it. */
typedef struct om_row {
    size_t capacity, size, block_count, live_count;
    const float **blocks; /* each in the caller's logits, or once edited in `edited` */
    float *edited;        /* with a last block of -infinity past the capacity */
    int32_t *maxima;      /* of each block, as keys */
    uint32_t *live;       /* the blocks that still hold a candidate, rising */
    float *weights;       /* of the live blocks, by token; 0 for a token that is out */
    int32_t *keys;        /* scratch for selection */
    uint32_t *seen;       /* by token, for the sampler, which leaves it zeroed */
    float best;           /* the highest score */
} om_row;

/* False, and unchanged, without memory. */
bool om_row_reserve(om_row *row, size_t size);
void om_row_free(om_row *row);

/* Starts on `size` logits, which are never written to. */
void om_row_open(om_row *row, const float *logits, size_t size);
/* Starts on a row of `size` in which all but these tokens have -infinity. */
void om_row_open_some(om_row *row, const float *logits, const int32_t *tokens, size_t count,
                      size_t size);
/* A token's score, to be changed. */
float *om_row_edit(om_row *row, int32_t token);
/* Puts at -infinity each token without bit id % 64 of word id / 64. No edit may follow. */
void om_row_mask(om_row *row, const uint64_t *mask);
/* After the edits or a mask, finds `best`, which is NaN if any score is. What follows needs it
 * finite. */
void om_row_scan(om_row *row);

/* The k-th highest score, or -infinity for a k of 0 or past the row. */
float om_row_kth(om_row *row, size_t k);
/* The `count` highest finite scores' tokens, best first and ties by id. Returns how many. */
size_t om_row_top(om_row *row, size_t count, int32_t *tokens);

/* Makes candidates of the scores from `least` up, each weighing exp((score - best) / temperature).
 * Returns their total weight. */
double om_row_weigh(om_row *row, float least, float temperature);
/* The Gumbel-max winner among candidates of at least `least_weight`, which is at most 1. */
int32_t om_row_draw(const om_row *row, uint64_t noise_key, float least_weight);
/* Keeps the candidates that rank ahead of `token`. Returns their total weight. */
double om_row_keep_ahead(om_row *row, int32_t token);

#endif

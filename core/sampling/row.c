#include "sampling/row.h"

#include "quant/floats.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { BLOCK = 64, LANES = 16 };

/* A token e^32 times less likely than the best is beyond the resolution of the noise. */
static const float negligible = 32;

/* ---- One value: free of branches, so that loops over these vectorise ---- */

static inline float zero_unless(bool keep, float value)
{
    return om_bits_float(om_float_bits(value) & -(uint32_t)keep);
}

/* An integer that orders as the score does, with NaN of either sign above infinity. */
static inline int32_t key_of(float score)
{
    int32_t bits = (int32_t)om_float_bits(score), magnitude = bits & INT32_MAX;
    return bits <= (int32_t)om_float_bits(-INFINITY) ? -magnitude : magnitude;
}

static float score_of(int32_t key)
{
    return key < 0 ? -om_bits_float((uint32_t)-key) : om_bits_float((uint32_t)key);
}

/* e^x for x from -87 to 0, as 2^n e^r. Adding 1.5 * 2^23 leaves n in the low bits. */
static inline float exponential(float x)
{
    float shifted = x * (float)M_LOG2E + 0x1.8p23F, n = shifted - 0x1.8p23F;
    float r = x - n * 0.693359375F + n * 2.12194440e-4F; /* ln 2 in two parts, the first exact */
    float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720));
    float series = 1 + r * (1 + r * (0.5F + r * (1.F / 6 + r * tail)));
    return series * om_bits_float((om_float_bits(shifted) + 127) << 23);
}

static inline uint32_t scramble(uint32_t x)
{
    x = (x ^ x >> 16) * 0x85ebca6bU;
    x = (x ^ x >> 13) * 0xc2b2ae35U;
    return x ^ x >> 16;
}

/* 31 uniform bits. */
static inline int32_t noise_of(uint64_t key, uint32_t token)
{
    return (int32_t)(scramble(scramble(token ^ (uint32_t)key) + (uint32_t)(key >> 32)) >> 1);
}

/* ---- The row ---- */

bool om_row_reserve(om_row *row, size_t size)
{
    if (size <= row->capacity)
        return true;
    size_t blocks = (size + BLOCK - 1) / BLOCK, capacity = blocks * BLOCK;
    om_row made = {
        .capacity = capacity,
        .blocks = om_alloc(blocks, sizeof *made.blocks),
        .edited = om_alloc(capacity + BLOCK, sizeof *made.edited),
        .maxima = om_alloc(blocks, sizeof *made.maxima),
        .live = om_alloc(blocks, sizeof *made.live),
        .weights = om_alloc(capacity, sizeof *made.weights),
        .keys = om_alloc(capacity, sizeof *made.keys),
        .seen = om_alloc(capacity, sizeof *made.seen),
    };
    bool whole = made.blocks && made.edited && made.maxima && made.live && made.weights &&
                 made.keys && made.seen;
    om_row_free(whole ? row : &made);
    if (whole)
        *row = made;
    return whole;
}

void om_row_free(om_row *row)
{
    om_free(row->blocks);
    om_free(row->edited);
    om_free(row->maxima);
    om_free(row->live);
    om_free(row->weights);
    om_free(row->keys);
    om_free(row->seen);
}

void om_row_open(om_row *row, const float *logits, size_t size)
{
    row->size = size;
    row->block_count = (size + BLOCK - 1) / BLOCK;
    size_t whole = size / BLOCK;
    for (size_t block = 0; block < whole; block++)
        row->blocks[block] = logits + block * BLOCK;
    if (whole == row->block_count)
        return;
    row->blocks[whole] = row->edited + whole * BLOCK;
    for (size_t i = whole * BLOCK; i < row->block_count * BLOCK; i++)
        row->edited[i] = i < size ? logits[i] : -INFINITY;
}

float *om_row_edit(om_row *row, int32_t token)
{
    size_t block = (size_t)token / BLOCK;
    float *copy = row->edited + block * BLOCK;
    if (row->blocks[block] != copy)
        row->blocks[block] = memcpy(copy, row->blocks[block], BLOCK * sizeof *copy);
    return row->edited + token;
}

/* One block serves for all that hold no token. */
static const float *absent_block(om_row *row)
{
    float *absent = row->edited + row->capacity;
    for (int i = 0; i < BLOCK; i++)
        absent[i] = -INFINITY;
    return absent;
}

void om_row_open_some(om_row *row, const float *logits, const int32_t *tokens, size_t count,
                      size_t size)
{
    const float *absent = absent_block(row);
    row->size = size;
    row->block_count = (size + BLOCK - 1) / BLOCK;
    for (size_t block = 0; block < row->block_count; block++)
        row->blocks[block] = absent;
    for (size_t i = 0; i < count; i++)
        *om_row_edit(row, tokens[i]) = logits[i];
}

OM_VECTORISED static void mask_blocks(om_row *row, const uint64_t *mask, const float *absent)
{
    for (size_t block = 0; block < row->block_count; block++) {
        if (!mask[block])
            row->blocks[block] = absent;
        if (!mask[block] || mask[block] == UINT64_MAX)
            continue;
        const float *scores = row->blocks[block];
        float kept[BLOCK];
        for (uint32_t half = 0; half < BLOCK; half += 32) {
            uint32_t bits = (uint32_t)(mask[block] >> half);
            for (uint32_t i = 0; i < 32; i++) {
                uint32_t keep = -(bits >> i & 1);
                kept[half + i] = om_bits_float((om_float_bits(scores[half + i]) & keep) |
                                               (om_float_bits(-INFINITY) & ~keep));
            }
        }
        row->blocks[block] = memcpy(row->edited + block * BLOCK, kept, sizeof kept);
    }
}

void om_row_mask(om_row *row, const uint64_t *mask)
{
    mask_blocks(row, mask, absent_block(row));
}

static float score_at(const om_row *row, int32_t token)
{
    return row->blocks[token / BLOCK][token % BLOCK];
}

OM_VECTORISED static int32_t find_maxima(om_row *row)
{
    int32_t best = INT32_MIN;
    for (size_t block = 0; block < row->block_count; block++) {
        const float *scores = row->blocks[block];
        int32_t most = INT32_MIN;
        for (int i = 0; i < BLOCK; i++) {
            int32_t key = key_of(scores[i]);
            most = OM_MAX(most, key);
        }
        row->maxima[block] = most;
        best = OM_MAX(best, most);
    }
    return best;
}

void om_row_scan(om_row *row)
{
    row->best = score_of(find_maxima(row));
}

/* ---- Selecting ---- */

static void find_live(om_row *row, int32_t least)
{
    size_t count = 0;
    for (uint32_t block = 0; block < row->block_count; block++) {
        row->live[count] = block;
        count += row->maxima[block] >= least;
    }
    row->live_count = count;
}

/* The highest key from `low` to `high` that k of `keys` reach, or else `low`. */
OM_VECTORISED static int32_t bisect(const int32_t *keys, size_t count, size_t k, int64_t low,
                                    int64_t high)
{
    while (low < high) {
        int32_t middle = (int32_t)(high - (high - low) / 2);
        uint32_t reached = 0;
        for (size_t i = 0; i < count; i++)
            reached += keys[i] >= middle;
        if (reached >= k)
            low = middle;
        else
            high = middle - 1;
    }
    return (int32_t)low;
}

OM_VECTORISED static void gather_keys(om_row *row)
{
    for (size_t at = 0; at < row->live_count; at++) {
        const float *scores = row->blocks[row->live[at]];
        int32_t *keys = row->keys + at * BLOCK;
        for (int i = 0; i < BLOCK; i++)
            keys[i] = key_of(scores[i]);
    }
}

float om_row_kth(om_row *row, size_t k)
{
    if (!k || k > row->size)
        return -INFINITY;
    if (k == 1)
        return row->best;
    /* The k best tokens lie in the k best blocks. */
    int32_t best = key_of(row->best);
    int32_t least = bisect(row->maxima, row->block_count, k, key_of(-INFINITY), best);
    find_live(row, OM_MAX(least, key_of(-FLT_MAX))); /* a mask may leave fewer than k */
    gather_keys(row);
    return score_of(bisect(row->keys, row->live_count * BLOCK, k, least, best));
}

size_t om_row_top(om_row *row, size_t count, int32_t *tokens)
{
    if (!count)
        return 0;
    float least = fmaxf(om_row_kth(row, count), -FLT_MAX);
    find_live(row, key_of(least));
    size_t found = 0;
    for (size_t at = 0; at < row->live_count; at++) {
        for (int32_t i = 0; i < BLOCK; i++) {
            float score = row->blocks[row->live[at]][i];
            if (score < least || (found == count && score <= score_at(row, tokens[count - 1])))
                continue;
            size_t place = found < count ? found++ : count - 1;
            for (; place && score_at(row, tokens[place - 1]) < score; place--)
                tokens[place] = tokens[place - 1];
            tokens[place] = (int32_t)row->live[at] * BLOCK + i;
        }
    }
    return found;
}

/* ---- Drawing ---- */

/* The order of the sum is written out, and so does not depend on the vector width. */
OM_VECTORISED static double total_weight(const om_row *row)
{
    double lanes[LANES] = {0}, total = 0;
    for (size_t at = 0; at < row->live_count; at++) {
        const float *weights = row->weights + (size_t)row->live[at] * BLOCK;
        for (int i = 0; i < LANES; i++)
            lanes[i] +=
                (weights[i] + weights[i + LANES]) + (weights[i + 2 * LANES] + weights[i + 3 * LANES]);
    }
    for (int i = 0; i < LANES; i++)
        total += lanes[i];
    return total;
}

OM_VECTORISED static void fill_weights(om_row *row, float least, float scale)
{
    float best = row->best;
    for (size_t at = 0; at < row->live_count; at++) {
        const float *scores = row->blocks[row->live[at]];
        float *weights = row->weights + (size_t)row->live[at] * BLOCK;
        for (int i = 0; i < BLOCK; i++) {
            bool in = scores[i] >= least;
            weights[i] = zero_unless(in, exponential(zero_unless(in, scores[i] - best) * scale));
        }
    }
}

double om_row_weigh(om_row *row, float least, float temperature)
{
    least = fmaxf(least, row->best - negligible * temperature);
    find_live(row, key_of(least));
    fill_weights(row, least, fminf(1 / temperature, FLT_MAX));
    return total_weight(row);
}

/* With u uniform, e = -ln(1 - u) is exponential and -ln e is Gumbel noise, so the winner has the
 * highest weight / e. As e >= u, few tokens need the logarithm. */
OM_VECTORISED static int32_t race(const om_row *row, uint64_t key, float least_weight)
{
    int32_t winner = 0;
    double record = 0;
    for (size_t at = 0; at < row->live_count; at++) {
        uint32_t first = row->live[at] * BLOCK, hopeful = 0;
        const float *weights = row->weights + first;
        float bar = (float)(record * 0.999 * 0x1p-31); /* a little low, to cover rounding */
        for (uint32_t i = 0; i < BLOCK; i++)
            hopeful |=
                (weights[i] >= least_weight) & (weights[i] > bar * (float)noise_of(key, first + i));
        for (uint32_t i = 0; hopeful && i < BLOCK; i++) {
            double u = (noise_of(key, first + i) + 0.5) * 0x1p-31;
            if (weights[i] < least_weight || weights[i] <= record * u)
                continue;
            double result = weights[i] / -log1p(-u);
            if (result > record) {
                record = result;
                winner = (int32_t)(first + i);
            }
        }
    }
    return winner;
}

int32_t om_row_draw(const om_row *row, uint64_t noise_key, float least_weight)
{
    return race(row, noise_key, least_weight);
}

OM_VECTORISED static void drop_behind(om_row *row, int32_t token, float score)
{
    size_t count = 0;
    for (size_t at = 0; at < row->live_count; at++) {
        uint32_t block = row->live[at];
        int32_t first = (int32_t)block * BLOCK;
        if (row->maxima[block] < key_of(score) + (first >= token))
            continue;
        row->live[count++] = block;
        const float *scores = row->blocks[block];
        float *weights = row->weights + first;
        for (int32_t i = 0; i < BLOCK; i++) {
            bool ahead = (scores[i] > score) | ((scores[i] == score) & (first + i < token));
            weights[i] = zero_unless(ahead, weights[i]);
        }
    }
    row->live_count = count;
}

double om_row_keep_ahead(om_row *row, int32_t token)
{
    drop_behind(row, token, score_at(row, token));
    return total_weight(row);
}

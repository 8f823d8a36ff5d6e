#include "text/vocab.h"

#include "text/pairs.h"
#include "text/utf8.h"

#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

enum { MAX_LENGTH = 16 << 10 };

/* A slot repeats its token's place in the text, which saves a cache miss on every look-up. */
typedef struct om_vocab_slot {
    uint32_t hash, offset, length; /* no length: empty */
    int32_t id;
} slot;

/* An added token has a slot apart from that of a BPE token with the same text. */
static uint32_t hash_of(const char *text, size_t length, bool added)
{
    return (uint32_t)XXH3_64bits(text, length) ^ added;
}

static slot *find_slot(const om_vocab *vocab, uint32_t hash, const char *text, size_t length)
{
    for (size_t at = hash;; at++) {
        slot *s = &vocab->slots[at & (vocab->slot_capacity - 1)];
        if (!s->length || (s->hash == hash && s->length == length &&
                           memcmp(vocab->text.data + s->offset, text, length) == 0))
            return s;
    }
}

bool om_vocab_reserve(om_vocab *vocab, size_t count)
{
    if (om_table_holds(vocab->slot_capacity, count))
        return true;
    size_t capacity = om_table_capacity(count), old_capacity = vocab->slot_capacity;
    slot *old = vocab->slots, *slots = om_map(capacity * sizeof *slots);
    if (!slots)
        return false;
    vocab->slots = slots;
    vocab->slot_capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].length)
            *find_slot(vocab, old[i].hash, vocab->text.data + old[i].offset, old[i].length) = old[i];
    om_unmap(old, old_capacity * sizeof *old);
    return om_reserve(&vocab->tokens, &vocab->capacity, count, sizeof(om_token));
}

omni_status om_vocab_add(om_vocab *vocab, int64_t id, const char *text, size_t length, unsigned flags,
                         omni_error **error)
{
    if (id < 0 || id >= OM_MAX_TOKENS)
        return om_fail(error, id < 0 ? OMNI_ERROR_FORMAT : OMNI_ERROR_LIMIT,
                       "token id %" PRId64 " is outside 0 to %d", id, OM_MAX_TOKENS - 1);
    if (length > MAX_LENGTH)
        return om_fail(error, OMNI_ERROR_LIMIT, "token %" PRId64 " is past the limit of %d bytes", id,
                       MAX_LENGTH);
    /* The slot is a cache miss, which the work below hides. */
    uint32_t hash = hash_of(text, length, flags & OM_TOKEN_ADDED);
    if (vocab->slots)
        __builtin_prefetch(&vocab->slots[hash & (vocab->slot_capacity - 1)], 1);
    if (om_utf8_valid(text, length) < length)
        return om_fail(error, OMNI_ERROR_FORMAT, "token %" PRId64 " is not valid UTF-8", id);
    size_t offset = vocab->text.length;
    if (length > UINT32_MAX - offset)
        return om_fail(error, OMNI_ERROR_LIMIT, "the tokens' text is past the limit of 4 GiB");
    om_bytes_add(&vocab->text, text, length);
    if (vocab->text.failed || !om_vocab_reserve(vocab, vocab->slot_count + 1) ||
        !om_reserve(&vocab->tokens, &vocab->capacity, (size_t)id + 1, sizeof(om_token)))
        return om_no_memory(error);
    while (vocab->size <= (size_t)id)
        vocab->tokens[vocab->size++] = (om_token){0};

    om_token *token = &vocab->tokens[id];
    if (token->flags && !(flags & OM_TOKEN_ADDED))
        return om_fail(error, OMNI_ERROR_FORMAT, "two tokens have the id %" PRId64, id);
    *token = (om_token){offset, length, token->head, token->tail, flags | OM_TOKEN_PRESENT, 0};
    if (!length)
        return OMNI_OK;
    if (!(flags & OM_TOKEN_ADDED)) {
        token->head = (uint16_t)om_utf8_code(text);
        token->tail = (uint16_t)om_utf8_code(text + om_utf8_back(text, length));
    }
    *find_slot(vocab, hash, text, length) = (slot){hash, offset, length, (int32_t)id};
    vocab->slot_count++;
    return OMNI_OK;
}

int32_t om_vocab_find(const om_vocab *vocab, const char *text, size_t length)
{
    if (!vocab->slot_count)
        return -1;
    const slot *found = find_slot(vocab, hash_of(text, length, false), text, length);
    return found->length ? found->id : -1;
}

int32_t om_vocab_search(const om_vocab *vocab, const char *text)
{
    size_t length = strlen(text);
    int32_t known = om_vocab_find(vocab, text, length);
    if (known >= 0 || !vocab->slot_count)
        return known;
    const slot *found = find_slot(vocab, hash_of(text, length, true), text, length);
    /* Its id may have been given another text since. */
    return found->length && vocab->tokens[found->id].offset == found->offset ? found->id : -1;
}

void om_vocab_free(om_vocab *vocab)
{
    om_bytes_free(&vocab->text);
    om_free(vocab->tokens);
    om_unmap(vocab->slots, vocab->slot_capacity * sizeof(slot));
}

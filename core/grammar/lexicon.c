#include "grammar/lexicon.h"

#include "text/parts.h"
#include "text/spelling.h"

#include <stdlib.h>

typedef struct {
    uint64_t start; /* the first bytes, which settle most comparisons */
    uint32_t offset, length;
    int32_t token;
} spelling;

static bool spell(const omni_tokenizer *tokenizer, spelling *spellings, om_bytes *text)
{
    om_bytes_add(text, "", 0);
    for (int32_t token = 0; (size_t)token < tokenizer->vocab.size; token++) {
        size_t offset = text->length;
        if (!text->failed && !(tokenizer->vocab.tokens[token].flags & OM_TOKEN_CONTROL))
            om_token_bytes(tokenizer, token, text);
        if (text->failed || text->length > UINT32_MAX)
            return false;
        if (text->length - offset > OM_MAX_TOKEN_BYTES)
            text->length = offset;
        spelling *one = &spellings[token];
        *one = (spelling){0, (uint32_t)offset, (uint32_t)(text->length - offset), token};
        for (size_t i = 0; i < sizeof one->start; i++)
            one->start = one->start << 8 | (i < one->length ? (uint8_t)text->data[offset + i] : 0);
    }
    return !text->failed;
}

static int by_bytes(const void *left, const void *right, void *bytes)
{
    const spelling *a = left, *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    const char *text = bytes;
    int order = memcmp(text + a->offset, text + b->offset, OM_MIN(a->length, b->length));
    return order ? order : (int)a->length - (int)b->length;
}

/* Counts the branches for sorted spellings and, unless `branches` is NULL, writes them. */
static size_t branch_out(const spelling *spellings, size_t size, const char *text,
                         om_branch *branches)
{
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        const spelling *one = &spellings[i], *last = i ? one - 1 : &(spelling){0};
        uint32_t depth = 0;
        while (depth + 1 < one->length && depth < last->length &&
               text[one->offset + depth] == text[last->offset + depth])
            depth++;
        for (; depth < one->length; depth++, count++)
            if (branches)
                branches[count] = (om_branch){.token = depth + 1 == one->length ? one->token : -1,
                                              .depth = (uint16_t)depth,
                                              .byte = (uint8_t)text[one->offset + depth]};
    }
    return count;
}

/* Fills in the sizes and `starts` from the depths. */
static void link_branches(om_lexicon *lexicon, size_t count)
{
    om_branch *branches = lexicon->branches;
    for (size_t i = count; i--;) {
        size_t end = i + 1;
        while (end < count && branches[end].depth > branches[i].depth)
            end += branches[end].size;
        branches[i].size = (uint32_t)(end - i);
    }
    for (uint32_t byte = 0, at = 0; byte < OM_COUNT(lexicon->starts); byte++) {
        while (at < count && branches[at].byte < byte)
            at += branches[at].size;
        lexicon->starts[byte] = at;
    }
}

static om_lexicon *assemble(spelling *spellings, size_t size, const om_bytes *text)
{
    qsort_r(spellings, size, sizeof *spellings, by_bytes, text->data);
    size_t count = branch_out(spellings, size, text->data, NULL);
    om_lexicon *made = om_alloc(1, sizeof *made + count * sizeof(om_branch) +
                                       (size + 1) * sizeof(uint32_t) + text->length);
    if (!made)
        return NULL;
    made->size = size;
    branch_out(spellings, size, text->data, made->branches);
    link_branches(made, count);
    made->offsets = (uint32_t *)(made->branches + count);
    for (size_t i = 0; i < size; i++)
        made->offsets[spellings[i].token] = spellings[i].offset;
    made->offsets[size] = (uint32_t)text->length;
    made->text = memcpy(made->offsets + size + 1, text->data, text->length);
    return made;
}

omni_status om_lexicon_of(const omni_tokenizer *tokenizer, const om_lexicon **lexicon,
                          omni_error **error)
{
    *lexicon = atomic_load(&tokenizer->lexicon);
    if (*lexicon)
        return OMNI_OK;
    size_t size = om_tokenizer_size(tokenizer);
    om_bytes text = {0};
    spelling *spellings = om_alloc(size, sizeof *spellings);
    om_lexicon *made = NULL, *earlier = NULL;
    if (spellings && spell(tokenizer, spellings, &text))
        made = assemble(spellings, size, &text);
    om_free(spellings);
    om_bytes_free(&text);
    if (!made)
        return om_no_memory(error);
    if (!atomic_compare_exchange_strong(&((omni_tokenizer *)tokenizer)->lexicon, &earlier, made))
        om_free(made);
    *lexicon = atomic_load(&tokenizer->lexicon);
    return OMNI_OK;
}

/* Finds added tokens in text: the leftmost first, and there the longest. */
#include "text/parts.h"
#include "text/unicode.h"

/* A search may follow a token's whole length from each byte of a text. */
enum { MAX_LENGTH = 1024, MAX_EDGES = 1 << 22 };

static omni_status insert(om_trie *trie, om_piece piece, int32_t id, omni_error **error)
{
    if (piece.length > MAX_LENGTH)
        return om_fail(error, OMNI_ERROR_LIMIT, "added token %d is past the limit of %d bytes", id,
                       MAX_LENGTH);
    if (trie->edges.count > MAX_EDGES)
        return om_fail(error, OMNI_ERROR_LIMIT,
                       "the added tokens are past the limit of %d MiB, less their common prefixes",
                       MAX_EDGES >> 20);
    int32_t node = 0;
    for (size_t at = 0; at < piece.length; at++) {
        om_pair *edge = om_pairs_add(&trie->edges, node, (uint8_t)piece.text[at]);
        if (!edge)
            return om_no_memory(error);
        if (!edge->result)
            edge->result = (int32_t)trie->edges.count;
        if (at + 1 == piece.length && !edge->detail)
            edge->detail = id + 1;
        node = edge->result;
        trie->starts[(uint8_t)piece.text[0]] = true;
    }
    return OMNI_OK;
}

static omni_status index_token(omni_tokenizer *tokenizer, int32_t id, om_draft *draft,
                               om_step_scratch *scratch, omni_error **error)
{
    om_vocab *vocab = &tokenizer->vocab;
    om_token token = vocab->tokens[id];
    draft->length = 0;
    om_draft_add(draft, om_vocab_text(vocab, id), token.length, 0);
    if (draft->failed)
        return om_no_memory(error);
    om_piece piece = om_draft_piece(draft);
    if (!(token.flags & OM_TOKEN_NORMALIZED))
        return insert(token.flags & OM_TOKEN_VERBATIM ? &tokenizer->normalized : &tokenizer->raw,
                      piece, id, error);
    OM_TRY(om_normalize(&tokenizer->normalizer, scratch, &piece, error));
    const char *own = memmem(piece.text, piece.length, om_vocab_text(vocab, id), token.length);
    /* It decodes as its normal form, so that a space which it took comes back. */
    OM_TRY(om_vocab_add(vocab, id, piece.text, piece.length, token.flags, error));
    vocab->tokens[id].lead = own ? own - piece.text : 0;
    return insert(&tokenizer->normalized, piece, id, error);
}

omni_status om_added_index(omni_tokenizer *tokenizer, omni_error **error)
{
    om_draft draft = {0};
    om_step_scratch scratch = {0};
    omni_status status = OMNI_OK;
    for (int32_t id = 0; (size_t)id < tokenizer->vocab.size && !status; id++)
        if (tokenizer->vocab.tokens[id].flags & OM_TOKEN_ADDED)
            status = index_token(tokenizer, id, &draft, &scratch, error);
    om_draft_free(&draft);
    om_step_scratch_free(&scratch);
    return status;
}

/* The longest token at `start`, or -1. */
static int32_t longest(const om_trie *trie, om_piece piece, size_t start, size_t *end)
{
    int32_t id = -1, node = 0;
    for (size_t at = start; at < piece.length; at++) {
        const om_pair *edge = om_pairs_find(&trie->edges, node, (uint8_t)piece.text[at]);
        if (!edge)
            break;
        node = edge->result;
        if (edge->detail) {
            id = edge->detail - 1;
            *end = at + 1;
        }
    }
    return id;
}

static bool touches_word(om_piece piece, size_t start, size_t end)
{
    return (start &&
            om_unicode_is_word(om_utf8_code(piece.text + om_utf8_back(piece.text, start)))) ||
           (end < piece.length && om_unicode_is_word(om_utf8_code(piece.text + end)));
}

static size_t skip_space(om_piece piece, size_t at, unsigned flags)
{
    if (!(flags & OM_TOKEN_ASCII_SPACE))
        return om_skip_space(piece.text, at, piece.length);
    while (at < piece.length && piece.text[at] && strchr(" \t\n\v\f\r", piece.text[at]))
        at++;
    return at;
}

omni_status om_added_split(const om_trie *trie, const om_vocab *vocab, om_piece piece, om_bytes *ids,
                           om_piece_fn take, void *user, omni_error **error)
{
    size_t done = 0;
    for (size_t at = 0, end; trie->edges.count && at < piece.length; at = end) {
        end = at + 1;
        int32_t id = trie->starts[(uint8_t)piece.text[at]] ? longest(trie, piece, at, &end) : -1;
        if (id < 0)
            continue;
        unsigned flags = vocab->tokens[id].flags;
        /* A message that ends in a space does not quote the template's token that takes it. */
        if (flags & OM_TOKEN_CONTROL && om_is_quoted(piece, at + vocab->tokens[id].lead, end)) {
            /* If this runs on past the quoted text, a real token may start inside it. */
            while (end > at + 1 && !om_is_quoted(piece, end - 1, end))
                end--;
            continue;
        }
        if (flags & OM_TOKEN_SINGLE_WORD && touches_word(piece, at, end))
            continue;
        size_t start = flags & OM_TOKEN_LSTRIP ? om_skip_space_back(piece.text, done, at) : at;
        if (start > done)
            OM_TRY(take(user, om_slice(piece, done, start), error));
        om_bytes_add(ids, &id, sizeof id);
        /* As in the reference, the search goes on inside the white space that a token takes. */
        done = flags & OM_TOKEN_RSTRIP ? skip_space(piece, OM_MAX(end, done), flags) : end;
    }
    return done < piece.length ? take(user, om_slice(piece, done, piece.length), error) : OMNI_OK;
}

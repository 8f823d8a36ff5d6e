/* Text on its way to becoming tokens. Each byte has a mark, which follows it through every rewrite.
 */
#ifndef OM_TEXT_PIECE_H
#define OM_TEXT_PIECE_H

#include "base/base.h"

#include <string.h>

enum {
    OM_MARK_QUOTED = 1, /* comes from a quoted span */
    OM_MARK_FIRST = 2   /* comes from the first character of the input */
};

/* A view of valid UTF-8. */
typedef struct om_piece {
    const char *text, *marks;
    size_t length;
} om_piece;

/* A piece being written: empty when zeroed, and failing as om_bytes does. */
typedef struct om_draft {
    char *text, *marks;
    size_t length, text_capacity, mark_capacity;
    bool failed;
} om_draft;

static inline om_piece om_slice(om_piece piece, size_t start, size_t end)
{
    return (om_piece){piece.text + start, piece.marks + start, end - start};
}

static inline bool om_is_quoted(om_piece piece, size_t start, size_t end)
{
    while (start < end && !(piece.marks[start] & OM_MARK_QUOTED))
        start++;
    return start < end;
}

static inline om_piece om_draft_piece(const om_draft *draft)
{
    return (om_piece){draft->text, draft->marks, draft->length};
}

/* Makes room for `more` bytes. */
static inline bool om_draft_reserve(om_draft *draft, size_t more)
{
    size_t count = draft->length + more + 1;
    if (count > draft->mark_capacity && !draft->failed)
        draft->failed = !om_reserve(&draft->text, &draft->text_capacity, count, 1) ||
                        !om_reserve(&draft->marks, &draft->mark_capacity, count, 1);
    return !draft->failed;
}

static inline void om_draft_add(om_draft *draft, const char *text, size_t length, int mark)
{
    if (!length || !om_draft_reserve(draft, length))
        return;
    memcpy(draft->text + draft->length, text, length);
    memset(draft->marks + draft->length, mark, length);
    draft->length += length;
}

static inline void om_draft_copy(om_draft *draft, om_piece piece)
{
    if (!om_draft_reserve(draft, piece.length))
        return;
    memcpy(draft->text + draft->length, piece.text, piece.length);
    memcpy(draft->marks + draft->length, piece.marks, piece.length);
    draft->length += piece.length;
}

static inline void om_draft_free(om_draft *draft)
{
    om_free(draft->text);
    om_free(draft->marks);
}

#endif

/* Cuts text into the words that BPE sees. Each step hands its pieces to the next as it finds them. */
#include "text/parts.h"

typedef struct splitter {
    const om_steps *steps;
    om_step_scratch *scratch;
    om_piece_fn take;
    void *user;
    omni_error **error;
} splitter;

static omni_status run(const splitter *s, size_t index, om_piece piece);

/* Whether a stretch of text stays in one piece with the stretch before it. */
static bool joins(om_behaviour behaviour, bool after_delimiter, bool delimiter)
{
    if (behaviour == OM_SPLIT_WITH_PREVIOUS)
        return delimiter && !after_delimiter;
    if (behaviour == OM_SPLIT_WITH_NEXT)
        return after_delimiter && !delimiter;
    return behaviour == OM_SPLIT_CONTIGUOUS && delimiter == after_delimiter;
}

static omni_status split(const splitter *s, size_t index, om_piece piece)
{
    const om_step *step = &s->steps->at[index];
    om_search search;
    OM_TRY(om_search_start(&search, &step->pattern, &s->scratch->matcher, piece.text, piece.length,
                           &s->scratch->copies[index], s->error));
    om_span held = {0, 0}, match;
    bool after_delimiter = false;
    do {
        OM_TRY(om_search_next(&search, &match, s->error));
        /* Two stretches: what lies before the match, if anything, and the match, if there is one. */
        size_t ends[] = {OM_MIN(match.start, piece.length), match.end};
        for (int matched = ends[0] == held.end; matched < 2 && ends[matched] != SIZE_MAX; matched++) {
            bool delimiter = matched != step->invert;
            if (!joins(step->behaviour, after_delimiter, delimiter)) {
                OM_TRY(run(s, index + 1, om_slice(piece, held.start, held.end)));
                held.start = held.end;
            }
            held.end = ends[matched];
            if (delimiter && step->behaviour == OM_SPLIT_REMOVED)
                held.start = held.end;
            after_delimiter = delimiter;
        }
    } while (match.start != SIZE_MAX);
    return run(s, index + 1, om_slice(piece, held.start, held.end));
}

static void respell_spaces(const om_step *step, om_piece in, om_draft *out)
{
    const om_bytes *space = &step->text;
    bool spaced = in.text[0] == ' ' ||
                  (in.length >= space->length && memcmp(in.text, space->data, space->length) == 0);
    if (!spaced && (step->prefix == OM_PREFIX_ALWAYS ||
                    (step->prefix == OM_PREFIX_FIRST && in.marks[0] & OM_MARK_FIRST)))
        om_draft_add(out, space->data, space->length, in.marks[0]);
    for (size_t at = 0, end; at < in.length; at = end + 1) {
        const char *found = memchr(in.text + at, ' ', in.length - at);
        end = found ? (size_t)(found - in.text) : in.length;
        om_draft_copy(out, om_slice(in, at, end));
        if (found)
            om_draft_add(out, space->data, space->length, in.marks[end]);
    }
}

static void respell_bytes(om_piece in, om_draft *out)
{
    if (!om_draft_reserve(out, 2 * in.length))
        return;
    char *text = out->text, *marks = out->marks;
    size_t length = 0;
    for (size_t at = 0; at < in.length; at++) {
        int32_t code = om_alphabet_code((uint8_t)in.text[at]);
        text[length] = (char)(code < 0x80 ? code : 0xc0 | code >> 6);
        text[length + 1] = (char)(0x80 | (code & 0x3f));
        marks[length] = marks[length + 1] = in.marks[at];
        length += code < 0x80 ? 1 : 2;
    }
    out->length = length;
}

static omni_status run(const splitter *s, size_t index, om_piece piece)
{
    if (!piece.length)
        return OMNI_OK;
    if (index == s->steps->count)
        return s->take(s->user, piece, s->error);
    const om_step *step = &s->steps->at[index];
    if (step->kind == OM_STEP_SPLIT)
        return split(s, index, piece);
    om_draft *out = &s->scratch->drafts[index];
    out->length = 0;
    if (step->kind == OM_STEP_SPACES)
        respell_spaces(step, piece, out);
    else
        respell_bytes(piece, out);
    return out->failed ? om_no_memory(s->error) : run(s, index + 1, om_draft_piece(out));
}

omni_status om_split(const om_steps *steps, om_step_scratch *scratch, om_piece piece,
                     om_piece_fn take, void *user, omni_error **error)
{
    return run(&(splitter){steps, scratch, take, user, error}, 0, piece);
}

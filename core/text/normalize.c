/* Rewrites text before it is split. */
#include "text/parts.h"
#include "text/unicode.h"

#include <stdlib.h>
#include <utf8proc.h>

enum { MAX_DECOMPOSITION = 18, CAPITAL_DOTTED_I = 0x130 };
/* Unicode's forms make a text 11 times as long at most, but replacements can compound. */
enum { MAX_GROWTH = 32, SPARE_BYTES = 64 };

static void add_code(om_draft *out, int32_t code, int mark)
{
    uint8_t text[4];
    om_draft_add(out, (char *)text, utf8proc_encode_char(code, text), mark);
}

/* Stops early once `out` is longer than `most`. */
static omni_status replace(const om_step *step, om_step_scratch *scratch, om_piece in, om_draft *out,
                           size_t most, omni_error **error)
{
    om_search search;
    OM_TRY(om_search_start(&search, &step->pattern, &scratch->matcher, in.text, in.length,
                           scratch->copies, error));
    om_span match = {0, 0};
    for (size_t done = 0;; done = match.end) {
        OM_TRY(om_search_next(&search, &match, error));
        om_draft_copy(out, om_slice(in, done, OM_MIN(match.start, in.length)));
        if (match.start == SIZE_MAX || out->length > most)
            return OMNI_OK;
        int mark = in.marks[match.end ? match.end - 1 : 0] |
                   (om_is_quoted(in, match.start, match.end) ? OM_MARK_QUOTED : 0);
        om_draft_add(out, step->text.data, step->text.length, mark);
    }
}

static void lowercase(om_piece in, om_draft *out)
{
    for (size_t at = 0; at < in.length; at += om_utf8_size(in.text[at])) {
        int32_t code = om_utf8_code(in.text + at);
        add_code(out, om_unicode_lower(code), in.marks[at]);
        if (code == CAPITAL_DOTTED_I)
            add_code(out, 0x307, in.marks[at]);
    }
}

/* A decomposed character. Sorting these as numbers orders a run of marks by class, stably. */
typedef uint64_t unit; /* class << 56 | position << 24 | mark << 21 | code */

static int32_t code_of(unit u)
{
    return (int32_t)(u & 0x1fffff);
}

static int compare_units(const void *a, const void *b)
{
    return (*(const unit *)a > *(const unit *)b) - (*(const unit *)a < *(const unit *)b);
}

/* Composes in place, and gives the new count. */
static size_t compose(unit *units, size_t count)
{
    size_t kept = 0, starter = SIZE_MAX;
    for (size_t i = 0; i < count; i++) {
        if (starter != SIZE_MAX && (starter == kept - 1 || units[kept - 1] >> 56 < units[i] >> 56)) {
            int32_t pair[] = {code_of(units[starter]), code_of(units[i])};
            /* utf8proc 2.8 takes U+11A7 for a final consonant of Hangul, and would swallow it. */
            if (pair[1] != 0x11a7 &&
                utf8proc_normalize_utf32(pair, 2, UTF8PROC_COMPOSE | UTF8PROC_STABLE) == 1) {
                units[starter] = ((units[starter] | units[i]) & 7 << 21) | (unit)pair[0];
                continue;
            }
        }
        if (!(units[i] >> 56))
            starter = kept;
        units[kept++] = units[i];
    }
    return kept;
}

/* Writes out and empties the units, which nothing later can combine with. */
static void settle(om_step_kind form, om_bytes *pending, om_draft *out)
{
    unit *units = (unit *)pending->data;
    size_t count = pending->length / sizeof *units;
    /* utf8proc's own ordering takes quadratic time on a long run of marks. */
    for (size_t start = 0, end; start < count; start = end + 1) {
        for (end = start; end < count && units[end] >> 56; end++) {
        }
        if (end - start > 1)
            qsort(units + start, end - start, sizeof *units, compare_units);
    }
    if (form == OM_STEP_NFC || form == OM_STEP_NFKC)
        count = compose(units, count);
    for (size_t i = 0; i < count; i++)
        add_code(out, code_of(units[i]), (int)(units[i] >> 21 & 7));
    pending->length = 0;
}

static void normal_form(om_step_kind form, om_piece in, om_bytes *pending, om_draft *out)
{
    int options =
        UTF8PROC_DECOMPOSE | (form == OM_STEP_NFKC || form == OM_STEP_NFKD ? UTF8PROC_COMPAT : 0);
    pending->length = 0;
    for (size_t at = 0, end; at < in.length; at = end) {
        /* ASCII stays as it is, unless what follows combines with it. */
        for (end = at; end + 1 < in.length && !((in.text[end] | in.text[end + 1]) & 0x80); end++) {
        }
        int32_t code = om_utf8_code(in.text + at), parts[MAX_DECOMPOSITION];
        bool plain = end > at || om_unicode_is_inert(code);
        end = OM_MAX(end, at + om_utf8_size(in.text[at]));
        if (plain) {
            settle(form, pending, out);
            om_draft_copy(out, om_slice(in, at, end));
            continue;
        }
        ssize_t count = utf8proc_decompose_char(code, parts, MAX_DECOMPOSITION, options, NULL);
        for (ssize_t i = 0; i < OM_MIN(count, MAX_DECOMPOSITION); i++) {
            unit u = (unit)utf8proc_get_property(parts[i])->combining_class << 56 |
                     (unit)(uint32_t)(pending->length / sizeof u) << 24 | (unit)in.marks[at] << 21 |
                     (unit)parts[i];
            om_bytes_add(pending, &u, sizeof u);
        }
    }
    settle(form, pending, out);
    out->failed |= pending->failed;
}

omni_status om_normalize(const om_steps *steps, om_step_scratch *scratch, om_piece *piece,
                         omni_error **error)
{
    size_t most = MAX_GROWTH * piece->length + SPARE_BYTES;
    for (size_t i = 0; i < steps->count && piece->length; i++) {
        const om_step *step = &steps->at[i];
        om_piece in = *piece;
        om_draft *out = &scratch->drafts[i % 2];
        out->length = 0;
        if (!om_draft_reserve(out, in.length))
            return om_no_memory(error);
        if (step->kind == OM_STEP_REPLACE) {
            OM_TRY(replace(step, scratch, in, out, most, error));
        } else if (step->kind == OM_STEP_PREPEND) {
            om_draft_add(out, step->text.data, step->text.length, in.marks[0]);
            om_draft_copy(out, in);
        } else if (step->kind == OM_STEP_TRIM) {
            size_t start = step->left ? om_skip_space(in.text, 0, in.length) : 0;
            size_t end = step->right ? om_skip_space_back(in.text, start, in.length) : in.length;
            om_draft_copy(out, om_slice(in, start, end));
        } else if (step->kind == OM_STEP_LOWERCASE) {
            lowercase(in, out);
        } else {
            normal_form(step->kind, in, scratch->copies, out);
        }
        if (out->failed)
            return om_no_memory(error);
        if (out->length > most)
            return om_fail(error, OMNI_ERROR_LIMIT,
                           "the tokenizer's normalizer grows a text past the limit of %d times",
                           MAX_GROWTH);
        *piece = om_draft_piece(out);
    }
    return OMNI_OK;
}

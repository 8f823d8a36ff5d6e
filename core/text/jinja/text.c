/* Strings as Python sees them, by character. Whatever is made from a quoted byte is quoted. */
#include "text/jinja/value.h"
#include "text/utf8.h"

#include <utf8proc.h>

value jinja_text(const char *text, size_t length, bool quoted)
{
    unsigned char bits = 0;
    for (size_t i = 0; i < length; i++)
        bits |= text[i];
    return (value){
        .kind = V_STRING, .quoted = quoted, .ascii = bits < 0x80, .length = length, .text = text};
}

bool jinja_valid_utf8(const char *text, size_t length)
{
    return om_utf8_valid(text, length) == length;
}

int32_t jinja_next_char(value text, size_t *at)
{
    const char *first = text.text + *at;
    *at += om_utf8_size(*first);
    return om_utf8_code(first);
}

void jinja_append_char(jinja *j, value *text, int32_t c, bool quoted)
{
    uint8_t bytes[4];
    jinja_append(j, text, jinja_text((char *)bytes, utf8proc_encode_char(c, bytes), quoted));
}

size_t jinja_char_count(jinja *j, value text)
{
    if (text.ascii)
        return text.length;
    jinja_spend(j, text.length / 16);
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += (text.text[i] & 0xC0) != 0x80;
    return count;
}

size_t jinja_char_offset(jinja *j, value text, int64_t index)
{
    int64_t length = text.length;
    if (text.ascii || index >= length || index <= -length)
        return index < 0 ? OM_MAX(length + index, 0) : OM_MIN(index, length);
    jinja_spend(j, (index < 0 ? -index : index) / 2);
    size_t at = index < 0 ? text.length : 0;
    for (; index < 0 && at; index++)
        at = om_utf8_back(text.text, at);
    for (; index > 0 && at < text.length; index--)
        jinja_next_char(text, &at);
    return at;
}

bool jinja_is_space(int32_t c)
{
    if (c < 0x80)
        return (c >= '\t' && c <= '\r') || (c >= 0x1C && c <= ' ');
    return c == 0x85 || c == 0x2028 || c == 0x2029 || utf8proc_category(c) == UTF8PROC_CATEGORY_ZS;
}

ptrdiff_t jinja_find(jinja *j, value text, value part, size_t from)
{
    const char *found = memmem(text.text + from, text.length - from, part.text, part.length);
    jinja_spend(j,
                1 + ((found ? (size_t)(found - text.text) + part.length : text.length) - from) / 16);
    return found ? found - text.text : -1;
}

ptrdiff_t jinja_find_last(jinja *j, value text, value part)
{
    ptrdiff_t at = (ptrdiff_t)text.length - (ptrdiff_t)part.length;
    for (; at >= 0; at--) {
        jinja_spend(j, 1 + part.length / 16);
        if (memcmp(text.text + at, part.text, part.length) == 0)
            break;
    }
    return OM_MAX(at, -1);
}

static bool strippable(jinja *j, value text, size_t at, value chars)
{
    size_t end = at;
    int32_t c = jinja_next_char(text, &end);
    jinja_spend(j, 1);
    return is_missing(chars) ? jinja_is_space(c)
                             : jinja_find(j, chars, jinja_part(text, at, end), 0) >= 0;
}

value jinja_strip(jinja *j, value text, value chars, int sides)
{
    if (!is_missing(chars))
        chars = jinja_need_text(j, chars);
    size_t start = 0, end = text.length;
    while (sides & SIDE_LEFT && start < end && strippable(j, text, start, chars))
        jinja_next_char(text, &start);
    while (sides & SIDE_RIGHT && start < end &&
           strippable(j, text, om_utf8_back(text.text, end), chars))
        end = om_utf8_back(text.text, end);
    return jinja_part(text, start, end);
}

value jinja_replace(jinja *j, value text, value old, value new, int64_t most)
{
    value out = TEXT("");
    size_t done = 0, from = 0;
    for (int64_t count = 0; count != most; count++) {
        ptrdiff_t at = jinja_find(j, text, old, from);
        if (at < 0)
            break;
        jinja_append(j, &out, jinja_part(text, done, at));
        jinja_append(j, &out, new);
        from = done = at + old.length;
        if (from == text.length)
            break;
        if (!old.length)
            jinja_next_char(text, &from);
    }
    value rest = jinja_part(text, done, text.length);
    return out.length ? jinja_join(j, out, rest) : rest;
}

value jinja_lines(jinja *j, value text, bool keep_ends)
{
    jinja_spend(j, text.length / 2);
    value lines = EMPTY_LIST;
    size_t start = 0;
    for (size_t at = 0; at < text.length;) {
        size_t end = at;
        int32_t c = jinja_next_char(text, &at);
        if (!(c >= '\n' && c <= '\r') && !(c >= 0x1C && c <= 0x1E) && c != 0x85 && c != 0x2028 &&
            c != 0x2029)
            continue;
        at += c == '\r' && at < text.length && text.text[at] == '\n';
        jinja_push(j, &lines, jinja_part(text, start, keep_ends ? at : end));
        start = at;
    }
    if (start < text.length)
        jinja_push(j, &lines, jinja_part(text, start, text.length));
    return lines;
}

value jinja_pad(jinja *j, value text, int64_t width, value fill, int sides)
{
    if (jinja_char_count(j, fill) != 1)
        jinja_fail(j, "the fill must be one character");
    int64_t count = jinja_char_count(j, text), gap = OM_MAX(width, count) - count;
    int64_t left = sides == SIDE_BOTH ? gap / 2 + (gap & width & 1) : sides == SIDE_LEFT ? gap : 0;
    value out = TEXT("");
    for (int64_t i = 0; i <= gap; i++)
        jinja_append(j, &out, i == left ? text : fill);
    return out;
}

value jinja_escape(jinja *j, value v)
{
    static const char special[] = "&<>'\"";
    static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
    if (v.form == FORM_MARKUP)
        return v;
    value text = jinja_str(j, v), out = TEXT("");
    for (size_t at = 0; at < text.length;) {
        bool quoted = jinja_quoted_at(text, at);
        int32_t c = jinja_next_char(text, &at);
        const char *found = c && c < 0x80 ? strchr(special, c) : NULL;
        const char *entity = found ? entities[found - special] : NULL;
        if (entity)
            jinja_append(j, &out, jinja_text(entity, strlen(entity), quoted));
        else
            jinja_append_char(j, &out, c, quoted);
    }
    out.form = FORM_MARKUP;
    return out;
}

static bool is_cased(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

/* A small letter that folds to several, as the sharp s does, has their capitals as its own. */
static void append_upper(jinja *j, value *out, int32_t c, bool title, bool quoted)
{
    int32_t parts[4];
    ptrdiff_t count = 1;
    if (c >= 0x80 && utf8proc_category(c) == UTF8PROC_CATEGORY_LL)
        count = utf8proc_decompose_char(c, parts, OM_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > (ptrdiff_t)OM_COUNT(parts)) {
        count = 1;
        parts[0] = c;
    }
    for (ptrdiff_t i = 0; i < count; i++) {
        c = !title ? utf8proc_toupper(parts[i]) : i ? parts[i] : utf8proc_totitle(parts[i]);
        jinja_append_char(j, out, c, quoted);
    }
}

value jinja_recase(jinja *j, value text, int mode)
{
    enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3A3, FINAL_SIGMA = 0x3C2 };
    value out = TEXT("");
    int32_t before = ' ';
    for (size_t at = 0; at < text.length;) {
        bool quoted = jinja_quoted_at(text, at), first = at == 0;
        int32_t c = jinja_next_char(text, &at);
        bool opens_word =
            jinja_is_space(before) || (before && before < 0x80 && strchr("-({[<", before));
        if (mode == CASE_UPPER || (mode == CASE_TITLE_FILTER && opens_word))
            append_upper(j, &out, c, false, quoted);
        else if ((mode == CASE_CAPITALIZE && first) || (mode == CASE_TITLE && !is_cased(before)))
            append_upper(j, &out, c, true, quoted);
        else if (c == SIGMA && is_cased(before) &&
                 !(at < text.length && is_cased(om_utf8_code(text.text + at))))
            jinja_append_char(j, &out, FINAL_SIGMA, quoted);
        else {
            jinja_append_char(j, &out, utf8proc_tolower(c), quoted);
            if (c == DOTTED_I)
                jinja_append_char(j, &out, DOT_ABOVE, quoted);
        }
        before = c;
    }
    out.form = text.form;
    return out;
}

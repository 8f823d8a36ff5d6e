#include "text/unicode.h"

#include "text/utf8.h"

#include <utf8proc.h>

typedef struct range {
    int32_t first, last, value;
} range;

#include "text/unicode_tables.h"

/* The value of the range that holds `code`, or 0. */
static int32_t look_up(const range *ranges, size_t count, int32_t code)
{
    if (code < ranges->first)
        return 0;
    for (size_t half; (half = count / 2); count -= half)
        ranges += ranges[half].first <= code ? half : 0;
    return code <= ranges->last ? ranges->value : 0;
}

int32_t om_unicode_stand_in(int32_t code)
{
    int32_t old = look_up(stand_ins, OM_COUNT(stand_ins), code);
    return old ? old : code;
}

const char *om_unicode_backdate(const char *text, size_t length, om_bytes *copy)
{
    copy->length = 0;
    for (size_t at = 0; at < length; at++) {
        /* Every newer character takes three bytes or four. */
        int32_t old = (uint8_t)text[at] < 0xe0
                          ? 0
                          : look_up(stand_ins, OM_COUNT(stand_ins), om_utf8_code(text + at));
        if (!old)
            continue;
        if (!copy->length)
            om_bytes_add(copy, text, length);
        if (copy->failed)
            return NULL;
        utf8proc_encode_char(old, (uint8_t *)copy->data + at);
    }
    return copy->length ? copy->data : text;
}

bool om_unicode_is_inert(int32_t code)
{
    return look_up(inert, OM_COUNT(inert), code) || om_unicode_stand_in(code) != code;
}

int32_t om_unicode_lower(int32_t code)
{
    int32_t distance = look_up(to_lower, OM_COUNT(to_lower), code);
    return distance ? code + distance : utf8proc_tolower(code);
}

bool om_unicode_is_word(int32_t code)
{
    utf8proc_category_t category = utf8proc_category(om_unicode_stand_in(code));
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || look_up(word_signs, OM_COUNT(word_signs), code);
}

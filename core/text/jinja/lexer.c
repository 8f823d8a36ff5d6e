/* Source to tokens, with Jinja's trim_blocks and lstrip_blocks on. */
#include "text/jinja/syntax.h"

#include <errno.h>
#include <stdlib.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

enum { MAX_SOURCE = 4 << 20 };

typedef struct lexer {
    jinja *j;
    const char *at; /* in the source, which ends in NUL */
    token **tail;
} lexer;

static size_t offset(const lexer *l, const char *at)
{
    return at - l->j->source.text;
}

static token *emit(lexer *l, token_kind kind, const char *start, value v)
{
    token *made = jinja_alloc(l->j, 1, sizeof *made);
    *made = (token){kind, offset(l, start), v, made};
    *l->tail = made;
    l->tail = &made->next;
    return made;
}

static void take(lexer *l, token_kind kind, size_t length)
{
    emit(l, kind, l->at, jinja_text(l->at, length, false));
    l->at += length;
}

static bool starts(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static const char *after_space(const lexer *l, const char *at)
{
    value source = l->j->source;
    return jinja_strip(l->j, jinja_part(source, offset(l, at), source.length), ABSENT, SIDE_LEFT)
        .text;
}

static bool is_sign(char c)
{
    return c == '-' || c == '+';
}

/* The text up to the tag at `tag`, less the white space that the tag removes. */
static void lex_text(lexer *l, const char *tag)
{
    value text = jinja_text(l->at, tag - l->at, false);
    if (*tag && tag[2] == '-')
        text = jinja_strip(l->j, text, ABSENT, SIDE_RIGHT);
    else if (*tag && tag[2] != '+' && tag[1] != '{') {
        const char *line = tag;
        while (line > l->at && line[-1] != '\n')
            line--;
        if ((!offset(l, line) || line[-1] == '\n') && after_space(l, line) == tag)
            text.length = line - l->at;
    }
    if (text.length)
        emit(l, T_TEXT, l->at, text);
    l->at = tag;
}

/* Where the text goes on if the tag's end `close` is at `at`, else NULL. */
static const char *after_close(const lexer *l, const char *at, const char *close)
{
    bool block = *close != '}';
    if (*at == '-' && starts(at + 1, close))
        return after_space(l, at + 3);
    if (*at == '+' && block && starts(at + 1, close))
        return at + 3;
    return starts(at, close) ? at + 2 + (block && at[2] == '\n') : NULL;
}

/* Where the text goes on if `tag` is a block with this word alone, else NULL. */
static const char *after_word_tag(const lexer *l, const char *tag, const char *word)
{
    const char *at = after_space(l, tag + 2 + is_sign(tag[2]));
    return starts(at, word) ? after_close(l, after_space(l, at + strlen(word)), "%}") : NULL;
}

static int32_t lex_code(lexer *l, int base, int least, int most)
{
    char digits[9] = "";
    int count = 0;
    while (count < most && *l->at && strchr(base == 8 ? "01234567" : DIGITS "abcdefABCDEF", *l->at))
        digits[count++] = *l->at++;
    unsigned long c = strtoul(digits, NULL, base);
    if (count < least || c > 0x10FFFF || (c >= 0xD800 && c <= 0xDFFF))
        jinja_fail(l->j, "a string has a bad escape");
    return (int32_t)c;
}

/* What follows a backslash. An unknown escape keeps it. */
static void lex_escape(lexer *l, value *text)
{
    static const char letters[] = "abfnrtv\\'\"", meanings[] = "\a\b\f\n\r\t\v\\'\"";
    char c = *l->at;
    const char *letter = c ? strchr(letters, c) : NULL;
    int32_t meaning = '\\';
    if (c == 'N')
        jinja_fail(l->j, "the escape \\N is not supported");
    l->at += letter || c == '\n' || c == 'x' || c == 'u' || c == 'U';
    if (letter)
        meaning = (unsigned char)meanings[letter - letters];
    else if (c == 'x' || c == 'u' || c == 'U') {
        int count = c == 'x' ? 2 : c == 'u' ? 4 : 8;
        meaning = lex_code(l, 16, count, count);
    } else if (c >= '0' && c <= '7')
        meaning = lex_code(l, 8, 1, 3);
    if (c != '\n')
        jinja_append_char(l->j, text, meaning, false);
}

static void lex_string(lexer *l)
{
    const char *start = l->at++, stops[] = {*start, '\\', 0};
    value text = TEXT("");
    for (;;) {
        size_t length = strcspn(l->at, stops);
        value plain = jinja_text(l->at, length, false);
        text = text.length ? jinja_join(l->j, text, plain) : plain;
        l->at += length;
        if (!*l->at)
            jinja_fail(l->j, "a string is not closed");
        if (*l->at++ == *start)
            break;
        lex_escape(l, &text);
    }
    emit(l, T_CONSTANT, start, text);
}

static void lex_number(lexer *l)
{
    const char *start = l->at, *end = start + strspn(start, DIGITS "_"), *whole = end;
    int prefix = *start == '0' ? start[1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    if (base != 10)
        whole = end = start + 2 + strspn(start + 2, DIGITS "abcdefABCDEF_");
    else if (start[-1] != '.') { /* in "a.0.1" each number is an index */
        if (*end == '.' && strspn(end + 1, DIGITS))
            end += 1 + strspn(end + 1, DIGITS "_");
        if ((*end | 0x20) == 'e' && strspn(end + 1 + is_sign(end[1]), DIGITS)) {
            end += 1 + is_sign(end[1]);
            end += strspn(end, DIGITS);
        }
    }
    char *digits = jinja_alloc(l->j, end - start + 1, 1), *rest = digits;
    for (const char *c = base == 10 ? start : start + 2; c < end; c++)
        if (*c != '_')
            *rest++ = *c;
    errno = 0;
    value number =
        end > whole ? REAL(om_parse_double(digits, &rest)) : INTEGER(strtoll(digits, &rest, base));
    if (*rest || !*digits || (errno && number.kind == V_INT))
        jinja_fail(l->j, "not a number of 64 bits");
    emit(l, T_CONSTANT, start, number);
    l->at = end;
}

static void lex_symbol(lexer *l, ptrdiff_t *depth)
{
    static const char *const pairs[] = {"//", "**", "==", "!=", "<=", ">="};
    size_t length = strchr("+-*/%~()[]{}<>=.:|,", *l->at) != NULL;
    for (size_t i = 0; i < OM_COUNT(pairs); i++)
        length = starts(l->at, pairs[i]) ? 2 : length;
    if (!length)
        jinja_fail(l->j, "unexpected character");
    *depth += (strchr("([{", *l->at) != NULL) - (strchr(")]}", *l->at) != NULL);
    take(l, T_SYMBOL, length);
}

static void lex_tag(lexer *l)
{
    const char *close = l->at[1] == '{' ? "}}" : "%}";
    take(l, T_SYMBOL, 2);
    l->at += is_sign(*l->at);
    /* Inside brackets "}}" closes dicts, not the tag. */
    for (ptrdiff_t depth = 0; *(l->at = after_space(l, l->at));) {
        l->j->at = offset(l, l->at);
        const char *after = depth > 0 ? NULL : after_close(l, l->at, close);
        if (after) {
            emit(l, T_SYMBOL, l->at, jinja_text(close, 2, false));
            l->at = after;
            return;
        }
        if (strchr(LETTERS, *l->at))
            take(l, T_NAME, strspn(l->at, LETTERS DIGITS));
        else if (strchr(DIGITS, *l->at))
            lex_number(l);
        else if (*l->at == '"' || *l->at == '\'')
            lex_string(l);
        else
            lex_symbol(l, &depth);
    }
}

static void lex_comment(lexer *l)
{
    const char *start = l->at + 2 + is_sign(l->at[2]), *end = strstr(start, "#}");
    if (!end)
        jinja_fail(l->j, "a comment is not closed");
    l->at = after_close(l, end - (end > start && is_sign(end[-1])), "#}");
}

static void lex_raw(lexer *l, const char *start)
{
    /* trim_blocks leaves the line end after this one tag. */
    l->at = start - (starts(start - 3, "%}\n") && start[-4] != '-');
    for (const char *tag = l->at; (tag = strstr(tag, "{%")); tag += 2) {
        const char *after = after_word_tag(l, tag, "endraw");
        if (after) {
            lex_text(l, tag);
            l->at = after;
            return;
        }
    }
    jinja_fail(l->j, "'raw' has no 'endraw'");
}

/* Every line ends in LF, and the last in nothing. */
static value normalise(jinja *j, const char *source)
{
    size_t size = strlen(source), length = 0;
    if (size > MAX_SOURCE)
        jinja_raise(j, OMNI_ERROR_LIMIT, "the chat template is past the limit of %d MiB of source",
                    MAX_SOURCE >> 20);
    if (!jinja_valid_utf8(source, size))
        jinja_fail(j, "the chat template is not valid UTF-8");
    char *text = jinja_alloc(j, size + 1, 1);
    for (const char *c = source; *c; c++)
        if (*c != '\r' || c[1] != '\n')
            text[length++] = *c == '\r' ? '\n' : *c;
    if (length && text[length - 1] == '\n')
        text[--length] = 0;
    return jinja_text(text, length, false);
}

const token *jinja_lex(jinja *j, const char *source)
{
    j->source = normalise(j, source);
    token *first = NULL;
    lexer l = {j, j->source.text, &first};
    while (*l.at) {
        const char *tag = l.at;
        while (*tag && !(*tag == '{' && tag[1] && strchr("{%#", tag[1])))
            tag++;
        lex_text(&l, tag);
        if (!*tag)
            break;
        j->at = offset(&l, tag);
        const char *raw = tag[1] == '%' ? after_word_tag(&l, tag, "raw") : NULL;
        if (raw)
            lex_raw(&l, raw);
        else if (tag[1] == '#')
            lex_comment(&l);
        else
            lex_tag(&l);
    }
    emit(&l, T_END, l.at, TEXT(""));
    return first;
}

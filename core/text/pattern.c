#include "text/pattern.h"

#include "text/unicode.h"
#include "text/utf8.h"

#include <string.h>

#define WORD "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}"
/* Outside a class, Oniguruma counts Latin-1's superscripts and fractions too. */
#define BARE_WORD WORD "\\xb2\\xb3\\xb9\\xbc-\\xbe"

enum { LEAST_STEPS = 10000, STEPS_PER_BYTE = 64, LEAST_HEAP_KIB = 16 << 10 };

static void *allocate(size_t size, void *user)
{
    (void)user;
    return om_realloc(NULL, size, 1);
}

static void release(void *memory, void *user)
{
    (void)user;
    om_free(memory);
}

/* PCRE2's spelling of an escape, or NULL if it is the same. Its own \s takes in U+180E, and its \w
 * leaves out marks. */
static const char *respell(char escape, bool in_class)
{
    switch (escape) {
    case 's':
        return "\\p{White_Space}";
    case 'S':
        return "\\P{White_Space}";
    case 'w':
        return in_class ? WORD : "[" BARE_WORD "]";
    case 'W':
        return in_class ? NULL : "[^" BARE_WORD "]";
    case 'h':
        return in_class ? "0-9a-fA-F" : "[0-9a-fA-F]";
    case 'v':
        return "\\x0b";
    default:
        return NULL;
    }
}

/* Refuses what PCRE2 would accept with another meaning. */
static omni_status translate(const char *source, size_t length, om_bytes *out, omni_error **error)
{
    bool in_class = false;
    for (size_t at = 0, size; at < length; at += size) {
        const char *here = source + at, *spelling = NULL;
        int next = at + 1 < length ? here[1] : 0;
        size = *here == '\\' && next ? 2 : 1;
        if (size == 2)
            spelling = respell((char)next, in_class);
        else if (in_class && (*here == '[' || (*here == '&' && next == '&')))
            return om_fail(error, OMNI_ERROR_UNSUPPORTED,
                           "a pattern with nested character classes is not supported");
        else if (!in_class && *here == '{' &&
                 strncmp(here + 1 + strspn(here + 1, "0123456789,"), "}+", 2) == 0)
            return om_fail(error, OMNI_ERROR_UNSUPPORTED, "a pattern with {m,n}+ is not supported");
        else if (*here == '[' || *here == ']')
            in_class = *here == '[';
        if (size == 2 && next == 'u' && length - at >= 6) {
            om_bytes_printf(out, "\\x{%.4s}", here + 2);
            size = 6;
        } else {
            om_bytes_add(out, spelling ? spelling : here, spelling ? strlen(spelling) : size);
        }
    }
    return out->failed ? om_no_memory(error) : OMNI_OK;
}

static omni_status compile(om_pattern *pattern, const om_bytes *source, omni_error **error)
{
    pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = memory ? pcre2_compile_context_create(memory) : NULL;
    int failure = PCRE2_ERROR_HEAP_FAILED;
    size_t offset;
    if (context)
        pattern->regex =
            pcre2_compile((PCRE2_SPTR)source->data, source->length,
                          PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &failure,
                          &offset, context);
    pcre2_compile_context_free(context);
    pcre2_general_context_free(memory);
    if (pattern->regex) {
        /* Where the host forbids executable memory this fails, and PCRE2 interprets the pattern. */
        pcre2_jit_compile(pattern->regex, PCRE2_JIT_COMPLETE);
        return OMNI_OK;
    }
    if (failure == PCRE2_ERROR_HEAP_FAILED)
        return om_no_memory(error);
    PCRE2_UCHAR reason[128];
    pcre2_get_error_message(failure, reason, sizeof reason);
    return om_fail(error, OMNI_ERROR_UNSUPPORTED, "cannot compile a pattern: %s", reason);
}

omni_status om_pattern_compile(om_pattern *pattern, const char *source, size_t length, bool regex,
                               omni_error **error)
{
    if (om_utf8_valid(source, length) < length)
        return om_fail(error, OMNI_ERROR_FORMAT, "a pattern is not valid UTF-8");
    om_bytes text = {0};
    om_bytes_add(&text, source, regex ? 0 : length);
    if (!regex) {
        pattern->literal = text;
        return text.failed ? om_no_memory(error) : OMNI_OK;
    }
    omni_status status = translate(source, length, &text, error);
    if (!status)
        status = compile(pattern, &text, error);
    om_bytes_free(&text);
    return status;
}

void om_pattern_free(om_pattern *pattern)
{
    om_bytes_free(&pattern->literal);
    pcre2_code_free(pattern->regex);
}

void om_matcher_free(om_matcher *matcher)
{
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
}

omni_status om_search_start(om_search *search, const om_pattern *pattern, om_matcher *matcher,
                            const char *text, size_t length, om_bytes *copy, omni_error **error)
{
    *search = (om_search){pattern, matcher, text, length, 0, false};
    if (!pattern->regex)
        return OMNI_OK;
    if (!matcher->context) {
        pcre2_general_context *memory = pcre2_general_context_create(allocate, release, NULL);
        matcher->data = memory ? pcre2_match_data_create(1, memory) : NULL;
        matcher->context = matcher->data ? pcre2_match_context_create(memory) : NULL;
        pcre2_general_context_free(memory);
    }
    search->text = om_unicode_backdate(text, length, copy);
    return matcher->context && search->text ? OMNI_OK : om_no_memory(error);
}

static omni_status find(const om_search *s, om_span *match, omni_error **error)
{
    const om_bytes *literal = &s->pattern->literal;
    if (!s->pattern->regex) {
        const char *found =
            memmem(s->text + s->at, s->length - s->at, literal->data, literal->length);
        if (found)
            *match = (om_span){found - s->text, found - s->text + literal->length};
        return OMNI_OK;
    }
    /* Ordinary patterns step back once through a long run, so the limits grow with the text. */
    pcre2_set_match_limit(s->matcher->context,
                          OM_MIN(LEAST_STEPS + STEPS_PER_BYTE * (uint64_t)s->length, INT32_MAX));
    pcre2_set_heap_limit(s->matcher->context, OM_MIN(LEAST_HEAP_KIB + s->length, INT32_MAX));
    int result = pcre2_match(s->pattern->regex, (PCRE2_SPTR)s->text, s->length, s->at,
                             PCRE2_NO_UTF_CHECK, s->matcher->data, s->matcher->context);
    /* Compiled code has 32 KiB of stack. The interpreter keeps its frames on the heap. */
    if (result == PCRE2_ERROR_JIT_STACKLIMIT)
        result =
            pcre2_match(s->pattern->regex, (PCRE2_SPTR)s->text, s->length, s->at,
                        PCRE2_NO_UTF_CHECK | PCRE2_NO_JIT, s->matcher->data, s->matcher->context);
    if (result >= 0) {
        const size_t *ends = pcre2_get_ovector_pointer(s->matcher->data);
        *match = (om_span){ends[0], ends[1]};
    } else if (result == PCRE2_ERROR_NOMEMORY) {
        return om_no_memory(error);
    } else if (result != PCRE2_ERROR_NOMATCH) {
        return om_fail(error, OMNI_ERROR_LIMIT,
                       "a pattern backtracks past the limit of %d steps and %d more for each byte",
                       LEAST_STEPS, STEPS_PER_BYTE);
    }
    return OMNI_OK;
}

omni_status om_search_next(om_search *search, om_span *match, omni_error **error)
{
    for (;;) {
        *match = (om_span){SIZE_MAX, SIZE_MAX};
        if (search->matched && search->at == search->length)
            return OMNI_OK;
        OM_TRY(find(search, match, error));
        if (!search->matched || match->end != search->at)
            break;
        /* An empty match does not count straight after another match. */
        search->at += om_utf8_size(search->text[search->at]);
        search->matched = false;
    }
    search->at = OM_MIN(match->end, search->length);
    search->matched = true;
    return OMNI_OK;
}

/* Literal strings and regular expressions, matched as the reference's engine, Oniguruma, does. */
#ifndef OM_TEXT_PATTERN_H
#define OM_TEXT_PATTERN_H

#include "text/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* One of the two is set. */
typedef struct om_pattern {
    om_bytes literal;
    pcre2_code *regex;
} om_pattern;

/* One caller's memory, empty when zeroed. Searches may share it, and nest. */
typedef struct om_matcher {
    pcre2_match_data *data;
    pcre2_match_context *context;
} om_matcher;

/* The matches in one text, from left to right. */
typedef struct om_search {
    const om_pattern *pattern;
    om_matcher *matcher;
    const char *text;
    size_t length, at;
    bool matched; /* a match ended at `at` */
} om_search;

/* A NUL follows the source. */
omni_status om_pattern_compile(om_pattern *pattern, const char *source, size_t length, bool regex,
                               omni_error **error);
void om_pattern_free(om_pattern *pattern);
void om_matcher_free(om_matcher *matcher);

/* The text is valid UTF-8. The search may keep a copy of it in `copy`. */
omni_status om_search_start(om_search *search, const om_pattern *pattern, om_matcher *matcher,
                            const char *text, size_t length, om_bytes *copy, omni_error **error);
/* Gives the next match, or one that starts at SIZE_MAX. */
omni_status om_search_next(om_search *search, om_span *match, omni_error **error);

#endif

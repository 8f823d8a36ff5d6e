/* Reads the tool calls that follow an opening marker, from text that is still growing. */
#ifndef OM_REPLY_CALLS_H
#define OM_REPLY_CALLS_H

#include "reply/forms.h"

typedef enum om_verdict { OM_UNFINISHED, OM_WHOLE, OM_BROKEN } om_verdict;

/* How far a JSON object or array has been followed. It starts zeroed. */
typedef struct om_extent {
    size_t length, depth;
    bool in_string, escaped;
} om_extent;

typedef struct om_call_reader {
    const om_call_form *form;
    om_bytes names;   /* of the tools, each with its NUL */
    om_bytes calls;   /* the name and then the arguments of each, each with its NUL */
    om_extent extent; /* zero it for each new call */
} om_call_reader;

/* Whether `text` starts with `marker`, or may yet. Nothing is unfinished in the `last` text. */
om_verdict om_match(const char *text, size_t length, const char *marker, bool last);

/* `text` starts after the marker. For OM_WHOLE this adds to `calls`, and gives the bytes `used`. */
om_verdict om_calls_read(om_call_reader *reader, const char *text, size_t length, bool last,
                         size_t *used);

#endif

/* Parts a streamed answer into reasoning, text and tool calls. How the text is cut into pieces never
 * changes the result. */
#ifndef OM_REPLY_REPLY_H
#define OM_REPLY_REPLY_H

#include "reply/forms.h"

/* Where the prompt leaves the model. */
typedef enum om_reply_start {
    OM_START_OPEN,      /* at the start of its turn */
    OM_START_REASONING, /* just after the marker that opens reasoning */
    OM_START_ANSWER     /* just after the one that closes it */
} om_reply_start;

typedef struct om_reply_plan {
    const omni_tokenizer *tokenizer;
    const om_thought_form *thought; /* or NULL */
    const om_call_form *form;       /* NULL when there is no tool to call */
    om_bytes names;                 /* of the tools, each with its NUL */
    om_reply_start start;
    bool continues; /* it is further into its reasoning or answer, so leading space counts */
    bool one_call;  /* the first call ends the answer */
    om_bytes
        frame; /* if not empty, GBNF for the whole reply, where @given is the options' constraint */
} om_reply_plan;

typedef struct om_reply om_reply;

omni_status om_reply_create(const om_reply_plan *plan, om_reply **reply, omni_error **error);
void om_reply_free(om_reply *reply);

/* Takes more text, in whole characters. False without memory. */
bool om_reply_push(om_reply *reply, const char *text, size_t length, bool last);
/* As omni_decoder_push, but what it gives is the answer's text alone. */
omni_status om_reply_decode(om_reply *reply, omni_decoder *decoder, int32_t token, const char **text,
                            size_t *length, omni_error **error);
/* Whether the answer should end here. `reply` may be NULL. */
bool om_reply_is_complete(const om_reply *reply);

/* These give what was found since om_reply_forget, as in omni.h. `reply` may be NULL. */
void om_reply_forget(om_reply *reply);
const char *om_reply_text(const om_reply *reply, size_t *length);
const char *om_reply_reasoning(const om_reply *reply, size_t *length);
const char *om_reply_call(const om_reply *reply, size_t index, const char **arguments);

#endif

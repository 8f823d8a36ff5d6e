/* How families of models write their reasoning and their tool calls. */
#ifndef OM_REPLY_FORMS_H
#define OM_REPLY_FORMS_H

#include "base/base.h"

typedef struct om_thought_form {
    const char *open, *close;
} om_thought_form;

/* A call is `open`, JSON and `close`. Any other marker may be NULL. */
typedef struct om_call_form {
    const char *signs[2]; /* the source of a template of this form holds both */
    const char *open, *close;
    /* Either the JSON is an object with "name" and this member, */
    const char *key;
    /* or it is the arguments alone, after the name, any `before_id` with an id, and this. */
    const char *before_arguments, *before_id;
    bool listed; /* the JSON is an array of calls */
    bool bare;   /* at the start of the answer, and after a call and ";", `open` may be missing */
} om_call_form;

/* The forms that a chat template's Jinja source teaches, or NULL. */
const om_thought_form *om_thought_form_of(const char *source);
const om_call_form *om_call_form_of(const char *source);

#endif

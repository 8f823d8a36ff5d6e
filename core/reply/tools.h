/* The tools of a chat request, and what the answer has to do with them. */
#ifndef OM_REPLY_TOOLS_H
#define OM_REPLY_TOOLS_H

#include "base/json.h"

/* It borrows from the request's JSON. */
typedef struct om_tool {
    const char *name;        /* printable ASCII that needs no escaping in a string */
    json_object *parameters; /* or NULL */
    bool enforced;           /* a call has to fit `parameters` */
} om_tool;

typedef struct om_tools {
    om_tool *at; /* those that may be called; for om_free, even after a failure */
    size_t count;
    bool required, one_call;
} om_tools;

/* Reads "tools", "tool_choice" and "parallel_tool_calls" into zeroed `tools`. */
omni_status om_tools_read(json_object *request, om_tools *tools, omni_error **error);

#endif

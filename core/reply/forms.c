#include "reply/forms.h"

#include <string.h>

static const om_thought_form thought_forms[] = {
    {"<think>", "</think>"},
    {"[THINK]", "[/THINK]"},
};

/* The first that fits counts. Rows without `open` have Hermes' tag, but another form. */
static const om_call_form call_forms[] = {
    {.signs = {"<tool_call>", "<function="}},
    {.signs = {"<tool_call>", "<arg_key>"}},
    {.signs = {"<tool_call>", "<invoke"}},
    {.signs = {"<tool_call>", "<tool_calls>"}},
    /* Hermes, Qwen and omni */
    {.signs = {"<tool_call>", "</tool_call>"},
     .open = "<tool_call>",
     .close = "</tool_call>",
     .key = "arguments"},
    /* Mistral, from Small 3.2 on */
    {.signs = {"[TOOL_CALLS]", "[ARGS]"},
     .open = "[TOOL_CALLS]",
     .before_arguments = "[ARGS]",
     .before_id = "[CALL_ID]"},
    /* Earlier Mistral */
    {.signs = {"[TOOL_CALLS]", "[AVAILABLE_TOOLS]"},
     .open = "[TOOL_CALLS]",
     .key = "arguments",
     .listed = true},
    /* Llama 3.1 to 3.3 */
    {.signs = {"<|start_header_id|>ipython", "\"parameters\": "},
     .open = "<|python_tag|>",
     .key = "parameters",
     .bare = true},
};

const om_thought_form *om_thought_form_of(const char *source)
{
    for (const om_thought_form *form = thought_forms; form < thought_forms + OM_COUNT(thought_forms);
         form++)
        if (strstr(source, form->open) || strstr(source, form->close))
            return form;
    return NULL;
}

const om_call_form *om_call_form_of(const char *source)
{
    for (const om_call_form *form = call_forms; form < call_forms + OM_COUNT(call_forms); form++)
        if (strstr(source, form->signs[0]) && strstr(source, form->signs[1]))
            return form->open ? form : NULL;
    return NULL;
}

#include "reply/frame.h"

/* No marker, key or name has a character that a literal would have to escape. */

static void write_arguments(om_bytes *out, const om_tool *tool)
{
    if (!tool->enforced) {
        om_bytes_add_text(out, "@json({\"type\": \"object\"})");
    } else if (!tool->parameters) {
        om_bytes_add_text(out, "\"{}\"");
    } else {
        /* People leave out the type, which an object's keywords do not imply. */
        if (!om_json_get(tool->parameters, "type") && !om_json_get(tool->parameters, "$ref")) {
            json_object *type = json_object_new_string("object");
            out->failed |= !type || json_object_object_add(tool->parameters, "type", type);
        }
        const char *schema = om_json_print(tool->parameters, JSON_C_TO_STRING_PLAIN);
        if (schema)
            om_bytes_printf(out, "@json(%s)", schema);
        out->failed |= !schema;
    }
}

static void write_call(om_bytes *out, const om_call_form *form, const om_tools *tools)
{
    om_bytes_add_text(out, "call ::= ");
    for (const om_tool *tool = tools->at; tool < tools->at + tools->count; tool++) {
        om_bytes_add_text(out, tool > tools->at ? " | " : "");
        if (form->key)
            om_bytes_printf(out, "\"{\\\"name\\\": \\\"%s\\\", \\\"%s\\\": \" ", tool->name,
                            form->key);
        else
            om_bytes_printf(out, "\"%s\" @mark(\"%s\") ", tool->name, form->before_arguments);
        write_arguments(out, tool);
        om_bytes_add_text(out, form->key ? " \"}\"" : "");
    }
    om_bytes_add_text(out, "\n");
}

/* Templates of the bare form refuse a turn with several calls. */
static void write_calls(om_bytes *out, const om_call_form *form, bool one_call)
{
    om_bytes_printf(out, "group ::= @mark(\"%s\")%s pad ", form->open, form->bare ? "?" : "");
    om_bytes_add_text(out, !form->listed ? "call"
                           : one_call    ? "\"[\" call \"]\""
                                         : "\"[\" call (\",\" pad call)* \"]\"");
    if (form->close)
        om_bytes_printf(out, " pad @mark(\"%s\")", form->close);
    om_bytes_printf(out, "\ncalls ::= group%s\npad ::= [ \\n]?\n",
                    one_call || form->bare || form->listed ? "" : " (pad group)*");
}

static void write_answer(om_bytes *out, const om_call_form *form, bool required, bool constrained)
{
    if (required)
        om_bytes_add_text(out, "calls\n");
    else if (!form)
        om_bytes_add_text(out, "@given\n");
    else if (constrained)
        om_bytes_add_text(out, "(calls | @given)\n");
    else if (form->bare)
        om_bytes_printf(out, "(calls | [ \\n]* ([^{ \\t\\r\\n] @without(\"%s\"))?)\n", form->open);
    else
        om_bytes_printf(out, "@without(\"%s\") calls?\n", form->open);
}

void om_frame_write(om_bytes *out, const om_reply_plan *plan, const om_tools *tools, bool constrained)
{
    const om_thought_form *thought = plan->start == OM_START_ANSWER ? NULL : plan->thought;
    /* Other forms are held to one call by ending the answer, but a list is read whole. */
    bool needed = (constrained && (thought || plan->form)) ||
                  (plan->form && plan->form->listed && plan->one_call);
    for (size_t i = 0; i < tools->count; i++)
        needed |= tools->at[i].enforced;
    if (!needed)
        return;
    om_bytes_add_text(out, "root ::= ");
    if (thought && plan->start == OM_START_OPEN)
        om_bytes_printf(out, "(@mark(\"%s\") reasoning)? ", thought->open);
    else if (thought)
        om_bytes_add_text(out, "reasoning ");
    write_answer(out, plan->form, tools->required, constrained);
    if (thought)
        om_bytes_printf(out, "reasoning ::= @without(\"%s\") @mark(\"%s\") [ \\n]{0,2}\n",
                        thought->close, thought->close);
    if (plan->form) {
        write_calls(out, plan->form, plan->one_call);
        write_call(out, plan->form, tools);
    }
}

#include "reply/tools.h"

#include <string.h>

enum { MAX_TOOLS = 1024, MAX_NAME = 128 };

/* "" for a value that is no string. */
static const char *word_of(json_object *value, const char *absent)
{
    return !value                                         ? absent
           : json_object_is_type(value, json_type_string) ? json_object_get_string(value)
                                                          : "";
}

static bool is_name(json_object *value)
{
    const char *name = word_of(value, "");
    int length = json_object_get_string_len(value);
    for (int i = 0; i < length; i++)
        if (name[i] <= ' ' || name[i] > '~' || strchr("\"\\[", name[i]))
            return false;
    return length > 0 && length <= MAX_NAME;
}

/* OpenAI's clients wrap a function, and transformers also takes it bare. NULL for another type. */
static json_object *function_of(json_object *entry)
{
    json_object *function = om_json_get(entry, "function");
    if (strcmp(word_of(om_json_get(entry, "type"), "function"), "function") != 0)
        return NULL;
    return function ? function : entry;
}

static om_tool *find(const om_tools *tools, const char *name)
{
    for (size_t i = 0; name && i < tools->count; i++)
        if (strcmp(tools->at[i].name, name) == 0)
            return &tools->at[i];
    return NULL;
}

static omni_status add_tool(om_tools *tools, json_object *entry, omni_error **error)
{
    json_object *function = function_of(entry);
    if (!is_name(om_json_get(function, "name")))
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "tools[%zu] must be a function with a name of up to %d printable ASCII "
                       "characters, and no space, quote, backslash or [",
                       tools->count, MAX_NAME);
    om_tool tool = {om_json_text(function, "name"), om_json_get(function, "parameters"),
                    json_object_get_boolean(om_json_get(function, "strict"))};
    if (tool.parameters && !json_object_is_type(tool.parameters, json_type_object))
        return om_fail(error, OMNI_ERROR_ARGUMENT, "the parameters of the tool %s must be an object",
                       tool.name);
    if (find(tools, tool.name))
        return om_fail(error, OMNI_ERROR_ARGUMENT, "two tools are named %s", tool.name);
    tools->at[tools->count++] = tool;
    return OMNI_OK;
}

static omni_status read_choice(json_object *choice, om_tools *tools, omni_error **error)
{
    const char *word = word_of(choice, "auto");
    if (json_object_is_type(choice, json_type_object)) {
        const om_tool *named = find(tools, om_json_text(function_of(choice), "name"));
        if (!named)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "tool_choice names no function among the tools");
        tools->at[0] = *named;
        tools->count = 1;
        tools->required = tools->one_call = true;
    } else if (strcmp(word, "required") == 0) {
        if (!tools->count)
            return om_fail(error, OMNI_ERROR_ARGUMENT,
                           "tool_choice requires a call, but no tool is given");
        tools->required = true;
    } else if (strcmp(word, "none") == 0) {
        tools->count = 0;
    } else if (strcmp(word, "auto") != 0) {
        return om_fail(error, OMNI_ERROR_ARGUMENT,
                       "tool_choice must be \"auto\", \"none\", \"required\" or a function");
    }
    for (size_t i = 0; i < tools->count; i++)
        tools->at[i].enforced |= tools->required;
    return OMNI_OK;
}

omni_status om_tools_read(json_object *request, om_tools *tools, omni_error **error)
{
    json_object *list = om_json_get(request, "tools");
    json_object *parallel = om_json_get(request, "parallel_tool_calls");
    if (list && !json_object_is_type(list, json_type_array))
        return om_fail(error, OMNI_ERROR_ARGUMENT, "\"tools\" must be an array of objects");
    if (parallel && !json_object_is_type(parallel, json_type_boolean))
        return om_fail(error, OMNI_ERROR_ARGUMENT, "\"parallel_tool_calls\" must be true or false");
    if (om_json_length(list) > MAX_TOOLS)
        return om_fail(error, OMNI_ERROR_LIMIT, "a request may have up to %d tools", MAX_TOOLS);
    tools->one_call = parallel && !json_object_get_boolean(parallel);
    tools->at = om_alloc(om_json_length(list), sizeof *tools->at);
    if (!tools->at)
        return om_no_memory(error);
    for (size_t i = 0; i < om_json_length(list); i++)
        OM_TRY(add_tool(tools, json_object_array_get_idx(list, i), error));
    return read_choice(om_json_get(request, "tool_choice"), tools, error);
}

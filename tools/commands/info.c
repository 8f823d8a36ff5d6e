#include "model.h"

#include <stdlib.h>

static int info(const args *line)
{
    OWNED char *path = model_path(line, HUB_MODEL);
    omni_buffer *text;
    CHECK(omni_model_inspect(path, line->options, &text, &error));
    json_object *description = take_json(text);
    print_object(description, args_text(line, "json"));
    json_object_put(description);
    return EXIT_SUCCESS;
}

const command info_command = {
    .name = "info",
    .usage = "MODEL [OPTIONS]",
    .summary = "Describe a model and estimate its memory, without loading the weights",
    .model = REQUIRED_MODEL,
    .flags = (const flag[]){{"json", 0, NULL, "Print one JSON object"}, {0}},
    .options = "model cache",
    .run = info,
};

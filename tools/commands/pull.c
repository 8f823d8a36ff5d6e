#include "args.h"
#include "hub/hub.h"

#include <stdio.h>
#include <stdlib.h>

static int pull(const args *line)
{
    if (!hub_is_name(line->model))
        args_refuse(line, "\"%s\" is not a hub name of the form owner/name[:QUANT]", line->model);
    OWNED char *path = hub_update(line->model);
    puts(path);
    return EXIT_SUCCESS;
}

const command pull_command = {
    .name = "pull",
    .usage = "OWNER/NAME[:QUANT]",
    .summary = "Download or update a model from the Hugging Face hub, and print its path",
    .model = REQUIRED_MODEL,
    .run = pull,
};

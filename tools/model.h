/* From the MODEL on the command line to a path, or to a loaded model. */
#ifndef TOOLS_MODEL_H
#define TOOLS_MODEL_H

#include "args.h"
#include "hub/hub.h"

/* A local path, for the caller to free. A hub name is downloaded unless it is in the cache. */
char *model_path(const args *line, hub_part part);
/* Also puts the adapter of --lora in the line's options. */
omni_model *model_load(const args *line);
/* Also loads the model of --draft in the same runtime, or gives NULL for it. */
omni_model *model_load_with_draft(const args *line, omni_model **draft);
json_object *model_description(const omni_model *model);
/* That of --context, or else the model's own. */
size_t model_context(const args *line, const omni_model *model);
const omni_tokenizer *model_tokenizer(const args *line, const omni_model *model);

#endif

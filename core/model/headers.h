/* Everything about a model but its weights' values and its tokenizer. */
#ifndef OM_MODEL_HEADERS_H
#define OM_MODEL_HEADERS_H

#include "model/plan.h"

/* Empty when zeroed. */
typedef struct om_headers {
    char *folder;
    /* The config in effect, as config.json would hold it: the folder's, the container's own, or one
     * made for a bare state dict, with the keys of the "config" option in place. */
    json_object *json;
    char *source;            /* where that came from, for messages */
    json_object *generation; /* generation_config.json, or NULL */
    om_config config;
    om_plan plan;
    om_description description;
} om_headers;

/* `path` is a model's folder or file. Of the options it reads "config" and "weights". Free the
 * headers even after a failure. */
omni_status om_headers_read(const char *path, const omni_options *options, om_headers *headers,
                            omni_error **error);
void om_headers_free(om_headers *headers);

#endif

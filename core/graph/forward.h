/* The forward pass, recorded once as a list of ops for any backend. */
#ifndef OM_GRAPH_FORWARD_H
#define OM_GRAPH_FORWARD_H

#include "model/description.h"

enum { OM_MAX_VALUES = 16 };

typedef struct om_graph {
    omni_program_desc program;         /* points into this struct; max_rows is left to the caller */
    omni_pool_desc pool;               /* page counts are left to the caller */
    uint32_t windows[OMNI_MAX_GROUPS]; /* of each layer group; 0 sees everything */
    om_bytes ops;
    uint32_t widths[OM_MAX_VALUES];
} om_graph;

/* A layer's hidden states are its input, and those of layer `layer_count` the final norm's output. */
typedef enum { OM_TAP_HIDDEN, OM_TAP_ATTENTION, OM_TAP_ROUTES, OM_TAP_KINDS } om_tap_kind;

/* The index of a tap. That of OM_TAP_KINDS and layer 0 is their number. */
static inline uint32_t om_tap(const om_description *model, om_tap_kind kind, uint32_t layer)
{
    return kind * (model->layer_count + 1) + layer;
}

/* Records into a zeroed graph, which then must not move. */
omni_status om_graph_record(const om_description *model, om_graph *graph, omni_error **error);
void om_graph_free(om_graph *graph);

#endif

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

/* Records into a zeroed graph, which then must not move. Tap `layer_count` is the final norm's
 * output. */
omni_status om_graph_record(const om_description *model, om_graph *graph, omni_error **error);
void om_graph_free(om_graph *graph);

#endif

/* The grammar of a whole reply: reasoning, and then calls or an answer. */
#ifndef OM_REPLY_FRAME_H
#define OM_REPLY_FRAME_H

#include "reply/reply.h"
#include "reply/tools.h"

/* Writes the GBNF of om_reply_plan's `frame`, or nothing if the reply needs none. `constrained` says
 * that the options hold a constraint for the answer. */
void om_frame_write(om_bytes *out, const om_reply_plan *plan, const om_tools *tools,
                    bool constrained);

#endif

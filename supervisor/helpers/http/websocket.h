/* websocket.h - masks secrets in a server's WebSocket messages, also across their fragments. A
 * zeroed struct is ready. Pure logic. */
#pragma once

#include "supervisor/helpers/http/mask.h"

#include <stdint.h>

struct websocket {
    uint64_t left; /* of the current data frame's payload */
    bool last;     /* that frame ends its message */
    int opcode;    /* for the next fragment that is sent on */
};

/* Consumes what it can of in. False for a frame that is masked, compressed or malformed. */
bool websocket_pass(struct websocket *frames, struct mask *mask, struct buffer *in,
                    struct buffer *out);

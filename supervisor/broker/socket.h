/* socket.h - serves the calls that give a socket an address. */
#pragma once

#include "supervisor/broker/call.h"

int serve_connect(struct call *call);
int serve_bind(struct call *call);

/* Trapped in flat isolation alone, where listen on an unbound socket would bind every address. */
int serve_listen(struct call *call);

/* socket_calls.h - serves the calls that give a socket an address, and those that would show that a
 * connection is relayed. */
#pragma once

#include "supervisor/broker/serve/call.h"

int serve_connect(struct call *call);
int serve_bind(struct call *call);

/* In flat isolation listen on an unbound socket would bind every address; and `publish auto` needs
 * to hear of it. */
int serve_listen(struct call *call);

/* The address that the caller asked for, in place of the relay's. */
int serve_getpeername(struct call *call);

/* getsockopt for SO_ERROR: why the real host could not be reached. */
int serve_socket_error(struct call *call);

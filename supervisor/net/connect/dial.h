/* dial.h - connects to whichever of several addresses answers first. Loop thread only. */
#pragma once

#include "share/base/ip_address.h"

#include <uv.h>

struct dial;

/* Called once, never from within the call that started the dial, with a socket or -errno and the
 * address that gave it; the dial is then gone. */
typedef void dial_done(int socket, const struct ip_address *address, void *data);

/* On the host's network. There is at least one address, and the best comes first. */
struct dial *dial_start(uv_loop_t *loop, const struct ip_address *addresses, size_t count,
                        dial_done *done, void *data);

/* On a given non-blocking socket, which it takes over. That may be -errno. */
struct dial *dial_on(uv_loop_t *loop, int socket, const struct ip_address *address, dial_done *done,
                     void *data);

void dial_cancel(struct dial *dial);

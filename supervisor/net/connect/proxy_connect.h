/* proxy_connect.h - asks a proxy for a connection, with CONNECT. Loop thread only. */
#pragma once

#include "supervisor/net/connect/proxy.h"

#include <uv.h>

struct tunnel;

/* Takes over a socket that is connected to the proxy. done is called once, never from within this
 * call, with that socket or -errno, and the proxy's status or 0; the tunnel is then gone. Nothing
 * past the proxy's reply has been read. */
struct tunnel *tunnel_start(uv_loop_t *loop, int socket, const struct proxy *proxy,
                            const char *target, void (*done)(int socket, int status, void *data),
                            void *data);
void tunnel_cancel(struct tunnel *tunnel);

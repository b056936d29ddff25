/* proxy_connect.h - asks a proxy for a tunnel, with CONNECT. Loop thread only. */
#pragma once

#include <uv.h>

/* Sends the request on a socket that is connected to the proxy, and closes that descriptor when it
 * has the reply. done is called once, never from within this call, with 0 or -errno and with the
 * proxy's status or 0. Nothing past the reply has been read. */
void proxy_connect_start(uv_loop_t *loop, int socket, const char *request,
                         void (*done)(int result, int status, void *data), void *data);

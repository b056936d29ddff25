/* unix_socket.h - connect and bind on Unix sockets, whose addresses are files. They return as serve
 * functions do. socket is the broker's copy of the caller's, and the address has been read. */
#pragma once

#include "supervisor/broker/serve/call.h"

#include <sys/socket.h>
#include <sys/un.h>

int unix_connect(struct call *call, int socket, const struct sockaddr_un *address, socklen_t size);
int unix_bind(struct call *call, int socket, const struct sockaddr_un *address, socklen_t size);

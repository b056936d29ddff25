/* sockets.h - socket calls in terms of struct ip_address. All return -errno on failure. Any thread.
 */
#pragma once

#include "share/base/ip_address.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

/* For options that are an int. */
int socket_get(int fd, int level, int name);
int socket_set(int fd, int level, int name, int value);

/* For SO_COOKIE, which no other socket has or will have, and SO_NETNS_COOKIE; 0 on failure. */
uint64_t socket_cookie(int fd, int name);

/* TCP_CLOSE, TCP_SYN_SENT and so on. */
int socket_state(int fd);
bool socket_is_connecting(int fd);

int socket_local(int fd, struct ip_address *address);
int socket_peer(int fd, struct ip_address *address);
int socket_bind(int fd, const struct ip_address *address);
int socket_connect(int fd, const struct ip_address *address);

/* Makes closing it reset the connection. */
void socket_reset_on_close(int fd);

/* Ends a connection at once, whoever else holds the socket. A TCP peer gets a reset. */
void socket_abort(int fd);

/* What a TCP socket has sent and received so far, by the kernel's count. */
void socket_count_bytes(int fd, uint64_t *sent, uint64_t *received);

/* sockets.h - socket calls in terms of struct address. All return -errno on failure. Any thread. */
#pragma once

#include "supervisor/net/socket_address.h"

enum { SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC };

/* For options that are an int. */
int socket_get(int fd, int level, int name);
int socket_set(int fd, int level, int name, int value);

/* For SO_COOKIE, which no other socket has or will have, and SO_NETNS_COOKIE; 0 on failure. */
uint64_t socket_cookie(int fd, int name);

/* TCP_CLOSE, TCP_SYN_SENT and so on. */
int socket_state(int fd);
bool socket_is_connecting(int fd);

int socket_local(int fd, struct address *address);
int socket_peer(int fd, struct address *address);
int socket_bind(int fd, const struct address *address);
int socket_connect(int fd, const struct address *address);

/* Makes closing it reset the connection. */
void socket_spoil(int fd);

/* tls_socket.h - a non-blocking socket, with or without TLS, as one side of an exchange. */
#pragma once

#include "supervisor/helpers/http/exchange.h"

#include <openssl/ssl.h>

struct tls_socket {
    struct http_side side;
    int fd; /* or -1 */
    SSL *ssl;
    bool reset;        /* the input ended with an error */
    bool truncated;    /* or without TLS's closing alert, and the other side's shall end so too */
    bool shut;         /* the output has ended */
    bool write_failed; /* a write has failed, and what is in out is thrown away */
};

/* Both return whether anything changed. */
bool tls_socket_read(struct tls_socket *socket);
bool tls_socket_write(struct tls_socket *socket, bool with_alert);

/* 1 when done, 0 while it waits, or -1 with a reason in static storage. */
int tls_socket_handshake(struct tls_socket *socket, const char **reason);

/* With reset, the peer gets an error in place of an end of file. The struct can be used again. */
void tls_socket_close(struct tls_socket *socket, bool reset);

/* tls_socket.h - a non-blocking socket, with or without TLS, as one side of an exchange. */
#pragma once

#include "supervisor/helpers/http/exchange.h"

#include <openssl/ssl.h>

struct link {
    struct side side;
    int fd; /* or -1 */
    SSL *ssl;
    bool reset;     /* the input ended with an error */
    bool truncated; /* or without TLS's closing alert, and the other side's shall end so too */
    bool shut;      /* the output has ended */
    bool deaf;      /* a write has failed, and what is in out is thrown away */
};

/* Both return whether anything changed. */
bool link_read(struct link *link);
bool link_write(struct link *link, bool with_alert);

/* 1 when done, 0 while it waits, or -1 with a reason in static storage. */
int link_handshake(struct link *link, const char **reason);

/* With reset, the peer gets an error in place of an end of file. The link can be used again. */
void link_close(struct link *link, bool reset);

/* tls.h - the helper's TLS: as the server towards the run, and as a client towards the real one. */
#pragma once

#include "supervisor/helpers/http/run_ca.h"

struct tls {
    struct run_ca authority;
    struct buffer trusted; /* as PEM, until the first connection */
    SSL_CTX *towards_run;
    SSL_CTX *towards_server;
};

/* Reads every file that TLS will need. */
int tls_prepare(struct tls *tls, struct error *error);

struct tls_client {
    const char *host;
    const char *fault; /* set where the handshake fails because of what the client asks for */
};

/* Both return NULL on failure. The client or host must outlive its connection. */
SSL *tls_accept(struct tls *tls, int fd, struct tls_client *client);
SSL *tls_connect(struct tls *tls, int fd, char *host);

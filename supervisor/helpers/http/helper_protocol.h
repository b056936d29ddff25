/* helper_protocol.h - what the supervisor and its helper say to each other, over a packet socket.
 * Each packet is about one connection. The supervisor believes nothing in the helper's beyond its
 * shape.
 */
#pragma once

#include "supervisor/helpers/http/url_normalise.h"

#include <stdint.h>
#include <sys/types.h>

enum packet_type {
    /* To the helper. */
    PACKET_CLIENT,       /* a new connection, with the run's socket; text is the host */
    PACKET_LOCAL_CLIENT, /* the same, to a server that may have secrets over plain HTTP */
    PACKET_SERVER,       /* with the server's socket, or without if there is none to be had */
    PACKET_ALLOW,
    PACKET_DENY, /* text is the reason */

    /* To the supervisor. */
    PACKET_JUDGE,   /* method and path */
    PACKET_HANG_UP, /* the client has stopped sending while its request is judged */
    PACKET_REDIAL,  /* the server has hung up meanwhile */
    PACKET_REFUSED, /* text is the reason; method and path may be empty */
    PACKET_CLOSED,
};

struct packet {
    uint64_t connection;
    uint32_t type;
    char method[24];
    char text[1024];
    char path[MAX_PATH + 1];
};

/* Texts may be NULL, and are cut to fit. Returns the number of bytes to send. */
size_t packet_fill(struct packet *packet, uint64_t connection, enum packet_type type,
                   const char *method, const char *path, const char *text);

/* Returns 0, -EAGAIN, or -EPIPE once the peer is gone or has sent something else. *fd may be -1. */
int packet_receive(int socket, struct packet *packet, int *fd);

/* channel.h - the supervisor's end of the socket to its helper. It never waits. Loop thread. */
#pragma once

#include "supervisor/helpers/http/helper_protocol.h"

#include <uv.h>

struct channel;

/* Takes over fd. heard gets each packet, and NULL once the helper is gone or misbehaves. */
int channel_open(uv_loop_t *loop, int fd, void (*heard)(const struct packet *packet, void *data),
                 void *data, struct channel **channel);

/* Takes over fd, which may be -1. */
void channel_send(struct channel *channel, uint64_t connection, enum packet_type type,
                  const char *text, int fd);

/* Hears what has arrived already. */
void channel_drain(struct channel *channel);

/* May be called from within heard. */
void channel_close(struct channel *channel);

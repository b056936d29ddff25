/* channel.h - messages between the supervisor and one of its own processes, over a SOCK_SEQPACKET
 * socket. Both ends use this module, each on its loop thread. Sending never blocks. */
#pragma once

#include "share/base/io.h"

#include <stdbool.h>
#include <stdint.h>
#include <uv.h>

struct message {
    uint32_t type;
    uint64_t id;       /* of its subject, such as a connection */
    const void *bytes; /* a received message has a NUL after them */
    size_t size;
    int fds[IO_MAX_FDS];
    size_t fd_count;
};

struct channel;

struct channel_handlers {
    /* Descriptors that it does not take with message_take_fd are closed afterwards. */
    void (*received)(struct message *message, void *data);

    /* The other end has gone, or has broken the framing. No call follows; close the channel. */
    void (*broken)(void *data);
};

int channel_make_pair(int *one, int *other);

/* Takes over fd. A message of more than max_size bytes breaks the channel. */
struct channel *channel_open(uv_loop_t *loop, int fd, size_t max_size,
                             const struct channel_handlers *handlers, void *data);

/* May be called from a handler. What has not been sent yet is dropped. */
void channel_close(struct channel *channel);

/* Copies the bytes and takes over the descriptors. A failure shows later, as a broken channel. */
void channel_send(struct channel *channel, struct message message);

/* Without the loop: waits until the socket is ready, and then sends and receives what it can.
 * Returns false after timeout_ms, which is -1 for never. Not from a handler of the same channel. */
bool channel_wait(struct channel *channel, int timeout_ms);

/* The descriptor at that position, or -1 if there is none. */
int message_take_fd(struct message *message, size_t index);

/* Closes the descriptors that have not been taken. */
void message_close_fds(struct message *message);

/* Copies the bytes, and returns false unless there are exactly that many. */
bool message_copy(const struct message *message, void *into, size_t size);

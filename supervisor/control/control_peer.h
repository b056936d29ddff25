/* control_peer.h - one connection to the control socket: lines in, replies and events out. It never
 * blocks, and a peer that falls too far behind is dropped. Loop thread only. */
#pragma once

#include "share/base/error.h"
#include "share/base/json_lines.h"

#include <uv.h>

enum { PEER_LATER = 1, PEER_MAX_LINE = 1 << 20, PEER_MAX_BACKLOG = 1 << 20 };

struct peer;

struct peer_handlers {
    /* Serves peer->message and fills peer->reply. Returns 0, -errno, or PEER_LATER. After
     * PEER_LATER the peer stays valid, and no further message is served, until peer_finish. */
    int (*serve)(struct peer *peer, struct error *error);

    /* The event for an id from peer_offer, or NULL if there is none any more. */
    struct json_object *(*fetch)(struct peer *peer, int64_t id);

    /* socket is the connection, now the handler's, if peer_hand_over was called; otherwise -1. */
    void (*closed)(struct peer *peer, int socket);
};

struct peer {
    struct json_object *message;
    struct json_object *reply;
    int64_t last_message_ms;

    /* For the control server to use. */
    struct control *control;
    struct peer *next;
    bool watching;
    bool dashboard;
    bool usage;
    bool holds_pause;
    bool awaits_sync;
    bool owns_terminal;
    struct exec_session *exec; /* which gets the connection once it is handed over */

    /* The rest is private. */
    const struct peer_handlers *handlers;
    uv_poll_t poll;
    int socket;
    struct json_lines stream;
    struct buffer events; /* held back while stream.out is being sent */
    struct buffer offers; /* ids from peer_offer, as int64_t */
    bool at_end;          /* the client will send no more */
    bool write_failed;    /* the client will read no more */
    bool handing_over;
    bool closing;
    bool released; /* libuv has finished with the poll handle */
};

/* Takes over a non-blocking socket. */
struct peer *peer_open(uv_loop_t *loop, int socket, const struct peer_handlers *handlers);

/* Sends the reply to the message that is being served. error is read only for a negative result. */
void peer_finish(struct peer *peer, int result, const struct error *error);

void peer_send_event(struct peer *peer, const struct buffer *line);

/* Queues an event that may be large, by id. It is fetched only when the peer has room for it, so
 * that a burst cannot overflow the backlog of a peer that keeps reading. */
void peer_offer(struct peer *peer, int64_t id);

/* The last descriptor that the client has sent, now the caller's; or -1. */
int peer_take_fd(struct peer *peer);

/* Once the reply is sent, the connection is given to the closed handler. */
void peer_hand_over(struct peer *peer);

/* Sends what the socket takes at once, and closes. */
void peer_close(struct peer *peer);

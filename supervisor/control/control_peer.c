#include "supervisor/control/control_peer.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <string.h>
#include <sys/socket.h>

enum { CHUNK = 16384, MESSAGES_A_TURN = 16 };

static void on_ready(uv_poll_t *poll, int status, int events);

static void free_if_unused(struct peer *peer)
{
    if (!peer->released || peer->reply)
        return;
    buffer_release(&peer->in);
    buffer_release(&peer->out);
    buffer_release(&peer->events);
    buffer_release(&peer->offers);
    free(peer);
}

static void on_released(uv_handle_t *handle)
{
    struct peer *peer = handle->data;
    peer->released = true;
    free_if_unused(peer);
}

static void send_some(struct peer *peer)
{
    if (!peer->out.length)
        return;
    ssize_t sent = send(peer->socket, peer->out.data, peer->out.length, MSG_NOSIGNAL);
    if (sent < 0 && errno == EAGAIN)
        return;
    /* What a peer sent before it left is still served: it may be a `reload`. */
    peer->deaf |= sent < 0;
    if (sent < 0 || (size_t)sent == peer->out.length)
        buffer_release(&peer->out);
    else
        buffer_drop(&peer->out, (size_t)sent);
}

static void take_events(struct peer *peer)
{
    if (peer->events.length)
        buffer_add(&peer->out, peer->events.data, peer->events.length);
    buffer_release(&peer->events);
}

void peer_close(struct peer *peer)
{
    if (peer->closing)
        return;
    peer->closing = true;
    take_events(peer);
    send_some(peer);
    uv_close((uv_handle_t *)&peer->poll, on_released);
    if (!peer->handing_over || peer->deaf || peer->out.length)
        fd_close(&peer->socket);
    peer->handlers->closed(peer, fd_take(&peer->socket));
}

static void wait_for(struct peer *peer, int events)
{
    if (!peer->closing)
        uv_poll_start(&peer->poll, events, on_ready);
}

static void take_offers(struct peer *peer)
{
    size_t taken = 0;
    for (int64_t id; taken < peer->offers.length && peer->out.length < CHUNK; taken += sizeof id) {
        memcpy(&id, peer->offers.data + taken, sizeof id);
        AUTO_JSON struct json_object *event = peer->deaf ? NULL : peer->handlers->fetch(peer, id);
        if (event)
            json_add_line(&peer->out, event);
    }
    if (taken)
        buffer_drop(&peer->offers, taken);
}

/* Returns whether nothing is left to send. */
static bool flush(struct peer *peer)
{
    if (!peer->out.length) {
        take_events(peer);
        take_offers(peer);
    }
    send_some(peer);
    return !peer->out.length && !peer->events.length && !peer->offers.length;
}

void peer_finish(struct peer *peer, int result, const struct error *error)
{
    if (result < 0) {
        json_object_put(peer->reply);
        peer->reply = json_object_new_object();
        json_set_text(peer->reply, "error", error->message);
    }
    json_set_bool(peer->reply, "ok", result >= 0);
    AUTO_FREE char *tag = json_get_text(peer->message, "tag");
    if (tag)
        json_set_text(peer->reply, "tag", tag);
    else if (json_get(peer->message, "tag", json_type_int))
        json_set_int(peer->reply, "tag", json_get_int(peer->message, "tag"));
    take_events(peer);
    json_add_line(&peer->out, peer->reply);
    json_release(&peer->reply);
    json_release(&peer->message);
    wait_for(peer, UV_WRITABLE);
    free_if_unused(peer);
}

static void serve(struct peer *peer, size_t length)
{
    struct error error;
    peer->message = json_parse_line(peer->in.data, length);
    peer->reply = json_object_new_object();
    peer->heard_ms = clock_steady_ms();
    buffer_drop(&peer->in, length + 1);
    if (!peer->in.length)
        buffer_release(&peer->in);
    int result = peer->message
                     ? peer->handlers->serve(peer, &error)
                     : error_message(&error, EINVAL, "a message is one JSON object a line");
    if (result != PEER_LATER)
        peer_finish(peer, result, &error);
}

static void refuse_long_line(struct peer *peer)
{
    struct error error;
    error_message(&error, EMSGSIZE, "a message is at most %d bytes", PEER_MOST_LINE);
    peer->reply = json_object_new_object();
    peer_finish(peer, -EMSGSIZE, &error);
    peer_close(peer);
}

/* Serves a message or reads towards one. Returns false if there was nothing to read. */
static bool advance(struct peer *peer)
{
    const char *end = peer->in.length ? memchr(peer->in.data, '\n', peer->in.length) : NULL;
    size_t length = end ? (size_t)(end - peer->in.data) : peer->in.length;
    if (length > PEER_MOST_LINE) {
        refuse_long_line(peer);
    } else if (end) {
        serve(peer, length);
    } else if (peer->at_end) {
        peer_close(peer);
    } else {
        char chunk[CHUNK];
        ssize_t got = recv(peer->socket, chunk, sizeof chunk, 0);
        if (got < 0 && errno == EAGAIN)
            return false;
        if (got > 0)
            buffer_add(&peer->in, chunk, (size_t)got);
        peer->at_end = got <= 0;
    }
    return true;
}

/* Nothing is read while output waits, so a peer that only writes fills its own socket. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct peer *peer = poll->data;
    int wanted = UV_WRITABLE;
    for (int turn = 0; turn < MESSAGES_A_TURN && !peer->closing && flush(peer); turn++) {
        if (peer->reply) {
            uv_poll_stop(poll);
            return;
        }
        if (peer->handing_over) {
            peer_close(peer);
        } else if (!advance(peer)) {
            wanted = UV_READABLE;
            break;
        }
    }
    wait_for(peer, wanted);
}

struct peer *peer_open(uv_loop_t *loop, int socket, const struct peer_handlers *handlers)
{
    struct peer *peer = memory_new(sizeof *peer);
    if (uv_poll_init(loop, &peer->poll, socket) < 0) {
        close(socket);
        free(peer);
        return NULL;
    }
    peer->poll.data = peer;
    peer->socket = socket;
    peer->handlers = handlers;
    peer->heard_ms = clock_steady_ms();
    wait_for(peer, UV_READABLE);
    return peer;
}

static void queue_up(struct peer *peer, struct buffer *queue, const void *bytes, size_t size)
{
    if (peer->closing || peer->handing_over)
        return;
    if (queue->length > PEER_MOST_BACKLOG) {
        peer_close(peer);
        return;
    }
    buffer_add(queue, bytes, size);
    wait_for(peer, UV_WRITABLE);
}

void peer_send_event(struct peer *peer, const struct buffer *line)
{
    queue_up(peer, &peer->events, line->data, line->length);
}

void peer_offer(struct peer *peer, int64_t id)
{
    queue_up(peer, &peer->offers, &id, sizeof id);
}

void peer_hand_over(struct peer *peer)
{
    peer->handing_over = true;
    buffer_release(&peer->offers);
}

#include "supervisor/control/control_peer.h"

#include "share/base/memory.h"
#include "share/base/units.h"

#include <string.h>

enum { OFFER_BATCH_BYTES = 16384, MAX_MESSAGES_PER_WAKEUP = 16 };

static void on_ready(uv_poll_t *poll, int status, int events);

/* A closed peer outlives both libuv's close callback and any reply that is still owed. */
static void free_if_unused(struct peer *peer)
{
    if (!peer->released || peer->reply)
        return;
    fd_close(&peer->stream.passed_fd);
    json_lines_release(&peer->stream);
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
    if (json_lines_flush(&peer->stream))
        return;
    /* The peer stays open, since what it sent before leaving is still served: maybe a `reload`. */
    peer->write_failed = true;
    buffer_release(&peer->stream.out);
}

static void take_events(struct peer *peer)
{
    if (peer->events.length)
        buffer_add(&peer->stream.out, peer->events.data, peer->events.length);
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
    if (!peer->handing_over || peer->write_failed || peer->stream.out.length)
        fd_close(&peer->socket);
    peer->handlers->closed(peer, fd_take(&peer->socket));
}

static void wait_for(struct peer *peer, int events)
{
    if (!peer->closing)
        uv_poll_start(&peer->poll, events, on_ready);
}

/* Fetches offered events until enough output is queued. */
static void take_offers(struct peer *peer)
{
    size_t taken = 0;
    for (int64_t id; taken < peer->offers.length && peer->stream.out.length < OFFER_BATCH_BYTES;
         taken += sizeof id) {
        memcpy(&id, peer->offers.data + taken, sizeof id);
        AUTO_JSON struct json_object *event =
            peer->write_failed ? NULL : peer->handlers->fetch(peer, id);
        if (event)
            json_lines_send(&peer->stream, event);
    }
    if (taken)
        buffer_drop(&peer->offers, taken);
}

/* Returns whether nothing is left to send. */
static bool flush(struct peer *peer)
{
    if (!peer->stream.out.length) {
        take_events(peer);
        take_offers(peer);
    }
    send_some(peer);
    return !peer->stream.out.length && !peer->events.length && !peer->offers.length;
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
    json_lines_send(&peer->stream, peer->reply);
    json_release(&peer->reply);
    json_release(&peer->message);
    wait_for(peer, UV_WRITABLE);
    free_if_unused(peer);
}

static void serve(struct peer *peer, struct json_object *message)
{
    struct error error;
    peer->message = message;
    peer->reply = json_object_new_object();
    peer->last_message_ms = clock_steady_ms();

    int result = peer->message
                     ? peer->handlers->serve(peer, &error)
                     : error_message(&error, EINVAL, "a message is one JSON object a line");
    if (result != PEER_LATER)
        peer_finish(peer, result, &error);
}

static void refuse_long_line(struct peer *peer)
{
    struct error error;
    error_message(&error, EMSGSIZE, "a message is at most %d bytes", PEER_MAX_LINE);
    peer->reply = json_object_new_object();
    peer_finish(peer, -EMSGSIZE, &error);
    peer_close(peer);
}

/* Serves a message or reads towards one. Returns false if there was nothing to read. */
static bool advance(struct peer *peer)
{
    struct json_lines_line line;
    if (json_lines_next_size(&peer->stream) > PEER_MAX_LINE) {
        refuse_long_line(peer);
    } else if (json_lines_next(&peer->stream, &line)) {
        serve(peer, line.message);
    } else if (peer->at_end) {
        peer_close(peer);
    } else {
        ssize_t size = json_lines_read(&peer->stream);
        if (size == -EAGAIN)
            return false;
        peer->at_end = size <= 0;
    }
    return true;
}

/* Nothing is read while output waits, so a peer that only writes fills its own socket. */
static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct peer *peer = poll->data;
    int wanted = UV_WRITABLE;
    for (int turn = 0; turn < MAX_MESSAGES_PER_WAKEUP && !peer->closing && flush(peer); turn++) {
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
    peer->socket = peer->stream.in_fd = peer->stream.out_fd = socket;
    peer->stream.flags = JSON_LINES_SOCKET | JSON_LINES_UNLIMITED | JSON_LINES_RECEIVE_FD;
    peer->stream.passed_fd = -1;
    peer->handlers = handlers;
    peer->last_message_ms = clock_steady_ms();
    wait_for(peer, UV_READABLE);
    return peer;
}

static void enqueue(struct peer *peer, struct buffer *queue, const void *bytes, size_t size)
{
    if (peer->closing || peer->handing_over)
        return;
    if (queue->length > PEER_MAX_BACKLOG) {
        peer_close(peer);
        return;
    }
    buffer_add(queue, bytes, size);
    wait_for(peer, UV_WRITABLE);
}

void peer_send_event(struct peer *peer, const struct buffer *line)
{
    enqueue(peer, &peer->events, line->data, line->length);
}

void peer_offer(struct peer *peer, int64_t id)
{
    enqueue(peer, &peer->offers, &id, sizeof id);
}

int peer_take_fd(struct peer *peer)
{
    return fd_take(&peer->stream.passed_fd);
}

void peer_hand_over(struct peer *peer)
{
    peer->handing_over = true;
    buffer_release(&peer->offers);
}

#include "supervisor/net/connect/server_watch.h"

#include "share/base/memory.h"
#include "supervisor/core/loop_post.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/net/connect/net_state.h"

#include <inttypes.h>
#include <string.h>

enum {
    MAX_SERVERS = 128,
    MAX_NOTICES = 8,
    LOOK_EVERY_MS = 500, /* closing a socket is not trapped */
    OFFER_AFTER_MS = 1000,
    AWAIT_CALLBACK_MS = 60 * 1000,
    PORTS_A_WORD = 64,
};

struct watched_server {
    uint16_t port;
    uint64_t since_ms;
    bool awaited; /* it is to be forwarded, but the run does not listen yet */
    bool lasting;
};

struct server_watch {
    struct net *net;
    uv_timer_t *timer; /* NULL once stopped */
    struct watched_server servers[MAX_SERVERS];
    size_t count;
    uint16_t noticed[MAX_NOTICES];
    size_t notice_count;
    atomic_ullong chosen[(UINT16_MAX + 1) / PORTS_A_WORD];
};

struct new_listener {
    struct server_watch *watch;
    uint16_t port;
};

struct server_watch *server_watch_new(struct net *net)
{
    struct server_watch *watch = memory_new(sizeof *watch);
    watch->net = net;
    watch->timer = timer_new(net->deps.loop, watch);
    return watch;
}

void server_watch_note_bind(struct server_watch *watch, uint16_t port)
{
    watch->chosen[port / PORTS_A_WORD] |= 1ULL << port % PORTS_A_WORD;
}

/* A test suite's servers mostly let the kernel choose their ports. They are offered silently, as
 * is the database that gatehouse has started. */
static bool deserves_notice(const struct server_watch *watch, uint16_t port)
{
    if (port == watch->net->deps.sandbox->plan->database_port)
        return false;
    for (size_t i = 0; i < watch->notice_count; i++)
        if (watch->noticed[i] == port)
            return false;
    return watch->notice_count < MAX_NOTICES && !publisher_has(watch->net->publisher, port) &&
           (watch->chosen[port / PORTS_A_WORD] >> port % PORTS_A_WORD & 1);
}

static void offer(struct server_watch *watch, uint16_t port)
{
    const struct net *net = watch->net;
    if (!deserves_notice(watch, port))
        return;
    watch->noticed[watch->notice_count++] = port;
    AUTO_FREE char *text =
        loopback_is_shared(net->loopback)
            ? string_format("the run listens on port %u, which you can reach at localhost:%u", port,
                            port)
            : string_format(
                  "the run listens on port %u; to reach it, use `gatehouse publish %" PRId64
                  " auto:%u`, or p in the dashboard",
                  port, net->deps.run, port);
    notices_announce(net->deps.notices, NOTICE_OFFER, text);
}

static void drop_ended(struct server_watch *watch)
{
    struct publisher *publisher = watch->net->publisher;
    uint64_t now_ms = uv_now(watch->net->deps.loop);
    size_t kept = 0;
    for (size_t i = 0; i < watch->count; i++) {
        struct watched_server server = watch->servers[i];
        if (server.awaited ? now_ms - server.since_ms < AWAIT_CALLBACK_MS
                           : publisher_run_listens(publisher, server.port))
            watch->servers[kept++] = server;
        else
            publisher_end_forwarding(publisher, server.port);
    }
    watch->count = kept;
}

static void on_timer(uv_timer_t *timer)
{
    struct server_watch *watch = timer->data;
    drop_ended(watch);
    for (size_t i = 0; i < watch->count; i++) {
        struct watched_server *server = &watch->servers[i];
        if (server->awaited || server->lasting ||
            uv_now(timer->loop) - server->since_ms < OFFER_AFTER_MS)
            continue;
        server->lasting = true;
        offer(watch, server->port);
    }
    if (!watch->count)
        uv_timer_stop(timer);
}

static struct watched_server *find_server(struct server_watch *watch, uint16_t port)
{
    for (size_t i = 0; i < watch->count; i++)
        if (watch->servers[i].port == port)
            return &watch->servers[i];
    return NULL;
}

/* NULL if there are too many. */
static struct watched_server *add_server(struct server_watch *watch, uint16_t port)
{
    struct watched_server *server = find_server(watch, port);
    if (server || !watch->timer || watch->count == MAX_SERVERS)
        return server;
    if (!watch->count)
        uv_timer_start(watch->timer, on_timer, LOOK_EVERY_MS, LOOK_EVERY_MS);
    server = &watch->servers[watch->count++];
    *server = (struct watched_server){ port, .since_ms = uv_now(watch->net->deps.loop) };
    return server;
}

static void on_listen(void *data)
{
    AUTO_FREE struct new_listener *listener = data;
    struct net *net = listener->watch->net;
    struct watched_server *server = add_server(listener->watch, listener->port);
    int result = 0;
    if (server && server->awaited && listener->watch->timer) {
        server->awaited = false;
        result = publisher_forward(net->publisher, server->port);
    }
    if (result < 0) {
        AUTO_FREE char *text = string_format("cannot forward port %u to the run: %s",
                                             listener->port, strerror(-result));
        notices_announce(net->deps.notices, "publish", text);
    }
    publisher_add_if_automatic(net->publisher, listener->port);
}

void server_watch_note_listen(struct server_watch *watch, uint16_t port)
{
    struct new_listener listener = { watch, port };
    loop_post(watch->net->deps.loop, on_listen, memory_copy(&listener, sizeof listener));
}

int server_watch_forward(struct server_watch *watch, uint16_t port)
{
    drop_ended(watch);
    struct watched_server *server = watch->timer ? add_server(watch, port) : NULL;
    if (!server)
        return -ENOSPC;
    server->awaited = !publisher_run_listens(watch->net->publisher, port);
    server->since_ms = uv_now(watch->net->deps.loop);
    return server->awaited ? 0 : publisher_forward(watch->net->publisher, port);
}

void server_watch_cancel(struct server_watch *watch, uint16_t port)
{
    struct watched_server *server = find_server(watch, port);
    if (server)
        server->awaited = false;
    publisher_end_forwarding(watch->net->publisher, port);
}

uint16_t server_watch_offered(const struct server_watch *watch, size_t index)
{
    for (size_t i = 0; i < watch->count; i++) {
        const struct watched_server *server = &watch->servers[i];
        if (server->lasting && !publisher_has(watch->net->publisher, server->port) && index-- == 0)
            return server->port;
    }
    return 0;
}

void server_watch_stop(struct server_watch *watch)
{
    timer_close(&watch->timer);
}

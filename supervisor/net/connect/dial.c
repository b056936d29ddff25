#include "supervisor/net/connect/dial.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"
#include "supervisor/core/socket_poll.h"
#include "supervisor/core/sockets.h"

#include <netinet/tcp.h>

/* The head start of each attempt, as RFC 8305 advises. */
enum { STAGGER_MS = 250, KEEPALIVE_IDLE_S = 60 };

struct dial_attempt {
    struct dial *dial;
    struct ip_address address;
    struct socket_poll *watch;
};

struct dial {
    uv_timer_t *timer;
    size_t count;
    size_t started;
    size_t failed;
    int result;
    struct ip_address failed_address;
    dial_done *done;
    void *data;
    struct dial_attempt attempts[];
};

void dial_cancel(struct dial *dial)
{
    for (size_t i = 0; i < dial->started; i++)
        socket_poll_close(&dial->attempts[i].watch);
    timer_close(&dial->timer);
    free(dial);
}

static void finish(struct dial *dial, int socket, struct ip_address address)
{
    dial_done *done = dial->done;
    void *data = dial->data;
    dial_cancel(dial);
    done(socket, &address, data);
}

static void start_next(uv_timer_t *timer);

static void note_failure(struct dial_attempt *attempt, int result)
{
    struct dial *dial = attempt->dial;
    /* A refusal says more than that the other family has no route. */
    if (dial->result == 0 || result == -ECONNREFUSED) {
        dial->result = result;
        dial->failed_address = attempt->address;
    }
    dial->failed++;
    uv_timer_start(dial->timer, start_next, 0, 0);
}

static void attempt_ready(void *data, int events)
{
    struct dial_attempt *attempt = data;
    int fd = socket_poll_fd(attempt->watch);
    int code = socket_get(fd, SOL_SOCKET, SO_ERROR);
    if (code != 0) {
        socket_poll_close(&attempt->watch);
        note_failure(attempt, -abs(code));
        return;
    }
    /* The client's own probes reach only the relay, so they cannot notice a peer that is gone. */
    socket_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    socket_set(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    finish(attempt->dial, socket_poll_take(&attempt->watch), attempt->address);
}

static void start_attempt(struct dial *dial, int socket)
{
    struct dial_attempt *attempt = &dial->attempts[dial->started++];
    AUTO_FD int fd = socket;
    int result = fd < 0 ? fd : socket_connect(fd, &attempt->address);
    if (result < 0 && result != -EINPROGRESS) {
        note_failure(attempt, result);
        return;
    }
    attempt->watch = socket_poll_new(dial->timer->loop, fd_take(&fd), attempt_ready, attempt);
    socket_poll_set(attempt->watch, UV_WRITABLE);
    uv_timer_start(dial->timer, start_next, STAGGER_MS, 0);
}

static int host_socket(const struct ip_address *address)
{
    int fd = socket(ip_address_family(address), SOCK_STREAM | SOCKET_FLAGS, 0);
    return fd < 0 ? -errno : fd;
}

static void start_next(uv_timer_t *timer)
{
    struct dial *dial = timer->data;
    if (dial->started < dial->count)
        start_attempt(dial, host_socket(&dial->attempts[dial->started].address));
    else if (dial->failed == dial->count)
        finish(dial, dial->result, dial->failed_address);
}

static struct dial *dial_new(uv_loop_t *loop, const struct ip_address *addresses, size_t count,
                             dial_done *done, void *data)
{
    struct dial *dial = memory_new(sizeof(*dial) + count * sizeof(dial->attempts[0]));
    dial->timer = timer_new(loop, dial);
    dial->count = count;
    dial->done = done;
    dial->data = data;
    for (size_t i = 0; i < count; i++)
        dial->attempts[i] = (struct dial_attempt){ .dial = dial, .address = addresses[i] };
    return dial;
}

struct dial *dial_start(uv_loop_t *loop, const struct ip_address *addresses, size_t count,
                        dial_done *done, void *data)
{
    struct dial *dial = dial_new(loop, addresses, count, done, data);
    start_attempt(dial, host_socket(addresses));
    return dial;
}

struct dial *dial_on(uv_loop_t *loop, int socket, const struct ip_address *address, dial_done *done,
                     void *data)
{
    struct dial *dial = dial_new(loop, address, 1, done, data);
    start_attempt(dial, socket);
    return dial;
}

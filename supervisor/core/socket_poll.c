#include "supervisor/core/socket_poll.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"

struct socket_poll {
    uv_poll_t poll; /* first, so that the handle's address is this struct's */
    int fd;
    int events;
    void (*ready)(void *data, int events);
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

struct socket_poll *socket_poll_new(uv_loop_t *loop, int fd, void (*ready)(void *data, int events),
                                    void *data)
{
    struct socket_poll *poller = memory_new(sizeof(*poller));
    /* For an open socket, this fails only when the kernel has no memory left. */
    if (uv_poll_init(loop, &poller->poll, fd) < 0)
        abort();
    poller->poll.data = data;
    poller->fd = fd;
    poller->ready = ready;
    return poller;
}

static void polled(uv_poll_t *poll, int status, int events)
{
    struct socket_poll *poller = (struct socket_poll *)poll;
    if (status < 0) {
        /* libuv has stopped the handle. */
        events = poller->events;
        uv_poll_start(poll, events, polled);
    }
    poller->ready(poll->data, events);
}

void socket_poll_set(struct socket_poll *poller, int events)
{
    if (events == poller->events)
        return;
    poller->events = events;
    uv_poll_start(&poller->poll, events, polled);
}

int socket_poll_fd(const struct socket_poll *poller)
{
    return poller->fd;
}

int socket_poll_take(struct socket_poll **poller)
{
    int fd = (*poller)->fd;
    uv_close((uv_handle_t *)TAKE(*poller), free_handle);
    return fd;
}

void socket_poll_close(struct socket_poll **poller)
{
    if (*poller)
        close(socket_poll_take(poller));
}

uv_timer_t *timer_new(uv_loop_t *loop, void *data)
{
    uv_timer_t *timer = memory_new(sizeof(*timer));
    uv_timer_init(loop, timer);
    timer->data = data;
    return timer;
}

void timer_close(uv_timer_t **timer)
{
    if (*timer)
        uv_close((uv_handle_t *)TAKE(*timer), free_handle);
}

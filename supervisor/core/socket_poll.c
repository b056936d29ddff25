#include "supervisor/core/socket_poll.h"

#include "share/base/cleanup.h"
#include "share/base/memory.h"

struct socket_poll {
    uv_poll_t poll; /* first, so that the handle's address is the watch's */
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
    struct socket_poll *watch = memory_new(sizeof(*watch));
    /* For an open socket, this fails only when the kernel has no memory left. */
    if (uv_poll_init(loop, &watch->poll, fd) < 0)
        abort();
    watch->poll.data = data;
    watch->fd = fd;
    watch->ready = ready;
    return watch;
}

static void polled(uv_poll_t *poll, int status, int events)
{
    struct socket_poll *watch = (struct socket_poll *)poll;
    if (status < 0) {
        /* libuv has stopped the handle. */
        events = watch->events;
        uv_poll_start(poll, events, polled);
    }
    watch->ready(poll->data, events);
}

void socket_poll_set(struct socket_poll *watch, int events)
{
    if (events == watch->events)
        return;
    watch->events = events;
    uv_poll_start(&watch->poll, events, polled);
}

int socket_poll_fd(const struct socket_poll *watch)
{
    return watch->fd;
}

int socket_poll_take(struct socket_poll **watch)
{
    int fd = (*watch)->fd;
    uv_close((uv_handle_t *)TAKE(*watch), free_handle);
    return fd;
}

void socket_poll_close(struct socket_poll **watch)
{
    if (*watch)
        close(socket_poll_take(watch));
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

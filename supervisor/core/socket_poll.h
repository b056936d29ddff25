/* socket_poll.h - a non-blocking socket that the loop watches, and owns. Loop thread only. */
#pragma once

#include <uv.h>

/* With UV_READABLE and UV_WRITABLE: wake on an error or a hang-up, and on nothing else. */
enum { SOCKET_POLL_BROKEN = UV_PRIORITIZED };

struct socket_poll;

/* It waits for nothing yet. After an error on the socket, ready gets every event that was asked
 * for, so that the next read or write reports it. */
struct socket_poll *socket_poll_new(uv_loop_t *loop, int fd, void (*ready)(void *data, int events),
                                    void *data);
void socket_poll_set(struct socket_poll *poller, int events);
int socket_poll_fd(const struct socket_poll *poller);

/* Both stop polling and set *poller to NULL. socket_poll_close accepts one that is NULL already. */
int socket_poll_take(struct socket_poll **poller);
void socket_poll_close(struct socket_poll **poller);

/* A timer that is freed by timer_close, which likewise accepts NULL. */
uv_timer_t *timer_new(uv_loop_t *loop, void *data);
void timer_close(uv_timer_t **timer);

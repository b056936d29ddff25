/* socket_poll.h - a non-blocking socket that the loop watches, and owns. Loop thread only. */
#pragma once

#include <uv.h>

/* With UV_READABLE and UV_WRITABLE: wake on an error or a hang-up, and on nothing else. */
enum { WATCH_BROKEN = UV_PRIORITIZED };

struct watch;

/* It waits for nothing yet. After an error on the socket, ready gets every event that was asked
 * for, so that the next read or write reports it. */
struct watch *watch_new(uv_loop_t *loop, int fd, void (*ready)(void *data, int events), void *data);
void watch_set(struct watch *watch, int events);
int watch_fd(const struct watch *watch);

/* Both end the watch and set *watch to NULL. watch_close takes one that is NULL already. */
int watch_take(struct watch **watch);
void watch_close(struct watch **watch);

/* A timer that is freed by timer_close, which likewise takes NULL. */
uv_timer_t *timer_new(uv_loop_t *loop, void *data);
void timer_close(uv_timer_t **timer);

/* control_server.h - the state that the files of the control socket's server share. Loop thread
 * only. */
#pragma once

#include "supervisor/control/control.h"
#include "supervisor/control/control_peer.h"
#include "supervisor/control/control_socket.h"
#include "supervisor/core/serial_jobs.h"

struct control_listener {
    struct control *control;
    int fd;
    char *path; /* NULL if it was never opened */
    uv_poll_t listening;
    uv_timer_t listen_again;
};

/* It lasts until the process exits, since jobs may outlive control_stop. */
struct control {
    const struct control_deps *deps;
    bool stopped;
    struct control_listener listeners[SOCKET_PLACES];
    struct peer *peers;
    struct notifier *notifier;

    struct serial_jobs rule_jobs;
    struct audit *audit; /* for rule_jobs; opened when it is first needed */

    struct serial_jobs pause_jobs;
    bool paused;    /* by a person */
    unsigned holds; /* by connections */
    uv_timer_t pause_again;

    atomic_bool steps_changed; /* any thread; the loop has been told */
    uv_timer_t status_soon;
    uv_timer_t usage_tick;
    struct buffer last_status;
    struct {
        int64_t at_ms;
        uint64_t cpu_ms;
        int64_t cpu_percent;
        unsigned processes;
        uint64_t memory;
    } usage;
};

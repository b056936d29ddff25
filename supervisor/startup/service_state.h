/* service_state.h - what /proc says of a service's processes. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct service_state {
    bool listens;
    uint64_t cpu_ms;
};

/* The service is the process `leader` with its descendants and its session. It must listen on that
 * TCP port, or with 0 on any TCP or Unix socket. Another's server on the port does not count. */
struct service_state service_state_read(pid_t init, pid_t leader, uint16_t port);

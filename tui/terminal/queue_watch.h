/* queue_watch.h - follows a run's queue for its viewer, through a `watch` on the control socket. */
#pragma once

#include "share/base/hash_table.h"
#include "share/base/json_lines.h"

#include <stdbool.h>
#include <stdint.h>

struct queue_watch {
    int socket; /* -1 while there is no watch */
    struct json_lines stream;
    struct hash_table waiting; /* by id */
    int64_t dashboards;

    /* The caller clears these. */
    bool arrived; /* something has started to wait */
    bool emptied; /* the last request has gone */
};

/* Does nothing while there is a watch. A failure shows as a queue in which nothing waits. */
void queue_watch_connect(struct queue_watch *watch, int64_t run);

/* Takes in all that has come, without waiting. */
void queue_watch_read(struct queue_watch *watch);
void queue_watch_close(struct queue_watch *watch);

/* hub.h - one machine as a dashboard sees it: every live run, the history and the rules, as JSON
 * lines over a pair of descriptors. Loop thread only. */
#pragma once

#include "audit/store/open.h"
#include "share/base/json_lines.h"
#include "supervisor/core/serial_jobs.h"

enum { HUB_VERSION = 1 };

/* Jobs that run one after another off the loop, on a database connection of their own. */
struct clerk {
    struct serial_jobs lane;
    struct audit *audit; /* opened by the first job */
};

enum clerk_name {
    CLERK_ACTIVITY,
    CLERK_CHANGES, /* finished before the hub leaves */
    CLERK_PAGES,
    CLERK_STUDIES, /* what may read the whole history */
    CLERK_COUNT,
};

struct hub {
    uv_loop_t loop;
    struct json_lines client;
    uv_poll_t reading;
    uv_poll_t writing;
    uv_prepare_t before_sleep;
    bool client_done;
    bool congested; /* the client is behind, so nothing is read on its behalf */
    char *who;

    struct feed *feeds;
    int list_fd;
    uv_poll_t list_changed;
    uv_timer_t list_again;

    struct clerk clerks[CLERK_COUNT];
    int64_t newest_round; /* of replays */
};

/* Returns when the client has gone. A query may still be running, so the caller must _exit. */
int hub_serve(int in_fd, int out_fd, struct error *error);

struct json_object *hub_event(const char *name);

/* Sends reply, or for a negative result the error, with the tag of message. */
void hub_reply(struct hub *hub, struct json_object *message, struct json_object *reply, int result,
               const struct error *error);

/* On the clerk's own thread. */
int clerk_open(struct clerk *clerk, struct error *error);

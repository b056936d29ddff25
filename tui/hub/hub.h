/* hub.h - the process behind `gatehouse serve`. It gives one dashboard, its client, access to every
 * live run, the history and the rules of this machine, as JSON lines over a pair of descriptors.
 * Messages for a run go to run_links.c, and the rest to hub_query.c. Loop thread only. */
#pragma once

#include "audit/store/audit_open.h"
#include "share/base/json_lines.h"
#include "supervisor/core/serial_jobs.h"

enum { HUB_VERSION = 1 };

/* How much a step calls for a look. */
enum step_rank {
    RANK_ROUTINE,
    RANK_NOTABLE, /* a question, a refusal, a host that is new to the run, or many deletions */
    RANK_RISK,    /* a secret, a new host after one, or a guarded or outside file changed */
    RANK_ALARM,   /* a secret and a host */
};

/* Jobs that run one after another off the loop, on a database connection of their own. */
struct db_worker {
    struct serial_jobs jobs;
    struct audit *audit;           /* opened by the first job */
    struct followed_run *followed; /* runs whose effects it keeps up with */
};

enum db_worker_name {
    WORKER_ACTIVITY,
    WORKER_CHANGES, /* changes to rules and files, finished before the hub exits */
    WORKER_PAGES,
    WORKER_TIMELINE,
    WORKER_SCANS, /* queries that may read the whole history */
    WORKER_SUMMARIES,
    WORKER_COUNT,
};

struct hub {
    uv_loop_t loop;
    struct json_lines client;
    uv_poll_t reading;
    uv_poll_t writing;
    uv_prepare_t before_sleep;
    bool client_done;
    bool congested; /* the client is behind, so runs and the history are not read */
    char *who;

    struct run_link *run_links;
    int list_fd;
    uv_poll_t list_changed;
    uv_timer_t list_again;

    struct db_worker workers[WORKER_COUNT];
    int64_t newest_round; /* of `replay` messages; older ones are cancelled */
};

/* Returns when the client has gone. A query may still be running, so the caller must _exit. */
int hub_serve(int in_fd, int out_fd, struct error *error);

struct json_object *hub_event(const char *name);

/* Sends reply, or for a negative result the error, with the tag of message. */
void hub_reply(struct hub *hub, struct json_object *message, struct json_object *reply, int result,
               const struct error *error);

/* Opens the worker's database connection, once. Call it from one of the worker's jobs. */
int db_worker_open(struct db_worker *worker, struct error *error);

/* hub_link.h - the link to one machine's hub: a child process that is started again when it ends.
 * Nothing that it sends is trusted. */
#pragma once

#include "share/base/json_lines.h"

#include <poll.h>

struct board;
struct host;

enum host_state { HOST_DOWN, HOST_CONNECTING, HOST_UP };

/* A message that awaits its reply. */
struct call {
    /* Called exactly once, never from within host_call, unless the host is released first. If the
     * link or the run goes, or nothing comes, the reply is a made-up failure. May be NULL. */
    void (*replied)(struct board *board, const struct call *call, struct json_object *reply);
    int64_t run;   /* 0 for the hub itself */
    int64_t token; /* these two are the caller's */
    size_t index;
    bool changes; /* the dashboard waits for the reply before it leaves */

    struct host *host;
    int64_t tag;
    int64_t deadline_ms;
    struct call *next;
};

struct host_handlers {
    void (*event)(struct board *board, struct host *host, const struct json_lines_line *line);
    void (*changed)(struct board *board, struct host *host); /* it has come up, or gone down */
};

struct host {
    struct board *board;
    const struct host_handlers *handlers;
    char *command; /* NULL for this machine */
    char *name;

    enum host_state state;
    pid_t pid;
    bool own_session;
    struct json_lines wire;
    int errors_fd;
    struct buffer errors; /* the end of its standard error */
    char *trouble;        /* why it last went down; NULL once it is up */
    int64_t retry_ms;     /* steady times */
    int64_t backoff_ms;
    int64_t up_since_ms;
    int64_t heard_ms;
    int64_t pinged_ms;
    int64_t skew_ms; /* our clock less its clock */

    struct call *calls; /* oldest first */
    int64_t last_tag;

    /* The handlers'. */
    size_t runs;
    size_t requests;
    size_t request_bytes;
    char *audit_trouble;
    int64_t missed;
};

enum { HOST_POLL_FDS = 3 };

void host_init(struct host *host, const char *command, const struct host_handlers *handlers,
               struct board *board);
void host_release(struct host *host);

/* Connects at once. With the terminal, the command can ask for a password; else it has none. */
void host_connect(struct host *host, bool with_terminal);
void host_drop(struct host *host, const char *why);

/* Does what is due, fills the descriptors to wait on, and returns when more is due. */
int64_t host_prepare(struct host *host, int64_t now_ms, struct pollfd fds[HOST_POLL_FDS]);
void host_handle(struct host *host, const struct pollfd fds[HOST_POLL_FDS]);

struct json_object *host_message(const char *op);

/* Takes over the message. */
void host_call(struct host *host, struct json_object *message, struct call call);

/* That run has gone, so its calls fail. */
void host_forget_run(struct host *host, int64_t run);
bool host_is_changing(const struct host *host);

/* A time of the host's as one of ours, within bounds that keep sums from overflowing. 0 stays 0. */
int64_t host_time(const struct host *host, struct json_object *object, const char *key);

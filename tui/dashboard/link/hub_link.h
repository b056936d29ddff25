/* hub_link.h - the connection to one machine's hub. It spawns `gatehouse serve`, locally or through
 * a command such as ssh, matches replies to calls, and reconnects with backoff. Nothing that a hub
 * sends is trusted. */
#pragma once

#include "share/base/json_lines.h"

#include <poll.h>

struct dashboard;
struct hub_link;

enum hub_link_state { LINK_DOWN, LINK_CONNECTING, LINK_UP };

/* A message that awaits its reply. */
struct hub_call {
    /* Called exactly once, unless the link is released first, and never from within hub_link_call.
     * If the link drops, the run ends or the call times out, it gets a failure reply. May be
     * NULL. */
    void (*replied)(struct dashboard *dashboard, const struct hub_call *call,
                    struct json_object *reply);
    int64_t run;   /* 0 for the hub itself */
    int64_t token; /* these two are the caller's */
    size_t index;
    bool changes; /* the dashboard waits for the reply before it leaves */

    struct hub_link *link;
    int64_t tag;
    int64_t deadline_ms;
    struct hub_call *next;
};

struct hub_link_handlers {
    void (*event)(struct dashboard *dashboard, struct hub_link *link,
                  const struct json_lines_line *line);
    /* The link has come up or gone down. */
    void (*changed)(struct dashboard *dashboard, struct hub_link *link);
};

struct hub_link {
    struct dashboard *dashboard;
    const struct hub_link_handlers *handlers;
    char *command; /* NULL for this machine */
    char *name;

    enum hub_link_state state;
    pid_t pid;
    bool own_session;
    struct json_lines stream;
    int errors_fd;
    struct buffer errors; /* the end of its standard error */
    char *down_reason;    /* why it last went down; NULL once it is up */
    int64_t retry_ms;     /* this and the next are on the steady clock */
    int64_t backoff_ms;
    int64_t up_since_ms;
    int64_t heard_ms;
    int64_t pinged_ms;
    int64_t skew_ms; /* our wall clock minus the hub's */

    struct hub_call *calls; /* oldest first */
    int64_t last_tag;

    /* Kept by the handlers. */
    size_t run_count;
    size_t request_count;
    size_t request_bytes;
    char *audit_error;
    int64_t missed;
    int64_t history_version; /* grows when the history does, and when the link comes up */
    int64_t summary_due_ms;  /* for the next run; INT64_MAX while one is on its way */
};

enum { LINK_POLL_FDS = 3 };

void hub_link_init(struct hub_link *link, const char *command,
                   const struct hub_link_handlers *handlers, struct dashboard *dashboard);
void hub_link_release(struct hub_link *link);

/* Connects at once. With the terminal, the command can ask for a password. */
void hub_link_connect(struct hub_link *link, bool with_terminal);
/* Closes the link and schedules a retry. If why is NULL, the child's last line of standard error is
 * the reason. */
void hub_link_drop(struct hub_link *link, const char *why);

/* Call before poll. Handles timeouts and retries, fills the descriptors to wait on, and returns the
 * time at which it must be called again. */
int64_t hub_link_prepare(struct hub_link *link, int64_t now_ms, struct pollfd fds[LINK_POLL_FDS]);
void hub_link_handle(struct hub_link *link, const struct pollfd fds[LINK_POLL_FDS]);

struct json_object *hub_link_message(const char *op);

/* Takes over the message. */
void hub_link_call(struct hub_link *link, struct json_object *message, struct hub_call call);

/* Fails the calls to a run that has gone. */
void hub_link_forget_run(struct hub_link *link, int64_t run);
/* Whether a call with `changes` set still awaits its reply. */
bool hub_link_has_pending_change(const struct hub_link *link);

/* Reads a time on the hub's clock and converts it to ours, bounded so that sums cannot overflow. 0
 * stays 0. */
int64_t hub_link_time(const struct hub_link *link, struct json_object *object, const char *key);

/* What to call the machine that a command such as "ssh -p 2222 build" reaches. */
char *hub_link_name(const char *command);

/* runs.h - the runs that the dashboard knows, oldest first. One that has ended stays a while. */
#pragma once

#include "tui/dashboard/link/hub_link.h"

struct port_pair {
    int host_port, run_port;
};

struct known_run {
    struct host *host;
    int64_t id;     /* the host's */
    int64_t serial; /* the dashboard's, never reused */
    char *label;    /* its name, and its machine if that is another */
    char *command;
    char *workspace; /* with ~ */
    char *project;
    char *home;
    char *isolation;
    int64_t started_ms;

    bool paused;
    bool read_secret;
    bool has_screen;
    int64_t waiting, processes, cpu, memory, refusals;
    int64_t bytes_out, bytes_in;
    int64_t rate; /* bytes a second, as of rate_ms */
    int64_t rate_ms;
    struct port_pair ports[16];
    size_t port_count;
    char *notice; /* the last, such as a limit that was reached */

    int64_t ended_ms; /* 0 while it is live */
    int64_t status;   /* -1 if it was lost from sight */

    bool on_screen; /* in this frame, so its usage is wanted */
    bool watched;   /* what its supervisor was last told: */
    bool measured;
};

/* Zeroed, it is empty. */
struct roster {
    struct known_run **runs;
    size_t count;
    int64_t last_serial;
};

struct known_run *roster_find(const struct roster *roster, const struct host *host, int64_t id);
struct known_run *roster_by_serial(const struct roster *roster, int64_t serial);

/* Adds or updates a run. NULL if its host has too many. */
struct known_run *roster_update(struct roster *roster, struct host *host, int64_t id,
                                struct json_object *status);

/* Nothing may point to the run any more, since an ended one can be dropped at any update. */
void roster_end(struct known_run *run, int64_t status);

size_t roster_live(const struct roster *roster);

/* Of the column for runs' labels. */
int roster_label_width(const struct roster *roster);

/* What to call a run of that host. The caller frees it. */
char *roster_label(const struct host *host, const char *name);

void roster_release(struct roster *roster);

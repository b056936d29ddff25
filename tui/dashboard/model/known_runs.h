/* known_runs.h - the runs that the dashboard knows, oldest first. Ended runs are kept until they
 * have been reviewed. */
#pragma once

#include "tui/dashboard/link/hub_link.h"

struct port_pair {
    int host_port, run_port;
};

struct known_run {
    struct hub_link *link;
    int64_t id;     /* as its machine numbers it */
    int64_t serial; /* the dashboard's, never reused */
    char *label;    /* its name, and its machine if that is another */
    char *command;
    char *workspace; /* with ~ */
    char *project;
    char *home;
    char *isolation;
    int64_t started_ms;

    /* What its agent reports. None is NULL. */
    char *agent;
    char *prompt;
    char *step_summary;
    char *answer;
    int64_t step_started_ms;
    bool idle;

    /* From the hub's last summary. */
    char *branch;
    int64_t files, added, removed;
    bool has_work; /* that waits to be merged or dropped */
    int64_t commits;
    const char *trouble; /* a word for what else went wrong, or NULL */
    bool to_review;
    bool summary_is_final;   /* the history had its end by then */
    int64_t summary_version; /* the link's history_version then; 0 if another is wanted */
    int64_t summary_ms;      /* when it was asked for, on the steady clock */

    bool paused;
    bool read_secret;
    bool has_screen;
    int64_t waiting, processes, cpu, memory, refusals;
    int64_t bytes_out, bytes_in;
    int64_t rate; /* bytes a second, as of rate_ms */
    int64_t rate_ms;
    struct port_pair ports[16];
    size_t port_count;
    int offered_port; /* the newest that the run listens on and has not published, or 0 */
    char *notice;     /* the last, such as a limit that was reached */

    int64_t ended_ms; /* 0 while it is live */
    int64_t status;   /* -1 if the hub lost contact with it */

    bool on_screen; /* in this frame, so its usage is wanted */
    bool watched;   /* its supervisor was last told that a user is watching */
    bool measured;
};

/* Zeroed, it is empty. */
struct known_runs {
    struct known_run **items;
    size_t count;
    int64_t last_serial;
};

struct known_run *known_runs_find(const struct known_runs *runs, const struct hub_link *link,
                                  int64_t id);
struct known_run *known_runs_by_serial(const struct known_runs *runs, int64_t serial);

/* Adds or updates a run. NULL if its machine has too many. */
struct known_run *known_runs_update(struct known_runs *runs, struct hub_link *link, int64_t id,
                                    struct json_object *status);

/* Adds a run that ended before the dashboard knew of it, or says how a lost one ended. */
void known_runs_add_ended(struct known_runs *runs, struct hub_link *link,
                          struct json_object *record);

void known_runs_take_summary(struct known_run *run, struct json_object *summary);

/* For a run that has ended. */
void known_runs_remove(struct known_runs *runs, struct known_run *run);

/* Marks the run as ended. Keep no pointer to it afterwards, since any update can free it. */
void known_runs_end(struct known_run *run, int64_t status);

size_t known_runs_live(const struct known_runs *runs);

/* The width of a column that holds the runs' labels. */
int known_runs_label_width(const struct known_runs *runs);

/* The label for a run of that name on that machine. The caller frees it. */
char *known_runs_label(const struct hub_link *link, const char *name);

void known_runs_release(struct known_runs *runs);

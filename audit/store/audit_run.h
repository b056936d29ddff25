/* audit_run.h - runs in the history: records their start and end, detects those whose supervisor
 * has died, and reads them back. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_open.h"
#include "share/base/string_list.h"

struct append;
struct audit_entry;
struct hash_label;
struct policy;

struct audit_run {
    int64_t id; /* never reused */
    const char *name;
    const char *command; /* the quoted command line */
    const char *workspace;
    const char *project;
    const char *cwd;
    const char *home;
    const char *isolation;
    const char *reads;
    const char *on_ask;
    const struct policy *in_force; /* for the writer alone; may be NULL */
    int pid;                       /* the supervisor's */
    int64_t started_ms;

    /* Filled when read back. */
    const char *policy; /* the lines in force at the start */
    int64_t ended_ms;
    const char *state; /* "running", "exited", "killed", "stopped", "failed", or "died" where the
                        * supervisor is gone without having said how */
    int status;

    /* Known once it has ended, unless it died. */
    int64_t refusals;
    int64_t waited_ms; /* for how long at least one question was waiting */
};

/* An id, a name (its newest run), or "last". Free the result with audit_run_free. */
int audit_run_find(struct audit *audit, const char *text, struct audit_run **run,
                   struct error *error);
void audit_run_free(struct audit_run *run);

/* Oldest first. A nonzero result of visit ends the walk and is returned. */
int audit_run_each(struct audit *audit, int (*visit)(const struct audit_run *run, void *data),
                   void *data, struct error *error);

/* Ends each run that has no end and no supervisor, as its backlog says or else as "died". Errors
 * are ignored, so that a history that is locked or on a full disk can still be read. The functions
 * above call this themselves. */
void audit_settle(struct audit *audit);

/* For a command that reads the history: says on standard error if a run's latest events still wait
 * in a backlog, so that a partial result does not pass for a whole one. */
void audit_warn_of_backlog(struct audit *audit);

/* The rest is internal to audit/. */

/* Records the start and fills run->id. The run counts as live while *live_fd stays open. */
void audit_run_record_start(struct append *append, struct audit_run *run, int *live_fd);

/* Records the end in the ledger, with the length and head that the run's chain has in the run
 * table, and the digest of its repeats. `end` is as in a batch (batch.h); a time of 0 means now. */
void audit_run_record_end(struct append *append, int64_t run, const struct audit_entry *end);

/* A digest of the run's rows in the table `repeat`; empty if it has none. They change while the
 * run lasts, so its chain cannot cover them. */
struct hash_label audit_run_repeats(struct audit *audit, int64_t run);

/* The first run that has no end, and has or lacks a supervisor; or 0. Works on every format. */
int64_t audit_run_find_open(struct audit *audit, bool live);

bool audit_run_is_live(struct audit *audit, int64_t run);

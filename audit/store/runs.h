/* runs.h - the recorded runs. */
#pragma once

#include "audit/store/open.h"
#include "share/base/string_list.h"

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
};

/* An id, a name (its newest run), or "last". Free the result with audit_run_free. */
int audit_run_find(struct audit *audit, const char *text, struct audit_run **run,
                   struct error *error);
void audit_run_free(struct audit_run *run);

/* Oldest first. A nonzero result of visit ends the walk and is returned. */
int audit_run_each(struct audit *audit, int (*visit)(const struct audit_run *run, void *data),
                   void *data, struct error *error);

/* Records as "died" each run that has neither ended nor a supervisor. It tries no more than that,
 * so that a history on a full disk can still be read. The functions above do it themselves. */
void audit_settle(struct audit *audit);

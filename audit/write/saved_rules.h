/* saved_rules.h - rules that people saved, and the project policies that they trust. Each change
 * is on the disk, and in the history, when its call returns. Call from the thread that is using
 * the connection. */
#pragma once

#include "audit/store/audit_open.h"
#include "policies/request.h"

struct saved_rule {
    int64_t id; /* never reused */
    const char *line;
    enum lifetime lifetime; /* never FOR_ONCE */
    const char *project;    /* unless FOR_ALWAYS */
    int64_t run;            /* for FOR_RUN; else the run whose request made it, or 0 */
    int64_t expires_ms;     /* wall time, for FOR_DURATION */
    const char *origin;     /* "answer", "added", "suggested" or "init" */
    const char *reason;
    const char *who;
    int64_t created_ms;
};

/* Fills rule->id. If the same rule is already in force, gives its id and returns 1. */
int saved_add(struct audit *audit, struct saved_rule *rule, struct error *error);
int saved_remove(struct audit *audit, int64_t id, const char *who, struct error *error);

/* Those in force for a project (NULL: every one) and run (0: none, -1: every live one). A nonzero
 * result of visit ends the walk and is returned. */
int saved_each(struct audit *audit, const char *project, int64_t run,
               int (*visit)(const struct saved_rule *rule, void *data), void *data,
               struct error *error);

/* Trust is bound to the content; NULL withdraws it. */
int saved_trust(struct audit *audit, const char *project, const char *content, const char *who,
                struct error *error);
int saved_is_trusted(struct audit *audit, const char *project, const char *content, bool *trusted,
                     struct error *error);

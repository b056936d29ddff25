/* query.h - reads the history as rows, with filters. Call from the thread that is using the
 * connection. No transaction is open while a visitor runs, so a visitor may block or use the
 * connection. Its arguments are valid until it returns. */
#pragma once

#include "audit/store/audit_open.h"
#include "policies/request.h"
#include "share/base/json.h"

/* A decision, or something else that happened. Text that does not apply is NULL. */
struct audit_row {
    int64_t id; /* grows with time, with gaps, and is never reused */
    int64_t time_ms;
    int64_t run;     /* 0 for what belongs to no run, such as `rules add` */
    uint64_t number; /* within the run, as audit_write_event returned it; else 0 */
    int64_t step;    /* see audit_step.h; 0 if no step accounts for it */
    const char *run_name;
    const char *project;
    const char *workspace;
    const char *home;

    /* A decision's kind_name and op_name. Or "run" with "start" or "end"; "rule" with "add",
     * "remove", "trust" or "distrust"; "note" with its op; "prune"; and, where the filter asks for
     * them, "outcome", "command", and "prompt" and "step" with "start" or "end". */
    const char *kind;
    const char *op;
    const char *target;

    int pid;
    uint64_t serial;     /* of the command that asked, */
    const char *command; /* and its quoted command line */
    bool by_agent;
    uint64_t started; /* for an exec, the serial of the command that it starts */
    uint64_t parent;  /* of a "command", its parent's serial */
    uint64_t event;   /* of an "outcome", the number of its decision */

    bool decision; /* verdict, by and request are filled */
    enum verdict verdict;
    enum decided_by by;
    struct request request;
    bool sensitive;
    bool secret;
    bool redacted;    /* a secret was removed, so request differs from the original */
    const char *rule; /* the line as it was then */
    const char *rule_origin;
    int64_t rule_id;    /* of a saved rule */
    const char *result; /* "ok" or an errno's name; NULL while it is not known */
    int64_t count;
    int64_t last_ms;    /* of a routine read that was repeated, the last time; else 0 */
    int64_t request_id; /* if it was queued */

    const char *who;
    const char *reason;
    const char *lifetime;
    int64_t waited_ms;

    const char *details; /* JSON with all that is known of a run, rule, prune or step */

    /* From the outcome, if there is one yet. */
    bool has_outcome;
    bool has_status;
    int status;
    int64_t duration_ms;
    const char *address;
    int64_t bytes_out;
    int64_t bytes_in;
};

/* A zeroed filter takes every row, oldest first. */
struct audit_filter {
    int64_t run;
    const char *project;
    unsigned kinds; /* each set has 1 << value for those wanted; 0 takes any */
    unsigned ops;
    unsigned verdicts;
    unsigned deciders;
    const char *match; /* in the target, ignoring ASCII case */
    int64_t since_ms;  /* also takes an earlier read that was repeated since */
    int64_t until_ms;  /* not included */
    bool decisions;    /* nothing but decisions */
    bool notable;      /* without reads that a rule or default allowed, unless of a secret */
    bool asked;        /* only what was, or would have been, a question */
    bool sensitive;    /* only what an `ask` rule held */
    bool secret;       /* only reads of a secret */
    bool details;      /* outcomes, commands, prompts and steps as rows of their own too */
    bool no_command;   /* leaves each row's command NULL, which saves looking it up */

    bool by_step; /* only what belongs to these steps, both included; quick with `run` */
    int64_t first_step;
    int64_t last_step;

    int64_t after_id; /* neither is included */
    int64_t before_id;
    bool backwards; /* newest first */
    size_t limit;
};

/* Further bits of audit_filter.kinds. */
enum { AUDIT_KIND_NOTE = 8, AUDIT_KIND_RULE, AUDIT_KIND_RUN, AUDIT_KIND_PRUNE };

/* Applies one of `log`'s options: run, kind, op, verdict, by (the last four take comma-separated
 * lists), step, match, since or until; in query_filter.c. The filter borrows value. -EINVAL for a
 * bad name or value. */
int audit_filter_set(struct audit *audit, struct audit_filter *filter, const char *name,
                     const char *value, struct error *error);

/* A nonzero result of visit ends the walk and is returned. The walk ends at what was the newest row
 * when it began. */
int audit_query(struct audit *audit, const struct audit_filter *filter,
                int (*visit)(const struct audit_row *row, void *data), void *data,
                struct error *error);

/* One row by its id; -ENOENT if there is none. */
int audit_query_id(struct audit *audit, int64_t id,
                   int (*visit)(const struct audit_row *row, void *data), void *data,
                   struct error *error);

/* The newest id, or 0; a few microseconds. To follow the history, query what lies after the last
 * such id and before this one plus 1. */
int64_t audit_newest_id(struct audit *audit, struct error *error);

/* A non-blocking inotify descriptor that turns readable when the history may have grown; or -errno.
 * Read it empty, then query. The caller closes it. */
int audit_watch(struct audit *audit, struct error *error);

/* The row as `log --json` prints it; in export.c. The caller releases it. */
struct json_object *audit_row_json(const struct audit_row *row);

struct audit_row *audit_row_copy(const struct audit_row *row);
void audit_row_free(struct audit_row *row);

/* Adds a command's argv, and fills its parent's serial and its pid unless those are NULL; -ENOENT
 * if there is none. */
int audit_command_find(struct audit *audit, int64_t run, uint64_t serial, struct string_list *argv,
                       uint64_t *parent, int *pid, struct error *error);

struct audit_use {
    int64_t hits;
    int64_t last_ms; /* 0: never */
};

/* How much a rule has decided or held: a saved one by its id, any other (id 0) by its line. */
int audit_rule_use(struct audit *audit, int64_t id, const char *line, struct audit_use *use,
                   struct error *error);

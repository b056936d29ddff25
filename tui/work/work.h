/* work.h - a run's work that waits to be merged or dropped. Each kind of work, such as a worktree,
 * stores itself and supplies the operations in struct work_kind; `review`, `merge`, `drop`, `prune`
 * and the dashboard know only this interface. Call from the thread that is using the connection. */
#pragma once

#include "audit/store/audit_run.h"
#include "share/base/json.h"

/* The op of the note that says what became of a run's work. */
#define NOTE_WORK "work"

enum work_state {
    WORK_WAITING,
    WORK_MERGING, /* a merge was interrupted, and another will finish it */
    WORK_MERGED,
    WORK_DROPPED, /* and can be brought back */
};

struct work {
    const struct work_kind *kind;
    int64_t run;       /* 0 if the history no longer has it */
    int64_t later_run; /* the newest run that worked on it, where several can */
    char *name;        /* stands for it where there is no run */
    enum work_state state;
    bool live;        /* a run is still using it */
    int64_t ended_ms; /* when it was merged or dropped */
    void *own;        /* the kind's */

    struct buffer all_runs; /* the int64_t id of each run that worked on it, where several can */

    /* Of merged work. */
    bool pushed;       /* for a pull request, and so not in the checkout */
    char *kept_folder; /* holds files that the merge did not bring in; or NULL */
};

/* A zeroed list is empty. */
struct work_list {
    struct work *items;
    size_t count;
};

#define AUTO_WORK_LIST AUTO(work_list_release)

/* A file that a merge would change. The run chose the text, which is not escaped. */
struct work_file {
    char *path;
    char *from;         /* its old path, if it was renamed */
    const char *change; /* added, deleted, modified, renamed, mode, or history: only in a commit */
    int64_t added, removed;
    const char *runs_later; /* as runs_later_class gives it, or NULL */
    bool guarded;           /* a rule guards it, and nobody has approved this version */
    char *patch;            /* if it was asked for and fitted */
};

/* What a merge would do now. Zeroed, it is empty. */
struct work_changes {
    char *id; /* changes whenever the work does */
    char *branch;
    char *folder; /* where the work is */
    char *into;   /* where a merge would put it, in words */
    struct work_file *files;
    size_t count;
    struct string_list commits; /* "1a2b3c4 Subject", oldest first */
    size_t uncommitted;         /* how many files differ from the last commit */
    struct string_list conflicts;
    struct string_list remarks; /* sentences, such as on what a merge leaves out */
};

#define AUTO_WORK_CHANGES AUTO(work_changes_release)

struct work_view {
    size_t patch_bytes; /* files get patches up to about so much in all; guarded ones always do */
    bool credentials;   /* are shown in patches, and not replaced */
    bool totals_only;   /* runs_later, guarded and patches are not needed */
    bool is_for_review; /* a person will see it, so `merge` is to refuse any other version */
    bool no_journal;    /* a run without work that waits shows no changes */
};

struct merge_options {
    const char *id;      /* refuse unless the work still has this id; or NULL */
    const char *message; /* of the commit for uncommitted changes; or NULL */
    bool guarded;        /* the person accepts the changes to guarded files */
    bool dry_run;        /* only find out whether it would be refused */
    bool pull_request;
    const char *remote; /* for the pull request */
    bool no_verify;     /* push without the person's pre-push hook */
};

/* merge, drop and restore print what they did. They are called only for work that no run uses:
 * merge and drop for work that waits or is merging, and restore for dropped work. */
struct work_kind {
    const char *name;

    /* Adds all work of this kind, in any state, with work_list_add. */
    int (*list)(struct audit *audit, struct work_list *list, struct error *error);
    int (*inspect)(struct audit *audit, struct work *work, const struct work_view *view,
                   struct work_changes *changes, struct error *error);
    int (*merge)(struct audit *audit, struct work *work, const struct merge_options *options,
                 struct error *error);
    int (*drop)(struct audit *audit, struct work *work, struct error *error);
    int (*restore)(struct audit *audit, struct work *work, struct error *error);

    /* Deletes what is kept of merged or dropped work. */
    int (*forget)(struct work *work, struct error *error);
    void (*release)(void *own);
};

/* All work of every kind, in order of run. */
int work_list_all(struct audit *audit, struct work_list *list, struct error *error);

/* Takes over the work's memory. */
void work_list_add(struct work_list *list, struct work work);
void work_list_release(struct work_list *list);

/* NULL if that run has none. */
struct work *work_of_run(const struct work_list *list, int64_t run);

/* The work that a person means by a run's id, a name or `last`. It lies in the list. -ENOENT if
 * there is none. A name is refused if another run of that name has work that waits. */
int work_find(struct audit *audit, const struct work_list *list, const char *text,
              struct work **work, struct error *error);

bool work_waits(const struct work *work);

/* How a command names it: its run's id, or else its name. The caller frees the text. */
char *work_operand(const struct work *work);

/* These refuse work that is live or in the wrong state, and note in the history what they did. */
int work_merge(struct audit *audit, struct work *work, const struct merge_options *options,
               struct error *error);
int work_drop(struct audit *audit, struct work *work, struct error *error);
int work_restore(struct audit *audit, struct work *work, struct error *error);

struct work_prune {
    int64_t before_ms; /* 0: only what is older than an undo journal gets */
    bool dry_run;

    /* Results. */
    size_t dropped;     /* how much dropped work it deleted */
    size_t waiting;     /* how much work waits */
    struct buffer runs; /* the int64_t ids of the runs whose work waits or can still come back */
};

/* Deletes what is kept of work that was merged or dropped before that time. */
int work_prune(struct audit *audit, struct work_prune *prune, struct error *error);

/* The same with no time, ignoring failures. */
void work_expire(struct audit *audit);

/* Prints a line on standard output, made safe for a terminal. */
void work_say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The text, safe on a terminal, but with its newlines and tabs. The caller frees it. */
char *work_safe_lines(const char *text);

/* "a, b, c, d, e and 3 more". The caller frees it. */
char *work_name_some(const struct string_list *names);

/* "2 commits, 4 files +120 -8". The caller frees it. */
char *work_changes_totals(const struct work_changes *changes);

/* Returns a new zeroed file, valid until the next call. */
struct work_file *work_changes_add(struct work_changes *changes);
void work_changes_release(struct work_changes *changes);

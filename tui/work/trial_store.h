/* trial_store.h - the folders in which trials wait, `trials/NAME` in the state folder. Each has the
 * parts in trial_originals.h, and the record `trial.json`. */
#pragma once

#include "tui/work/work.h"

struct trial {
    char *folder;
    int64_t run;        /* 0 until the command starts */
    int pid;            /* the supervisor's, since ids start again when the history is deleted */
    int64_t started_ns; /* by the clock that stamps files */
    struct string_list folders; /* that its overlays cover */
    enum work_state state;      /* never WORK_MERGED, since a merged trial is removed */
    int64_t dropped_ms;
};

#define AUTO_TRIAL AUTO(trial_release)

/* Makes an empty trial over the folders that are set in it. */
int trial_create(struct trial *trial, struct error *error);

/* Records that this process supervises it as that run. */
int trial_set_run(struct trial *trial, int64_t run, struct error *error);

/* Adds the folder of each trial. */
void trial_list_folders(struct string_list *folders);

/* These fill a zeroed trial, or return -ENOENT. */
int trial_open(const char *folder, struct trial *trial, struct error *error);
int trial_open_for_run(const struct audit_run *run, struct trial *trial, struct error *error);

/* Its run, which the caller frees, or NULL if the history does not have it. */
struct audit_run *trial_find_run(struct audit *audit, const struct trial *trial);

/* Returns a descriptor that keeps other merges and drops out until it is closed. */
int trial_lock(const struct trial *trial, struct error *error);

/* It writes no data, so that it works on a full disk. */
int trial_set_state(struct trial *trial, enum work_state state, struct error *error);

/* Removes the parts that only the run needed. Returns the size that its cache had. */
int64_t trial_trim(const struct trial *trial);

int trial_remove(const struct trial *trial, struct error *error);
void trial_release(struct trial *trial);

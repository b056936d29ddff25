/* work_git.h - runs git on a run's work without obeying anything that the run wrote.
 *
 * git never gets the worktree's .git file or git folder. It runs in one of two ways. By default it
 * has a temporary git folder of ours, which borrows the repository's objects and has no settings,
 * hooks or attributes; only then may it look at the worktree. With GIT_CHECKOUT it runs in the
 * person's own checkout, with their settings but without hooks, a monitor or replaced objects.
 * One thread at a time. */
#pragma once

#include "tui/client/worktree_record.h"

struct work_git {
    const struct worktree_record *record;
    char *checkout;         /* where a merge goes */
    char *folder;           /* the temporary git folder, also for scratch files */
    struct buffer settings; /* the person's, as `git config -z --list` prints them */
    char *run_attributes;   /* the repository's info/attributes, if the run may have written it */
    int lock;               /* a descriptor that GIT_TO_THE_END keeps open, or -1 */
};

#define AUTO_WORK_GIT AUTO(work_git_close)

enum {
    GIT_CHECKOUT = 1,
    GIT_OUR_OBJECTS = 2, /* with that: it reads the temporary folder's objects, and writes there */
    GIT_NO_FILTERS = 4,  /* with that: the person's clean and smudge programs do not run */

    /* It finishes even if this process's group is killed, and so leaves no lock file behind. */
    GIT_TO_THE_END = 8,

    /* It opens files that a run may have replaced with named pipes. */
    GIT_TIME_LIMIT = 16,

    GIT_HOOKS = 32,      /* with GIT_CHECKOUT: the person's hooks do run */
    GIT_ALL_OUTPUT = 64, /* the output includes standard error */
};

/* If the temporary folder has this file, GIT_OUR_OBJECTS also makes it git's global attributes. */
#define WORK_ATTRIBUTES "work-attributes"

/* Any field may be zero. */
struct git_call {
    unsigned flags;
    const char *tree;  /* the working tree, without GIT_CHECKOUT */
    const char *index; /* a name in the temporary folder */
    const struct buffer *input;
    int input_fd;
    int output_fd;
    struct buffer *output; /* is appended to */
    char **line;           /* gets the output's first line, which the caller frees */
    int *status;           /* gets 0 or 1, and then 1 is no failure */
};

/* run_end_ms is when the last run in the worktree ended, or 0 if that is not known. */
int work_git_open(struct work_git *git, const struct worktree_record *record, int64_t run_end_ms,
                  struct error *error);
void work_git_close(struct work_git *git);

/* After a success, error holds git's warnings. */
int work_git_run(const struct work_git *git, struct git_call call, const char *const *arguments,
                 struct error *error);

/* The second argument is git_call's flags and any other fields, in parentheses. */
#define WORK_GIT(git, call, error, ...)                                                            \
    work_git_run(git, (struct git_call){ .flags = WORK_GIT_FIELDS call },                          \
                 (const char *const[]){ __VA_ARGS__, NULL }, error)
#define WORK_GIT_FIELDS(...) __VA_ARGS__

/* The person's last value for a key in lower case, or NULL. */
const char *work_git_setting(const struct work_git *git, const char *key);
bool work_git_setting_is(const struct work_git *git, const char *key, bool value);

/* The commit that a name means in the checkout, or NULL. The caller frees it. */
char *work_git_resolve(const struct work_git *git, const char *name);

bool work_git_is_ancestor(const struct work_git *git, const char *ancestor, const char *commit);

/* Copies a regular file that a run may have replaced into the temporary folder. */
int work_git_take_file(const struct work_git *git, const char *path, const char *name);

/* Fails, and names it, if the folder holds a named pipe that git would open and wait on. */
int work_git_check_pipes(const char *folder, struct error *error);

/* Takes the next field of output that is separated by NULs; NULL after the last. */
const char *work_git_next(const struct buffer *output, size_t *at);

/* lost_work.h - what a git command or a delete would destroy that git does not have, and whether
 * any of that was there before the run. git tells the first (helpers/git/loss_job.h), and the undo
 * journal the second. It also tells what a push would send.
 * Any thread but the loop's; a call may take seconds. */
#pragma once

#include "audit/store/audit_run.h"
#include "policies/match/git_discard.h"
#include "supervisor/known/known_versions.h"

struct lost_work;

/* Does no I/O. run must outlive the result, which lasts until the process exits. */
struct lost_work *lost_work_new(const struct known_deps *deps, const struct audit_run *run);

/* Paths are absolute and resolved. */
struct git_invocation {
    const struct string_list *argv;
    const struct git_discard *discard;
    const char *folder;  /* after its -C options */
    const char *git_dir; /* these may be NULL */
    const char *work_tree;
    const char *removed; /* the worktree that it names */
    const struct string_list *environment;
};

/* A zeroed struct means that nothing is known. */
struct work_loss {
    bool harmless;            /* nothing from before the run is lost; never so for `git clean` */
    struct buffer preview;    /* "-PATH" lines, under headings that start with '!' */
    struct buffer risk;       /* a sentence, or empty */
    struct string_list older; /* the files whose work from before the run is then gone */
};

#define AUTO_WORK_LOSS AUTO(work_loss_release)
void work_loss_release(struct work_loss *loss);

void lost_work_find(struct lost_work *lost, const struct git_invocation *git,
                    struct work_loss *loss);

/* For `git push`: fills the preview and the risk. */
void lost_work_preview_push(struct lost_work *lost, const struct git_invocation *git,
                            struct work_loss *loss);

/* For deleting a file or a folder, whose path is resolved: fills the preview and the risk. */
void lost_work_preview_removal(struct lost_work *lost, const char *path, struct work_loss *loss);

/* The command may go ahead, so what the run writes to those files afterwards is its own. */
void lost_work_accept(struct lost_work *lost, const struct work_loss *loss);

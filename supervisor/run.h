/* run.h - supervises one command from start to end. */
#pragma once

#include "supervisor/decide/queue.h"
#include "supervisor/rules/rulebook.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/startup/startup.h"

struct run_options {
    const char *name; /* NULL: the workspace's */
    struct rule_sources sources;
    const char *cwd;
    struct string_list argv;
    enum on_ask on_ask;
    struct ask_timeouts ask_timeouts;
    enum isolation isolation;
    bool walled;
    bool ephemeral;
    const char *own_branch; /* in a run's worktree, as refs/heads/NAME; else NULL */
    struct startup_plan startup;

    /* The terminal: see struct plan for the first four, and terminal_start for viewer. */
    bool terminal;
    bool terminal_streams[3];
    struct winsize size;
    const struct termios *modes;
    int viewer;

    /* Called, unless NULL, once nothing can fail any more and before the command runs. Until then
     * warnings go to standard error. */
    void (*started)(int64_t run, void *data);

    /* Called, unless NULL, once the run's processes are gone and before the viewer learns of the
     * end. It runs in the launcher, which has the memory of this process from before the run.
     * Returns a message for the person, to be freed, or NULL. */
    char *(*ended)(void *data);
    void *data;
};

/* Makes this process the supervisor, which must have no other thread. Returns the command's exit
 * status, or -errno if the run could not start. Threads remain: flush and _exit soon after. */
int run_supervise(const struct run_options *options, struct error *error);

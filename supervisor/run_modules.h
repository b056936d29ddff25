/* run_modules.h - the parts of a live run, and how they are started and wired together. For run.c,
 * which drives and ends them. Loop thread only. */
#pragma once

#include "supervisor/control/control.h"
#include "supervisor/limit/limits.h"
#include "supervisor/prepare.h"

struct run {
    const struct run_options *options;
    struct notices notices;
    struct launcher *launcher;
    struct prepared prepared;
    const struct settings *settings; /* as at the start */
    struct sandbox *sandbox;
    struct audit_run record;
    struct audit_writer *writer;
    struct steps *steps;
    struct hook_server *hooks;
    struct processes *processes;
    struct decider *decider;
    struct queue *queue;
    struct tracer *tracer;
    struct pause *pause;
    struct limits *limits;
    struct net *net;
    struct outside outside;
    struct known_versions *known;
    struct lost_work *lost_work;
    struct journal *journal;   /* NULL with `undo off` */
    struct terminal *terminal; /* NULL where the streams pass straight through */
    struct broker *broker;
    struct control *control;
    struct startup *startup; /* NULL without `setup` and `service` lines */

    uv_loop_t loop;
    uv_poll_t reports;
    uv_poll_t ended;
    uv_poll_t signals;
    uv_timer_t grace;
    uv_timer_t expiry;
    uv_work_t system_commit;
    char *system_notice; /* what became of the changes to the run's system */
    int signal_fd;
    bool suspending; /* SIGTSTP has been passed on, and the command has yet to stop */
    bool stopping;
    bool failed;
    bool command_ended; /* a staged file may still wait for its answer */
    bool over;
    int status;
    const char *state;
    struct buffer exit_notices; /* printed on a terminal after the run has left it */
};

/* Records the run's start, which gives it its id. */
int run_modules_start_audit(struct run *run, struct error *error);

/* Starts all the others, once the sandbox stands. */
int run_modules_start(struct run *run, const int *bound_ports, struct error *error);

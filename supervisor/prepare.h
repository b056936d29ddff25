/* prepare.h - loads a run's policy, plans its sandbox and forks it, before any thread exists. */
#pragma once

#include "audit/write/writer.h"
#include "supervisor/net/inspect/inspect.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/run.h"
#include "supervisor/sandbox/sandbox.h"
#include "supervisor/system/system_run.h"

struct prepared {
    struct audit *audit;
    struct rulebook *rulebook;
    struct policy *policy;
    int64_t expires_ms;
    struct inspector *inspector;
    struct plan plan;
    const struct agent_setting *agent; /* that the command names, or NULL */
    enum package_runner runner;        /* that starts it */
    bool has_hooks;
    char *command; /* quoted, and without the options that add hooks */
    struct sandbox sandbox;
    struct system_run system_run; /* zeroed unless plan.system is set */
    char *fallback;               /* why `auto` fell back to flat isolation, or NULL */
    char *host_change;            /* a line about the host's packages under the system, or NULL */
    char *dropped;                /* a line about variables that the project may miss, or NULL */
};

/* On a failure nothing of it is left running. helper_session is as in struct plan. */
int prepare_run(const struct run_options *options, const struct notices *notices,
                pid_t helper_session, struct prepared *prepared, struct error *error);

/* Sets this process's own limits and signals, once the run has been forked with the user's. Returns
 * a signalfd for the signals that are to be passed on to the run. */
int prepare_supervisor(void);

/* Records and prints what a person should know before the command starts. */
void prepared_announce(const struct prepared *prepared, struct audit_writer *writer);

/* The run as the history is to have it, starting now. */
struct audit_run prepare_record(const struct run_options *options, const struct prepared *prepared);

/* The run's table of prompts and steps. */
struct steps *prepare_steps(const struct prepared *prepared, const struct audit_run *record,
                            struct audit_writer *writer);

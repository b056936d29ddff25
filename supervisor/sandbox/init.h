/* init.h - the sandbox's side: init, the command's last steps, and what they tell the supervisor.
 * Both channels are SOCK_SEQPACKET. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

#include <stdnoreturn.h>

enum report_type {
    REPORT_FAILURE,
    REPORT_ROOT,
    REPORT_TERMINAL,
    REPORT_LISTENER,
    REPORT_STATUS,
    REPORT_LAST_STATUS, /* the command has ended, and by now every other process too */
};

struct init_report {
    enum report_type type;
    int value; /* -errno, or a wait status */
    struct error error;
};

/* On `orders` come one byte once the ids are mapped, and then these. On `reports` comes one byte
 * that releases the command. */
enum order_type {
    ORDER_SOCKET,
    ORDER_FIND_THREAD,
    ORDER_SIGNAL_COMMAND,
    ORDER_JOIN, /* with the request's socket, and one for that command's reports; see join.h */
    ORDER_SIGNAL_JOINED,
};

struct init_order {
    enum order_type type;
    int values[3];
};

struct init_setup {
    const struct plan *plan;
    int landlock;
    int reports;
    int orders;
    bool joins; /* it is the setup of a command that joins the run */
};

noreturn void init_main(const struct init_setup *setup);

/* Init's child. terminal is the pty's slave, or -1. */
noreturn void exec_command(const struct init_setup *setup, int ruleset, int terminal);

/* The same for a command that joins the run. It reads a struct join_request from that socket. */
noreturn void join_command(const struct init_setup *setup, int ruleset, int request);

/* Returns the slave of a new pty, now the caller's controlling terminal, and reports the master. */
int init_open_terminal(const struct init_setup *setup, struct error *error);

noreturn void init_fail(const struct init_setup *setup, int code, const struct error *error);
void init_report(const struct init_setup *setup, enum report_type type, int value, int fd);

/* For a subreaper: kills and reaps its descendants until none is left, but for children in that
 * session. It may be 0. */
void init_kill_descendants(pid_t spared_session);

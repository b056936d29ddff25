/* sandbox.h - a live sandbox, as its supervisor sees it. Its init is the supervisor's child, reaps
 * the run's processes, and takes them all with it when the supervisor goes. */
#pragma once

#include "share/base/error.h"
#include "supervisor/sandbox/plan/plan.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/types.h>

/* Any thread may read the fields. */
struct sandbox {
    const struct plan *plan;
    pid_t init;   /* on the host; every process of the run descends from it */
    int init_fd;  /* its pidfd */
    int root;     /* the run's root directory */
    int listener; /* the seccomp notification descriptor */
    int terminal; /* the pty's master, or -1 */
    int reports;  /* readable when sandbox_next_report has something */
    int orders;
    pthread_mutex_t orders_lock;
    atomic_bool has_joined; /* set before the first command joins the run */
    bool released;          /* the command has been; for the loop thread */
    bool empty;             /* init alone is left; for the thread that takes the reports */
};

/* Returns once the host has allowed the plan's isolation, while the run's view is still being
 * built. Call it before any thread exists. */
int sandbox_start(const struct plan *plan, struct sandbox *sandbox, struct error *error);

/* Fills `listener` and `terminal`. Only sandbox_end may come before it. The command then waits for
 * sandbox_release. */
int sandbox_await_confined(struct sandbox *sandbox, struct error *error);
int sandbox_release(struct sandbox *sandbox, struct error *error);

/* In place of sandbox_release: the command exits without having started. */
void sandbox_cancel(struct sandbox *sandbox);

/* The next wait status of the command: it has stopped or ended. If it left processes behind, the
 * status comes again once `empty` is true. -EPIPE if init is gone. */
int sandbox_next_report(struct sandbox *sandbox, int *status);

/* A close-on-exec socket in the run's network, or -errno. With namespaces the supervisor may
 * configure that network and bind its low ports through it. Any thread. */
int sandbox_socket(struct sandbox *sandbox, int domain, int type, int protocol);

/* The host's id of the thread that the run knows by that id, or 0. Any thread. */
pid_t sandbox_host_thread(struct sandbox *sandbox, pid_t thread);

/* Signals the command's process group, or every process of the run. Any thread. */
void sandbox_signal_command(struct sandbox *sandbox, int signal);
void sandbox_signal_all(struct sandbox *sandbox, int signal);

/* Has init start the command that the socket `request` describes (join.h). Returns its pid as the
 * run sees it. Its reports come on *reports: a failure, or its terminal and its listener, and once
 * it has been released with a byte, its status. */
pid_t sandbox_join(struct sandbox *sandbox, int request, int *reports);

/* Signals that command's process group, if the command still runs. */
void sandbox_signal_joined(struct sandbox *sandbox, pid_t command, int signal);

/* Sends SIGHUP and SIGCONT to each process in the session of the run's terminal. */
void sandbox_hang_up(struct sandbox *sandbox);

/* Kills every process, and waits until the run's own are gone. Init may still be taking its
 * namespaces down, until sandbox_await_gone. */
void sandbox_end(struct sandbox *sandbox);
void sandbox_await_gone(struct sandbox *sandbox);

#include "supervisor/sandbox/sandbox.h"

#include "share/base/io.h"
#include "share/base/pidfd.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/init.h"
#include "supervisor/sandbox/namespaces.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int check_host(int landlock, struct error *error)
{
    if (!landlock)
        return error_message(error, ENOSYS,
                             "this kernel has no Landlock: add landlock to its lsm= boot parameter "
                             "('gatehouse doctor' says more)");
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        struct stat info;
        if (fstat(fd, &info) == 0 && S_ISDIR(info.st_mode))
            return error_message(
                error, EISDIR,
                "standard stream %d is a directory, which would be a way out of the "
                "sandbox: redirect it from a file or /dev/null",
                fd);
    }
    return 0;
}

static int fork_init(struct sandbox *sandbox, int landlock, struct error *error)
{
    int reports[2];
    int orders[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reports) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, orders) < 0)
        return error_errno(error, errno, "cannot make the sandbox's channels");
    sandbox->reports = reports[0];
    sandbox->orders = orders[0];
    bool isolated = sandbox->plan->isolation == ISOLATION_NAMESPACES;
    /* Should init be killed, its orphans come to the supervisor, which ends them. */
    prctl(PR_SET_CHILD_SUBREAPER, !isolated);
    signal(SIGCHLD, SIG_DFL);
    pid_t init = namespaces_fork(isolated, &sandbox->init_fd);
    if (init == 0)
        init_main(&(struct init_setup){ sandbox->plan, landlock, reports[1], orders[1], false });
    close(reports[1]);
    close(orders[1]);
    if (init < 0)
        return error_errno(error, init, isolated ? "cannot make a user namespace" : "cannot fork");
    sandbox->init = init;
    int result = isolated ? namespaces_map_ids(init, sandbox->plan->system, error) : 0;
    if (result == 0)
        io_send_fd(sandbox->orders, "", 1, -1);
    return result;
}

/* Takes init's reports until one has filled `wanted`, a descriptor in the sandbox. */
static int await_descriptor(struct sandbox *sandbox, const int *wanted, struct error *error)
{
    while (*wanted < 0) {
        struct init_report report;
        int fd;
        ssize_t size = io_receive_fd(sandbox->reports, &report, sizeof report, &fd);
        if (size > 0 && report.type == REPORT_FAILURE) {
            *error = report.error;
            return report.value;
        }
        if (size <= 0 || fd < 0)
            return error_message(error, EPIPE, "the sandbox ended while it was being set up");
        if (report.type == REPORT_ROOT)
            fd_close(&sandbox->root);
        *(report.type == REPORT_ROOT       ? &sandbox->root
          : report.type == REPORT_TERMINAL ? &sandbox->terminal
                                           : &sandbox->listener) = fd;
    }
    return 0;
}

int sandbox_start(const struct plan *plan, struct sandbox *sandbox, struct error *error)
{
    *sandbox = (struct sandbox){ plan, 0,  -1,
                                 -1,   -1, -1,
                                 -1,   -1, .orders_lock = PTHREAD_MUTEX_INITIALIZER };
    int landlock = features_landlock();
    int result = check_host(landlock, error);
    if (result == 0)
        result = fork_init(sandbox, landlock, error);
    if (result == 0)
        result = await_descriptor(sandbox, &sandbox->root, error);
    if (result < 0) {
        sandbox_end(sandbox);
        int *const held[] = { &sandbox->init_fd, &sandbox->root,   &sandbox->terminal,
                              &sandbox->reports, &sandbox->orders, NULL };
        for (int *const *fd = held; *fd; fd++)
            fd_close(*fd);
    }
    return result;
}

int sandbox_await_confined(struct sandbox *sandbox, struct error *error)
{
    return await_descriptor(sandbox, &sandbox->listener, error);
}

int sandbox_release(struct sandbox *sandbox, struct error *error)
{
    sandbox->released = true;
    int result = io_send_fd(sandbox->reports, "", 1, -1);
    return result < 0 ? error_errno(error, result, "cannot release the command") : 0;
}

/* The command exits when the byte that it waits for can no longer come. */
void sandbox_cancel(struct sandbox *sandbox)
{
    shutdown(sandbox->reports, SHUT_WR);
}

int sandbox_next_report(struct sandbox *sandbox, int *status)
{
    struct init_report report;
    if (TEMP_FAILURE_RETRY(recv(sandbox->reports, &report, sizeof report, 0)) <= 0 ||
        (report.type != REPORT_STATUS && report.type != REPORT_LAST_STATUS))
        return -EPIPE;
    sandbox->empty = report.type == REPORT_LAST_STATUS;
    *status = report.value;
    return 0;
}

static int order_descriptor(struct sandbox *sandbox, struct init_order order)
{
    int fd = -1;
    int result = -EPIPE;
    pthread_mutex_lock(&sandbox->orders_lock);
    if (io_send_fd(sandbox->orders, &order, sizeof order, -1) == 0)
        io_receive_fd(sandbox->orders, &result, sizeof result, &fd);
    pthread_mutex_unlock(&sandbox->orders_lock);
    return fd >= 0 ? fd : result < 0 ? result : -EMFILE;
}

int sandbox_socket(struct sandbox *sandbox, int domain, int type, int protocol)
{
    return order_descriptor(sandbox,
                            (struct init_order){ ORDER_SOCKET, { domain, type, protocol } });
}

pid_t sandbox_host_thread(struct sandbox *sandbox, pid_t thread)
{
    AUTO_FD int fd =
        order_descriptor(sandbox, (struct init_order){ ORDER_FIND_THREAD, { thread } });
    struct f_owner_ex owner;
    return fd >= 0 && fcntl(fd, F_GETOWN_EX, &owner) == 0 ? owner.pid : 0;
}

void sandbox_signal_command(struct sandbox *sandbox, int signal)
{
    const struct init_order order = { ORDER_SIGNAL_COMMAND, { signal } };
    io_send_fd(sandbox->orders, &order, sizeof order, -1);
}

pid_t sandbox_join(struct sandbox *sandbox, int request, int *reports)
{
    const struct init_order order = { .type = ORDER_JOIN };
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD int ours = ends[0], theirs = ends[1];
    int result = -EPIPE;
    sandbox->has_joined = true;
    pthread_mutex_lock(&sandbox->orders_lock);
    if (io_send_fds(sandbox->orders, &order, sizeof order, (int[]){ request, theirs }, 2) == 0)
        TEMP_FAILURE_RETRY(recv(sandbox->orders, &result, sizeof result, 0));
    pthread_mutex_unlock(&sandbox->orders_lock);
    if (result > 0)
        *reports = fd_take(&ours);
    return result;
}

void sandbox_signal_joined(struct sandbox *sandbox, pid_t command, int signal)
{
    const struct init_order order = { ORDER_SIGNAL_JOINED, { signal, command } };
    io_send_fd(sandbox->orders, &order, sizeof order, -1);
}

void sandbox_signal_all(struct sandbox *sandbox, int signal)
{
    struct proc_scan scan = { 0 };
    proc_scan_descendants(sandbox->init, &scan);
    for (size_t i = 0; i < scan.count; i++)
        proc_scan_signal(&scan.items[i], signal);
    proc_scan_release(&scan);
}

void sandbox_hang_up(struct sandbox *sandbox)
{
    AUTO_PROC_SCAN struct proc_scan scan = { 0 };
    proc_scan_descendants(sandbox->init, &scan);
    for (const struct proc_stat *at = scan.items; at < scan.items + scan.count; at++)
        if (getsid(at->pid) == sandbox->init && proc_scan_signal(at, SIGHUP))
            proc_scan_signal(at, SIGCONT);
}

void sandbox_end(struct sandbox *sandbox)
{
    if (!sandbox->init)
        return;
    bool flat = sandbox->plan->isolation == ISOLATION_FLAT;
    shutdown(sandbox->orders, SHUT_RDWR);
    pidfd_send_signal(sandbox->init_fd, flat ? SIGCONT : SIGKILL, NULL, 0);
    if (!sandbox->empty)
        sandbox_await_gone(sandbox);
}

void sandbox_await_gone(struct sandbox *sandbox)
{
    siginfo_t end = { 0 };
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)sandbox->init_fd, &end, WEXITED));
    if (sandbox->plan->isolation == ISOLATION_FLAT && end.si_code == CLD_KILLED) {
        init_kill_descendants(sandbox->plan->helper_session);
        plan_remove_folders(sandbox->plan);
    }
}

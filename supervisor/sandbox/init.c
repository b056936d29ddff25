#include "supervisor/sandbox/init.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/privileges.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/sandbox/host_mounts.h"
#include "supervisor/sandbox/landlock.h"
#include "supervisor/sandbox/mounts.h"
#include "supervisor/sandbox/system_root.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MAX_JOINED = 64 };

/* The commands that have joined the run and still run. A free place has the pid 0. */
struct joined_commands {
    int ruleset; /* made at the start, since the run can change what a path leads to */
    struct {
        pid_t pid;
        int reports;
    } items[MAX_JOINED];
};

void init_report(const struct init_setup *setup, enum report_type type, int value, int fd)
{
    struct init_report report = { .type = type, .value = value };
    io_send_fd(setup->reports, &report, offsetof(struct init_report, error), fd);
}

void init_fail(const struct init_setup *setup, int code, const struct error *error)
{
    struct init_report report = { REPORT_FAILURE, code, *error };
    io_send_fd(setup->reports, &report, sizeof report, -1);
    _exit(EXIT_FAILURE);
}

void init_kill_descendants(pid_t spared_session)
{
    /* A scan can miss a process that is orphaned meanwhile, so only a second empty one counts. */
    for (int empty_scans = 0; empty_scans < 2;) {
        AUTO_PROC_SCAN struct proc_scan scan = { 0 };
        AUTO_PROC_SCAN struct proc_scan killed = { 0 };
        proc_scan_descendants(getpid(), &scan);
        /* Only a child's pid cannot be reused under us. Its orphans are next round's children. */
        for (const struct proc_stat *at = scan.items; at < scan.items + scan.count; at++)
            if (at->parent == getpid() && getsid(at->pid) != spared_session &&
                kill(at->pid, SIGKILL) == 0)
                proc_scan_add(&killed, at);
        for (size_t i = 0; i < killed.count; i++)
            waitpid(killed.items[i].pid, NULL, __WALL);
        bool childless = !spared_session && waitpid(-1, NULL, WNOHANG | __WALL) < 0;
        if (childless)
            return;
        empty_scans = killed.count || !spared_session ? 0 : empty_scans + 1;
    }
}

/* The pty comes from the run's own devpts, so that ttyname works there. Init leads the session and
 * the run's command does not: the kernel ignores Ctrl-Z in an orphaned process group. */
int init_open_terminal(const struct init_setup *setup, struct error *error)
{
    const struct plan *plan = setup->plan;
    AUTO_FD int master = -1;
    int slave;
    if (openpty(&master, &slave, NULL, plan->has_modes ? &plan->modes : NULL, &plan->size) < 0 ||
        ioctl(slave, TIOCSCTTY, 0) < 0)
        return error_errno(error, errno, "cannot make a terminal for the run");
    init_report(setup, REPORT_TERMINAL, 0, master);
    return slave;
}

static void report_root(const struct init_setup *setup)
{
    AUTO_FD int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    init_report(setup, REPORT_ROOT, 0, root);
}

static int start_command(const struct init_setup *setup, int *join_ruleset, struct error *error)
{
    const struct plan *plan = setup->plan;
    bool flat = plan->isolation == ISOLATION_FLAT;
    int result = flat ? 0 : mounts_begin(error);
    if (result < 0)
        return result;
    /* The first report lets the supervisor go on while the mounts are built. */
    report_root(setup);
    AUTO_FREE struct host_mount *programs = NULL;
    if (plan->system) {
        result = host_mounts_take(plan, &programs, error) ?: system_root_enter(plan->system, error);
        if (result < 0)
            return result;
        report_root(setup);
    }
    result = flat ? mounts_fill_folder(plan, error) : mounts_build(plan, error);
    if (result == 0)
        result = host_mounts_attach(plan, programs, error);
    if (result < 0)
        return result;
    AUTO_FD int terminal = plan->terminal ? init_open_terminal(setup, error) : -1;
    if (plan->terminal && terminal < 0)
        return terminal;
    AUTO_FD int ruleset = landlock_prepare(plan, setup->landlock, plan->has_startup, error);
    if (ruleset < 0)
        return ruleset;
    if ((*join_ruleset = landlock_prepare(plan, setup->landlock, true, error)) < 0)
        return *join_ruleset;
    if (flat && (result = landlock_scope_signals(setup->landlock, error)) < 0)
        return result;
    /* In its own namespaces init keeps them: netlink asks them of whoever made the socket. */
    if (flat && privileges_drop_capabilities() < 0)
        return error_errno(error, errno, "cannot drop capabilities");
    /* fork would run libuv's handler, which closes descriptors by numbers that are now ours. */
    pid_t command = _Fork();
    if (command < 0)
        return error_errno(error, errno, "cannot start the command");
    if (command == 0)
        exec_command(setup, ruleset, terminal);
    return command;
}

/* The kernel gives a file's owner by its id in the pid namespace of whoever asks. */
static int open_owned_by(pid_t thread)
{
    int fd = eventfd(0, 0);
    fcntl(fd, F_SETOWN_EX, &(struct f_owner_ex){ F_OWNER_TID, thread });
    return fd;
}

static size_t find_joined(const struct joined_commands *joined, pid_t pid)
{
    size_t at = 0;
    while (at < MAX_JOINED && joined->items[at].pid != pid)
        at++;
    return at;
}

/* Returns the pid, or -errno. */
static int start_joined(const struct init_setup *setup, struct joined_commands *joined, int request,
                        int *reports)
{
    size_t at = find_joined(joined, 0);
    if (at == MAX_JOINED)
        return -EUSERS;
    pid_t pid = _Fork();
    if (pid < 0)
        return -errno;
    if (pid == 0)
        join_command(&(struct init_setup){ setup->plan, setup->landlock, *reports, -1, true },
                     joined->ruleset, request);
    joined->items[at].pid = pid;
    joined->items[at].reports = fd_take(reports);
    return pid;
}

static void signal_group(pid_t leader, int signal)
{
    if (leader && kill(-leader, signal) < 0)
        kill(leader, signal);
}

static bool obey(const struct init_setup *setup, pid_t command, struct joined_commands *joined)
{
    struct init_order order;
    int fds[2] = { -1, -1 };
    size_t count = COUNT_OF(fds);
    if (io_receive_fds(setup->orders, &order, sizeof order, fds, &count) != sizeof order)
        return false;
    if (order.type == ORDER_SOCKET || order.type == ORDER_FIND_THREAD) {
        AUTO_FD int fd = order.type == ORDER_SOCKET
                             ? socket(order.values[0], order.values[1], order.values[2])
                             : open_owned_by(order.values[0]);
        int result = fd < 0 ? -errno : 0;
        io_send_fd(setup->orders, &result, sizeof result, fd);
    } else if (order.type == ORDER_JOIN) {
        int result =
            count == COUNT_OF(fds) ? start_joined(setup, joined, fds[0], &fds[1]) : -EMFILE;
        io_send_fd(setup->orders, &result, sizeof result, -1);
    } else if (order.type == ORDER_SIGNAL_COMMAND) {
        signal_group(command, order.values[0]);
    } else if (find_joined(joined, order.values[1]) < MAX_JOINED) {
        signal_group(order.values[1], order.values[0]);
    }
    fd_close(&fds[0]);
    fd_close(&fds[1]);
    return true;
}

static void report_if_joined(struct joined_commands *joined, pid_t child, int status)
{
    size_t at = find_joined(joined, child);
    if (at == MAX_JOINED || WIFSTOPPED(status))
        return;
    init_report(&(struct init_setup){ .reports = joined->items[at].reports }, REPORT_STATUS, status,
                -1);
    fd_close(&joined->items[at].reports);
    joined->items[at].pid = 0;
}

/* command becomes 0 once it has ended, and status is its latest wait status. */
static void reap(const struct init_setup *setup, pid_t *command, int *status,
                 struct joined_commands *joined)
{
    bool changed = false;
    pid_t child;
    for (int its; (child = waitpid(-1, &its, WNOHANG | WUNTRACED | __WALL)) > 0;) {
        report_if_joined(joined, child, its);
        if (child != *command)
            continue;
        changed = true;
        *status = its;
        if (!WIFSTOPPED(its))
            *command = 0;
    }
    if (changed || child < 0)
        init_report(setup, child < 0 ? REPORT_LAST_STATUS : REPORT_STATUS, *status, -1);
}

/* Returns when the supervisor closes its end, which it also does by dying. */
static void serve(const struct init_setup *setup, pid_t command, struct joined_commands *joined)
{
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    struct pollfd watched[] = { { setup->orders, POLLIN, 0 },
                                { signalfd(-1, &children, SFD_NONBLOCK), POLLIN, 0 } };
    int status = 0;
    while (watched[1].fd >= 0 && TEMP_FAILURE_RETRY(poll(watched, 2, -1)) > 0) {
        if (watched[0].revents && !obey(setup, command, joined))
            return;
        struct signalfd_siginfo signal;
        if (read(watched[1].fd, &signal, sizeof signal) < 0)
            continue;
        reap(setup, &command, &status, joined);
    }
}

void init_main(const struct init_setup *setup)
{
    bool flat = setup->plan->isolation == ISOLATION_FLAT;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    privileges_close_all_but(setup->reports, setup->orders);
    privileges_wipe_environment();
    setsid();
    /* The death of a pid namespace's init kills the rest. Without one, init must outlive the
     * supervisor to do that. */
    if (flat)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    else
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    char mapped;
    if (read(setup->orders, &mapped, 1) != 1)
        _exit(EXIT_FAILURE);

    struct error error;
    struct joined_commands joined = { 0 };
    pid_t command = start_command(setup, &joined.ruleset, &error);
    if (command < 0)
        init_fail(setup, command, &error);
    prctl(PR_SET_DUMPABLE, 0);
    /* As a standard stream, the ruleset outlasts the closing of all other descriptors. */
    dup2(joined.ruleset, STDIN_FILENO);
    privileges_close_all_but(setup->reports, setup->orders);
    joined.ruleset = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    privileges_close_streams();
    serve(setup, command, &joined);
    if (flat) {
        init_kill_descendants(0);
        plan_remove_folders(setup->plan);
    }
    _exit(EXIT_SUCCESS);
}

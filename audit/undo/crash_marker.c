#include "audit/undo/crash_marker.h"

#include "share/base/path.h"

#include <fcntl.h>
#include <linux/close_range.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { ALSO_WAIT_MS = 2000 };

static void await(int pidfd, int timeout_ms)
{
    if (pidfd >= 0)
        poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, timeout_ms);
}

/* The copy of a threaded process: it must take no lock, and so must not allocate. */
static _Noreturn void bear_witness(const char *log, unsigned flags, pid_t writer, pid_t also)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        _exit(1);
    setsid();
    prctl(PR_SET_NAME, "undo-witness");
    int writer_fd = (int)syscall(SYS_pidfd_open, writer, 0);
    if (writer_fd < 0 && errno != ESRCH)
        _exit(1);
    int also_fd = also ? (int)syscall(SYS_pidfd_open, also, 0) : -1;
    int fd = open(log, O_WRONLY | O_APPEND);
    await(writer_fd, -1);
    await(also_fd, ALSO_WAIT_MS);
    char line[80];
    size_t length = record_format_end(line, sizeof line, record_clock_ns(), flags);
    _exit(write(fd, line, length) < 0);
}

/* fork would copy the descriptors, and for a moment hold open a file that another thread has just
 * handed to the run, which could then not execute it. This child shares them until it drops all. */
pid_t witness_start(const struct shelf *shelf, unsigned flags, pid_t also)
{
    AUTO_FREE char *log = path_join(shelf->path, SHELF_LOG);
    pid_t writer = getpid();
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (child == 0)
        bear_witness(log, flags, writer, also);
    return child;
}

void witness_dismiss(pid_t witness)
{
    if (witness > 0 && kill(witness, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(witness, NULL, __WALL));
}

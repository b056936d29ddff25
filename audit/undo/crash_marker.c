#include "audit/undo/crash_marker.h"

#include "share/base/path.h"
#include "share/base/pidfd.h"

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

/* Runs in a clone of a threaded process, so it must not take a lock or allocate. */
static _Noreturn void wait_and_mark(const char *log, unsigned flags, pid_t writer, pid_t also)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        _exit(1);
    setsid();
    prctl(PR_SET_NAME, "undo-witness");
    int writer_fd = pidfd_open(writer, 0);
    if (writer_fd < 0 && errno != ESRCH)
        _exit(1);
    int also_fd = also ? pidfd_open(also, 0) : -1;
    int fd = open(log, O_WRONLY | O_APPEND);
    await(writer_fd, -1);
    await(also_fd, ALSO_WAIT_MS);
    char line[80];
    size_t length = record_format_end(line, sizeof line, record_clock_ns(), flags);
    _exit(write(fd, line, length) < 0);
}

/* fork would copy the descriptor table, and so briefly hold open for writing a file that another
 * thread has just handed to the run, whose exec of it would fail with ETXTBSY. This child shares
 * the table until close_range gives it an empty one. */
pid_t crash_marker_start(const struct journal_dir *journal, unsigned flags, pid_t also)
{
    AUTO_FREE char *log = path_join(journal->path, JOURNAL_LOG);
    pid_t writer = getpid();
    pid_t child = (pid_t)syscall(SYS_clone, CLONE_FILES, 0, 0, 0, 0);
    if (child == 0)
        wait_and_mark(log, flags, writer, also);
    return child;
}

void crash_marker_stop(pid_t marker)
{
    if (marker > 0 && kill(marker, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(marker, NULL, __WALL));
}

#include "supervisor/process/procfs.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { MAX_STATUS = 1 << 20, MAX_COMMAND_LINE = 8 << 20 };

/* Of /proc/PID/stat. */
enum {
    FIELD_TERMINAL = 7,
    FIELD_STACK = 28,
    FIELD_ENV_START = 50,
    FIELD_ENV_END = 51,
    FIELD_EXIT = 52
};

static int read_entry(pid_t thread, const char *name, size_t most, struct buffer *text)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", thread, name);
    return io_read_file(AT_FDCWD, path, most, text);
}

/* The last number on the line: NSpid has one for each namespace, innermost last. */
static uint64_t line_value(const char *text, const char *label, int base)
{
    const char *line = strstr(text, label);
    if (!line)
        return 0;
    const char *end = strchrnul(line + 1, '\n');
    const char *tab = memrchr(line, '\t', (size_t)(end - line));
    return tab ? strtoull(tab + 1, NULL, base) : 0;
}

int procfs_status(pid_t thread, struct thread_status *status)
{
    AUTO_BUFFER struct buffer file = { 0 };
    int result = read_entry(thread, "status", MAX_STATUS, &file);
    const char *text = buffer_text(&file);
    const char *state = strstr(text, "\nState:\t");
    if (result < 0 || !state)
        return result < 0 ? result : -ESRCH;
    *status = (struct thread_status){
        .process = (pid_t)line_value(text, "\nTgid:", 10),
        .parent = (pid_t)line_value(text, "\nPPid:", 10),
        .tracer = (pid_t)line_value(text, "\nTracerPid:", 10),
        .inner_process = (pid_t)line_value(text, "\nNStgid:", 10),
        .inner_thread = (pid_t)line_value(text, "\nNSpid:", 10),
        .threads = (unsigned)line_value(text, "\nThreads:", 10),
        .umask = (mode_t)line_value(text, "\nUmask:", 8),
        .state = state[strlen("\nState:\t")],
        .has_files = line_value(text, "\nFDSize:", 10) > 0,
        .pending = line_value(text, "\nSigPnd:", 16),
        .shared_pending = line_value(text, "\nShdPnd:", 16),
        .blocked = line_value(text, "\nSigBlk:", 16),
        .ignored = line_value(text, "\nSigIgn:", 16),
        .caught = line_value(text, "\nSigCgt:", 16),
    };
    return 0;
}

/* A signal for the process marks one thread only: the leader, unless that blocks it. */
static bool siblings_leave_it(pid_t thread, pid_t process, uint64_t signals)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task", process);
    AUTO_DIR DIR *threads = opendir(path);
    for (struct dirent *entry; threads && (entry = readdir(threads));) {
        pid_t sibling = (pid_t)strtol(entry->d_name, NULL, 10);
        struct thread_status status;
        if (!sibling || sibling == thread || procfs_status(sibling, &status) < 0 ||
            status.state == 'Z')
            continue;
        /* A group stop has begun, which marks every thread. */
        if (status.state == 'T')
            return true;
        /* One that sleeps in a held call may be the one that was marked. */
        if (thread != process || status.state == 'D')
            signals &= status.blocked;
        if (!signals)
            return false;
    }
    return threads && signals;
}

bool procfs_has_signal(pid_t thread)
{
    struct thread_status status;
    if (procfs_status(thread, &status) < 0)
        return false;
    uint64_t shared = status.shared_pending & ~status.blocked;
    if ((status.pending & ~status.blocked) || (shared && status.threads == 1))
        return true;
    if (status.threads == 1 || !siblings_leave_it(thread, status.process, shared))
        return false;
    /* Had another thread been marked, it would have taken the signal by now. */
    return !shared || (procfs_status(thread, &status) == 0 && (status.shared_pending & shared));
}

bool procfs_descends(pid_t thread, pid_t ancestor)
{
    struct thread_status status;
    for (; thread > 1 && procfs_status(thread, &status) == 0; thread = status.parent)
        if (status.parent == ancestor)
            return true;
    return false;
}

static long stat_field(pid_t thread, int number)
{
    AUTO_BUFFER struct buffer file = { 0 };
    if (read_entry(thread, "stat", MAX_STATUS, &file) < 0)
        return -1;
    const char *at = strrchr(buffer_text(&file), ')');
    for (int field = 2; at && field < number; field++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : -1;
}

dev_t procfs_terminal(pid_t thread)
{
    long device = stat_field(thread, FIELD_TERMINAL);
    return device < 0 ? 0 : (dev_t)device;
}

bool procfs_stack_layout(pid_t process, struct stack_layout *layout)
{
    long start = stat_field(process, FIELD_STACK);
    long environment = stat_field(process, FIELD_ENV_START);
    long end = stat_field(process, FIELD_ENV_END);
    *layout = (struct stack_layout){ (uint64_t)start, (uint64_t)environment, (uint64_t)end };
    return start > 0 && start < environment && environment <= end;
}

static char *read_fd_info(pid_t thread, int fd)
{
    AUTO_FREE char *name = string_format("fdinfo/%d", fd);
    AUTO_BUFFER struct buffer file = { 0 };
    read_entry(thread, name, MAX_STATUS, &file);
    return string_copy(buffer_text(&file));
}

pid_t procfs_pid_of(int pidfd)
{
    AUTO_FREE char *info = read_fd_info(getpid(), pidfd);
    return (pid_t)line_value(info, "\nPid:", 10);
}

int procfs_pin_fd(pid_t thread, int fd)
{
    AUTO_FREE char *link = string_format("/proc/%d/fd/%d", thread, fd);
    int pinned = open(link, O_PATH | O_CLOEXEC);
    return pinned >= 0 ? pinned : errno == ENOENT ? -EBADF : -errno;
}

bool procfs_fd_flags(pid_t thread, int fd, int pinned, int *flags)
{
    AUTO_FREE char *theirs = read_fd_info(thread, fd);
    AUTO_FREE char *ours = read_fd_info(getpid(), pinned);
    bool is_same = *theirs && line_value(theirs, "\nino:", 10) == line_value(ours, "\nino:", 10) &&
                   line_value(theirs, "\nmnt_id:", 10) == line_value(ours, "\nmnt_id:", 10);
    if (is_same)
        *flags = (int)line_value(theirs, "\nflags:", 8) & ~O_CLOEXEC;
    return is_same;
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* PIDFD_GET_INFO, from Linux 6.15, keeps the status of a process that has been reaped. */
static int reaped_status(int pidfd)
{
    enum { INFO_EXIT = 1 << 3 };
    struct exit_info {
        uint64_t mask;
        uint32_t others[13];
        int32_t status;
    } info = { .mask = INFO_EXIT };
    bool known = ioctl(pidfd, _IOWR(0xff, 11, struct exit_info), &info) == 0;
    return known && (info.mask & INFO_EXIT) ? exit_status_of(info.status) : -1;
}

int procfs_exit_status(pid_t pid, int pidfd)
{
    int status = reaped_status(pidfd);
    if (status >= 0)
        return status;
    long zombie = stat_field(pid, FIELD_EXIT);
    if (zombie >= 0 && pidfd_send_signal(pidfd, 0, NULL, 0) == 0)
        return exit_status_of((int)zombie);
    return reaped_status(pidfd);
}

int image_read(pid_t thread, struct image *image)
{
    char path[64];
    struct stat info;
    snprintf(path, sizeof path, "/proc/%d/exe", thread);
    if (stat(path, &info) < 0)
        return -errno;
    image->device = info.st_dev;
    image->inode = info.st_ino;
    return read_entry(thread, "cmdline", MAX_COMMAND_LINE, &image->command_line);
}

bool image_equal(const struct image *a, const struct image *b)
{
    return a->device == b->device && a->inode == b->inode &&
           a->command_line.length == b->command_line.length &&
           memcmp(buffer_text(&a->command_line), buffer_text(&b->command_line),
                  a->command_line.length) == 0;
}

void image_release(struct image *image)
{
    buffer_release(&image->command_line);
}

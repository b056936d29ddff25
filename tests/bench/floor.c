/* The least that trapping a run's file calls can cost: a listener with no policy, no log and no
 * sandbox. It opens each file for its caller, and lets the other calls go on without a look.
 * Usage: floor COMMAND... */
#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <seccomp.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>

enum { THREADS = 2 };

static const char *const other_calls[] = {
    "execve", "mkdir",  "mkdirat",  "unlink",    "unlinkat",
    "rmdir",  "rename", "renameat", "renameat2", "utimensat"
};

static int open_for(const struct seccomp_notif *call, const char *path)
{
    char base[64];
    int dir = (int)call->data.args[0];
    if (dir == AT_FDCWD)
        snprintf(base, sizeof base, "/proc/%u/cwd", call->pid);
    else
        snprintf(base, sizeof base, "/proc/%u/fd/%d", call->pid, dir);
    AUTO_FD int from = path[0] == '/' ? -1 : open(base, O_PATH);
    return openat(from, path, (int)call->data.args[2], (mode_t)call->data.args[3]);
}

static void answer(int listener, const struct seccomp_notif *call)
{
    struct seccomp_notif_resp reply = { .id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
    char path[PATH_MAX + 1] = "";
    size_t room = PATH_MAX - call->data.args[1] % PATH_MAX;
    struct iovec local = { path, room < 256 ? 512 : 256 };
    struct iovec remote = { (void *)call->data.args[1], local.iov_len };
    if (call->data.nr == SCMP_SYS(openat) &&
        process_vm_readv((pid_t)call->pid, &local, 1, &remote, 1, 0) > 0 &&
        strncmp(path, "/proc/", 6) != 0 && strncmp(path, "/dev/", 5) != 0) {
        AUTO_FD int fd = open_for(call, path);
        bool only_reads = (call->data.args[2] & O_ACCMODE) == O_RDONLY;
        struct seccomp_notif_addfd add = { .id = call->id,
                                           .flags = only_reads ? SECCOMP_ADDFD_FLAG_SEND : 0,
                                           .srcfd = (unsigned)fd,
                                           .newfd_flags = call->data.args[2] & O_CLOEXEC };
        reply.flags = 0;
        if (fd < 0 || (reply.val = ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &add)) < 0)
            reply = (struct seccomp_notif_resp){ .id = call->id, .error = -errno };
        else if (only_reads)
            return;
    }
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
}

static void *serve(void *data)
{
    int listener = *(int *)data;
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
    for (;;) {
        struct seccomp_notif call = { 0 };
        struct pollfd state = { listener, POLLIN, 0 };
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) == 0)
            answer(listener, &call);
        else if (poll(&state, 1, 0) > 0 && (state.revents & POLLHUP))
            return NULL;
    }
}

int main(int argc, char **argv)
{
    int channel[2];
    int listener;
    char byte = 0;
    if (argc < 2 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, channel) < 0)
        return 2;
    pid_t child = fork();
    if (child == 0) {
        scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
        seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(openat), 1,
                         SCMP_A2(SCMP_CMP_MASKED_EQ, O_PATH, 0));
        for (size_t i = 0; i < COUNT_OF(other_calls); i++)
            seccomp_rule_add(filter, SCMP_ACT_NOTIFY, seccomp_syscall_resolve_name(other_calls[i]),
                             0);
        if (seccomp_load(filter) == 0 &&
            io_send_fd(channel[1], &byte, 1, seccomp_notify_fd(filter)) == 0)
            execvp(argv[1], argv + 1);
        _exit(127);
    }
    close(channel[1]);
    if (io_receive_fd(channel[0], &byte, 1, &listener) <= 0)
        return 2;
    pthread_t thread;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&thread, NULL, serve, &listener);
    int status = 0;
    waitpid(child, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

#include "tui/dashboard/link/hub_spawn.h"

#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { GRACE_MS = 200 };

static int spawn(struct host *host, const int streams[3])
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_adddup2(&files, streams[fd], fd);
    posix_spawn_file_actions_addclosefrom_np(&files, 3);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* In a session of its own, ssh cannot open /dev/tty to prompt across the screen. */
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (host->own_session ? POSIX_SPAWN_SETSID : 0));

    AUTO_FREE char *line = string_format("%s gatehouse serve", host->command ?: "");
    const char *remote[] = { "sh", "-c", line, NULL }, *local[] = { "gatehouse", "serve", NULL };
    int result = posix_spawn(&host->pid, host->command ? "/bin/sh" : "/proc/self/exe", &files,
                             &attributes, (char *const *)(host->command ? remote : local), environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return -result;
}

int launch_start(struct host *host, bool with_terminal)
{
    int *ours[3] = { &host->wire.out_fd, &host->wire.in_fd, &host->errors_fd };
    int theirs[3] = { -1, -1, -1 };
    int result = 0;
    for (int fd = 0; fd < 3 && result == 0; fd++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0) {
            result = -errno;
            break;
        }
        theirs[fd] = ends[fd != STDIN_FILENO];
        *ours[fd] = ends[fd == STDIN_FILENO];
        fcntl(*ours[fd], F_SETFL, O_NONBLOCK);
    }
    host->own_session = !with_terminal;
    if (result == 0)
        result = spawn(host, theirs);
    for (int fd = 0; fd < 3; fd++)
        fd_close(&theirs[fd]);
    return result;
}

void launch_stop(struct host *host)
{
    fd_close(&host->wire.in_fd);
    fd_close(&host->wire.out_fd);
    fd_close(&host->errors_fd);
    json_lines_release(&host->wire);
    if (host->pid <= 0)
        return;
    pid_t all = host->own_session ? -host->pid : host->pid;
    AUTO_FD int process = (int)syscall(SYS_pidfd_open, host->pid, 0);
    kill(all, SIGTERM);
    poll(&(struct pollfd){ process, POLLIN, 0 }, 1, GRACE_MS);
    kill(all, SIGKILL);
    waitpid(host->pid, NULL, 0);
    host->pid = 0;
}

char *launch_name(const char *command)
{
    AUTO_FREE char *copy = string_copy(command);
    const char *name = "remote";
    char *rest = NULL;
    for (char *word = strtok_r(copy, " \t'\"", &rest); word; word = strtok_r(NULL, " \t'\"", &rest))
        if (word[0] != '-' && !strchr(word, '=') && !text_equal(word, "env"))
            name = word;
    for (const char *at = name; *at; at++)
        if ((*at == '@' || *at == '/') && at[1])
            name = at + 1;
    return string_copy(name);
}

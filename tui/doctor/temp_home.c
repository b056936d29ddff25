#include "tui/doctor/temp_home.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

enum { MAX_OUTPUT = 16 << 20 };

int temp_home_make(const char *purpose, char **folder, struct error *error)
{
    const char *chosen = getenv("TMPDIR");
    const char *under = chosen && chosen[0] == '/' ? chosen : "/tmp";
    AUTO_FREE char *path = string_format("%s/gatehouse-%s.XXXXXX", under, purpose);
    if (!mkdtemp(path))
        return error_errno(error, errno, "cannot make a folder in %s", under);
    *folder = io_real_path(path);
    return 0;
}

void temp_home_remove(char **folder)
{
    if (*folder)
        io_remove_tree(AT_FDCWD, *folder);
    free(TAKE(*folder));
}

int temp_home_set_variable(const char *folder, const char *variable, const char *name,
                           struct error *error)
{
    AUTO_FREE char *path = path_join(folder, name);
    int result = io_make_folders(path, 0700);
    if (result < 0)
        return error_errno(error, result, "cannot make %s", path);
    setenv(variable, path, true);
    return 0;
}

char *temp_home_own_program(void)
{
    return io_real_path("/proc/self/exe");
}

static int start(const char *const *argv, int output, pid_t *child)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    for (int fd = STDOUT_FILENO; output >= 0 && fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_adddup2(&actions, output, fd);
    int code = posix_spawn(child, argv[0], &actions, &attributes, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -code;
}

int temp_home_run(const char *const *argv, struct buffer *output, struct error *error)
{
    int ends[2] = { -1, -1 };
    if (output && pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(error, errno, "cannot make a pipe");
    AUTO_FD int reading = ends[0];
    pid_t child;
    fflush(stdout);
    int result = start(argv, ends[1], &child);
    fd_close(&ends[1]);
    if (result < 0)
        return error_errno(error, result, "cannot start %s", argv[0]);
    if (output)
        io_read_all(reading, MAX_OUTPUT, output);
    fd_close(&reading);
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return error_errno(error, errno, "cannot wait for %s", argv[0]);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

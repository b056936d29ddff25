#include "supervisor/helpers/git/git_confine.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "supervisor/core/confine.h"
#include "supervisor/helpers/git/git_folder.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define ANY(name)                                                                                  \
    {                                                                                              \
        .number = SCMP_SYS(name)                                                                   \
    }

/* Landlock leaves metadata, sockets and signals open, and before Linux 6.2 also O_TRUNC. */
static const struct allowed_call allowed_calls[] = {
    { SCMP_SYS(openat), 1, { ARGUMENT_LACKS(2, O_TRUNC) } },
    { SCMP_SYS(open), 1, { ARGUMENT_LACKS(1, O_TRUNC) } },
    { SCMP_SYS(clone), 1, { ARGUMENT_LACKS(0, CLONE_NEWUSER | CLONE_PARENT) } },
    { SCMP_SYS(prctl), 1, { ARGUMENT_IS(0, PR_SET_PDEATHSIG) } },
    { SCMP_SYS(prlimit64), 1, { ARGUMENT_IS(0, 0) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_GETFD) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_SETFD) } },
    { SCMP_SYS(fcntl), 1, { ARGUMENT_IS(1, F_GETFL) } },
    ANY(read),
    ANY(pread64),
    ANY(write),
    ANY(writev),
    ANY(lseek),
    ANY(close),
    ANY(close_range),
    ANY(pipe2),
    ANY(dup2),
    ANY(dup3),
    ANY(poll),
    ANY(ppoll),
    ANY(getdents64),
    ANY(getcwd),
    ANY(chdir),
    ANY(stat),
    ANY(lstat),
    ANY(fstat),
    ANY(newfstatat),
    ANY(statx),
    ANY(access),
    ANY(faccessat),
    ANY(faccessat2),
    ANY(readlink),
    ANY(readlinkat),
    ANY(mmap),
    ANY(mprotect),
    ANY(munmap),
    ANY(mremap),
    ANY(madvise),
    ANY(brk),
    ANY(futex),
    ANY(execve),
    ANY(wait4),
    ANY(seccomp),
    ANY(memfd_create),
    ANY(exit_group),
    ANY(arch_prctl),
    ANY(set_tid_address),
    ANY(set_robust_list),
    ANY(rt_sigaction),
    ANY(rt_sigprocmask),
    ANY(rt_sigreturn),
    ANY(sigaltstack),
    ANY(restart_syscall),
    ANY(getpid),
    ANY(gettid),
    ANY(getuid),
    ANY(geteuid),
    ANY(getgid),
    ANY(getegid),
    ANY(getrandom),
    ANY(clock_gettime),
    ANY(gettimeofday),
    ANY(time),
};

static const char *const system_paths[] = {
    "/lib",       "/lib64",         "/usr/lib",
    "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache",
    "/nix/store", "/gnu/store",     "/home/linuxbrew/.linuxbrew",
};

enum {
    ACCESS_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    ACCESS_RUN = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE,
    ACCESS_DEVICE = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE,
};

static void grant(int ruleset, const char *path, uint64_t access)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = { access, fd };
    if (fd >= 0)
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int git_confine_begin(void)
{
    const struct landlock_ruleset_attr rights = {
        .handled_access_fs = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1,
    };
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &rights, sizeof rights, 0);
    return ruleset < 0 ? -errno : ruleset;
}

void git_confine_grant(int ruleset, const char *path)
{
    struct stat info;
    bool is_file = stat(path, &info) == 0 && S_ISREG(info.st_mode);
    grant(ruleset, path, is_file ? LANDLOCK_ACCESS_FS_READ_FILE : ACCESS_READ);
}

void git_confine_grant_program(int ruleset, const char *git)
{
    AUTO_FREE char *own_libraries = path_clean(git, "../../lib");
    grant(ruleset, git, ACCESS_RUN);
    grant(ruleset, own_libraries, ACCESS_RUN);
    for (size_t i = 0; i < COUNT_OF(system_paths); i++)
        grant(ruleset, system_paths[i], ACCESS_RUN);
    grant(ruleset, "/dev/null", ACCESS_DEVICE);
}

void git_confine_grant_alternates(int ruleset)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    git_folder_list_alternates(&folders);
    for (size_t i = 0; i < folders.count; i++)
        git_confine_grant(ruleset, folders.items[i]);
}

int git_confine_apply(int ruleset, struct error *error)
{
    int result = ruleset < 0 ? ruleset : 0;
    if (result == 0 && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
                        syscall(SYS_landlock_restrict_self, ruleset, 0) < 0))
        result = -errno;
    if (result == 0)
        result = confine_to_calls(allowed_calls, COUNT_OF(allowed_calls), ENOSYS);
    return result < 0 ? error_errno(error, result, "cannot confine it") : 0;
}

/* The job's own filter already refuses the other calls that make a process. */
static bool forbid_clone(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    return filter && seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0) == 0 &&
           seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 0) == 0 &&
           seccomp_load(filter) == 0;
}

pid_t git_confine_spawn(const char *git, const char *const *argv, const char *const *environment,
                        int input, int output)
{
    /* fork would run libuv's handler, which closes descriptors that are no longer libuv's. */
    pid_t pid = _Fork();
    if (pid != 0)
        return pid < 0 ? -errno : pid;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && dup2(input, STDIN_FILENO) >= 0 &&
        dup2(output, STDOUT_FILENO) >= 0 && close_range(STDERR_FILENO + 1, ~0U, 0) == 0 &&
        forbid_clone())
        execve(git, (char *const *)argv, (char *const *)environment);
    _exit(EXIT_FAILURE);
}

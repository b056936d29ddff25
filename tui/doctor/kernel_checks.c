#include "tui/doctor/kernel_checks.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/limit/cgroup.h"
#include "supervisor/sandbox/features.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>

static const char newer_kernel[] = "Use Linux 5.19 or later.";

static bool setting_is(const char *name, const char *value)
{
    AUTO_FREE char *path = string_format("/proc/sys/%s", name);
    AUTO_FREE char *line = string_format("%s\n", value);
    AUTO_BUFFER struct buffer text = { 0 };
    return io_read_file(AT_FDCWD, path, 64, &text) == 0 && text_equal(buffer_text(&text), line);
}

static bool is_filtered(void)
{
    return prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER;
}

static int try_listener(void)
{
    pid_t child = fork();
    if (child == 0) {
        struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        struct sock_fprog program = { 1, &allow };
        int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        _exit(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) < 0 ? errno : 0);
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0)
        return errno;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
}

static void check_listener(struct findings *findings)
{
    struct utsname system;
    uname(&system);
    int code = try_listener();
    AUTO_FREE char *detail =
        string_format("Linux %s %s%s", system.release,
                      code ? "cannot hold a call for an answer: " : "can hold a call for an answer",
                      code ? strerror(code) : "");
    const char *mend = NULL;
    if (code == EBUSY)
        mend = "Something else already has the one seccomp listener that a process may have.\n"
               "On WSL2 that is mirrored networking: set networkingMode=nat under [wsl2] in\n"
               "%UserProfile%\\.wslconfig, and run: wsl --shutdown";
    else if (code == EINVAL || code == ENOSYS)
        mend = newer_kernel;
    else if (code)
        mend = "Start gatehouse outside the sandbox that refuses the seccomp call.";
    findings_add(findings, "seccomp", code ? HEALTH_FAILED : HEALTH_OK, detail, mend);
}

static void check_landlock(struct findings *findings)
{
    int version = features_landlock();
    AUTO_FREE char *detail = string_format("version %d", version);
    if (version >= LANDLOCK_WITH_REFER)
        findings_add(findings, "landlock", HEALTH_OK, detail, NULL);
    else if (version)
        findings_add(findings, "landlock", HEALTH_FAILED, detail, newer_kernel);
    else
        findings_add(findings, "landlock", HEALTH_FAILED, "not available",
                     "Boot with landlock added to the list in /sys/kernel/security/lsm:\n"
                     "  lsm=landlock,THAT,LIST\n"
                     "In a container, use a runtime whose seccomp profile allows Landlock.");
}

static const char *namespaces_mend(void)
{
    if (setting_is("user/max_user_namespaces", "0"))
        return "sudo sysctl user.max_user_namespaces=15000";
    if (setting_is("kernel/unprivileged_userns_clone", "0"))
        return "sudo sysctl kernel.unprivileged_userns_clone=1";
    if (is_filtered() || access("/.dockerenv", F_OK) == 0 ||
        access("/run/.containerenv", F_OK) == 0)
        return "Flat isolation suits a container. For namespaces too, loosen the container:\n"
               "  --security-opt seccomp=unconfined --security-opt apparmor=unconfined\n"
               "  --security-opt systempaths=unconfined   (Podman: unmask=ALL)";
    if (setting_is("kernel/apparmor_restrict_unprivileged_userns", "1"))
        return "AppArmor restricts user namespaces here. Give this program a profile:\n"
               "  gatehouse doctor --apparmor | sudo tee /etc/apparmor.d/gatehouse\n"
               "  sudo apparmor_parser --replace /etc/apparmor.d/gatehouse";
    return "Start gatehouse outside any chroot, on a kernel with CONFIG_USER_NS.";
}

static enum isolation check_namespaces(struct findings *findings)
{
    struct error error;
    if (features_try_namespaces(&error) == 0) {
        findings_add(findings, "namespaces", HEALTH_OK, "can be made, and mounted in", NULL);
        return ISOLATION_NAMESPACES;
    }
    AUTO_FREE char *detail = string_format("%s\nRuns use flat isolation.", error.message);
    findings_add(findings, "namespaces", HEALTH_LIMITED, detail, namespaces_mend());
    return ISOLATION_FLAT;
}

static int look_into(pid_t child)
{
    char byte;
    struct iovec local = { &byte, 1 };
    struct iovec remote = { (void *)newer_kernel, 1 };
    AUTO_FD int process = (int)syscall(SYS_pidfd_open, child, 0);
    AUTO_FD int taken = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, STDIN_FILENO, 0);
    return taken < 0 || process_vm_readv(child, &local, 1, &remote, 1, 0) < 0 ? errno : 0;
}

/* Yama treats the owner of a process's user namespace as an administrator. */
static int try_looking(enum isolation isolation)
{
    pid_t child = fork();
    if (child == 0) {
        if (isolation == ISOLATION_NAMESPACES)
            unshare(CLONE_NEWUSER);
        raise(SIGSTOP);
        _exit(0);
    }
    if (child < 0)
        return errno;
    waitpid(child, NULL, WUNTRACED);
    int code = look_into(child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return code;
}

static const char *looking_mend(int code)
{
    if (setting_is("kernel/yama/ptrace_scope", "3"))
        return "Yama forbids it until the next boot. Set kernel.yama.ptrace_scope=1 in\n"
               "/etc/sysctl.d, and reboot.";
    if (setting_is("kernel/yama/ptrace_scope", "2"))
        return "sudo sysctl kernel.yama.ptrace_scope=1";
    if (is_filtered())
        return "Start the container with --cap-add SYS_PTRACE";
    return code == ENOSYS ? newer_kernel : "Allow ptrace access to child processes (deny_ptrace).";
}

static void check_looking(struct findings *findings, enum isolation isolation)
{
    int code = try_looking(isolation);
    AUTO_FREE char *detail =
        string_format("a child's memory and descriptors %s%s",
                      code ? "are out of reach: " : "can be read", code ? strerror(code) : "");
    findings_add(findings, "ptrace", code ? HEALTH_FAILED : HEALTH_OK, detail,
                 code ? looking_mend(code) : NULL);
}

static void check_cgroup(struct findings *findings)
{
    const int64_t limits[LIMIT_COUNT] = {
        [LIMIT_MEMORY] = 1, [LIMIT_PROCESSES] = 1, [LIMIT_CPU] = 1
    };
    AUTO_FREE char *own = cgroup_own_folder();
    struct cgroup cgroup = { 0 };
    cgroup_plan(&cgroup, own, limits);
    if (cgroup.holds[LIMIT_MEMORY] && cgroup.holds[LIMIT_PROCESSES] && cgroup.holds[LIMIT_CPU])
        findings_add(findings, "cgroup", HEALTH_OK, "the kernel can enforce `limit` lines", NULL);
    else
        findings_add(findings, "cgroup", HEALTH_LIMITED,
                     "memory, pids and cpu are not all delegated, so gatehouse itself\n"
                     "enforces those `limit` lines, less exactly",
                     "systemd-run --user --scope -p Delegate=yes gatehouse run ...");
    cgroup_release(&cgroup);
}

static void check_gaps(struct findings *findings, enum isolation isolation)
{
    AUTO_STRINGS struct string_list gaps = { 0 };
    features_describe_gaps(isolation, features_landlock(), &gaps);
    for (size_t i = 0; i < gaps.count; i++)
        findings_add(findings, "isolation", HEALTH_LIMITED, gaps.items[i], NULL);
}

enum isolation kernel_checks_run(struct findings *findings)
{
    check_listener(findings);
    check_landlock(findings);
    enum isolation isolation = check_namespaces(findings);
    check_looking(findings, isolation);
    if (!findings->failed)
        check_gaps(findings, isolation);
    check_cgroup(findings);
    return isolation;
}

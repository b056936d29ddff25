#include "tui/doctor/checks.h"

#include "share/base/fs_magic.h"
#include "share/base/io.h"
#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/limit/cgroup.h"
#include "supervisor/limit/systemd_scope.h"
#include "supervisor/rules/rulebook.h"
#include "supervisor/sandbox/features.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/sandbox/seccomp_filter.h"
#include "tui/doctor/system_check.h"
#include "tui/doctor/temp_home.h"

#include <fcntl.h>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <sys/wait.h>

enum check_health { HEALTH_OK, HEALTH_LIMITED, HEALTH_FAILED };
enum { HEALTH_WIDTH = 9, CHECK_WIDTH = 12 };

static const char *const health_names[] = { "ok", "limited", "failed" };

/* The first line goes on from where the cursor is. */
static void print_lines(const char *text)
{
    AUTO_FREE char *copy = string_copy(text);
    int indent = 0;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *safe = text_safe(line);
        if (*line || !indent)
            printf("%*s%s\n", indent, "", safe);
        indent = HEALTH_WIDTH + CHECK_WIDTH;
    }
}

/* detail and fix may have several lines; fix may be NULL. */
static void add_result(struct check_results *results, const char *check, enum check_health health,
                       const char *detail, const char *fix)
{
    results->failed |= health == HEALTH_FAILED;
    if (results->json) {
        AUTO_JSON struct json_object *result = json_object_new_object();
        json_set_text(result, "check", check);
        json_set_text(result, "state", health_names[health]);
        json_set_text(result, "detail", detail);
        json_set_text(result, "mend", fix);
        json_print_line(result);
        return;
    }
    printf("%-*s%-*s", HEALTH_WIDTH, health_names[health], CHECK_WIDTH, check);
    print_lines(detail);
    if (fix) {
        printf("%-*s%-*s", HEALTH_WIDTH, "", CHECK_WIDTH, "  to fix:");
        print_lines(fix);
    }
}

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

static void check_listener(struct check_results *results)
{
    struct utsname system;
    uname(&system);
    int code = try_listener();
    AUTO_FREE char *detail =
        string_format("Linux %s %s%s", system.release,
                      code ? "cannot hold a call for an answer: " : "can hold a call for an answer",
                      code ? strerror(code) : "");
    const char *fix = NULL;
    if (code == EBUSY)
        fix = "Something else already has the one seccomp listener that a process may have.\n"
              "On WSL2 that is mirrored networking: set networkingMode=nat under [wsl2] in\n"
              "%UserProfile%\\.wslconfig, and run: wsl --shutdown";
    else if (code == EINVAL || code == ENOSYS)
        fix = newer_kernel;
    else if (code)
        fix = "Start gatehouse outside the sandbox that refuses the seccomp call.";
    add_result(results, "seccomp", code ? HEALTH_FAILED : HEALTH_OK, detail, fix);
    if (!code && features_may_repeat_calls())
        add_result(results, "signals", HEALTH_LIMITED,
                   "Without the fix cce436aafc2a, a signal can make this kernel repeat\n"
                   "a call such as mkdir or rename, which then fails although it was done.",
                   "Use Linux 6.18 or later, or a stable update from October 2025 or later.");
}

static void check_landlock(struct check_results *results)
{
    int version = features_landlock();
    AUTO_FREE char *detail = string_format("version %d", version);
    if (version)
        add_result(results, "landlock", HEALTH_OK, detail, NULL);
    else
        add_result(results, "landlock", HEALTH_FAILED, "not available",
                   "Boot with landlock added to the list in /sys/kernel/security/lsm:\n"
                   "  lsm=landlock,THAT,LIST\n"
                   "In a container, use a runtime whose seccomp profile allows Landlock.");
}

static const char *namespaces_fix(void)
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

static enum isolation check_namespaces(struct check_results *results)
{
    struct error error;
    if (features_try_namespaces(&error) == 0) {
        add_result(results, "namespaces", HEALTH_OK, "can be made, and mounted in", NULL);
        return ISOLATION_NAMESPACES;
    }
    AUTO_FREE char *detail = string_format("%s\nRuns use flat isolation.", error.message);
    add_result(results, "namespaces", HEALTH_LIMITED, detail, namespaces_fix());
    return ISOLATION_FLAT;
}

static int read_from_child(pid_t child)
{
    char byte;
    struct iovec local = { &byte, 1 };
    struct iovec remote = { (void *)newer_kernel, 1 };
    AUTO_FD int process = pidfd_open(child, 0);
    AUTO_FD int taken = process < 0 ? -1 : pidfd_getfd(process, STDIN_FILENO, 0);
    return taken < 0 || process_vm_readv(child, &local, 1, &remote, 1, 0) < 0 ? errno : 0;
}

/* Tries to read a child's memory and descriptors. The child gets a user namespace if a run would,
 * because Yama treats the owner of that namespace as an administrator. */
static int try_ptrace_access(enum isolation isolation)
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
    int code = read_from_child(child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    return code;
}

static const char *ptrace_fix(int code)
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

static void check_ptrace(struct check_results *results, enum isolation isolation)
{
    int code = try_ptrace_access(isolation);
    AUTO_FREE char *detail =
        string_format("a child's memory and descriptors %s%s",
                      code ? "are out of reach: " : "can be read", code ? strerror(code) : "");
    add_result(results, "ptrace", code ? HEALTH_FAILED : HEALTH_OK, detail,
               code ? ptrace_fix(code) : NULL);
}

static void check_cgroup(struct check_results *results)
{
    const int64_t limits[LIMIT_COUNT] = {
        [LIMIT_MEMORY] = 1, [LIMIT_PROCESSES] = 1, [LIMIT_CPU] = 1
    };
    AUTO_FREE char *home = xdg_home();
    systemd_scope_enter(limits, home);
    AUTO_FREE char *own = cgroup_own_folder();
    struct cgroup cgroup = { 0 };
    cgroup_plan(&cgroup, own, limits);
    if (cgroup.enforces[LIMIT_MEMORY] && cgroup.enforces[LIMIT_PROCESSES] &&
        cgroup.enforces[LIMIT_CPU])
        add_result(results, "cgroup", HEALTH_OK, "the kernel can enforce `limit` lines", NULL);
    else
        add_result(results, "cgroup", HEALTH_LIMITED,
                   "memory, pids and cpu are not all delegated, so gatehouse itself\n"
                   "enforces those `limit` lines, less exactly",
                   "In a systemd service, set Delegate=yes. In a login session, install\n"
                   "the user session of D-Bus (Debian: dbus-user-session).");
    cgroup_release(&cgroup);
}

static void check_gaps(struct check_results *results, enum isolation isolation)
{
    AUTO_STRINGS struct string_list gaps = { 0 };
    features_describe_gaps(isolation, features_landlock(), &gaps);
    for (size_t i = 0; i < gaps.count; i++)
        add_result(results, "isolation", HEALTH_LIMITED, gaps.items[i], NULL);
}

/* Returns the isolation that `auto` would choose. */
static enum isolation check_kernel(struct check_results *results)
{
    check_listener(results);
    check_landlock(results);
    enum isolation isolation = check_namespaces(results);
    check_ptrace(results, isolation);
    if (!results->failed)
        check_gaps(results, isolation);
    check_cgroup(results);
    return isolation;
}

static const char *network_filesystem(const char *path)
{
    static const struct {
        unsigned long magic;
        const char *name;
    } kinds[] = {
        { NFS_SUPER_MAGIC, "NFS" },   { CIFS_SUPER_MAGIC, "SMB" },  { SMB2_SUPER_MAGIC, "SMB" },
        { V9FS_MAGIC, "9p" },         { CEPH_SUPER_MAGIC, "Ceph" }, { AFS_FS_MAGIC, "AFS" },
        { FUSE_SUPER_MAGIC, "FUSE" },
    };
    struct statfs info;
    if (statfs(path, &info) < 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if ((unsigned long)info.f_type == kinds[i].magic)
            return kinds[i].name;
    return NULL;
}

/* Returns the database, or NULL. */
static struct audit *check_state(struct check_results *results)
{
    static const char fix[] = "Set XDG_STATE_HOME to a folder of your own on a local disk.";
    AUTO_FREE char *path = xdg_dir_path(XDG_DIR_STATE);
    struct audit *audit = NULL;
    struct error error;
    int result = audit_open(&audit, &error);
    if (result == 0)
        result = audit_check_writable(audit, &error);
    if (result < 0) {
        bool in_use = result == -EBUSY || result == -ETXTBSY; /* the message says by whom */
        add_result(results, "state", HEALTH_FAILED, error.message, in_use ? NULL : fix);
        return audit;
    }
    const char *kind = network_filesystem(path);
    AUTO_FREE char *detail =
        kind ? string_format("%s is on %s, where SQLite's locks may not hold", path, kind)
             : string_copy(path);
    add_result(results, "state", kind ? HEALTH_LIMITED : HEALTH_OK, detail, kind ? fix : NULL);
    return audit;
}

static void check_systems(struct check_results *results, enum isolation isolation)
{
    struct error error;
    if (isolation == ISOLATION_FLAT)
        add_result(results, "systems", HEALTH_LIMITED, "--system does not work without namespaces",
                   NULL);
    else if (system_check_try(&error) < 0)
        add_result(results, "systems", HEALTH_LIMITED, error.message,
                   "--system needs overlayfs, and XDG_STATE_HOME on a local file system with\n"
                   "extended attributes, such as ext4, XFS or Btrfs.");
    else
        add_result(results, "systems", HEALTH_OK, "a trial system took changes", NULL);
}

static void check_sockets(struct check_results *results)
{
    AUTO_FREE char *path = NULL;
    struct error error;
    if (xdg_dir_make(XDG_DIR_RUNTIME, &path, &error) < 0)
        add_result(results, "sockets", HEALTH_FAILED, error.message,
                   "Set XDG_RUNTIME_DIR to a folder of your own, or unset it.");
    else
        add_result(results, "sockets", HEALTH_OK, path, NULL);
}

/* If the current directory cannot be a workspace, the rules are loaded for the folder `spare`. */
static void check_rules(struct check_results *results, struct audit *audit, const char *spare)
{
    AUTO(project_release) struct project project = { 0 };
    AUTO_STRINGS struct string_list warnings = { 0 };
    const struct rule_sources sources = { .project = &project };
    struct rulebook *rulebook = NULL;
    struct error error;
    if ((project_find(NULL, &project, &error) < 0 && project_find(spare, &project, &error) < 0) ||
        rulebook_open(&sources, audit, &rulebook, &warnings, &error) < 0) {
        add_result(results, "rules", HEALTH_FAILED, error.message, NULL);
        return;
    }
    rulebook_close(rulebook);
    for (size_t i = 0; i < warnings.count; i++)
        add_result(results, "rules", HEALTH_LIMITED, warnings.items[i], NULL);
    if (!warnings.count)
        add_result(results, "rules", HEALTH_OK, "all that apply here can be read", NULL);
}

static int use_temp_home(const char *folder, struct error *error)
{
    static const char *const variables[] = { "HOME",
                                             "XDG_STATE_HOME",
                                             "XDG_CONFIG_HOME",
                                             "XDG_CACHE_HOME",
                                             "XDG_DATA_HOME",
                                             "XDG_RUNTIME_DIR",
                                             "PWD" };
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        int result = temp_home_set_variable(folder, variables[i], variables[i], error);
        if (result < 0)
            return result;
    }
    const char *project = getenv("PWD");
    return project && chdir(project) == 0 ? 0
                                          : error_errno(error, errno, "cannot enter %s", folder);
}

/* The command writes in its project, and must be refused a file in its home. */
static bool try_run(enum isolation isolation, const char *option, struct buffer *output)
{
    AUTO_FREE char *program = temp_home_own_program();
    const char *const argv[] = {
        program,
        "run",
        "--on-ask=deny",
        "--workspace=.",
        option,
        "--isolation",
        isolation == ISOLATION_FLAT ? "flat" : "namespaces",
        "--",
        "/bin/sh",
        "-c",
        "echo >inside && ! echo >\"$HOME/outside\"",
        NULL,
    };
    struct error error;
    int status = temp_home_run(argv, output, &error);
    if (status < 0)
        buffer_add_text(output, error.message);
    else if (status && !output->length)
        buffer_add_format(output, "a trial run exited with %d", status);
    return status == 0;
}

static void check_runs(struct check_results *results, enum isolation isolation)
{
    AUTO_BUFFER struct buffer output = { 0 };
    if (!try_run(isolation, "--reads=traced", &output)) {
        add_result(results, "run", HEALTH_FAILED, output.data, NULL);
        return;
    }
    add_result(results, "run", HEALTH_OK, "a trial run wrote in its project and not outside it",
               NULL);
    buffer_release(&output);
    if (try_run(isolation, "--ephemeral", &output))
        add_result(results, "ephemeral", HEALTH_OK, "a trial run had its overlay", NULL);
    else
        add_result(results, "ephemeral", HEALTH_LIMITED, output.data, NULL);
}

int checks_run(struct check_results *results, struct error *error)
{
    enum isolation isolation = check_kernel(results);
    bool kernel_will_do = !results->failed;
    AUTO_TEMP_HOME char *folder = NULL;
    int result = temp_home_make("doctor", &folder, error);
    if (result < 0)
        return result;
    struct audit *audit = check_state(results);
    check_sockets(results);
    if (audit && kernel_will_do)
        check_systems(results, isolation);
    if (audit)
        check_rules(results, audit, folder);
    audit_release(&audit);
    result = use_temp_home(folder, error);
    if (result == 0 && kernel_will_do)
        check_runs(results, isolation);
    return result;
}

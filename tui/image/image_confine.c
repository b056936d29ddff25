#include "tui/image/image_confine.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/mount_calls.h"
#include "share/base/path.h"
#include "share/base/privileges.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/sandbox/landlock.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum {
    ACCESS_REFER = 1 << 13, /* newer than the oldest supported headers */
    ACCESS_ALL = (ACCESS_REFER << 1) - 1,
    ACCESS_READ = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    ACCESS_RUN = ACCESS_READ | LANDLOCK_ACCESS_FS_EXECUTE,
    ACCESS_UNPACK = ACCESS_ALL & ~(LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_MAKE_CHAR |
                                   LANDLOCK_ACCESS_FS_MAKE_BLOCK | LANDLOCK_ACCESS_FS_MAKE_SOCK),
};

static const char *const program_paths[] = {
    "/usr", "/bin", "/lib", "/lib64", "/nix/store", "/gnu/store", "/home/linuxbrew/.linuxbrew",
};

static const char *const setting_paths[] = {
    "/etc/ld.so.cache", "/etc/containers",      "/etc/nsswitch.conf", "/etc/passwd",
    "/etc/group",       "/etc/ssl/openssl.cnf", "/proc/self",         "/dev/urandom",
};

static int write_setting(const char *path, const char *text)
{
    return io_write_file(AT_FDCWD, path, text, strlen(text), 0);
}

/* Landlock does not protect a file's mode, times or attributes, nor its length on older kernels. A
 * read-only mount protects all of them. */
static int make_host_read_only(const char *folder, struct error *error)
{
    AUTO_FREE char *user = string_format("%u %u 1", geteuid(), geteuid());
    AUTO_FREE char *group = string_format("%u %u 1", getegid(), getegid());
    struct mount_attr closed = { .attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE };
    struct mount_attr opened = { .attr_clr = MOUNT_ATTR_RDONLY };
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) < 0 ||
        write_setting("/proc/self/setgroups", "deny") < 0 ||
        write_setting("/proc/self/uid_map", user) < 0 ||
        write_setting("/proc/self/gid_map", group) < 0 ||
        mount(folder, folder, NULL, MS_BIND, NULL) < 0 ||
        sys_mount_setattr(AT_FDCWD, "/", AT_RECURSIVE, &closed) < 0 ||
        sys_mount_setattr(AT_FDCWD, folder, 0, &opened) < 0)
        return error_errno(error, errno,
                           "a system needs user namespaces, and 'gatehouse doctor' says how to "
                           "allow them");
    return 0;
}

/* A failure only gives the tool less access, so it is ignored. */
static void grant(int ruleset, const char *path, uint64_t access)
{
    AUTO_FD int fd = open(path, O_PATH | O_CLOEXEC);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0)
        return;
    struct landlock_path_beneath_attr rule = { access, fd };
    if (!S_ISDIR(info.st_mode))
        rule.allowed_access &= ~LANDLOCK_ACCESS_FS_READ_DIR;
    syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

int image_confine(const char *folder, const char *program, const char *source, struct error *error)
{
    int result = make_host_read_only(folder, error);
    if (result < 0)
        return result;
    const struct landlock_ruleset_attr handled = { .handled_access_fs = ACCESS_ALL };
    AUTO_FD int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0 || privileges_drop_capabilities() < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(error, errno, "cannot confine it with Landlock");

    AUTO_FREE char *home = xdg_home();
    AUTO_FREE char *users_settings = path_join(home, ".config/containers");
    AUTO_FREE char *real = io_real_path(program);
    AUTO_FREE char *own_libraries = path_clean(real, "../../lib");
    for (size_t i = 0; i < COUNT_OF(program_paths); i++)
        grant(ruleset, program_paths[i], ACCESS_RUN);
    for (size_t i = 0; i < COUNT_OF(setting_paths); i++)
        grant(ruleset, setting_paths[i], ACCESS_READ);
    grant(ruleset, users_settings, ACCESS_READ);
    grant(ruleset, real, ACCESS_RUN);
    grant(ruleset, own_libraries, ACCESS_RUN);
    grant(ruleset, "/dev/null", LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE);
    grant(ruleset, folder, ACCESS_UNPACK);
    if (source)
        grant(ruleset, source, ACCESS_READ);
    return landlock_enter(ruleset, error);
}

/* sudo_shim.c - a library that a system's sudo preloads, for programs such as Exim that refuse a
 * file which root does not own. It changes only what stat reports, so it gives no authority.
 *
 * A run's user namespace maps one user, so the kernel shows every file as that user's or nobody's.
 * While a process is told that it is root, this library shows the system's files as root's. Files
 * elsewhere keep their owner, or `sudo find . -user root -delete` would empty the workspace.
 *
 * It is not linked to a C library, so that it loads under any version of glibc or musl. Both use
 * the kernel's struct stat on the architectures that gatehouse supports. */
#include "supervisor/outside/protocol.h"

#include <asm/stat.h>
#include <errno.h>
#include <linux/fcntl.h>
#include <linux/stat.h>
#include <stdbool.h>
#include <sys/syscall.h>

/* These are weak, so that a program with a loader but no C library still starts. */
__attribute__((weak)) long syscall(long number, ...);
#pragma weak __errno_location

/* From <sys/stat.h>, which cannot be included beside the kernel's struct. */
enum { TYPE_BITS = 0170000, TYPE_FOLDER = 0040000, OTHERS_BITS = 07 };

int stat(const char *path, struct stat *info);
int lstat(const char *path, struct stat *info);
int fstat(int fd, struct stat *info);
int fstatat(int folder, const char *path, struct stat *info, int flags);
int statx(int folder, const char *path, int flags, unsigned mask, struct statx *info);

/* What a program calls that was built for glibc before 2.33. */
int old_stat(int version, const char *path, struct stat *info) __asm__("__xstat");
int old_lstat(int version, const char *path, struct stat *info) __asm__("__lxstat");
int old_fstat(int version, int fd, struct stat *info) __asm__("__fxstat");
int old_fstatat(int version, int folder, const char *path, struct stat *info,
                int flags) __asm__("__fxstatat");

const char *asan_options(void) __asm__("__asan_default_options");

/* chown is not recorded, so a server's data folder is recognised by being closed to other users.
 * Such a folder must not be root's: pg_ctlcluster starts the server as the folder's owner. */
static bool is_shown_as_roots(int folder, const char *path, int flags, unsigned mode)
{
    if ((mode & TYPE_BITS) == TYPE_FOLDER && !(mode & OTHERS_BITS))
        return false;
    int saved = errno;
    struct statx info;
    long answer = syscall(SYS_statx, folder, path, flags, STATX_MNT_ID, &info);
    if (answer == 0) {
        do
            answer = syscall(SYS_prctl, OUTSIDE_PRCTL, info.stx_mnt_id, (long)OUTSIDE_ROOT_OWNS);
        while (answer < 0 && errno == EINTR);
    }
    errno = saved;
    return answer == 1;
}

int fstatat(int folder, const char *path, struct stat *info, int flags)
{
    if (syscall(SYS_newfstatat, folder, path, info, flags) < 0)
        return -1;
    if (is_shown_as_roots(folder, path, flags, info->st_mode))
        info->st_uid = info->st_gid = 0;
    return 0;
}

int fstat(int fd, struct stat *info)
{
    if (syscall(SYS_fstat, fd, info) < 0)
        return -1;
    if (is_shown_as_roots(fd, "", AT_EMPTY_PATH, info->st_mode))
        info->st_uid = info->st_gid = 0;
    return 0;
}

int stat(const char *path, struct stat *info)
{
    return fstatat(AT_FDCWD, path, info, 0);
}

int lstat(const char *path, struct stat *info)
{
    return fstatat(AT_FDCWD, path, info, AT_SYMLINK_NOFOLLOW);
}

int statx(int folder, const char *path, int flags, unsigned mask, struct statx *info)
{
    if (syscall(SYS_statx, folder, path, flags, mask | STATX_TYPE | STATX_MODE, info) < 0)
        return -1;
    if (is_shown_as_roots(folder, path, flags, info->stx_mode))
        info->stx_uid = info->stx_gid = 0;
    return 0;
}

int old_stat(int version, const char *path, struct stat *info)
{
    return stat(path, info);
}

int old_lstat(int version, const char *path, struct stat *info)
{
    return lstat(path, info);
}

int old_fstat(int version, int fd, struct stat *info)
{
    return fstat(fd, info);
}

int old_fstatat(int version, int folder, const char *path, struct stat *info, int flags)
{
    return fstatat(folder, path, info, flags);
}

#define ALSO_AS_64(function, symbol)                                                               \
    __typeof__(function) function##64 __asm__(symbol "64") __attribute__((alias(symbol)))

ALSO_AS_64(stat, "stat");
ALSO_AS_64(lstat, "lstat");
ALSO_AS_64(fstat, "fstat");
ALSO_AS_64(fstatat, "fstatat");
ALSO_AS_64(old_stat, "__xstat");
ALSO_AS_64(old_lstat, "__lxstat");
ALSO_AS_64(old_fstat, "__fxstat");
ALSO_AS_64(old_fstatat, "__fxstatat");

/* A program built with AddressSanitizer would refuse to start after a preloaded library. */
const char *asan_options(void)
{
    return "verify_asan_link_order=0";
}

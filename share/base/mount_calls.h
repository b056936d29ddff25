/* mount_calls.h - <sys/mount.h>, with the newer mount calls that glibc has only since 2.36.
 * Like libc's functions, these return -1 and set errno. */
#pragma once

#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It must follow <sys/mount.h>, whose enum has the same names as this header's macros. */
#ifndef MOUNT_ATTR_RDONLY
#include <linux/mount.h>
#endif

static inline int sys_open_tree(int dir, const char *path, unsigned flags)
{
    return (int)syscall(SYS_open_tree, dir, path, flags);
}

static inline int sys_move_mount(int from_dir, const char *from, int to_dir, const char *to,
                                 unsigned flags)
{
    return (int)syscall(SYS_move_mount, from_dir, from, to_dir, to, flags);
}

static inline int sys_mount_setattr(int dir, const char *path, unsigned flags,
                                    struct mount_attr *attributes)
{
    return (int)syscall(SYS_mount_setattr, dir, path, flags, attributes, sizeof *attributes);
}

#include "supervisor/broker/calls/dispatch.h"

#include "share/base/memory.h"
#include "supervisor/broker/calls/host_view_calls.h"
#include "supervisor/broker/calls/outside_call.h"
#include "supervisor/broker/calls/pretended_ids.h"
#include "supervisor/broker/calls/socket_calls.h"
#include "supervisor/broker/calls/stand_in.h"
#include "supervisor/broker/calls/system_copy.h"
#include "supervisor/broker/stage/staging.h"
#include "supervisor/sandbox/syscalls.h"

#include <fcntl.h>
#include <linux/ioprio.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static const struct call_shape shapes[] = {
    [SYS_openat] = { serve_open, .dir = 1, .path = 2, .flags = 3, .value = 4 },
    [SYS_openat2] = { serve_openat2, .dir = 1, .path = 2, .value = 3 },
    [SYS_close] = { .serve = staging_close },
    [SYS_fstat] = { serve_fstat, .value = 2, .fixed_flags = AT_EMPTY_PATH },
    [SYS_newfstatat] = { serve_fstat, .path = 2, .value = 3, .flags = 4 },
    [SYS_statx] = { serve_statx, .path = 2, .flags = 3, .value = 4 },
    [SYS_flock] = { .serve = serve_lock },
    [SYS_fcntl] = { .serve = serve_lock },
    [SYS_mkdirat] = { serve_mkdir, .dir = 1, .path = 2, .value = 3 },
    [SYS_mknodat] = { serve_mknod, .dir = 1, .path = 2, .value = 3 },
    [SYS_symlinkat] = { serve_symlink, .value = 1, .dir = 2, .path = 3 },
    [SYS_unlinkat] = { serve_unlink, .dir = 1, .path = 2, .flags = 3 },
    [SYS_renameat] = { serve_rename, .dir = 1, .path = 2, .new_dir = 3, .new_path = 4 },
    [SYS_renameat2] = { serve_rename, .dir = 1, .path = 2, .new_dir = 3, .new_path = 4,
                        .flags = 5 },
    [SYS_linkat] = { serve_link, .dir = 1, .path = 2, .new_dir = 3, .new_path = 4, .flags = 5 },
    [SYS_truncate] = { serve_truncate, .path = 1, .value = 2 },
    [SYS_fchmod] = { serve_chmod, .dir = 1, .value = 2 },
    [SYS_fchmodat] = { serve_chmod, .dir = 1, .path = 2, .value = 3 },
    [NR_FCHMODAT2] = { serve_chmod, .dir = 1, .path = 2, .value = 3, .flags = 4 },
    [SYS_fchown] = { serve_chown, .dir = 1, .value = 2 },
    [SYS_fchownat] = { serve_chown, .dir = 1, .path = 2, .value = 3, .flags = 5 },
    [SYS_utimensat] = { serve_utimensat, .dir = 1, .path = 2, .value = 3, .flags = 4 },
    [SYS_setxattr] = { serve_setxattr, .path = 1, .value = 2 },
    [SYS_lsetxattr] = { serve_setxattr, .path = 1, .value = 2, .fixed_flags = AT_SYMLINK_NOFOLLOW },
    [SYS_fsetxattr] = { serve_setxattr, .dir = 1, .value = 2 },
    [SYS_removexattr] = { serve_removexattr, .path = 1, .value = 2 },
    [SYS_lremovexattr] = { serve_removexattr, .path = 1, .value = 2,
                           .fixed_flags = AT_SYMLINK_NOFOLLOW },
    [SYS_fremovexattr] = { serve_removexattr, .dir = 1, .value = 2 },
    [SYS_faccessat] = { serve_access, .dir = 1, .path = 2, .value = 3 },
    [SYS_faccessat2] = { serve_access, .dir = 1, .path = 2, .value = 3, .flags = 4 },
    [SYS_readlinkat] = { serve_readlink, .dir = 1, .path = 2, .value = 3 },
    [SYS_execve] = { serve_exec, .path = 1, .value = 2 },
    [SYS_execveat] = { serve_exec, .dir = 1, .path = 2, .value = 3, .flags = 5 },

    [SYS_connect] = { .serve = serve_connect },
    [SYS_bind] = { .serve = serve_bind },
    [SYS_listen] = { .serve = serve_listen },
    [SYS_getpeername] = { .serve = serve_getpeername },
    [SYS_getsockopt] = { .serve = serve_socket_error },
    [SYS_prctl] = { .serve = serve_outside },

    [SYS_ptrace] = { .serve = serve_ptrace },
    [SYS_clone] = { .serve = serve_clone },
    [SYS_umask] = { .serve = serve_umask },
    [SYS_process_vm_readv] = { serve_process_memory, .fixed_flags = O_RDONLY },
    [SYS_process_vm_writev] = { serve_process_memory, .fixed_flags = O_WRONLY },
    [SYS_pidfd_getfd] = { .serve = serve_pidfd_getfd },
    [SYS_setrlimit] = { .serve = serve_setrlimit },
    [SYS_prlimit64] = { .serve = serve_prlimit },
    [SYS_sched_setaffinity] = { .serve = serve_other_process },
    [SYS_sched_setparam] = { .serve = serve_other_process },
    [SYS_sched_setscheduler] = { .serve = serve_other_process },
    [SYS_sched_setattr] = { .serve = serve_other_process },
    [SYS_tkill] = { .serve = serve_other_process },
    [SYS_tgkill] = { .serve = serve_other_process },
    [SYS_rt_sigqueueinfo] = { .serve = serve_other_process },
    [SYS_rt_tgsigqueueinfo] = { .serve = serve_other_process },
    [SYS_kill] = { .serve = serve_kill },
    [SYS_pidfd_send_signal] = { .serve = serve_pidfd_signal },
    [SYS_setpriority] = { serve_priority, .fixed_flags = PRIO_PROCESS },
    [SYS_ioprio_set] = { serve_priority, .fixed_flags = IOPRIO_WHO_PROCESS },

    [SYS_getuid] = { serve_get_id, .fixed_flags = IDS_OF_USER },
    [SYS_geteuid] = { serve_get_id, .fixed_flags = IDS_OF_USER | IDS_EFFECTIVE },
    [SYS_getgid] = { serve_get_id, .fixed_flags = IDS_OF_GROUP },
    [SYS_getegid] = { serve_get_id, .fixed_flags = IDS_OF_GROUP | IDS_EFFECTIVE },
    [SYS_getresuid] = { serve_get_ids, .fixed_flags = IDS_OF_USER },
    [SYS_getresgid] = { serve_get_ids, .fixed_flags = IDS_OF_GROUP },
    [SYS_getgroups] = { .serve = serve_getgroups },
    [SYS_setuid] = { serve_set_id, .fixed_flags = IDS_OF_USER },
    [SYS_setgid] = { serve_set_id, .fixed_flags = IDS_OF_GROUP },
    [SYS_setreuid] = { serve_set_two_ids, .fixed_flags = IDS_OF_USER },
    [SYS_setregid] = { serve_set_two_ids, .fixed_flags = IDS_OF_GROUP },
    [SYS_setresuid] = { serve_set_three_ids, .fixed_flags = IDS_OF_USER },
    [SYS_setresgid] = { serve_set_three_ids, .fixed_flags = IDS_OF_GROUP },
    [SYS_setgroups] = { .serve = serve_setgroups },

/* arm64 has only the calls above. */
#ifdef SYS_open
    [SYS_open] = { serve_open, .path = 1, .flags = 2, .value = 3 },
    [SYS_creat] = { serve_open, .path = 1, .value = 2,
                    .fixed_flags = O_WRONLY | O_CREAT | O_TRUNC },
    [SYS_mkdir] = { serve_mkdir, .path = 1, .value = 2 },
    [SYS_mknod] = { serve_mknod, .path = 1, .value = 2 },
    [SYS_symlink] = { serve_symlink, .value = 1, .path = 2 },
    [SYS_unlink] = { serve_unlink, .path = 1 },
    [SYS_access] = { serve_access, .path = 1, .value = 2 },
    [SYS_readlink] = { serve_readlink, .path = 1, .value = 2 },
    [SYS_rmdir] = { serve_unlink, .path = 1, .fixed_flags = AT_REMOVEDIR },
    [SYS_rename] = { serve_rename, .path = 1, .new_path = 2 },
    [SYS_link] = { serve_link, .path = 1, .new_path = 2 },
    [SYS_chmod] = { serve_chmod, .path = 1, .value = 2 },
    [SYS_chown] = { serve_chown, .path = 1, .value = 2 },
    [SYS_lchown] = { serve_chown, .path = 1, .value = 2, .fixed_flags = AT_SYMLINK_NOFOLLOW },
    [SYS_utime] = { serve_utime, .path = 1, .value = 2 },
    [SYS_utimes] = { serve_utimes, .path = 1, .value = 2 },
    [SYS_futimesat] = { serve_utimes, .dir = 1, .path = 2, .value = 3 },
    [SYS_fork] = { .serve = serve_fork },
    [SYS_vfork] = { .serve = serve_fork },
#endif
};

const struct call_shape *call_shape_of(int number)
{
    bool known = number >= 0 && (size_t)number < COUNT_OF(shapes) && shapes[number].serve;
    return known ? &shapes[number] : NULL;
}

bool call_is_trapped(int number, const uint64_t *args, bool walled)
{
    const struct call_shape *shape = call_shape_of(number);
    if (shape && (shape->serve == serve_fstat || shape->serve == serve_statx))
        return (uint32_t)args[0] - WATCHED_FD_FIRST < WATCHED_FD_COUNT;
    if (shape && shape->serve == serve_access)
        return args[shape->value - 1] & W_OK;
    if (number == SYS_flock)
        return args[1] & LOCK_NB;
    if (number == SYS_fcntl)
        return (int)args[1] != F_SETLKW && (int)args[1] != F_OFD_SETLKW;
    if (walled && shape && shape->serve == serve_open && shape->flags)
        return args[shape->flags - 1] & (O_ACCMODE | O_CREAT | O_TRUNC);
    return shape;
}

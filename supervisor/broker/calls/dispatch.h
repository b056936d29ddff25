/* dispatch.h - which function serves each trapped call, by its number. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* NULL for a call that is not served. */
const struct call_shape *call_shape_of(int number);

/* Whether the filter traps it with these arguments. Exact for the calls that can block in the
 * kernel, and so be interrupted there. */
bool call_is_trapped(int number, const uint64_t *args, bool walled);

int serve_open(struct call *call);
int serve_openat2(struct call *call);
int serve_lock(struct call *call);
int serve_mkdir(struct call *call);
int serve_mknod(struct call *call);
int serve_symlink(struct call *call);
int serve_unlink(struct call *call);
int serve_rename(struct call *call);
int serve_link(struct call *call);
int serve_truncate(struct call *call);
int serve_chmod(struct call *call);
int serve_chown(struct call *call);
int serve_utime(struct call *call);
int serve_utimes(struct call *call);
int serve_utimensat(struct call *call);
int serve_setxattr(struct call *call);
int serve_removexattr(struct call *call);
int serve_exec(struct call *call);
int serve_fork(struct call *call);
int serve_clone(struct call *call);
int serve_umask(struct call *call);
int serve_other_process(struct call *call);
int serve_ptrace(struct call *call);
int serve_setrlimit(struct call *call);
int serve_prlimit(struct call *call);
int serve_process_memory(struct call *call);
int serve_pidfd_getfd(struct call *call);
int serve_kill(struct call *call);
int serve_priority(struct call *call);
int serve_pidfd_signal(struct call *call);

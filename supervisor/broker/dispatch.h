/* dispatch.h - which function serves each trapped call, and where that call keeps its arguments. */
#pragma once

#include "supervisor/broker/call.h"

/* Positions count from 1; 0 means that the call has no such argument. */
struct call_shape {
    int (*serve)(struct call *call);
    uint8_t dir;
    uint8_t path; /* a call with dir and no path works on that descriptor */
    uint8_t new_dir;
    uint8_t new_path;
    uint8_t flags;
    uint8_t value; /* the first of what is particular to the call, such as a mode */
    int fixed_flags;
};

/* NULL for a call that is not served. */
const struct call_shape *call_shape_of(int number);

static inline int call_flags(const struct call *call)
{
    const struct call_shape *shape = call->shape;
    return shape->flags ? (int)call->args[shape->flags - 1] : shape->fixed_flags;
}

static inline uint64_t call_value(const struct call *call, unsigned index)
{
    return call->args[call->shape->value - 1 + index];
}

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
int serve_aimed(struct call *call);
int serve_kill(struct call *call);
int serve_priority(struct call *call);
int serve_pidfd_signal(struct call *call);

/* syscalls.h - the one table of system calls, socket families and ioctls that a run may use. */
#pragma once

#include <sched.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Numbers that every architecture shares, and that libseccomp 2.5.2 has no names for. */
enum {
    NR_FUTEX_WAITV = 449,
    NR_SET_MEMPOLICY_HOME_NODE = 450,
    NR_FCHMODAT2 = 452,
    NR_MAP_SHADOW_STACK = 453,
    NR_FUTEX_WAKE = 454,
    NR_FUTEX_WAIT = 455,
    NR_FUTEX_REQUEUE = 456,
    NR_MSEAL = 462,
    NR_GETXATTRAT = 464,
    NR_LISTXATTRAT = 465,
};

/* The prctl option through which `gatehouse outside` reaches its supervisor. */
enum { PRCTL_GATEHOUSE = 0x47415445 };

/* close and fstat of these descriptors are trapped. The broker gives them out for staged files and
 * stand-ins. They lie below select's limit, and the count is a power of two that divides the first.
 */
enum { WATCHED_FD_FIRST = 992, WATCHED_FD_COUNT = 16 };

/* As a rule the threads of a process share one umask, and no other process does. Returns whether a
 * clone with these flags breaks that rule. */
static inline bool clone_shares_umask_unusually(uint64_t flags)
{
    return !(flags & CLONE_FS) != !(flags & CLONE_THREAD);
}

enum treatment {
    TREAT_ALLOW,
    TREAT_TRAP,
    TREAT_REFUSE,          /* EPERM; what no row names gets ENOSYS */
    TREAT_OPEN,            /* trapped unless the flags in `argument` make that needless */
    TREAT_NOT_FLAT,        /* only namespaces can contain it */
    TREAT_TRAP_IN_FLAT,    /* names a process or an address, which may be the host's */
    TREAT_SIGNAL,          /* the same, where Landlock does not confine signals */
    TREAT_TRAP_WITH_AGENT, /* could reach the agent */
    TREAT_READLINK,        /* trapped where a symlink could mislead the agent */
    TREAT_ACCESS,          /* trapped in a system if the mode in `argument` has W_OK */
    TREAT_IDS,             /* trapped in a system, where sudo pretends to change them */
    TREAT_SET_LIMIT,       /* trapped where a limit holds a role or pretended ids */
    TREAT_LOCK,            /* trapped if the flags in `argument` say not to wait */
    TREAT_PTRACE,          /* trapped where tracing begins or ends */
    TREAT_WATCHED_FD,      /* trapped for the watched descriptors */
    TREAT_FORK,            /* trapped where processes are counted */
    TREAT_CLONE,           /* the same, and for unusual sharing; refused with a namespace flag */
    TREAT_SEND,            /* refused with MSG_FASTOPEN in `argument`, which connects */
    TREAT_OWN_LIMITS,      /* prlimit */
    TREAT_SECCOMP,
};

struct syscall_group {
    enum treatment treatment;
    unsigned argument;
    const char *names; /* separated by spaces */
};

struct syscall_number {
    enum treatment treatment;
    int number;
};

enum socket_need { SOCKET_ALWAYS, SOCKET_IN_NAMESPACES, SOCKET_WITH_UNIX_LANDLOCK };

struct socket_kind {
    int family;
    int type;
    int protocol;
    enum socket_need need;
};

/* Each ends with a zeroed row. */
extern const struct syscall_group syscall_groups[];
extern const struct syscall_number syscall_numbers[];
extern const struct socket_kind socket_kinds[];
extern const uint32_t allowed_ioctls[];

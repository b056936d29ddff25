#include "supervisor/sandbox/syscalls.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/netlink.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <netinet/in.h>

const struct syscall_group syscall_groups[] = {
    /* Descriptors that the run already holds. */
    { TREAT_ALLOW, 0,
      "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek "
      "close_range dup dup2 dup3 fsync fdatasync sync syncfs sync_file_range ftruncate "
      "fallocate fadvise64 readahead sendfile splice tee vmsplice copy_file_range getdents "
      "getdents64 pipe pipe2 memfd_create io_setup io_destroy io_submit io_cancel io_getevents "
      "io_pgetevents" },
    /* Names and attributes, which are no secret. */
    { TREAT_ALLOW, 0,
      "stat lstat statfs fstatfs "
      "getcwd chdir fchdir getxattr lgetxattr fgetxattr listxattr llistxattr "
      "flistxattr inotify_init inotify_init1 inotify_add_watch inotify_rm_watch" },
    { TREAT_READLINK, 0, "readlink readlinkat" },
    { TREAT_ALLOW, 0,
      "brk mmap munmap mremap mprotect msync madvise mincore mlock mlock2 munlock mlockall "
      "munlockall remap_file_pages membarrier mbind get_mempolicy set_mempolicy "
      "pkey_alloc pkey_free pkey_mprotect" },
    { TREAT_ALLOW, 0,
      "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
      "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
      "timerfd_gettime futex set_robust_list get_robust_list rseq restart_syscall "
      "pause nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times alarm "
      "getitimer setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
      "rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigtimedwait rt_sigsuspend "
      "sigaltstack" },
    { TREAT_ALLOW, 0,
      "exit exit_group wait4 waitid set_tid_address arch_prctl personality getpid getppid gettid "
      "getpgid getpgrp setpgid getsid setsid "
      "capget getrlimit getrusage getpriority ioprio_get sched_yield "
      "sched_getaffinity sched_getparam sched_getscheduler sched_getattr sched_get_priority_max "
      "sched_get_priority_min sched_rr_get_interval getcpu getrandom uname sysinfo pidfd_open" },
    { TREAT_ACCESS, 1, "access" },
    { TREAT_ACCESS, 2, "faccessat faccessat2" },
    /* With no capabilities and no_new_privs these can only name the ids that the run has, as make
     * and posix_spawn do; the kernel refuses any change. */
    { TREAT_ALLOW, 0, "setfsuid setfsgid capset" },
    { TREAT_IDS, 0,
      "setuid setgid setreuid setregid setresuid setresgid setgroups getuid geteuid getgid getegid "
      "getresuid getresgid getgroups" },
    /* Landlock confines these to the run's own processes. */
    { TREAT_ALLOW, 0, "kcmp" },
    { TREAT_TRAP_WITH_AGENT, 0, "process_vm_readv process_vm_writev pidfd_getfd" },
    { TREAT_PTRACE, 0, "ptrace" },
    { TREAT_WATCHED_FD, 0, "close fstat newfstatat statx" },
    { TREAT_ALLOW, 0, "accept accept4 recvfrom recvmsg recvmmsg shutdown getsockname" },

    { TREAT_OPEN, 1, "open" },
    { TREAT_OPEN, 2, "openat" },
    { TREAT_TRAP, 0,
      "creat openat2 mkdir mkdirat mknod mknodat unlink unlinkat rmdir rename renameat renameat2 "
      "link linkat symlink symlinkat truncate chmod fchmod fchmodat chown lchown fchown fchownat "
      "utime utimes futimesat utimensat setxattr lsetxattr fsetxattr removexattr lremovexattr "
      "fremovexattr execve execveat connect bind listen getpeername" },
    /* The broker makes files for the run, so it keeps track of each process's umask. */
    { TREAT_TRAP, 0, "umask" },
    { TREAT_LOCK, 1, "flock" },
    { TREAT_FORK, 0, "fork vfork" },
    { TREAT_CLONE, 0, "clone" },
    { TREAT_SEND, 2, "sendmsg" },
    { TREAT_SEND, 3, "sendto sendmmsg" },
    { TREAT_SECCOMP, 0, "seccomp" },
    { TREAT_OWN_LIMITS, 0, "prlimit64" },
    { TREAT_SET_LIMIT, 0, "setrlimit" },
    { TREAT_SIGNAL, 0, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal" },
    { TREAT_TRAP_IN_FLAT, 0,
      "setpriority ioprio_set sched_setaffinity sched_setparam sched_setscheduler "
      "sched_setattr" },
    { TREAT_NOT_FLAT, 0,
      "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
      "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr" },

    /* Programs expect these to exist and to need a privilege. */
    { TREAT_REFUSE, 0,
      "mount umount2 pivot_root chroot unshare setns sethostname setdomainname reboot "
      "swapon swapoff acct settimeofday clock_settime adjtimex clock_adjtime init_module "
      "finit_module delete_module kexec_load kexec_file_load syslog vhangup iopl ioperm quotactl "
      "bpf perf_event_open userfaultfd open_by_handle_at fanotify_init" },
    { 0 },
};

const struct syscall_number syscall_numbers[] = {
    { TREAT_ALLOW, NR_FUTEX_WAITV },
    { TREAT_ALLOW, NR_SET_MEMPOLICY_HOME_NODE },
    { TREAT_TRAP, NR_FCHMODAT2 },
    { TREAT_ALLOW, NR_MAP_SHADOW_STACK },
    { TREAT_ALLOW, NR_FUTEX_WAKE },
    { TREAT_ALLOW, NR_FUTEX_WAIT },
    { TREAT_ALLOW, NR_FUTEX_REQUEUE },
    { TREAT_ALLOW, NR_MSEAL },
    { TREAT_ALLOW, NR_GETXATTRAT },
    { TREAT_ALLOW, NR_LISTXATTRAT },
    { 0 },
};

const struct socket_kind socket_kinds[] = {
    { AF_UNIX, SOCK_STREAM, 0, SOCKET_ALWAYS },
    { AF_UNIX, SOCK_SEQPACKET, 0, SOCKET_ALWAYS },
    { AF_UNIX, SOCK_DGRAM, 0, SOCKET_WITH_UNIX_LANDLOCK },
    { AF_INET, SOCK_STREAM, 0, SOCKET_ALWAYS },
    { AF_INET, SOCK_STREAM, IPPROTO_TCP, SOCKET_ALWAYS },
    { AF_INET6, SOCK_STREAM, 0, SOCKET_ALWAYS },
    { AF_INET6, SOCK_STREAM, IPPROTO_TCP, SOCKET_ALWAYS },
    { AF_INET, SOCK_DGRAM, 0, SOCKET_IN_NAMESPACES },
    { AF_INET, SOCK_DGRAM, IPPROTO_UDP, SOCKET_IN_NAMESPACES },
    { AF_INET6, SOCK_DGRAM, 0, SOCKET_IN_NAMESPACES },
    { AF_INET6, SOCK_DGRAM, IPPROTO_UDP, SOCKET_IN_NAMESPACES },
    { AF_NETLINK, SOCK_RAW, NETLINK_ROUTE, SOCKET_ALWAYS },
    { AF_NETLINK, SOCK_DGRAM, NETLINK_ROUTE, SOCKET_ALWAYS },
    { 0 },
};

/* Not here: TIOCSTI, TIOCLINUX and TIOCSETD, and whatever changes a file's attributes, which works
 * through a read-only descriptor. */
const uint32_t allowed_ioctls[] = {
    TCGETS,
    TCSETS,
    TCSETSW,
    TCSETSF,
    TCGETS2,
    TCSETS2,
    TCSETSW2,
    TCSETSF2,
    TCSBRK,
    TCSBRKP,
    TCXONC,
    TCFLSH,
    TIOCSCTTY,
    TIOCNOTTY,
    TIOCGPGRP,
    TIOCSPGRP,
    TIOCGSID,
    TIOCGWINSZ,
    TIOCSWINSZ,
    TIOCOUTQ,
    TIOCPKT,
    TIOCGETD,
    TIOCGPTN,
    TIOCSPTLCK,
    TIOCGPTPEER,
    FIONREAD,
    FIONBIO,
    FIOCLEX,
    FIONCLEX,
    FIOASYNC,
    FICLONE,
    FICLONERANGE,
    FIGETBSZ,
    FS_IOC_FIEMAP,
    FS_IOC_GETFLAGS,
    FS_IOC_FSGETXATTR,
    RNDGETENTCNT,
    SIOCATMARK,
    SIOCGIFCONF,
    SIOCGIFNAME,
    SIOCGIFINDEX,
    SIOCGIFFLAGS,
    SIOCGIFADDR,
    SIOCGIFNETMASK,
    SIOCGIFBRDADDR,
    SIOCGIFMTU,
    SIOCGIFHWADDR,
    SIOCGIFTXQLEN,
    0,
};

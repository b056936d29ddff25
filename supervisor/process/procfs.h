/* procfs.h - what the host's /proc says of one thread. Any thread. */
#pragma once

#include "supervisor/process/process.h"

struct thread_status {
    pid_t process;
    pid_t parent;
    pid_t tracer;
    pid_t inner_process; /* as the run sees them */
    pid_t inner_thread;
    unsigned threads;
    mode_t umask;
    char state;
    bool has_files;          /* false once the thread has given up its descriptors on its way out */
    uint64_t pending;        /* signals for this thread, */
    uint64_t shared_pending; /* and for any thread of its process */
    uint64_t blocked;
    uint64_t caught;
    uint64_t ignored;
};

/* A signal's place in those masks. */
static inline uint64_t signal_bit(int signal)
{
    return UINT64_C(1) << (signal - 1);
}

/* Where exec left the stack pointer, and where the strings of the environment begin and end. */
struct stack_layout {
    uint64_t start;
    uint64_t environment;
    uint64_t end;
};

bool procfs_stack_layout(pid_t process, struct stack_layout *layout);

/* The process that a pidfd of the supervisor's stands for; 0 or less if there is none. */
pid_t procfs_pid_of(int pidfd);

/* An O_PATH descriptor of the file that the thread has open as fd, or -errno. */
int procfs_pin_fd(pid_t thread, int fd);

/* The flags of the thread's fd. False, with flags unchanged, unless fd is now the pinned file. */
bool procfs_fd_flags(pid_t thread, int fd, int pinned, int *flags);

int procfs_status(pid_t thread, struct thread_status *status);

/* Whether the kernel has marked the thread to handle a signal or to stop. Never true by mistake. */
bool procfs_has_signal(pid_t thread);

/* Whether the thread descends from ancestor. */
bool procfs_descends(pid_t thread, pid_t ancestor);

/* The device number of its controlling terminal, or 0. */
dev_t procfs_terminal(pid_t thread);

/* Of a process that has ended: 128+N for a signal, or -1 if that cannot be had any more. */
int procfs_exit_status(pid_t pid, int pidfd);

int image_read(pid_t thread, struct image *image);
bool image_equal(const struct image *a, const struct image *b);
void image_release(struct image *image);

/* A wait status as a shell reports it. */
int exit_status_of(int wait_status);

/* process_table.h - the inside of the process table, for the broker and the decider. Any thread. */
#pragma once

#include "audit/write/writer.h"
#include "share/base/hash_table.h"
#include "supervisor/process/role.h"
#include "supervisor/process/step_table.h"
#include "supervisor/process/thread_cache.h"

/* An exec that has been let through, and not yet seen to succeed or fail. */
struct pending_exec {
    struct pending_exec *next;
    pid_t thread;
    struct image before;
    struct command *command;
};

struct process {
    pid_t pid;
    pid_t inner_pid; /* as the run sees it */
    int pidfd;
    bool is_first;
    struct steps *steps;
    _Atomic(struct run_step *) own_step; /* if it was started for one; set once */
    atomic_bool became_agent;            /* since then, and so has steps of its own */
    _Atomic(enum role) role;             /* changes only in the stop after an exec */
    atomic_uint references;
    atomic_bool ended;
    atomic_int status;                 /* from the tracer; -1 until then */
    atomic_bool needs_check;           /* it has a pending exec, or is unverified */
    _Atomic mode_t umask;              /* see processes_umask */
    _Atomic rlim_t lifted_stack_limit; /* to be put back, or 0; see agent_layout.h */

    pthread_mutex_t lock; /* for all below */
    struct command *command;
    struct pending_exec *pending;
    bool unverified;          /* nothing says yet that it runs what was allowed */
    struct hash_table grants; /* the decider's; values are freed */
    dev_t made_device;        /* of the file that it created last */
    ino_t made_inode;
    uint64_t refused_command; /* the decider's: hashes of the last exec that it refused, */
    uint64_t refused_name;    /* and of the name by which that was tried */
};

/* For the descendants of init, the first of which starts in cwd. */
struct processes *processes_new(pid_t init, const char *cwd, bool has_agent,
                                struct audit_writer *writer, struct steps *steps);

/* Adds the first process ahead of its first trapped call. */
int processes_add_first(struct processes *processes, pid_t pid);

/* Adds a child of init that is about to exec a command, as the first process did. */
int processes_join(struct processes *processes, pid_t pid);

/* A new reference to a thread that is in a trapped call, or NULL if it is gone. */
struct caller *processes_find_caller(struct processes *processes, pid_t thread);

/* A new reference to a process that has made a trapped call, or NULL. */
struct process *processes_find(struct processes *processes, pid_t pid);

/* The caller's umask, or -errno. Reading it from /proc costs more than making a file, so it is kept
 * for each process, and the broker updates it at each umask call. That stops for the whole run once
 * a clone has made a umask anything but one process's. */
int processes_umask(const struct processes *processes, const struct caller *caller);
void processes_stop_keeping_umasks(struct processes *processes);

/* Readable when processes have ended; processes_reap then records them. */
int processes_ended_fd(const struct processes *processes);
void processes_reap(struct processes *processes);

/* From the tracer, while the thread is still a zombie. The status is 128+N for a signal. */
void processes_note_exit(struct processes *processes, pid_t thread, int status);

/* The run is over, and its first process ended with that status. */
void processes_finish(struct processes *processes, int status);

uint64_t processes_next_serial(struct processes *processes);

/* Lists and records a command whose other fields are filled. The caller keeps its reference. */
void processes_add_command(struct processes *processes, struct command *command);

/* status is -1 if unknown, and result is -errno if the command never started. */
void processes_end_command(struct processes *processes, struct command *command, int result,
                           int status);

/* A new reference to the newest listed command with that image, or NULL. */
struct command *processes_find_command(struct processes *processes, const struct image *image);

void pending_exec_free(struct pending_exec *pending);

/* process.h - the run's processes that have made a trapped call, and the commands that they run.
 * Pids are the host's. Both are counted by reference; any thread. */
#pragma once

#include "policies/request.h"
#include "supervisor/process/step.h"

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>

/* What a process runs, as /proc shows it. */
struct image {
    dev_t device;
    ino_t inode;
    struct buffer command_line;
};

/* One started program. A forked child shares its parent's command until it starts its own. */
struct command {
    uint64_t serial;
    struct command *parent;
    pid_t pid;
    struct string_list argv;
    char *invoked; /* the path that the caller gave */
    char *program;
    char *cwd;
    bool writable;      /* the run could have written the program */
    int64_t started_ms; /* wall time */

    struct run_step *step; /* or NULL */
    bool is_hook;          /* the shell in which the agent runs gatehouse's hook */
    bool may_be_hook;      /* that one or the user's, so other commands are kept out of it */

    char *agent_file;       /* if it is the agent: its program or script */
    size_t agent_arguments; /* and where that file's arguments start in argv */

    atomic_llong ended_ms; /* 0 while it runs */
    atomic_int status;     /* 128+N for a signal; -1 where it is not known */

    struct image image;
    int64_t approval; /* the request by which a person allowed it, or 0 */
    uint64_t event;
    _Atomic(struct new_folder *) new_folder; /* see once_grants.h */
    atomic_uint references;
};

struct process;
struct processes;

struct command *command_ref(struct command *command);
void command_unref(struct command *command);

/* The command as the maker of a request. The result borrows from it. */
struct actor command_actor(const struct command *command, bool agent);

struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/* A new reference to what it runs now. */
struct command *process_command(struct process *process);

bool process_is_agent(const struct process *process);

uint64_t process_command_serial(struct process *process);

/* The step that its request belongs to: a new reference, or NULL; and that step's number, or 0. */
struct run_step *process_step(struct process *process, const struct request *request);
int64_t process_step_number(struct process *process, const struct request *request);

/* A close-on-exec copy of one of its descriptors, or -errno. Before Linux 6.9, once the process's
 * first thread has ended, the result is only an O_PATH descriptor of the same file. */
int process_take_fd(const struct process *process, int fd);
bool process_leader_has_ended(const struct process *process);

/* The flags of its descriptor fd, given what process_take_fd returned for that. */
int process_fd_flags(const struct process *process, int fd, int copy);

/* Visits the commands that run and the last few hundred that ended, in order of serial. The table
 * is locked meanwhile. */
void processes_each_command(struct processes *processes,
                            void (*visit)(const struct command *command, void *data), void *data);

#include "supervisor/process/process_table.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "share/base/units.h"
#include "supervisor/process/procfs.h"

#include <signal.h>
#include <string.h>
#include <sys/epoll.h>

enum { MAX_ENDED = 300, REAP_BATCH = 64 };

struct processes {
    pid_t init;
    const char *first_cwd;
    bool has_agent;
    struct audit_writer *writer;
    struct steps *steps;
    int ended_fd;
    atomic_ullong last_serial;
    atomic_bool umasks_unknown;
    struct thread_cache thread_cache;

    pthread_mutex_t lock; /* taken after a process's own */
    struct hash_table by_pid;
    struct process *first;
    struct command **commands;
    size_t command_count;
    size_t ended_count;
};

struct processes *processes_new(pid_t init, const char *cwd, bool has_agent,
                                struct audit_writer *writer, struct steps *steps)
{
    struct processes *processes = memory_new(sizeof *processes);
    processes->init = init;
    processes->first_cwd = cwd;
    processes->has_agent = has_agent;
    processes->writer = writer;
    processes->steps = steps;
    processes->ended_fd = epoll_create1(EPOLL_CLOEXEC);
    pthread_mutex_init(&processes->thread_cache.lock, NULL);
    pthread_mutex_init(&processes->lock, NULL);
    return processes;
}

int processes_ended_fd(const struct processes *processes)
{
    return processes->ended_fd;
}

/* Until a process has been reaped no other can have its pid, so a live pidfd proves the entry. */
struct process *processes_find(struct processes *processes, pid_t pid)
{
    pthread_mutex_lock(&processes->lock);
    struct process *process = hash_table_get(&processes->by_pid, &pid, sizeof pid);
    if (process)
        process_ref(process);
    pthread_mutex_unlock(&processes->lock);
    if (!process || pidfd_send_signal(process->pidfd, 0, NULL, 0) == 0)
        return process;
    process_unref(process);
    return NULL;
}

/* Stands for what a process runs until that is known; it is in no list and no record. */
static struct command *unknown_command(const char *cwd)
{
    struct command *command = memory_new(sizeof *command);
    string_list_add(&command->argv, "gatehouse");
    command->program = string_copy("gatehouse");
    command->cwd = string_copy(cwd);
    command->references = 1;
    return command;
}

/* A process that has never made a trapped call has never called exec, so it runs what its nearest
 * known ancestor ran; unless that ancestor's own exec is yet to be checked. */
static void inherit(struct processes *processes, struct process *process, pid_t parent)
{
    struct process *ancestor = NULL;
    struct thread_status status;
    while (parent != processes->init && !(ancestor = processes_find(processes, parent)) &&
           procfs_status(parent, &status) == 0)
        parent = status.parent;
    process->unverified = !ancestor || ancestor->needs_check;
    process->command = ancestor ? process_command(ancestor) : unknown_command(processes->first_cwd);
    process_unref(ancestor);
}

static struct process *add(struct processes *processes, const struct thread_status *status,
                           bool joins)
{
    AUTO_FD int pidfd = pidfd_open(status->process, 0);
    int role = processes->has_agent ? role_read(status->process) : ROLE_COMMAND;
    if (pidfd < 0 || role < 0)
        return NULL;
    struct process *process = memory_new(sizeof *process);
    process->pid = status->process;
    process->inner_pid = status->inner_process;
    process->pidfd = fd_take(&pidfd);
    process->role = role;
    process->umask = status->umask;
    process->steps = processes->steps;
    process->status = -1;
    process->references = 1;
    pthread_mutex_init(&process->lock, NULL);
    inherit(processes, process, status->parent);

    pthread_mutex_lock(&processes->lock);
    struct process *rival = hash_table_get(&processes->by_pid, &process->pid, sizeof process->pid);
    if (rival && pidfd_send_signal(rival->pidfd, 0, NULL, 0) == 0) {
        process_unref(process);
        process = rival;
    } else {
        if (joins) {
            process->unverified = false;
        } else if (!processes->first) {
            processes->first = process_ref(process);
            process->is_first = true;
            process->unverified = false;
        }
        process->needs_check = process->unverified;
        hash_table_put(&processes->by_pid, &process->pid, sizeof process->pid, process);
        struct epoll_event event = { EPOLLIN | EPOLLONESHOT, { .ptr = process } };
        epoll_ctl(processes->ended_fd, EPOLL_CTL_ADD, process->pidfd, &event);
    }
    process_ref(process);
    pthread_mutex_unlock(&processes->lock);
    return process;
}

static struct process *find_process(struct processes *processes, pid_t thread)
{
    struct process *process = processes_find(processes, thread);
    struct thread_status status;
    if (process || procfs_status(thread, &status) < 0)
        return process;
    process = status.process == thread ? NULL : processes_find(processes, status.process);
    return process ? process : add(processes, &status, false);
}

int processes_add_first(struct processes *processes, pid_t pid)
{
    struct process *process = find_process(processes, pid);
    int result = process ? 0 : -ESRCH;
    process_unref(process);
    return result;
}

int processes_join(struct processes *processes, pid_t pid)
{
    struct thread_status status;
    struct process *process =
        procfs_status(pid, &status) < 0 ? NULL : add(processes, &status, true);
    int result = process ? 0 : -ESRCH;
    process_unref(process);
    return result;
}

/* The folder is opened first, so that if the id changes hands meanwhile, it is a dead thread's. */
struct caller *processes_find_caller(struct processes *processes, pid_t thread)
{
    struct caller *caller = thread_cache_find(&processes->thread_cache, thread);
    if (caller || !(caller = caller_open(thread)))
        return caller;
    caller->process = find_process(processes, thread);
    if (caller->process)
        thread_cache_remember(&processes->thread_cache, caller);
    else
        caller_unref(TAKE(caller));
    return caller;
}

int processes_umask(const struct processes *processes, const struct caller *caller)
{
    struct thread_status status;
    if (!processes->umasks_unknown)
        return (int)caller->process->umask;
    return procfs_status(caller->thread, &status) ?: (int)status.umask;
}

void processes_stop_keeping_umasks(struct processes *processes)
{
    processes->umasks_unknown = true;
}

uint64_t processes_next_serial(struct processes *processes)
{
    return ++processes->last_serial;
}

void processes_add_command(struct processes *processes, struct command *command)
{
    audit_write_command(processes->writer,
                        &(struct audit_command){ .serial = command->serial,
                                                 .parent = command->parent->serial,
                                                 .pid = command->pid,
                                                 .argv = &command->argv,
                                                 .program = command->program,
                                                 .cwd = command->cwd,
                                                 .agent = command->agent_file,
                                                 .step = step_number(command->step) });
    pthread_mutex_lock(&processes->lock);
    size_t at = processes->command_count++;
    processes->commands = memory_resize(processes->commands, at + 1, sizeof(void *));
    for (; at && processes->commands[at - 1]->serial > command->serial; at--)
        processes->commands[at] = processes->commands[at - 1];
    processes->commands[at] = command_ref(command);
    pthread_mutex_unlock(&processes->lock);
}

static void forget_oldest_ended(struct processes *processes)
{
    for (size_t i = 0; i < processes->command_count; i++) {
        if (!processes->commands[i]->ended_ms)
            continue;
        command_unref(processes->commands[i]);
        processes->command_count--;
        memmove(&processes->commands[i], &processes->commands[i + 1],
                (processes->command_count - i) * sizeof(void *));
        processes->ended_count--;
        return;
    }
}

void processes_end_command(struct processes *processes, struct command *command, int result,
                           int status)
{
    long long running = 0;
    int64_t now_ms = clock_wall_ms();
    if (!atomic_compare_exchange_strong(&command->ended_ms, &running, now_ms))
        return;
    command->status = status;
    audit_write_outcome(processes->writer, command->event,
                        &(struct audit_outcome){ .result = result,
                                                 .duration_ms = now_ms - command->started_ms,
                                                 .has_status = status >= 0,
                                                 .status = status });
    pthread_mutex_lock(&processes->lock);
    if (++processes->ended_count > MAX_ENDED)
        forget_oldest_ended(processes);
    pthread_mutex_unlock(&processes->lock);
}

struct command *processes_find_command(struct processes *processes, const struct image *image)
{
    struct command *found = NULL;
    pthread_mutex_lock(&processes->lock);
    for (size_t i = processes->command_count; i-- > 0 && !found;)
        if (image_equal(&processes->commands[i]->image, image))
            found = command_ref(processes->commands[i]);
    pthread_mutex_unlock(&processes->lock);
    return found;
}

void processes_each_command(struct processes *processes,
                            void (*visit)(const struct command *command, void *data), void *data)
{
    pthread_mutex_lock(&processes->lock);
    for (size_t i = 0; i < processes->command_count; i++)
        visit(processes->commands[i], data);
    pthread_mutex_unlock(&processes->lock);
}

/* Every command that the process has been, one exec after another, ends with it. */
static void end_commands(struct processes *processes, struct process *process, int status)
{
    pthread_mutex_lock(&process->lock);
    for (struct pending_exec *pending = process->pending; pending; pending = pending->next)
        processes_end_command(processes, pending->command, 0, status);
    for (struct command *command = process->command; command && command->pid == process->pid;
         command = command->parent)
        processes_end_command(processes, command, 0, status);
    pthread_mutex_unlock(&process->lock);
    if (process->own_step)
        steps_note_process_end(processes->steps, process->own_step, status);
}

void processes_note_exit(struct processes *processes, pid_t thread, int status)
{
    struct process *process = processes_find(processes, thread);
    if (process)
        process->status = status;
    /* The hook that ends the step may come before processes_reap. */
    if (process && process->own_step && process->own_step->has_process)
        process->own_step->status = status;
    process_unref(process);
}

/* A traced process stays a zombie until the tracer has noted its status, so one of the two has it.
 */
static int exit_status(const struct process *process)
{
    int status = process->status < 0 ? procfs_exit_status(process->pid, process->pidfd) : -1;
    return status < 0 ? process->status : status;
}

void processes_reap(struct processes *processes)
{
    struct epoll_event events[REAP_BATCH];
    for (int count = REAP_BATCH; count == REAP_BATCH;) {
        count = epoll_wait(processes->ended_fd, events, REAP_BATCH, 0);
        for (int i = 0; i < count; i++) {
            struct process *process = events[i].data.ptr;
            process->ended = true;
            thread_cache_forget(&processes->thread_cache, process);
            int status = exit_status(process);
            pthread_mutex_lock(&processes->lock);
            if (hash_table_get(&processes->by_pid, &process->pid, sizeof process->pid) == process)
                hash_table_remove(&processes->by_pid, &process->pid, sizeof process->pid);
            pthread_mutex_unlock(&processes->lock);
            if (!process->is_first)
                end_commands(processes, process, status);
            process_unref(process);
        }
    }
}

void processes_finish(struct processes *processes, int status)
{
    processes_reap(processes);
    if (processes->first)
        end_commands(processes, processes->first, status);
}

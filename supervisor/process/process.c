#include "share/base/pidfd.h"
#include "supervisor/process/proc_scan.h"
#include "supervisor/process/process_table.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

struct command *command_ref(struct command *command)
{
    if (command)
        atomic_fetch_add(&command->references, 1);
    return command;
}

void command_unref(struct command *command)
{
    while (command && atomic_fetch_sub(&command->references, 1) == 1) {
        struct command *parent = command->parent;
        string_list_release(&command->argv);
        image_release(&command->image);
        free(command->invoked);
        free(command->program);
        free(command->cwd);
        free(command->agent_file);
        free(command->new_folder);
        step_unref(command->step);
        free(command);
        command = parent;
    }
}

struct actor command_actor(const struct command *command, bool agent)
{
    return (struct actor){ .kind = agent ? ACTOR_AGENT : ACTOR_COMMAND,
                           .argv = command->argv,
                           .invoked = command->invoked,
                           .program = command->program,
                           .cwd = command->cwd,
                           .writable = command->writable };
}

void pending_exec_free(struct pending_exec *pending)
{
    image_release(&pending->before);
    command_unref(pending->command);
    free(pending);
}

struct process *process_ref(struct process *process)
{
    atomic_fetch_add(&process->references, 1);
    return process;
}

void process_unref(struct process *process)
{
    if (!process || atomic_fetch_sub(&process->references, 1) != 1)
        return;
    while (process->pending) {
        struct pending_exec *pending = process->pending;
        process->pending = pending->next;
        pending_exec_free(pending);
    }
    close(process->pidfd);
    command_unref(process->command);
    step_unref(process->own_step);
    hash_table_release(&process->grants, free);
    pthread_mutex_destroy(&process->lock);
    free(process);
}

static bool process_is_alive(const struct process *process)
{
    return !process->ended && poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) <= 0;
}

struct command *process_command(struct process *process)
{
    pthread_mutex_lock(&process->lock);
    struct command *command = command_ref(process->command);
    pthread_mutex_unlock(&process->lock);
    return command;
}

bool process_is_agent(const struct process *process)
{
    return process->role == ROLE_AGENT;
}

uint64_t process_command_serial(struct process *process)
{
    pthread_mutex_lock(&process->lock);
    uint64_t serial = process->command->serial;
    pthread_mutex_unlock(&process->lock);
    return serial;
}

struct run_step *process_step(struct process *process, const struct request *request)
{
    pthread_mutex_lock(&process->lock);
    const struct command *command = process->command;
    struct run_step *own = process->became_agent ? NULL : process->own_step;
    struct run_step *step = step_ref(own ?: command->step);
    bool is_command = !process->is_first && process->role == ROLE_COMMAND;
    int64_t started_ms = is_command ? command->started_ms : 0;
    bool may_have_step = process->steps && !command->is_hook;
    pthread_mutex_unlock(&process->lock);
    return step || !may_have_step ? step : steps_for_request(process->steps, request, started_ms);
}

int64_t process_step_number(struct process *process, const struct request *request)
{
    AUTO_STEP struct run_step *step = process_step(process, request);
    return step_number(step);
}

static int take_fd(int pidfd, int fd)
{
    int copy = pidfd_getfd(pidfd, fd, 0);
    return copy < 0 ? -errno : copy;
}

/* A process's pidfd means its first thread, which may have ended before the others. From Linux 6.9
 * another thread can have one, by a flag with O_EXCL's value. */
static int take_fd_from_others(const struct process *process, int fd)
{
    AUTO_FREE pid_t *threads = NULL;
    size_t count = proc_scan_threads(process->pid, &threads);
    int copy = -ESRCH;
    for (size_t i = 0; i < count && copy == -ESRCH; i++) {
        AUTO_FD int thread = pidfd_open(threads[i], O_EXCL);
        if (thread >= 0 && tgkill(process->pid, threads[i], 0) == 0 && process_is_alive(process))
            copy = take_fd(thread, fd);
    }
    return copy;
}

int process_take_fd(const struct process *process, int fd)
{
    int copy = take_fd(process->pidfd, fd);
    return copy == -ESRCH ? take_fd_from_others(process, fd) : copy;
}

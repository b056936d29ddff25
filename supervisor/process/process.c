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
static int take_fd_from_thread(const struct process *process, pid_t thread, int fd)
{
    AUTO_FD int pidfd = pidfd_open(thread, O_EXCL);
    AUTO_FD int copy = pidfd >= 0        ? take_fd(pidfd, fd)
                       : errno == EINVAL ? procfs_pin_fd(thread, fd)
                                         : -ESRCH;
    bool is_same_thread = tgkill(process->pid, thread, 0) == 0 && process_is_alive(process);
    return !is_same_thread ? -ESRCH : copy < 0 ? copy : fd_take(&copy);
}

static bool has_ended(pid_t thread)
{
    struct thread_status status;
    return procfs_status(thread, &status) < 0 || !status.has_files;
}

bool process_leader_has_ended(const struct process *process)
{
    return has_ended(process->pid);
}

/* On older kernels a thread that has ended gives EBADF or EACCES in place of ESRCH. */
static bool needs_another_thread(int result, pid_t thread)
{
    return result == -ESRCH || (result < 0 && has_ended(thread));
}

int process_take_fd(const struct process *process, int fd)
{
    int copy = take_fd(process->pidfd, fd);
    if (!needs_another_thread(copy, process->pid))
        return copy;
    AUTO_FREE pid_t *threads = NULL;
    size_t count = proc_scan_threads(process->pid, &threads);
    for (size_t i = 0; i < count; i++) {
        copy = take_fd_from_thread(process, threads[i], fd);
        if (!needs_another_thread(copy, threads[i]))
            return copy;
    }
    return -ESRCH;
}

int process_fd_flags(const struct process *process, int fd, int copy)
{
    int flags = fcntl(copy, F_GETFL);
    if (!(flags & O_PATH))
        return flags;
    /* If the first thread still has its descriptors, the copy did not come from procfs_pin_fd. */
    AUTO_FD int again = take_fd(process->pidfd, fd);
    if (again >= 0)
        return flags;
    AUTO_FREE pid_t *threads = NULL;
    size_t count = proc_scan_threads(process->pid, &threads);
    for (size_t i = 0; i < count; i++)
        if (procfs_fd_flags(threads[i], fd, copy, &flags))
            break;
    return flags;
}

#include "supervisor/broker/calls/exec.h"

#include "share/base/memory.h"
#include "share/base/pidfd.h"
#include "supervisor/process/agent_layout.h"
#include "supervisor/process/procfs.h"

#include <fcntl.h>
#include <signal.h>

/* Another thread's call proves nothing, since the exec may still be under way. A thread that
 * succeeds takes its leader's id, and its own is gone. */
static bool is_over(const struct call *call, const struct pending_exec *pending)
{
    pid_t pid = call->process->pid;
    return pending->thread == call->tid ||
           (pending->thread != pid && tgkill(pid, pending->thread, 0) < 0);
}

/* Finishes the execs that are over, and returns whether the process runs something accounted for.
 */
static bool finish_pending_execs(struct call *call, const struct image *image,
                                 struct pending_exec *over)
{
    struct process *process = call->process;
    bool known = false;
    agent_layout_restore_limit(process);
    while (over) {
        struct pending_exec *pending = over;
        over = pending->next;
        bool started = image_equal(image, &pending->command->image);
        known |= started || image_equal(image, &pending->before);
        if (started) {
            command_unref(process->command);
            process->command = command_ref(pending->command);
        } else {
            processes_end_command(call->deps->processes, pending->command, -ENOEXEC, -1);
        }
        pending_exec_free(pending);
    }
    return known;
}

static struct pending_exec *take_finished_execs(struct call *call)
{
    struct pending_exec *over = NULL;
    for (struct pending_exec **link = &call->process->pending; *link;) {
        struct pending_exec *pending = *link;
        if (is_over(call, pending)) {
            *link = pending->next;
            pending->next = over;
            over = pending;
        } else {
            link = &pending->next;
        }
    }
    return over;
}

static void verify(struct process *process, struct command *command)
{
    pthread_mutex_lock(&process->lock);
    command_unref(process->command);
    process->command = command;
    process->unverified = false;
    process->needs_check = process->pending;
    pthread_mutex_unlock(&process->lock);
}

static int authorise_running_program(struct call *call, struct image *image)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    file.lookup = (struct lookup){ &call->broker->fs, call->caller, AT_FDCWD, "/proc/self/exe",
                                   .follow = FOLLOW_ALWAYS };
    struct command *command = exec_new_command();
    string_list_add_block(&command->argv, image->command_line.data, image->command_line.length);
    if (!command->argv.count)
        string_list_add(&command->argv, "");
    command->image = *image;
    *image = (struct image){ 0 };
    int result = resolve(&file.lookup, &file.at);
    if (result == 0)
        result = file.at.object < 0 ? -ENOENT : exec_authorise_read(call, &file);
    if (result == 0)
        result = exec_authorise(call, &file, file.at.path.data, command);
    if (result == 0)
        verify(call->process, command);
    else
        command_unref(command);
    return result;
}

int exec_check(struct call *call)
{
    struct process *process = call->process;
    AUTO(image_release) struct image image = { 0 };
    pthread_mutex_lock(&process->lock);
    /* The image is read after it is known which execs are over, so that it is not an earlier one.
     */
    struct pending_exec *over = take_finished_execs(call);
    int result = over || process->unverified ? image_read(call->tid, &image) : 0;
    if (over)
        process->unverified = !finish_pending_execs(call, &image, over);
    bool unverified = process->unverified;
    process->needs_check = unverified || process->pending;
    pthread_mutex_unlock(&process->lock);

    if (unverified && result == 0) {
        /* A process first seen as an orphan is a fork of some command that was let through. */
        struct command *forked =
            over ? NULL : processes_find_command(call->deps->processes, &image);
        if (forked)
            verify(process, forked);
        else
            result = authorise_running_program(call, &image);
    }
    if (result < 0 && result > CALL_RESTART)
        pidfd_send_signal(process->pidfd, SIGKILL, NULL, 0);
    return result;
}

#include "supervisor/broker/calls/hook_call.h"

#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>
#include <linux/seccomp.h>

/* A step's commands cannot report, nor can a second copy of the agent that one of them starts. */
static bool may_report(struct call *call)
{
    struct process *process = call->process;
    struct command *command = process_command(process);
    bool by_shell = command->is_hook && !call->broker->fs.plan->system;
    bool may = !process->own_step && !command->step &&
               (by_shell || process->role != ROLE_COMMAND || !call->broker->fs.plan->has_agent);
    command_unref(command);
    return may && !call->deps->settings->no_hooks;
}

int serve_hook(struct call *call, int flags)
{
    AUTO_FD int input = may_report(call) ? process_take_fd(call->process, STDIN_FILENO) : -1;
    if (input >= 0) {
        AUTO_FD int output = process_take_fd(call->process, STDOUT_FILENO);
        thread_pool_call_blocks(call->source->pool, call->slot);
        hook_server_serve(call->deps->hooks, input, output);
    }
    AUTO_FD int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return null < 0 ? -errno : install_fd(call, null, flags);
}

/* The agent writes the message only after the exec, and then waits for the end of the output. */
int serve_hook_at_exec(struct call *call)
{
    AUTO_FD int input = process_take_fd(call->process, STDIN_FILENO);
    AUTO_FD int output = process_take_fd(call->process, STDOUT_FILENO);
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int result = install_fd_as(call, null, 0, stream);
        if (result < 0)
            return result;
    }
    struct seccomp_notif_resp go_on = { .id = call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE };
    TEMP_FAILURE_RETRY(ioctl(call->source->listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on));
    if (input >= 0 && !call->deps->settings->no_hooks) {
        thread_pool_call_blocks(call->source->pool, call->slot);
        hook_server_serve(call->deps->hooks, input, output);
    }
    return CALL_GONE;
}

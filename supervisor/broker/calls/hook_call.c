#include "supervisor/broker/calls/hook_call.h"

#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/process/process_table.h"

#include <fcntl.h>

/* A step's commands cannot report, nor can a second copy of the agent that one of them starts. */
static bool may_report(struct call *call)
{
    struct process *process = call->process;
    struct command *command = process_command(process);
    bool may =
        !process->own_step && !command->step &&
        (command->is_hook || process->role != ROLE_COMMAND || !call->broker->fs.plan->has_agent);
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

#include "supervisor/broker/calls/hook_call.h"

#include "policies/match/shell_unwrap.h"
#include "share/base/memory.h"
#include "supervisor/broker/calls/hook_relay.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/broker/serve/install_fd.h"
#include "supervisor/process/process_table.h"
#include "supervisor/rules/environment.h"

#include <fcntl.h>

/* A step's commands cannot report, nor can a second copy of the agent that one of them starts. In a
 * system a launcher, such as a service, is made of files that commands have written. */
static bool may_report(struct call *call)
{
    struct process *process = call->process;
    struct command *command = process_command(process);
    const struct plan *plan = call->broker->fs.plan;
    bool has_role = plan->system ? process->role == ROLE_AGENT
                                 : command->is_hook || process->role != ROLE_COMMAND;
    bool may = !process->own_step && !command->step && (has_role || !plan->has_agent);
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
    bool reports = !call->deps->settings->no_hooks &&
                   (call->process->role == ROLE_AGENT || !call->broker->fs.plan->has_agent);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        int result = install_fd_as(call, null, 0, stream);
        if (result < 0)
            return result;
    }
    call_reply(call, CALL_CONTINUE);
    if (input >= 0 && reports) {
        thread_pool_call_blocks(call->source->pool, call->slot);
        hook_server_serve(call->deps->hooks, input, output);
    }
    return CALL_GONE;
}

/* All agents but Codex give a hook this variable, and Codex starts one by a shell. */
static bool looks_like_hook(const struct string_list *argv, const struct string_list *environment)
{
    if (environment_get(environment, "CLAUDE_PROJECT_DIR"))
        return true;
    AUTO_FREE char *tools_command = shell_unwrap(argv);
    return shell_script(argv) && !tools_command &&
           !environment_get(environment, "CODEX_TOOL_CALL_ID");
}

/* A hook is sent a message, while the command of a shell tool has no input or a terminal. */
bool hook_call_may_be_users(struct call *call, const struct string_list *argv,
                            const struct string_list *environment)
{
    if (!looks_like_hook(argv, environment))
        return false;
    AUTO_FD int input = process_take_fd(call->process, STDIN_FILENO);
    struct stat info;
    if (input < 0 || fstat(input, &info) < 0)
        return input != -EBADF;
    return S_ISFIFO(info.st_mode) || S_ISSOCK(info.st_mode);
}

/* Puts a new pipe in the place of the caller's pipe or socket. Any other stream is left alone. */
static int divert(struct call *call, int stream, int *to_agent, int *to_program)
{
    AUTO_FD int former = process_take_fd(call->process, stream);
    struct stat info;
    int ends[2];
    if (former < 0 || fstat(former, &info) < 0)
        return former == -EBADF ? 0 : -EIO;
    if (!S_ISFIFO(info.st_mode) && !S_ISSOCK(info.st_mode))
        return 0;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_FD int programs = ends[stream != STDIN_FILENO];
    *to_program = ends[stream == STDIN_FILENO];
    *to_agent = fd_take(&former);
    int result = install_fd_as(call, programs, 0, stream);
    return result < 0 ? result : 0;
}

int hook_call_relay(struct call *call)
{
    int to_agent[RELAYED_STREAMS] = { -1, -1, -1 };
    int to_program[RELAYED_STREAMS] = { -1, -1, -1 };
    int result = divert(call, STDIN_FILENO, to_agent, to_program);
    if (to_agent[STDIN_FILENO] < 0)
        return result;
    for (int stream = STDOUT_FILENO; result == 0 && stream < RELAYED_STREAMS; stream++)
        result = divert(call, stream, &to_agent[stream], &to_program[stream]);
    int pidfd = fcntl(call->process->pidfd, F_DUPFD_CLOEXEC, 0);
    return hook_relay_start(call->deps->hooks, pidfd, to_agent, to_program) ?: result;
}

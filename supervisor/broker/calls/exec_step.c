#include "supervisor/broker/calls/exec_step.h"

#include "policies/match/shell_unwrap.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/broker_state.h"
#include "supervisor/hooks/hook_setup.h"
#include "supervisor/process/process_table.h"
#include "supervisor/rules/environment.h"

static bool is_in_step(struct process *process, const struct command *running)
{
    return process->own_step || running->step;
}

bool exec_step_needs_environment(struct call *call)
{
    struct command *running = process_command(call->process);
    bool needs = call->deps->settings->agent_count && !is_in_step(call->process, running);
    command_unref(running);
    return needs;
}

/* The first process stays the first program through an exec, as from a wrapper script. But a shell
 * that has started other commands execs the last one of its -c script. */
static bool is_top_level(struct call *call, const struct command *running)
{
    const struct process *process = call->process;
    return !process->is_first ||
           (shell_script(&running->argv) && steps_have_begun(call->deps->steps));
}

void exec_step_assign(struct call *call, struct command *command,
                      const struct string_list *environment)
{
    struct process *process = call->process;
    struct command *running = process_command(process);
    struct run_step *step = NULL;
    bool free_of_steps = !command->agent_file && !is_in_step(process, running);
    command->is_hook = free_of_steps && text_equal(shell_script(&command->argv), HOOK_COMMAND) &&
                       (process->role != ROLE_COMMAND || !call->broker->fs.plan->has_agent);
    if (free_of_steps && !command->is_hook) {
        struct step_start start = { &command->argv,
                                    environment_get(environment, "CODEX_TOOL_CALL_ID"),
                                    is_top_level(call, running), process->role };
        step = steps_for_program(call->deps->steps, &start);
    }
    command_unref(running);
    if (command->agent_file && process->own_step)
        process->became_agent = true;
    struct run_step *none = NULL;
    if (step && !atomic_compare_exchange_strong(&process->own_step, &none, step))
        step_unref(step);
}

#include "supervisor/broker/calls/tool_targets.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/sandbox/plan/plan.h"

#include <fcntl.h>

static void add_targets(const struct call *call, struct string_list *paths)
{
    if (call->process->role == ROLE_AGENT)
        steps_add_open_paths(call->deps->steps, paths);
}

/* A file that commands read masked is left out. The agent checks an edit against the real file
 * before it announces the call, so its tools must always see the same content. A file that
 * the user's own rule gives to the agent is left out too, since that rule is meant for its tools.
 */
static bool is_guarded_for_agent(const struct call *call, const char *path)
{
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    struct request read = { KIND_READ,
                            OP_READ,
                            .target = path,
                            .maskable = true,
                            .this_run = sandbox_fs_is_this_runs(&call->broker->fs, path),
                            .actor.kind = ACTOR_COMMAND };
    struct decision for_commands = policy_decide(policy, &read);
    if (for_commands.verdict == VERDICT_ALLOW || !for_commands.sensitive)
        return false;
    read.actor.kind = ACTOR_AGENT;
    struct decision for_agent = policy_decide(policy, &read);
    return for_agent.verdict == VERDICT_ALLOW && for_agent.rule && for_agent.rule->shipped;
}

/* Claude Code searches by starting its own program again as ripgrep, which is still the agent. A
 * call can spell the folder in many ways, and ripgrep never needs the login. So whatever it reads
 * counts as a target. */
static bool is_searching(const struct call *call)
{
    if (call->process->role != ROLE_AGENT)
        return false;
    struct command *command = process_command(call->process);
    bool is_ripgrep = text_equal(command->invoked, "/proc/self/exe") && command->argv.count &&
                      text_equal(command->argv.items[0], "rg");
    command_unref(command);
    return is_ripgrep;
}

/* A process's file in /proc has another path for each of its threads. */
static bool leads_to(const struct call *call, const char *target, const char *path)
{
    const struct lookup lookup = { &call->broker->fs, call->caller, AT_FDCWD, target,
                                   .follow = FOLLOW_ALWAYS };
    AUTO_RESOLVED struct resolved at = RESOLVED_NONE;
    if (resolve(&lookup, &at) < 0)
        return false;
    return process_access_is_private(at.path.data)
               ? text_equal(path_name(at.path.data), path_name(path))
               : text_equal(at.path.data, path);
}

bool tool_targets_may_include(const struct call *call, const char *path)
{
    AUTO_STRINGS struct string_list targets = { 0 };
    add_targets(call, &targets);
    return (targets.count || is_searching(call)) && is_guarded_for_agent(call, path);
}

int tool_targets_examine(struct call *call, struct call_file *file)
{
    AUTO_STRINGS struct string_list targets = { 0 };
    add_targets(call, &targets);
    const char *path = file->at.path.data;
    bool searching = is_searching(call);
    if (!(targets.count || searching) || S_ISDIR(file->at.info.st_mode))
        return 0;
    bool in_proc = process_access_is_private(path);
    if (!in_proc && !is_guarded_for_agent(call, path))
        return 0;
    file->tool_target = searching;
    for (size_t i = 0; i < targets.count && !file->tool_target; i++)
        file->tool_target = leads_to(call, targets.items[i], path);
    if (file->tool_target && in_proc)
        return call_refuse(call, &(struct request){ KIND_READ, OP_READ, .target = path },
                           "the agent's tools may not look into its own process");
    return 0;
}

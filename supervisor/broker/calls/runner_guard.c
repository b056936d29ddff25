#include "supervisor/broker/calls/runner_guard.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/serve/runner_folder.h"
#include "supervisor/sandbox/plan/plan.h"

bool runner_guard_applies(const struct call *call)
{
    return call->broker->fs.plan->started_by_runner && call->process->role == ROLE_LAUNCHER;
}

static bool is_in_own_cache(const struct plan *plan, const char *path)
{
    return plan->runner_cache && path_within(path, plan->runner_cache);
}

bool runner_guard_is_shared(const struct plan *plan, const char *path)
{
    return plan_is_private(plan, path) && !is_in_own_cache(plan, path);
}

static bool may_write(const struct call *call, const struct request *request)
{
    const struct plan *plan = call->broker->fs.plan;
    if (!request->scratch || !path_within(request->target, plan->runner_caches))
        return true;
    return call->process->role == ROLE_LAUNCHER &&
           (is_in_own_cache(plan, request->target) ||
            (request->op == OP_MKDIR && text_equal(request->target, plan->runner_caches)));
}

/* A masked file counts as guarded, but a write that keeps its credentials is not asked about. */
static bool commands_can_write(const struct call *call, const char *path)
{
    if (!path_within(path, call->deps->run->workspace))
        return runner_guard_is_shared(call->broker->fs.plan, path);
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    const struct request write = { KIND_WRITE, OP_MODIFY, .target = path, .no_credential = true,
                                   .actor.kind = ACTOR_ANYONE };
    struct decision decision = policy_decide(policy, &write);
    return decision.verdict == VERDICT_ALLOW || decision.only_masks;
}

static void tell_of_hidden_file(struct call *call, const char *path)
{
    /* A runner looks through all of these, and loses nothing by missing them. */
    if (text_ends(path, "/package.json") || text_ends(path, "lock.json") ||
        !runner_folder_note_hidden(call->broker->runner_folder))
        return;
    AUTO_FREE char *text = string_format(
        "the program that starts the agent does not see %s, since a run can write that file", path);
    notices_announce(call->deps->notices, "agent", text);
}

int runner_guard_check(struct call *call, const struct call_file *file)
{
    const struct request *request = &file->request;
    if (request->kind == KIND_WRITE && !may_write(call, request))
        return call_refuse(call, request, "a package runner keeps an agent in that folder");
    if (!runner_guard_applies(call) || !S_ISREG(file->at.info.st_mode) ||
        !commands_can_write(call, request->target))
        return 0;
    tell_of_hidden_file(call, request->target);
    return -ENOENT;
}

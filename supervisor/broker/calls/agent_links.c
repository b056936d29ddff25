#include "supervisor/broker/calls/agent_links.h"

#include "policies/settings.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/process_access.h"
#include "supervisor/sandbox/plan/plan.h"

#include <fcntl.h>

bool agent_links_apply(const struct call *call)
{
    return call->broker->fs.plan->has_agent && process_is_agent(call->process);
}

static bool rules_allow(const struct policy *policy, enum actor_kind who, enum kind kind,
                        const char *path)
{
    const struct request request = { kind, kind == KIND_READ ? OP_READ : OP_MODIFY, path,
                                     .no_credential = kind == KIND_WRITE, .actor.kind = who };
    return policy_decide(policy, &request).verdict == VERDICT_ALLOW;
}

/* Agents also load files from the folders above the workspace, and from dot folders in those. */
static bool is_in_project(const char *path, const char *workspace, const char *home)
{
    AUTO_FREE char *folder = string_copy(workspace);
    for (; *folder && !path_within(home, folder); *strrchr(folder, '/') = '\0')
        if (path_within(path, folder)) {
            const char *rest = path + strlen(folder);
            return text_equal(folder, workspace) || !*rest || rest[1] == '.' ||
                   !strchr(rest + 1, '/');
        }
    return false;
}

static bool is_untrusted(const struct call *call, const struct policy *policy, const char *link)
{
    const struct plan *plan = call->broker->fs.plan;
    /* The agent reaches its own files by way of these. */
    if (path_within(link, "/proc") || path_within(getenv("HOME") ?: "/", link))
        return false;
    return is_in_project(link, call->deps->run->workspace, policy_home(policy)) ||
           plan_is_scratch(plan, link) || plan_temporary_folder(link) ||
           (plan_in_system(plan, link) && !path_within(link, "/dev")) ||
           rules_allow(policy, ACTOR_COMMAND, KIND_WRITE, link);
}

static int refuse_process_file(struct call *call, const char *path)
{
    return call_refuse(call, &(struct request){ KIND_READ, OP_READ, .target = path },
                       "a symlink leads the agent to its own process");
}

int agent_links_examine(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (!at->links.count || !agent_links_apply(call))
        return 0;
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    for (size_t i = 0; i < at->links.count; i++) {
        const char *link = at->links.items[i];
        if (file->misled && path_within(link, "/proc") && strstr(link, "/fd/"))
            return refuse_process_file(call, link);
        file->misled = file->misled || is_untrusted(call, policy, link);
    }
    return file->misled && process_access_is_private(at->path.data)
               ? refuse_process_file(call, at->path.data)
               : 0;
}

/* What the agent adds to a folder's name afterwards shows no sign of the link. */
static bool holds_agents_files(const struct call *call, const struct policy *policy,
                               const char *folder)
{
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    if (is_in_project(folder, call->deps->run->workspace, policy_home(policy)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = rules[i].rule;
        if (rule->verdict == VERDICT_ALLOW && rule->by && rule->by->agent &&
            path_within(rules[i].anchor, folder))
            return true;
    }
    return false;
}

static int authorise_target(struct call *call, struct call_file *file)
{
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    const char *path = file->at.path.data;
    if (text_equal(path, "/proc"))
        return refuse_process_file(call, path);
    file_describe(call, file, KIND_READ, OP_READ);
    bool is_agents = rules_allow(policy, ACTOR_AGENT, KIND_READ, path) ||
                     (file->request.directory && holds_agents_files(call, policy, path));
    return is_agents && !rules_allow(policy, ACTOR_COMMAND, KIND_READ, path)
               ? file_authorise(call, file, 0)
               : 0;
}

static int check_target(struct call *call, const struct lookup *lookup, bool misled)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    file.lookup = *lookup;
    file.misled = misled;
    if (resolve(lookup, &file.at) < 0)
        return 0;
    return agent_links_examine(call, &file) ?: file.misled ? authorise_target(call, &file) : 0;
}

int agent_links_check_target(struct call *call, const struct lookup *lookup)
{
    return agent_links_apply(call) ? check_target(call, lookup, false) : 0;
}

int agent_links_check_text(struct call *call, const char *link, const char *text)
{
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    if (!agent_links_apply(call) || !is_untrusted(call, policy, link))
        return 0;
    AUTO_FREE char *folder = path_parent(link);
    AUTO_FREE char *joined = *text == '/' ? string_copy(text) : path_join(folder, text);
    /* Node takes ".." out of the text without looking at the files. */
    AUTO_FREE char *cleaned = path_clean(folder, text);
    struct lookup lookup = { &call->broker->fs, call->caller, AT_FDCWD, joined,
                             .follow = FOLLOW_ALWAYS };
    int result = check_target(call, &lookup, true);
    lookup.path = cleaned;
    return result < 0 || text_equal(joined, cleaned) ? result : check_target(call, &lookup, true);
}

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

static bool is_agents_alone(const struct policy *policy, const char *path)
{
    return rules_allow(policy, ACTOR_AGENT, KIND_READ, path) &&
           !rules_allow(policy, ACTOR_COMMAND, KIND_READ, path);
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
    bool is_above = file->request.directory && holds_agents_files(call, policy, path) &&
                    !rules_allow(policy, ACTOR_COMMAND, KIND_READ, path);
    return is_above || is_agents_alone(policy, path) ? file_authorise(call, file, 0) : 0;
}

static int judge(struct call *call, struct call_file *file)
{
    return agent_links_examine(call, file) ?: file->misled ? authorise_target(call, file) : 0;
}

static int check_target(struct call *call, const char *path)
{
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    file.lookup =
        (struct lookup){ &call->broker->fs, call->caller, AT_FDCWD, path, .follow = FOLLOW_ALWAYS };
    file.misled = true;
    return resolve(&file.lookup, &file.at) < 0 ? 0 : judge(call, &file);
}

/* Remembers for the calling thread where its last open with O_PATH was judged to lead, if a command
 * could have changed that before the kernel looked. Takes over path, which may be NULL, and returns
 * the one before. */
static char *exchange_expected(const struct call *call, char *path)
{
    struct broker *broker = call->broker;
    struct hash_table *paths = &broker->expected_paths;
    pthread_mutex_lock(&broker->expected_lock);
    char *old = path ? hash_table_put(paths, &call->tid, sizeof call->tid, path)
                     : hash_table_remove(paths, &call->tid, sizeof call->tid);
    pthread_mutex_unlock(&broker->expected_lock);
    return old;
}

int agent_links_check_path_only(struct call *call, const struct lookup *lookup)
{
    if (!agent_links_apply(call))
        return 0;
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    file.lookup = *lookup;
    int result = resolve(lookup, &file.at);
    /* The host need not have a file that the run has a replacement for. */
    if (file.at.replacement >= 0)
        return 0;
    result = result ?: file.at.object < 0 ? -ENOENT : judge(call, &file);
    const char *path = file.at.path.data;
    bool may_change =
        result == 0 && !file.at.anonymous && (file.misled || is_untrusted(call, policy, path));
    free(exchange_expected(call, may_change ? string_copy(path) : NULL));
    return result;
}

int agent_links_check_descriptor(struct call *call, const struct lookup *lookup)
{
    AUTO_FREE char *path = exchange_expected(call, NULL);
    AUTO_CALL_FILE struct call_file file = CALL_FILE_NONE;
    const struct resolved *at = &file.at;
    file.lookup = *lookup;
    file.lookup.follow = FOLLOW_ALWAYS;
    /* An agent keeps its own folders open, and may ask for their names at any time. */
    if (!path || resolve(&file.lookup, &file.at) < 0 || at->held < 0 || !(at->held & O_PATH) ||
        S_ISDIR(at->info.st_mode) || text_equal(at->path.data, path))
        return 0;
    AUTO_POLICY struct policy *policy = decider_policy(call->deps->decider);
    if (!process_access_is_private(at->path.data) && !is_agents_alone(policy, at->path.data))
        return 0;
    return call_refuse(call, &(struct request){ KIND_READ, OP_READ, .target = at->path.data },
                       "a symlink changed while the agent followed it");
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
    int result = check_target(call, joined);
    return result < 0 || text_equal(joined, cleaned) ? result : check_target(call, cleaned);
}

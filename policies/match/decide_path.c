/* decide_path.c - decisions about paths. */
#include "policies/match/policy_internal.h"

#include "policies/match/decide_path.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include "policies/content/plain_values.h"
#include <ctype.h>

bool request_adds_dir_or_symlink(const struct request *request)
{
    return request->op == OP_SYMLINK || (request->directory && request->arriving);
}

const char *const policy_folder_starts[] = { ".", ".config/", ".local/share/", ".local/state/",
                                             NULL };

bool policy_is_folder_name(const char *name)
{
    return isalnum((unsigned char)*name) && value_is_made_of(name, "._-");
}

static bool is_packaged(const struct policy *policy, const char *path)
{
    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(passed);
    path_trie_walk(&policy->packages, glob_of(path), &here, &passed);
    return passed.count > 0;
}

static bool reveals_content(const struct request *request)
{
    bool takes_away = (request->op == OP_RENAME || request->op == OP_LINK) && !request->arriving;
    return request->kind == KIND_READ || request->op == OP_MODIFY || takes_away;
}

/* Rules are resolved through symlinks at the start of each run. If `allow write DIR` let a run
 * replace DIR itself with a symlink, that run would choose what the next one may write. */
static bool is_anchored_at(const struct clause *clause, const char *path)
{
    return !clause->exact && clause->pattern.size == strlen(path) &&
           memcmp(clause->pattern.bytes, path, clause->pattern.size) == 0;
}

/* The base profile guards the host's secrets and what the host later runs, and a system's files are
 * neither. Every other guard holds there. */
static bool asks_in_scratch(const struct rule *rule, const struct request *request)
{
    return request->system && !(rule->shipped && text_equal(rule->origin, "base"));
}

/* Permission to write implies permission to read, and a guard on reading also guards writing. */
static bool applies(const struct policy *policy, const struct clause *clause,
                    const struct request *request)
{
    const struct rule *rule = clause->rule;
    if (rule->verdict == VERDICT_ALLOW) {
        if (request->kind == KIND_WRITE && rule->kind != KIND_WRITE)
            return false;
        if (rule->this_run && !request->this_run && request->actor.kind != ACTOR_ANYONE)
            return false;
        /* Files such as ~/.xprofile are named like a program's folder too. */
        if (clause->only_folder && is_anchored_at(clause, request->target) && !request->directory &&
            request->op != OP_MKDIR)
            return false;
        if (clause->above_home && path_within(request->target, policy->home))
            return false;
        return (!request->scratch || request->system) &&
               !(request_adds_dir_or_symlink(request) && is_anchored_at(clause, request->target));
    }
    if (request->kind == KIND_READ && rule->kind != KIND_READ)
        return false;
    if (rule->verdict == VERDICT_DENY && !rule->declines)
        return !(rule->own && request->scratch && !request->system);
    if ((request->scratch && !asks_in_scratch(rule, request)) || request->op == OP_LIST)
        return false;
    /* --except-packages does not exempt a secret's content: its folder could have been moved
     * into a package folder. Packages are full of test keys, though, so with --if-credential it
     * does, and find_package_guard covers the move. */
    return !rule->except_packages ||
           (rule->kind == KIND_READ && !rule->if_credential && reveals_content(request)) ||
           !is_packaged(policy, request->target);
}

static const struct rule *stronger(const struct rule *one, const struct rule *other)
{
    return !one || (other && other->verdict < one->verdict) ? other : one;
}

/* Finds the strongest guard that moving a directory would evade. A move renames everything below
 * it, so `mv .git x` would take x/hooks out from under a guard on .git/hooks.
 *
 * Both ends are walked in the trie. A node reached from both has the same patterns below it
 * either way, so they cover the same files afterwards. A node reached from this end only would
 * lose or gain files, so its guards apply to the move. A symlink can lead anywhere and has no
 * other end. It is compared with its parent folder, where only nodes for ** count as the same. */
static const struct rule *find_guard(const struct policy *policy, const struct request *request,
                                     const struct pointer_list *here)
{
    bool symlink = request->op == OP_SYMLINK || !request->other;
    const char *name = path_name(request->target);
    struct glob parent = { request->target, (size_t)(name - request->target) };
    AUTO_POINTER_LIST(there);
    path_trie_walk(&policy->files, symlink ? parent : glob_of(request->other), &there, NULL);

    const struct rule *found = NULL;
    for (size_t i = 0; i < here->count; i++) {
        const struct path_trie_node *node = here->items[i];
        bool same = pointer_list_has(&there, node) && (node->is_any_depth || !symlink);
        if (!same && !request->scratch)
            found = stronger(found, node->own);
        if (!same && !symlink && request->arriving)
            found = stronger(found, node->exception);
        /* Files in a package folder were written without a question, so moving them in is
         * checked even if the same pattern matches at both ends. */
        const struct rule *guard = path_trie_guard(node, policy, &request->actor);
        bool unchecked =
            request->arriving && !node->is_any_depth && guard && guard->except_packages;
        if (!same || unchecked)
            found = stronger(found, guard);
    }
    return found;
}

static bool holds_packages(const struct policy *policy, const char *folder)
{
    AUTO_FREE char *inside = path_join(folder, "file");
    return is_packaged(policy, inside);
}

/* A guard on credentials that a folder would evade by moving in among packages. */
static const struct rule *find_package_guard(const struct policy *policy,
                                             const struct request *request)
{
    if (!request->arriving || !request->other || !holds_packages(policy, request->target) ||
        holds_packages(policy, request->other))
        return NULL;
    for (size_t i = 0; i < policy->path_rule_count; i++) {
        const struct rule *rule = policy->path_rules[i].rule;
        if (rule->if_credential && rule->except_packages)
            return rule;
    }
    return NULL;
}

static bool is_allowed_exactly(const struct pointer_list *clauses)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        if (clause->exact && clause->rule->verdict == VERDICT_ALLOW)
            return true;
    }
    return false;
}

/* Tightens the decision on a moved directory or new symlink by the guards below it. Only a rule of
 * the form `allow write PATH/.` avoids the question. */
static struct decision decide_subtree(const struct policy *policy, const struct request *request,
                                      const struct pointer_list *here,
                                      const struct pointer_list *clauses, struct decision decision)
{
    const struct rule *guard =
        find_guard(policy, request, here) ?: find_package_guard(policy, request);
    if (guard && guard->verdict == VERDICT_DENY)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = guard };
    decision.by_content &= !guard || guard->shipped;
    if (!guard || (request->scratch && !asks_in_scratch(guard, request)) ||
        decision.verdict == VERDICT_DENY || decision.sensitive)
        return decision;
    decision.secret |= guard->kind == KIND_READ && reveals_content(request);
    if (is_allowed_exactly(clauses))
        return decision;
    return (struct decision){ VERDICT_ASK, guard, .sensitive = true, .secret = decision.secret };
}

/* A folder above gatehouse's own cannot be deleted. The missing parents of a writable path can
 * be created. */
static struct decision decide_ancestor(const struct policy *policy, const struct request *request,
                                       const struct pointer_list *here, struct decision decision)
{
    for (size_t i = 0; i < here->count; i++) {
        const struct path_trie_node *node = here->items[i];
        if (request->op == OP_DELETE && node->own)
            return (struct decision){ .verdict = VERDICT_DENY, .rule = node->own };
        if (request->op != OP_MKDIR || decision.rule)
            continue;
        const struct rule *needed_by = path_trie_needed_by(node, policy, &request->actor);
        if (needed_by)
            return (struct decision){ .verdict = VERDICT_ALLOW,
                                      .rule = needed_by->declines ? NULL : needed_by };
    }
    return decision;
}

/* Whether a person's rule names this very file. */
static bool is_allowed_by_name(const struct pointer_list *clauses, const char *path)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        if (clause->rule->verdict == VERDICT_ALLOW && !clause->rule->shipped &&
            is_anchored_at(clause, path))
            return true;
    }
    return false;
}

static struct decision decide_as_in_git_folder(const struct policy *policy,
                                               const struct request *request,
                                               struct decision decision)
{
    struct request same = *request;
    same.target = request->in_git_folder;
    same.in_git_folder = NULL;
    struct decision there = policy_decide_path(policy, &same);
    there.in_allowed = true;
    return there.sensitive ? there : decision;
}

struct decision policy_decide_path(const struct policy *policy, const struct request *request)
{
    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(clauses);
    path_trie_match(&policy->files, glob_of(request->target), &here, &clauses);
    size_t kept = 0;
    for (size_t i = 0; i < clauses.count; i++)
        if (applies(policy, clauses.items[i], request))
            clauses.items[kept++] = clauses.items[i];
    clauses.count = kept;

    bool unasked = request->scratch || request->op == OP_LIST;
    struct decision decision = clause_decide(
        policy, request, &clauses, unasked ? VERDICT_ALLOW : policy->defaults[request->kind],
        path_trie_overrides, NULL);
    decision.secret &= reveals_content(request);
    decision.always_asks |=
        decision.by_content && strcasecmp(path_name(request->target), ".gatehouse.policy") == 0;
    if (request->in_git_folder && decision.verdict == VERDICT_ALLOW && !request->scratch &&
        !is_allowed_by_name(&clauses, request->target))
        decision = decide_as_in_git_folder(policy, request, decision);
    bool moves = request->directory && (request->op == OP_RENAME || request->op == OP_LINK);
    if (moves || request->op == OP_SYMLINK)
        return decide_subtree(policy, request, &here, &clauses, decision);
    return request->scratch ? decision : decide_ancestor(policy, request, &here, decision);
}

bool policy_run_can_replace(const struct policy *policy, const char *path)
{
    AUTO_POINTER_LIST(here);
    AUTO_POINTER_LIST(clauses);
    path_trie_match(&policy->files, glob_of(path), &here, &clauses);
    for (size_t i = 0; i < clauses.count; i++) {
        const struct clause *clause = clauses.items[i];
        if (clause->rule->verdict == VERDICT_ALLOW && clause->rule->kind == KIND_WRITE &&
            !is_anchored_at(clause, path))
            return true;
    }
    return false;
}

bool policy_is_scratch(const struct policy *policy, const char *path)
{
    static const char *const temporary[] = { "/tmp", "/var/tmp", "/dev/shm" };
    if (path_within(path, policy->workspace))
        return false;
    for (size_t i = 0; i < policy->settings.private_count; i++)
        if (path_within(path, policy->settings.privates[i].path))
            return true;
    const char *folder = NULL;
    for (size_t i = 0; i < COUNT_OF(temporary); i++)
        if (path_within(path, temporary[i]))
            folder = temporary[i];
    if (!folder || (path_within(policy->home, folder) && path_within(path, policy->home)))
        return false;
    for (size_t i = 0; i < policy->path_rule_count; i++) {
        const struct path_rule *granted = &policy->path_rules[i];
        if ((granted->rule->verdict != VERDICT_DENY || granted->rule->own) &&
            path_within(granted->anchor, folder) && !text_equal(granted->anchor, folder) &&
            path_within(path, granted->anchor))
            return false;
    }
    return true;
}

void policy_folder_patterns(const struct policy *policy, const char *folder,
                            struct pointer_list *patterns)
{
    path_trie_walk(&policy->files, glob_of(folder), patterns, NULL);
}

bool policy_folder_patterns_match(const struct pointer_list *patterns, const char *name)
{
    AUTO_POINTER_LIST(matches);
    size_t size = strlen(name);
    for (size_t i = 0; i < patterns->count && !matches.count; i++) {
        const struct path_trie_node *node = patterns->items[i];
        glob_index_match(&node->children, name, size, &matches);
    }
    return matches.count > 0;
}

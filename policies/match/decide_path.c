/* decide_path.c - decisions about paths. */
#include "policies/policy_internal.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

bool request_adds_dir_or_symlink(const struct request *request)
{
    return request->op == OP_SYMLINK || (request->directory && request->arriving);
}

static bool is_packaged(const struct policy *policy, const char *path)
{
    AUTO_LIST(here);
    AUTO_LIST(passed);
    tree_walk(&policy->packages, glob_of(path), &here, &passed);
    return passed.count > 0;
}

static bool reveals_content(const struct request *request)
{
    bool takes_away = (request->op == OP_RENAME || request->op == OP_LINK) && !request->arriving;
    return request->kind == KIND_READ || request->op == OP_MODIFY || takes_away;
}

/* A later run follows a symlink that stands where a rule is anchored. So such a rule does not let
 * this run put one there. */
static bool is_anchored_at(const struct clause *clause, const char *path)
{
    return !clause->itself && clause->pattern.size == strlen(path) &&
           memcmp(clause->pattern.bytes, path, clause->pattern.size) == 0;
}

static bool applies(const struct policy *policy, const struct clause *clause,
                    const struct request *request)
{
    const struct rule *rule = clause->rule;
    if (rule->verdict == VERDICT_ALLOW) {
        if (request->kind == KIND_WRITE && rule->kind != KIND_WRITE)
            return false;
        if (clause->above_home && path_within(request->target, policy->home))
            return false;
        return !request->scratch &&
               !(request_adds_dir_or_symlink(request) && is_anchored_at(clause, request->target));
    }
    if (request->kind == KIND_READ && rule->kind != KIND_READ)
        return false;
    if (rule->verdict == VERDICT_DENY && !rule->declines)
        return !(rule->own && request->scratch);
    if (request->scratch || request->op == OP_LIST)
        return false;
    /* A secret stays one among packages: a folder that holds it could have been moved there. */
    return !rule->except_packages || (rule->kind == KIND_READ && reveals_content(request)) ||
           !is_packaged(policy, request->target);
}

static const struct rule *stronger(const struct rule *one, const struct rule *other)
{
    return !one || (other && other->verdict < one->verdict) ? other : one;
}

/* Moving a directory changes the names of all below it. A pattern that has matched equally far at
 * both ends covers the same files afterwards; any other would lose or gain some. A symlink brings
 * files from anywhere, so it is compared with the folder that holds it. */
static const struct rule *find_guard(const struct policy *policy, const struct request *request,
                                     const struct list *here)
{
    bool symlink = request->op == OP_SYMLINK || !request->other;
    const char *name = path_name(request->target);
    struct glob parent = { request->target, (size_t)(name - request->target) };
    AUTO_LIST(there);
    tree_walk(&policy->files, symlink ? parent : glob_of(request->other), &there, NULL);

    const struct rule *found = NULL;
    for (size_t i = 0; i < here->count; i++) {
        const struct node *node = here->items[i];
        bool same = list_has(&there, node) && (node->stays || !symlink);
        if (!same && !request->scratch)
            found = stronger(found, node->own);
        if (!same && !symlink && request->arriving)
            found = stronger(found, node->exception);
        /* What comes from among packages was written unasked, under the same name or not. */
        bool unchecked =
            request->arriving && !node->stays && node->guard && node->guard->except_packages;
        if (!same || unchecked)
            found = stronger(found, node->guard);
    }
    return found;
}

static bool is_allowed_itself(const struct list *clauses)
{
    for (size_t i = 0; i < clauses->count; i++) {
        const struct clause *clause = clauses->items[i];
        if (clause->itself && clause->rule->verdict == VERDICT_ALLOW)
            return true;
    }
    return false;
}

static struct decision judge_below(const struct policy *policy, const struct request *request,
                                   const struct list *here, const struct list *clauses,
                                   struct decision decision)
{
    const struct rule *guard = find_guard(policy, request, here);
    if (guard && guard->verdict == VERDICT_DENY)
        return (struct decision){ .verdict = VERDICT_DENY, .rule = guard };
    if (!guard || request->scratch || decision.verdict == VERDICT_DENY || decision.sensitive)
        return decision;
    decision.secret |= guard->kind == KIND_READ && reveals_content(request);
    if (is_allowed_itself(clauses))
        return decision;
    return (struct decision){ VERDICT_ASK, guard, true, decision.secret };
}

static struct decision decide_ancestor(const struct request *request, const struct list *here,
                                       struct decision decision)
{
    for (size_t i = 0; i < here->count; i++) {
        const struct node *node = here->items[i];
        if (request->op == OP_DELETE && node->own)
            return (struct decision){ .verdict = VERDICT_DENY, .rule = node->own };
        if (request->op == OP_MKDIR && node->leads_to && !decision.rule)
            return (struct decision){ .verdict = VERDICT_ALLOW,
                                      .rule = node->leads_to->declines ? NULL : node->leads_to };
    }
    return decision;
}

struct decision files_decide(const struct policy *policy, const struct request *request)
{
    AUTO_LIST(here);
    AUTO_LIST(clauses);
    tree_match(&policy->files, glob_of(request->target), &here, &clauses);
    size_t kept = 0;
    for (size_t i = 0; i < clauses.count; i++)
        if (applies(policy, clauses.items[i], request))
            clauses.items[kept++] = clauses.items[i];
    clauses.count = kept;

    bool unasked = request->scratch || request->op == OP_LIST;
    struct decision decision = clauses_settle(
        &clauses, unasked ? VERDICT_ALLOW : policy->defaults[request->kind], tree_lifts, NULL);
    decision.secret &= reveals_content(request);
    bool moves = request->directory && (request->op == OP_RENAME || request->op == OP_LINK);
    if (moves || request->op == OP_SYMLINK)
        return judge_below(policy, request, &here, &clauses, decision);
    return request->scratch ? decision : decide_ancestor(request, &here, decision);
}

bool files_are_plantable(const struct policy *policy, const char *path)
{
    AUTO_LIST(here);
    AUTO_LIST(clauses);
    tree_match(&policy->files, glob_of(path), &here, &clauses);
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

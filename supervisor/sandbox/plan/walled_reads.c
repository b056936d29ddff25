/* Landlock can only grant whole trees, so what a rule guards inside one is found now and closed. */
#include "supervisor/sandbox/plan/mount_plan.h"

#include "share/base/io.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/sandbox/plan/find_guarded.h"

enum { MAX_CLOSED = 2000 };

struct walled_reads {
    const struct policy *policy;
    struct walled_deps *deps;
    struct plan *plan;
    struct string_list trees; /* to be searched */
};

static bool is_read_guard(const struct path_rule *rule)
{
    return rule->rule->verdict != VERDICT_ALLOW && rule->rule->kind == KIND_READ;
}

static bool within_any(const char *path, const struct string_list *folders)
{
    for (size_t i = 0; i < folders->count; i++)
        if (path_within(path, folders->items[i]))
            return true;
    return false;
}

bool policy_allows_read(const struct policy *policy, const char *path)
{
    struct request request = { KIND_READ, OP_READ, .target = path };
    return policy_decide(policy, &request).verdict == VERDICT_ALLOW;
}

static bool is_kernels(const char *path)
{
    return path_within(path, "/proc") || path_within(path, "/sys") || path_within(path, "/dev");
}

static void close_path(struct plan *plan, const char *path)
{
    if (!within_any(path, &plan->closed) && !plan_is_scratch(plan, path))
        string_list_add(&plan->closed, path);
}

static void close_guarded(struct walled_reads *wall, const char *path)
{
    if (!walled_credentials_show(wall->deps, path, wall->plan))
        close_path(wall->plan, path);
}

static void add_tree(struct walled_reads *wall, const char *tree)
{
    if (!is_kernels(tree) && !within_any(tree, &wall->trees))
        string_list_add(&wall->trees, tree);
}

/* The system and toolchain trees of the shipped profiles are too large to search at every start
 * for a pattern of those same profiles. Whatever the user wrote is searched, and searched for. */
static bool is_users(const struct rule *rule)
{
    return !rule->shipped;
}

static int keep_guard(struct walled_reads *wall, const struct path_rule *guard, struct error *error)
{
    const struct string_list *readable = &wall->plan->readable;
    const char *anchor = guard->anchor;
    /* Mounts and Landlock are the same for every process. */
    if (guard->rule->by || (path_within(anchor, "/proc") && is_users(guard->rule)))
        return error_message(error, ENOTSUP, "--reads walled cannot keep the rule '%s' (%s)",
                             guard->rule->text, guard->rule->origin);
    if (guard->literal && !find_guarded_looks_inside(anchor)) {
        if (within_any(anchor, readable) && !policy_allows_read(wall->policy, anchor))
            close_guarded(wall, anchor);
        return 0;
    }
    if (within_any(anchor, readable))
        add_tree(wall, anchor);
    for (size_t i = 0; is_users(guard->rule) && i < readable->count; i++)
        if (path_within(readable->items[i], anchor))
            add_tree(wall, readable->items[i]);
    return 0;
}

static void grant_trees(struct walled_reads *wall, const struct path_rule *rules, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct rule *rule = rules[i].rule;
        if ((rule->verdict != VERDICT_ALLOW && !rule->masks) || rule->kind > KIND_WRITE ||
            !rules[i].literal)
            continue;
        AUTO_FREE char *tree =
            access(rules[i].anchor, F_OK) == 0 ? io_real_path(rules[i].anchor) : NULL;
        struct request read = { KIND_READ, OP_READ, .target = tree, .maskable = rule->masks };
        if (!tree || policy_decide(wall->policy, &read).verdict != VERDICT_ALLOW)
            continue;
        string_list_add(&wall->plan->readable, tree);
        if (rule->kind == KIND_WRITE)
            string_list_add(&wall->plan->writable, tree);
        if (rule->kind == KIND_WRITE || is_users(rule) || rule->yields)
            add_tree(wall, tree);
    }
}

int walled_reads_plan(struct walled_deps *deps, struct plan *plan, struct error *error)
{
    const struct policy *policy = deps->policy;
    if (policy_default(policy, KIND_READ) == VERDICT_ALLOW)
        return error_message(error, ENOTSUP, "--reads walled cannot keep 'default read allow'");
    struct walled_reads wall = { .policy = policy, .deps = deps, .plan = plan };
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    grant_trees(&wall, rules, count);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        if (is_read_guard(&rules[i]))
            result = keep_guard(&wall, &rules[i], error);

    /* A grant on a folder holds for all that is mounted below it, so what stays visible in the
     * run's own folders is searched like a granted tree. The search of a tree around it may stop
     * short, at a folder that the run does not see and that is not closed. */
    for (size_t i = 0; i < plan->visible.count; i++) {
        string_list_add(&plan->readable, plan->visible.items[i]);
        if (!string_list_contains(&wall.trees, plan->visible.items[i]))
            string_list_add(&wall.trees, plan->visible.items[i]);
    }
    AUTO_STRINGS struct string_list guarded = { 0 };
    if (result == 0)
        result = find_guarded(policy, &wall.trees, &guarded, error);
    string_list_release(&wall.trees);
    for (size_t i = 0; i < guarded.count && plan->closed.count <= MAX_CLOSED; i++)
        close_guarded(&wall, guarded.items[i]);
    AUTO_STRINGS struct string_list forbidden = { 0 };
    xdg_dir_add_forbidden(&forbidden);
    for (size_t i = 0; i < forbidden.count; i++)
        if (within_any(forbidden.items[i], &plan->readable))
            close_path(plan, forbidden.items[i]);
    for (const char *const *folder = plan_temporary_folders; *folder; folder++)
        string_list_add(&plan->readable, *folder);
    string_list_add_all(&plan->readable, &plan->private_paths);
    for (size_t i = 0; i < plan->replacement_count; i++)
        string_list_add(&plan->readable, plan->replacements[i].path);

    if (result == 0 && plan->closed.count > MAX_CLOSED)
        return error_message(error, E2BIG, "--reads walled closes at most %d guarded files",
                             MAX_CLOSED);
    return result;
}

static bool has_rule(const struct policy *policy, const struct rule *rule)
{
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (size_t i = 0; i < count; i++)
        if (text_equal(rules[i].rule->text, rule->text))
            return true;
    return false;
}

bool walled_reads_still_valid(const struct plan *plan, const struct policy *first,
                              const struct policy *policy)
{
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (size_t i = 0; i < count; i++)
        if (is_read_guard(&rules[i]) && !has_rule(first, rules[i].rule))
            return false;
    for (size_t i = 0; i < plan->readable.count; i++)
        if (policy_allows_read(first, plan->readable.items[i]) &&
            !policy_allows_read(policy, plan->readable.items[i]))
            return false;
    return true;
}

#include "policies/suggest/suggest.h"

#include "policies/match/policy_internal.h"
#include "policies/parse/policy_builder.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* Each request has a chain of possible lines, from narrow to wide, and the chains form a tree. A
 * wider line is suggested if it has two leaves (requests directly under it) or three branches
 * (narrower lines of any kind), and covers nothing that a person refused. */
enum { MIN_LEAVES = 2, MIN_BRANCHES = 3 };

struct suggested_line {
    unsigned leaves;
    unsigned branches;
    bool counted; /* already counted as a branch of its parent */
    bool checked;
    bool safe;
    bool chosen;
};

struct suggestion_tree {
    const struct policy *policy;
    struct pointer_list refused;
    struct hash_table candidates;
};

static bool is_too_risky(const struct policy *policy, const struct request *request)
{
    if (request->kind == KIND_CONNECT)
        return (request->address || target_is_socket(request->target)) && policy_warning(request);
    if (request->kind != KIND_READ && request->kind != KIND_WRITE)
        return request_leaves_sandbox(request);
    bool folder = request->directory || request->op == OP_MKDIR;
    return path_within(policy->home, request->target) ||
           (folder && policy_is_too_wide(policy, request->target));
}

/* The lines that could allow the request, narrowest first. Only paths may be wider than the
 * pattern that the queue suggests. */
static void find_lines(const struct policy *policy, const struct request *request,
                       struct string_list *lines)
{
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t offered = policy_patterns(policy, request, false, &patterns);
    bool file = request->kind == KIND_READ || request->kind == KIND_WRITE;
    for (size_t i = 0; i < (file ? patterns.count : offered + 1); i++)
        string_list_give(lines, policy_line(VERDICT_ALLOW, request, patterns.items[i]));
}

static struct suggested_line *candidate_for(struct suggestion_tree *tree, const char *line)
{
    struct suggested_line *candidate = hash_table_get(&tree->candidates, line, strlen(line));
    if (!candidate) {
        candidate = memory_new(sizeof *candidate);
        hash_table_put(&tree->candidates, line, strlen(line), candidate);
    }
    return candidate;
}

static void count_branches(struct suggestion_tree *tree, const struct string_list *lines)
{
    for (size_t i = 0; i + 1 < lines->count; i++) {
        struct suggested_line *narrower = candidate_for(tree, lines->items[i]);
        struct suggested_line *wider = candidate_for(tree, lines->items[i + 1]);
        wider->branches += !narrower->counted;
        wider->leaves += !narrower->counted && i == 0;
        narrower->counted = true;
    }
}

static bool covers_a_refusal(const struct suggestion_tree *tree, const char *text)
{
    if (!tree->refused.count)
        return false;
    struct policy_env env = { .home = tree->policy->home, .workspace = tree->policy->workspace };
    struct line line = { .text = text, .origin = "suggestion" };
    AUTO_POLICY struct policy *alone = NULL;
    struct error error;
    if (policy_build(&env, &(struct lines){ .items = &line, .count = 1 }, &alone, NULL, &error) < 0)
        return true;
    for (size_t i = 0; i < tree->refused.count; i++)
        if (policy_decide(alone, tree->refused.items[i]).rule)
            return true;
    return false;
}

static bool is_safe(struct suggestion_tree *tree, const char *line)
{
    struct suggested_line *candidate = candidate_for(tree, line);
    if (!candidate->checked)
        candidate->safe = !covers_a_refusal(tree, line);
    candidate->checked = true;
    return candidate->safe;
}

static char *choose(struct suggestion_tree *tree, const struct string_list *lines)
{
    for (size_t i = lines->count; i-- > 0;) {
        const char *line = lines->items[i];
        if (text_starts(line, "allow read ")) {
            AUTO_FREE char *writing = string_format("allow write %s", line + strlen("allow read "));
            if (candidate_for(tree, writing)->chosen)
                return TAKE(writing);
        }
        struct suggested_line *candidate = candidate_for(tree, line);
        bool earned = i == 0 || candidate->chosen || candidate->leaves >= MIN_LEAVES ||
                      candidate->branches >= MIN_BRANCHES;
        if (earned && is_safe(tree, line)) {
            candidate->chosen = true;
            return string_copy(line);
        }
    }
    return NULL;
}

void suggest_rules(const struct policy *policy, const struct pointer_list *evidence)
{
    struct suggestion_tree tree = { .policy = policy };
    pointer_list_init(&tree.refused);
    AUTO_FREE struct string_list *lines = memory_new((evidence->count + 1) * sizeof *lines);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct evidence *piece = evidence->items[i];
        if (piece->refused)
            pointer_list_add(&tree.refused, piece->request);
        else if (!is_too_risky(policy, piece->request))
            find_lines(policy, piece->request, &lines[i]);
        count_branches(&tree, &lines[i]);
    }
    /* The second round lets a request use a wider line that was chosen for a later one. */
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < evidence->count; i++) {
            struct evidence *piece = evidence->items[i];
            free(piece->line);
            piece->line = choose(&tree, &lines[i]);
        }
    for (size_t i = 0; i < evidence->count; i++)
        string_list_release(&lines[i]);
    hash_table_release(&tree.candidates, free);
    pointer_list_release(&tree.refused);
}

#include "policies/suggest/suggest.h"

#include "policies/policy_internal.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

/* A wider rule is worth it for two requests right in it, or three narrower rules. */
enum { MIN_LEAVES = 2, MIN_BRANCHES = 3 };

struct candidate {
    unsigned leaves;
    unsigned branches;
    bool counted; /* in the next wider one */
    bool checked;
    bool safe;
    bool chosen;
};

struct study {
    const struct policy *policy;
    struct list refused;
    struct hash_table candidates;
};

static bool is_for_a_person(const struct policy *policy, const struct request *request)
{
    if (request->kind == KIND_CONNECT)
        return (request->address || target_is_socket(request->target)) && policy_warning(request);
    if (request->kind != KIND_READ && request->kind != KIND_WRITE)
        return request->op == OP_OUTSIDE;
    bool folder = request->directory || request->op == OP_MKDIR;
    return path_within(policy->home, request->target) ||
           (folder && policy_is_too_wide(policy, request->target));
}

/* The lines that could answer it, narrowest first. Only folders grow past what a person would be
 * offered. */
static void find_lines(const struct policy *policy, const struct request *request,
                       struct string_list *lines)
{
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t offered = policy_patterns(policy, request, false, &patterns);
    bool file = request->kind == KIND_READ || request->kind == KIND_WRITE;
    for (size_t i = 0; i < (file ? patterns.count : offered + 1); i++)
        string_list_give(lines, policy_line(VERDICT_ALLOW, request, patterns.items[i]));
}

static struct candidate *candidate_for(struct study *study, const char *line)
{
    struct candidate *candidate = hash_table_get(&study->candidates, line, strlen(line));
    if (!candidate) {
        candidate = memory_new(sizeof *candidate);
        hash_table_put(&study->candidates, line, strlen(line), candidate);
    }
    return candidate;
}

static void count_branches(struct study *study, const struct string_list *lines)
{
    for (size_t i = 0; i + 1 < lines->count; i++) {
        struct candidate *narrower = candidate_for(study, lines->items[i]);
        struct candidate *wider = candidate_for(study, lines->items[i + 1]);
        wider->branches += !narrower->counted;
        wider->leaves += !narrower->counted && i == 0;
        narrower->counted = true;
    }
}

static bool covers_a_refusal(const struct study *study, const char *text)
{
    if (!study->refused.count)
        return false;
    struct policy_env facts = { .home = study->policy->home,
                                .workspace = study->policy->workspace };
    struct line line = { .text = text, .origin = "suggestion" };
    AUTO_POLICY struct policy *alone = NULL;
    struct error error;
    if (policy_build(&facts, &(struct lines){ .items = &line, .count = 1 }, &alone, NULL, &error) <
        0)
        return true;
    for (size_t i = 0; i < study->refused.count; i++)
        if (policy_decide(alone, study->refused.items[i]).rule)
            return true;
    return false;
}

static bool is_safe(struct study *study, const char *line)
{
    struct candidate *candidate = candidate_for(study, line);
    if (!candidate->checked)
        candidate->safe = !covers_a_refusal(study, line);
    candidate->checked = true;
    return candidate->safe;
}

static char *choose(struct study *study, const struct string_list *lines)
{
    for (size_t i = lines->count; i-- > 0;) {
        const char *line = lines->items[i];
        if (text_starts(line, "allow read ")) {
            AUTO_FREE char *writing = string_format("allow write %s", line + strlen("allow read "));
            if (candidate_for(study, writing)->chosen)
                return TAKE(writing);
        }
        struct candidate *candidate = candidate_for(study, line);
        bool earned = i == 0 || candidate->chosen || candidate->leaves >= MIN_LEAVES ||
                      candidate->branches >= MIN_BRANCHES;
        if (earned && is_safe(study, line)) {
            candidate->chosen = true;
            return string_copy(line);
        }
    }
    return NULL;
}

void suggest_rules(const struct policy *policy, const struct list *evidence)
{
    struct study study = { .policy = policy };
    list_init(&study.refused);
    AUTO_FREE struct string_list *lines = memory_new((evidence->count + 1) * sizeof *lines);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct evidence *piece = evidence->items[i];
        if (piece->refused)
            list_add(&study.refused, piece->request);
        else if (!is_for_a_person(policy, piece->request))
            find_lines(policy, piece->request, &lines[i]);
        count_branches(&study, &lines[i]);
    }
    /* The second round lets each request join a rule that a later one has brought about. */
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < evidence->count; i++) {
            struct evidence *piece = evidence->items[i];
            free(piece->line);
            piece->line = choose(&study, &lines[i]);
        }
    for (size_t i = 0; i < evidence->count; i++)
        string_list_release(&lines[i]);
    hash_table_release(&study.candidates, free);
    list_release(&study.refused);
}

#include "supervisor/control/rule_draft.h"

#include "policies/match/argv.h"
#include "policies/settings.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/decide/program_folders.h"
#include "supervisor/decide/question_scope.h"
#include "supervisor/sandbox/plan/mount_plan.h"

#include <inttypes.h>

/* A deny rule covers the file's folder, so that it ends a loop over that folder; but not if it
 * would also cover something that a rule allows, such as the workspace. */
static bool may_deny_folder(const struct policy *policy, const struct request *request)
{
    if (request->kind > KIND_WRITE)
        return false;
    AUTO_FREE char *folder = path_parent(request->target);
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (size_t i = 0; i < count; i++)
        if (rules[i].rule->verdict == VERDICT_ALLOW && path_within(rules[i].anchor, folder))
            return false;
    return true;
}

/* Whether `--by` could tell this program from others in a later run. It cannot for an interpreter
 * whose code comes from its input, or from a file with a random name. */
static bool has_lasting_name(const struct actor *actor)
{
    const struct string_list *argv = &actor->argv;
    if (actor->kind == ACTOR_AGENT || !argv->count ||
        !argv_is_interpreter(path_name(argv->items[0])))
        return true;
    size_t index = argv_find_script(argv);
    const char *script = argv->items[index];
    return index && !(plan_temporary_folder(script) &&
                      scope_is_random(&(struct request){ .target = script }));
}

void rule_draft_widen(struct rule_draft *draft, const struct policy *policy,
                      const struct audit_run *run)
{
    AUTO_FREE char *name = draft->sensitive ? NULL : program_folders_name(run);
    struct request *question = program_folders_question(policy, run->home, name, draft->request);
    if (!question)
        return;
    request_free(draft->request);
    draft->request = question;
}

int rule_draft_mask(struct rule_draft *draft, enum verdict verdict, struct error *error)
{
    draft->masked = true;
    if (verdict == VERDICT_ALLOW && draft->sensitive && draft->request->maskable)
        return 0;
    return error_message(error, EINVAL,
                         "request %" PRId64 " cannot be allowed masked: it is no read of a file "
                         "in which a credential was found",
                         draft->id);
}

int rule_draft_write(struct rule_draft *draft, const struct policy *policy, enum verdict verdict,
                     const char *pattern, struct error *error)
{
    const struct request *request = draft->request;
    if (request_leaves_sandbox(request) && verdict == VERDICT_ALLOW)
        return error_message(error, EPERM,
                             "request %" PRId64 " would %s, which is only ever allowed once",
                             draft->id,
                             request->op == OP_BROWSE ? "open a page in your browser"
                                                      : "run a command outside the sandbox");
    if (draft->despite_rules && verdict == VERDICT_ALLOW)
        return error_message(error, EINVAL,
                             "the rules allow request %" PRId64
                             " already, but it could not be undone or other worktrees share it; "
                             "answer it once",
                             draft->id);
    if (pattern && strpbrk(pattern, "\r\n") && !text_equal(pattern, request->target))
        return error_message(error, EINVAL, "a pattern is one line");
    AUTO_STRINGS struct string_list patterns = { 0 };
    size_t suggested = policy_patterns(policy, request, draft->sensitive, &patterns);
    if (!patterns.count)
        return error_message(error, EINVAL, "no rule can name request %" PRId64 "; answer it once",
                             draft->id);

    bool is_suggested = !pattern;
    /* A target given as the pattern means itself, even where its name has a wildcard. */
    const char *narrowest = patterns.items[draft->sensitive ? patterns.count - 1 : 0];
    if (text_equal(pattern, request->target) ||
        (!pattern && draft->sensitive && (draft->masked || verdict == VERDICT_DENY)))
        pattern = narrowest;
    if (!pattern)
        pattern = verdict == VERDICT_ALLOW || may_deny_folder(policy, request)
                      ? patterns.items[suggested]
                      : narrowest;
    if (draft->sensitive && verdict == VERDICT_ALLOW && !string_list_contains(&patterns, pattern))
        return error_message(error, EPERM,
                             "request %" PRId64 " is sensitive, so its rule can name only %.300s",
                             draft->id, narrowest);
    bool is_for_opener = draft->sensitive && !text_equal(pattern, narrowest);
    if (is_for_opener && verdict == VERDICT_ALLOW && !has_lasting_name(&request->actor))
        return error_message(error, EINVAL,
                             "request %" PRId64 " comes from code that no rule can name; answer it "
                             "once, or for every program with --pattern %.300s",
                             draft->id, narrowest);
    bool is_temporary =
        request->kind == KIND_WRITE && !draft->sensitive && scope_is_random(request);
    if (is_suggested && pattern == narrowest && is_temporary)
        return error_message(error, EINVAL,
                             "request %" PRId64 " is for a temporary name, which no rule would "
                             "match again; answer it once, or give a --pattern",
                             draft->id);
    draft->line = draft->masked ? string_format("mask read %s", pattern)
                                : policy_line(verdict, request, pattern);
    return 0;
}

int rule_draft_check(const struct rule_draft *draft, const struct policy *with_line,
                     enum verdict verdict, struct error *error)
{
    struct decision decision = policy_decide(with_line, draft->request);
    if (decision.verdict == verdict && decision.masked == draft->masked)
        return 0;
    if (decision.rule)
        return error_message(error, EINVAL,
                             "`%.300s` would not decide request %" PRId64 ": `%.300s` (%s) wins",
                             draft->line, draft->id, decision.rule->text, decision.rule->origin);
    return error_message(error, EINVAL, "`%.300s` does not match request %" PRId64 ", %.300s",
                         draft->line, draft->id, draft->request->target);
}

int rule_draft_save(struct audit *audit, const struct audit_run *run, struct saved_rule rule,
                    struct json_object **saved, struct error *error)
{
    rule.project = rule.lifetime == FOR_ALWAYS ? NULL : run->project;
    rule.run = run->id;
    rule.origin = "answer";
    rule.created_ms = clock_wall_ms();
    int result = saved_add(audit, &rule, error);
    if (result < 0)
        return result;
    *saved = json_object_new_object();
    json_set_int(*saved, "id", rule.id);
    json_set_text(*saved, "line", rule.line);
    json_set_bool(*saved, "new", result == 0);
    return 0;
}

void rule_draft_release(struct rule_draft *draft)
{
    request_free(draft->request);
    free(draft->line);
}

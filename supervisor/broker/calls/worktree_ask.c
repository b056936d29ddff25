/* The worktree guard's questions. Git makes one change with several calls: deleting a branch
 * removes its reflog, its line in packed-refs and its file. So an answer is kept for the process,
 * under a key that names the change. */
#include "supervisor/broker/calls/worktree_state.h"

#include "policies/content/plain_values.h"
#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/calls/dispatch.h"
#include "supervisor/process/process_table.h"

#include <inttypes.h>

enum { MAX_ANSWERS = 1000 * 1000 };

void worktree_question_release(struct worktree_question *question)
{
    string_list_release(&question->keys);
    buffer_release(&question->effect);
    buffer_release(&question->preview);
}

/* The index of git's subcommand in argv, or 0 if it is none of these. */
static size_t find_subcommand(const struct command *command, const char *subcommands)
{
    if (!command || !command->program || command->writable ||
        !text_equal(path_name(command->program), "git"))
        return 0;
    const struct string_list *argv = &command->argv;
    size_t at = 1;
    while (at < argv->count && argv->items[at][0] == '-')
        at += 1 + value_is_one_of(argv->items[at],
                                  "-C -c --git-dir --work-tree --namespace --config-env");
    return at < argv->count && value_is_one_of(argv->items[at], subcommands) ? at : 0;
}

bool worktree_caller_runs(const struct call *call, const char *subcommands,
                          struct string_list *operands)
{
    struct command *command = process_command(call->process);
    size_t found = find_subcommand(command, subcommands);
    for (size_t i = found + 1; found && operands && i < command->argv.count; i++)
        if (command->argv.items[i][0] != '-')
            string_list_add(operands, command->argv.items[i]);
    command_unref(command);
    return found;
}

bool worktree_caller_was_allowed(const struct call *call, const char *subcommands)
{
    struct command *command = process_command(call->process);
    bool allowed = command->approval && find_subcommand(command, subcommands);
    command_unref(command);
    return allowed;
}

/* Housekeeping, such as expiring reflogs, pruning worktrees or refreshing an index, is skipped
 * without a question. A run gains nothing by posing as housekeeping, since the change is not made.
 */
static bool is_housekeeping(const struct call *call)
{
    if (call->shape->serve != serve_unlink && call->shape->serve != serve_rename)
        return false;
    struct command *command = process_command(call->process);
    bool matches = find_subcommand(command, "gc maintenance pack-refs prune repack status diff") ||
                   find_subcommand(command->parent, "gc maintenance");
    command_unref(command);
    return matches;
}

/* The text of the rule that allows the caller to write that name, or NULL. The caller frees it. */
static char *allowing_rule(const struct call *call, const char *name)
{
    AUTO_FREE char *path = worktree_path_of(call, name);
    AUTO_RULING struct ruling ruling = { 0 };
    decide_by_rules(call->deps->decider, call->process,
                    &(struct request){ KIND_WRITE, OP_MODIFY, .target = path }, &ruling);
    const struct decision *decision = &ruling.decision;
    return decision->verdict == VERDICT_ALLOW && decision->rule ? string_copy(decision->rule->text)
                                                                : NULL;
}

/* Every run may write the git folder, so a rule counts only if it singles out a part of that. */
bool worktree_rule_allows(const struct call *call, const char *name)
{
    AUTO_FREE char *rule = allowing_rule(call, name);
    AUTO_FREE char *general = allowing_rule(call, "any-other-name");
    return rule && !text_equal(rule, general) &&
           (strstr(rule, ".git/") || strstr(rule, "$GIT_COMMON_DIR/"));
}

static char *answer_key(const struct call *call, const char *key)
{
    return string_format("%d %" PRIu64 " %s", call->process->pid,
                         process_command_serial(call->process), key);
}

int worktree_find_answer(struct call *call, const char *key)
{
    AUTO_FREE char *full = answer_key(call, key);
    const int *answer = hash_table_get(&call->broker->worktree->answers, full, strlen(full));
    return answer ? *answer : is_housekeeping(call) ? CALL_DONE : WORKTREE_UNANSWERED;
}

static void keep_answer(struct call *call, const struct string_list *keys, int answer)
{
    struct hash_table *answers = &call->broker->worktree->answers;
    if (answers->count > MAX_ANSWERS)
        hash_table_release(answers, free);
    for (size_t i = 0; i < keys->count; i++) {
        AUTO_FREE char *full = answer_key(call, keys->items[i]);
        free(hash_table_put(answers, full, strlen(full), memory_copy(&answer, sizeof answer)));
    }
}

/* Returns 0 if it is allowed. */
static int hold(struct call *call, const struct request *request, struct ruling *ruling)
{
    struct hash_table lifted = { 0 };
    if (ruling->decision.verdict == VERDICT_ASK)
        worktree_lift_locks(call, &lifted);
    int result = call_ask_or_refuse(call, request, ruling);
    call_lock_repositories(call);
    bool intact = worktree_restore_locks(call, &lifted);
    if (result != CALL_AGAIN)
        return result;
    decide_record_allowed(call->deps->decider, call->process, request, ruling,
                          intact ? 0 : -ESTALE);
    return intact ? 0
                  : call_refuse(call, request,
                                "somebody else changed it while the question waited; try again");
}

int worktree_ask(struct call *call, struct worktree_question *question)
{
    AUTO_FREE char *path = worktree_path_of(call, question->name);
    AUTO_FREE char *risk = string_format("It %s.", buffer_text(&question->effect));
    AUTO_FREE char *why = string_format("it %s", buffer_text(&question->effect));
    AUTO_FREE char *keys = shell_join(&question->keys);
    struct hex_digest digest = sha256_hex(keys, strlen(keys));
    const struct request request = { KIND_WRITE,
                                     question->deletes ? OP_DELETE : OP_MODIFY,
                                     .target = path,
                                     .digest = digest.text,
                                     .preview = buffer_text(&question->preview),
                                     .risk = risk };
    AUTO_RULING struct ruling ruling = { 0 };
    decide_force_ask(call->deps->decider, call->process, &request, why, &ruling);
    ruling.shared_repository = true;
    int result = hold(call, &request, &ruling);
    if (result == 0 || result == -EACCES)
        keep_answer(call, &question->keys, result);
    return result ?: CALL_AGAIN;
}

int worktree_ask_by_name(struct call *call, const char *name, bool deletes)
{
    AUTO_FREE char *subject = NULL;
    AUTO_FREE char *effect = shared_describe(name, deletes, &subject);
    if (worktree_rule_allows(call, name) ||
        (text_starts(name, "worktrees/") && worktree_caller_was_allowed(call, "worktree")))
        return 0;
    int result = worktree_find_answer(call, subject);
    if (result != WORKTREE_UNANSWERED)
        return result;
    AUTO_WORKTREE_QUESTION struct worktree_question question = { name, .deletes = deletes };
    string_list_add(&question.keys, subject);
    buffer_add_text(&question.effect, effect);
    return worktree_ask(call, &question);
}

#include "supervisor/broker/calls/exec_git.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

bool exec_git_needs_a_look(struct call *call, struct request *request)
{
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    if (!git_discard_parse(&request->argv, &discard))
        return false;
    request->harmless = discard.op == DISCARD_NOTHING;
    AUTO_RULING struct ruling ruling = { 0 };
    /* A push's preview decides nothing, so it is made only for a person, and to match their answer.
     */
    if (discard.push) {
        decide(call->deps->decider, call->process, request, &ruling);
        return ruling.decision.verdict == VERDICT_ASK || call->approvals;
    }
    if (request->harmless)
        return false;
    decide_by_rules(call->deps->decider, call->process, request, &ruling);
    return ruling.decision.verdict == VERDICT_ASK;
}

static const char *find_variable(const struct string_list *environment, const char *start)
{
    for (size_t i = 0; i < environment->count; i++)
        if (text_starts(environment->items[i], start))
            return environment->items[i] + strlen(start);
    return NULL;
}

static char *join_unless_absolute(const char *folder, const char *path)
{
    return *path == '/' ? string_copy(path) : path_join(folder, path);
}

/* Follows the path from folder as the caller would. A NULL path leaves the file's path NULL. */
static int find_place(struct call *call, const struct call_file *program, const char *folder,
                      const char *path, struct call_file *file)
{
    if (!path)
        return 0;
    AUTO_FREE char *joined = join_unless_absolute(folder, path);
    const struct lookup lookup = { program->lookup.fs, program->lookup.caller, AT_FDCWD, joined,
                                   .follow = FOLLOW_ALWAYS };
    int result = resolve(&lookup, &file->at);
    if (result == 0)
        file_describe(call, file, KIND_READ, OP_LIST);
    return result;
}

void exec_git_look(struct call *call, const struct call_file *program,
                   const struct string_list *environment, struct request *request,
                   struct work_loss *loss)
{
    AUTO_GIT_DISCARD struct git_discard discard = { 0 };
    git_discard_parse(&request->argv, &discard);
    AUTO_FREE char *given = string_copy(".");
    for (size_t i = 0; i < discard.folders.count && strlen(given) < PATH_MAX; i++) {
        AUTO_FREE char *before = given;
        given = join_unless_absolute(before, discard.folders.items[i]);
    }
    AUTO_CALL_FILE struct call_file folder = CALL_FILE_NONE, git_dir = CALL_FILE_NONE,
                                    work_tree = CALL_FILE_NONE, removed = CALL_FILE_NONE;
    if (find_place(call, program, ".", given, &folder) < 0 ||
        find_place(call, program, given, discard.git_dir ?: find_variable(environment, "GIT_DIR="),
                   &git_dir) < 0 ||
        find_place(call, program, given,
                   discard.work_tree ?: find_variable(environment, "GIT_WORK_TREE="),
                   &work_tree) < 0)
        return;

    find_place(call, program, given, discard.worktree, &removed);

    /* Only the run's own files would change, or its own copy of the workspace. The job cannot see
     * those. */
    const struct request *tree = removed.request.directory  ? &removed.request
                                 : work_tree.request.target ? &work_tree.request
                                                            : &folder.request;
    if (tree->scratch || (discard.push && git_dir.request.scratch) ||
        (call->deps->ephemeral && path_within(tree->target, call->deps->project->workspace))) {
        request->harmless = discard.op != DISCARD_UNTRACKED;
        if (discard.push)
            request->risk = "It pushes from a repository that only the run can see, and may force.";
        else
            request->risk = "It changes only files that end with the run.";
        return;
    }
    thread_pool_call_blocks(call->source->pool, call->slot);
    const struct git_invocation git = { &request->argv,
                                        &discard,
                                        folder.request.target,
                                        git_dir.request.target,
                                        work_tree.request.target,
                                        removed.request.target,
                                        environment };
    if (discard.push) {
        lost_work_preview_push(call->deps->lost_work, &git, loss);
        /* If the commits change while the question waits, it is asked again. */
        request->digest = loss->preview.data;
    } else {
        lost_work_find(call->deps->lost_work, &git, loss);
        request->harmless = loss->harmless;
    }
    request->risk = loss->risk.data;
    request->preview = loss->preview.data;
}

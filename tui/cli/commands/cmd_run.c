#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "tui/cli/commands/dry_run.h"
#include "tui/cli/commands/run_arguments.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/worktree_fill.h"
#include "tui/terminal/start_supervisor.h"

static const struct option_spec options[] = {
    { "name", "NAME", "a name for the run (default: the workspace's name)", 0 },
    { "workspace", "DIR",
      "the folder that it may change (default: the git top level, or else the current folder)", 0 },
    { "profile", "NAME|FILE", "add a profile; repeatable", 0 },
    { "rule", "LINE", "add a policy line; repeatable", 0 },
    { "on-ask", "wait|deny|allow", "what to do with a question (default: wait)", 0 },
    { "ask-timeout", "TIME[,TIME]|never",
      "refuse an unanswered question after this long, and later ones sooner (default: 10m,30s)",
      0 },
    { "auto", NULL, "turn the agent's own prompts and sandbox off", 0 },
    { "detach", NULL, "run in the background and print the run's id", 0 },
    { "dry-run", NULL, "show the rules and limits it would have, and run nothing", 0 },
    { "isolation", "auto|namespaces|flat", "how to isolate the run (default: auto)", 0 },
    { "reads", "traced|walled", "walled: faster reads, with no questions and no log", 0 },
    { "ephemeral", NULL, "discard changes to the workspace when the run ends", 0 },
    { "system", "NAME", "run in that system, where it can install packages", 0 },
    { "no-setup", NULL, "skip the policy's setup and service lines", 0 },
    { "worktree", NULL, "work in a git worktree and branch of its own", 0 },
    { 0 },
};

/* A detached run has no terminal on which to say that its command cannot start, so check first. */
static int check_if_detached(const struct run_options *run, bool detach, struct error *error)
{
    return detach ? dry_run_check_command(run, error) : 0;
}

static char *finish_worktree(void *data)
{
    struct worktree **worktree = data;
    return worktree_finish(TAKE(*worktree));
}

static int start_in_worktree(struct run_options *run, bool detach, struct error *error)
{
    const struct project *original = run->sources.project;
    struct worktree *worktree = NULL;
    struct project project = { 0 };
    int result = worktree_create(original, run->name, &worktree, error);
    if (result < 0)
        return result;
    bool launched = false;
    result = project_find(worktree_path(worktree), &project, error);
    if (result == 0) {
        AUTO_FREE char *same_place =
            string_format("%s%s", project.workspace, run->cwd + strlen(original->workspace));
        run->cwd = access(same_place, X_OK) == 0 ? same_place : project.workspace;
        run->sources.project = &project;
        run->own_branch = worktree_reference(worktree);
        run->ended = finish_worktree;
        run->data = &worktree;
        result =
            worktree_fill(worktree, original, run, error) ?: check_if_detached(run, detach, error);
        launched = result == 0;
        if (launched)
            result = start_supervisor(run, detach, error);
    }
    if (result < 0 || !launched)
        free(worktree_finish(worktree));
    project_release(&project);
    return result;
}

static int run_command(const struct arguments *arguments, struct error *error)
{
    struct run_options run = { 0 };
    struct project project = { 0 };
    AUTO_FREE char *cwd = realpath(".", NULL);
    int result = cwd ? run_arguments_read(arguments, &run, error)
                     : error_errno(error, errno, "cannot tell the current directory");
    if (result == 0)
        result = project_find(arguments_value(arguments, "workspace"), &project, error);
    if (result == 0) {
        bool detach = arguments_flag(arguments, "detach");
        AUTO_FREE char *own_branch = worktree_find_own_branch(&project);
        run.own_branch = own_branch;
        run.sources.project = &project;
        run.cwd = path_within(cwd, project.workspace) ? cwd : project.workspace;
        if (arguments_flag(arguments, "dry-run"))
            result = dry_run_print(&run, error);
        else if (arguments_flag(arguments, "worktree"))
            result = start_in_worktree(&run, detach, error);
        else
            result =
                check_if_detached(&run, detach, error) ?: start_supervisor(&run, detach, error);
    }
    project_release(&project);
    run_arguments_release(&run);
    return result;
}

const struct subcommand cmd_run = {
    .name = "run",
    .operands = "-- COMMAND...",
    .summary = "Run a command in the sandbox, and ask before it reaches outside",
    .details = "The exit status is the command's, or 128+N if signal N ended it. It is 125 if\n"
               "gatehouse itself failed, 126 if the command was refused, and 127 if the command\n"
               "was not found.",
    .group = GROUP_RUNS,
    .options = options,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = run_command,
};

#include "tui/cli/options/subcommand.h"
#include "tui/work/work.h"

#include <signal.h>

static int run(const struct arguments *arguments, struct error *error)
{
    const struct merge_options options = {
        .id = arguments_value(arguments, "id"),
        .message = arguments_value(arguments, "message"),
        .guarded = arguments_flag(arguments, "guarded"),
        .dry_run = arguments_flag(arguments, "dry-run"),
        .pull_request = arguments_flag(arguments, "pr"),
        .remote = arguments_value(arguments, "remote"),
        .no_verify = arguments_flag(arguments, "no-verify"),
    };
    if ((options.remote || options.no_verify) && !options.pull_request)
        return arguments_refuse(arguments, "--remote and --no-verify are for --pr");
    if (options.message && !*options.message)
        return arguments_refuse(arguments, "--message is empty");
    AUTO_AUDIT struct audit *audit = NULL;
    AUTO_WORK_LIST struct work_list list = { 0 };
    struct work *work = NULL;
    /* A reader that has gone, such as `head`, must not stop it halfway. */
    signal(SIGPIPE, SIG_IGN);
    int result = audit_open(&audit, error) ?: work_list_all(audit, &list, error);
    result = result ?: work_find(audit, &list, arguments->operands.items[0], &work, error);
    result = result ?: work_merge(audit, work, &options, error);
    fflush(stdout);
    if (result == 0 && !options.dry_run)
        work_expire(audit);
    return result;
}

const struct subcommand cmd_merge = {
    .name = "merge",
    .operands = "RUN",
    .summary = "Bring a finished run's work in, and clean up after it",
    .details = "A worktree's commits, uncommitted changes and new files go into the current\n"
               "branch of the checkout that the run was started from. On a conflict, or if\n"
               "that checkout has uncommitted changes, nothing is changed. No git hook runs,\n"
               "except your pre-push hook with --pr.\n"
               "A trial's changes go into your files, unless they conflict with yours, and\n"
               "`undo` takes them back. If a merge is interrupted, run it again.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "pr", NULL, "push the branch and open a pull request with gh instead", 0 },
            { "remote", "NAME", "push to this remote (default: origin)", 0 },
            { "no-verify", NULL, "push without running your pre-push hook", 0 },
            { "message", "TEXT", "the message of the commit for uncommitted changes", 'm' },
            { "guarded", NULL, "accept changes to guarded files that nobody approved", 0 },
            { "id", "ID", "only if the work still has this id, from `review --json`", 0 },
            { "dry-run", NULL, "only say whether it would be merged", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};

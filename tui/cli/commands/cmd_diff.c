#include "audit/undo/diff.h"
#include "tui/cli/options/history_options.h"
#include "tui/cli/print/print.h"
#include "tui/client/system_changes.h"
#include "tui/work/trial.h"

#include <string.h>

static const char *color_of(const char *line, bool in_hunk)
{
    if (line[0] == '@')
        return "\033[36m";
    if (!in_hunk)
        return "\033[1m";
    return line[0] == '+' ? "\033[32m" : line[0] == '-' ? "\033[31m" : "";
}

static void print_colored(const char *patch)
{
    bool in_hunk = false;
    for (const char *line = patch; *line;) {
        int length = (int)strcspn(line, "\n");
        in_hunk = line[0] == '@' || (in_hunk && line[0] != 'd');
        printf("%s%.*s\033[m\n", color_of(line, in_hunk), length, line);
        line += length + 1;
    }
}

/* The system's changes are known only for the whole run. */
static void print_system(const struct audit_run *run, const struct diff_options *options, bool all)
{
    AUTO_RUN_LAYER struct run_layer layer = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    struct error error;
    bool is_whole = !options->step && (!options->since || strcasecmp(options->since, "start") == 0);
    int found = system_changes_find(run, &layer, &error);
    if (found < 0)
        error_print(&error);
    if (found > 0 && is_whole)
        system_changes_add_full(
            &layer, (struct system_changes_options){ options->paths, all, options->json }, &text);
    else if (found > 0 && !layer.only_caches && !options->json)
        buffer_add_format(&text, "Left out: the run's system, which `gatehouse diff %lld` shows.\n",
                          (long long)run->id);
    if (text.length)
        printf("%s%s", text.data, options->json || !is_whole ? "" : "\nOutside the system:\n");
}

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_RUN_OPERANDS struct run_operands operands = { 0 };
    AUTO_DIFF struct diff diff = { 0 };
    int64_t step;
    if (arguments_value(arguments, "step") && arguments_value(arguments, "since"))
        return arguments_refuse(arguments, "give --step or --since, not both");
    int result = run_operands_read(arguments, ANY_NUMBER, &operands, error)
                     ?: history_options_step(operands.audit, operands.run, arguments, &step, error);
    if (result < 0)
        return result;
    bool terminal = isatty(STDOUT_FILENO);
    struct diff_options options = {
        .since = arguments_value(arguments, "since"),
        .step = step,
        .paths = &operands.paths,
        .summary_only = arguments_flag(arguments, "summary"),
        /* A script can choose by `class`. */
        .all = arguments_flag(arguments, "all") || arguments_flag(arguments, "json"),
        .git = arguments_flag(arguments, "git"),
        .credentials = arguments_flag(arguments, "credentials"),
        .json = arguments_flag(arguments, "json"),
        .raw = !terminal,
    };
    print_system(operands.run, &options, arguments_flag(arguments, "all"));
    if ((result = trial_diff_make(operands.audit, operands.run, &options, &diff, error)) < 0)
        return result;
    printf("%s%s", buffer_text(&diff.summary), diff.patch.length ? "\n" : "");
    if (print_has_color())
        print_colored(buffer_text(&diff.patch));
    else
        fputs(buffer_text(&diff.patch), stdout);
    fflush(stdout);
    if (diff.masked)
        notice_print("credentials are hidden in %zu file%s%s; --credentials shows them",
                     diff.masked, diff.masked == 1 ? "" : "s",
                     terminal ? "" : ", which the patch leaves alone");
    return diff.incomplete
               ? error_message(error, EDQUOT,
                               "the run changed more than `limit journal` let it record")
               : 0;
}

const struct subcommand cmd_diff = {
    .name = "diff",
    .operands = "RUN [PATH...]",
    .summary = "Show what a run has changed, and which command changed it",
    .details = "A summary comes first, then a unified diff against the files as they are now.\n"
               "In a pipe or a file, the diff applies with `git apply` or `patch -p1`.\n"
               "git's own files, packages, build output, caches and the agent's own state are\n"
               "only counted, unless they are named. Changes to the run's system are shown as\n"
               "packages and counts.",
    .group = GROUP_UNDO,
    .options =
        (const struct option_spec[]){
            { "since", "POINT", "compare with this point, as `undo --to` takes it", 0 },
            { "step", "N", "only what this step of `timeline` changed", 0 },
            { "summary", NULL, "leave the unified diff out", 0 },
            { "all", NULL, "also show packages, build output, caches and the system's paths", 0 },
            { "git", NULL, "also show changes inside .git", 0 },
            { "credentials", NULL, "show credentials instead of REDACTED", 0 },
            { "json", NULL, "the summary as one JSON object a line", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = run,
};

#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/client/live_runs.h"
#include "tui/terminal/join_run.h"

static int exec_in_run(const struct arguments *arguments, struct error *error)
{
    const struct string_list *operands = &arguments->operands;
    size_t first = 1 + text_equal(operands->items[1], "--");
    const struct string_list argv = { operands->items + first, operands->count - first };
    if (first == 1 && argv.count && argv.items[0][0] == '-')
        return arguments_refuse(arguments, "%s is not a command, and exec takes no options",
                                argv.items[0]);
    int64_t run;
    int result = live_runs_find(operands->items[0], &run, error);
    return result < 0 ? result : join_run(run, &argv, error);
}

const struct subcommand cmd_exec = {
    .name = "exec",
    .operands = "RUN [-- COMMAND...]",
    .summary = "Run a command, or a shell, in a live run's sandbox",
    .details = "The command has the run's files, network, environment, rules and limits, and\n"
               "appears in the run's log. It never counts as the agent, so it gets neither the\n"
               "agent's login nor its API keys. It starts in the current folder if that is in\n"
               "the workspace, and otherwise in the folder where the run started.\n"
               "\n"
               "The exit status is the command's, or 128+N if signal N ended it. It is 125 if\n"
               "gatehouse itself failed, 126 if the command was refused, and 127 if the command\n"
               "was not found.",
    .group = GROUP_RUNS,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = exec_in_run,
};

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
        return arguments_refuse(arguments, "%s is no command; exec has no options", argv.items[0]);
    int64_t run;
    int result = live_runs_find(operands->items[0], &run, error);
    return result < 0 ? result : join_run(run, &argv, error);
}

const struct subcommand cmd_exec = {
    .name = "exec",
    .operands = "RUN [-- COMMAND...]",
    .summary = "Run a command, or a shell, in a live run's sandbox",
    .details = "It has the run's files, network, environment, rules and limits, and is in its\n"
               "log. It is never the agent, so it gets neither the agent's login nor its keys.\n"
               "It starts in this folder if that is in the workspace, else where the run did.\n"
               "It exits as the command did (128+N for a signal); with 125 if gatehouse itself\n"
               "failed, 126 if the command was refused, and 127 if it was not found.",
    .group = GROUP_RUNS,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = exec_in_run,
};

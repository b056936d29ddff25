#include "tui/client/live_runs.h"

#include "tui/cli/options/subcommand.h"

static int resume(const struct arguments *arguments, struct error *error)
{
    if (arguments_flag(arguments, "all") == (arguments->operands.count > 0))
        return arguments_refuse(arguments, "name the runs to resume, or give --all");
    return live_runs_each(&arguments->operands, live_runs_send_op, (char[]){ "resume" });
}

const struct subcommand cmd_resume = {
    .name = "resume",
    .operands = "RUN...",
    .summary = "Let a paused run go on",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "all", NULL, "every live run", 'a' },
            { 0 },
        },
    .max_operands = ANY_NUMBER,
    .run = resume,
};

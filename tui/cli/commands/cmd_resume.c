#include "tui/client/live_runs.h"

#include "tui/cli/options/subcommand.h"

static int resume(const struct arguments *arguments, struct error *error)
{
    return live_runs_send(arguments->operands.items[0], "resume", NULL, error);
}

const struct subcommand cmd_resume = {
    .name = "resume",
    .operands = "RUN",
    .summary = "Let a paused run go on",
    .group = GROUP_RUNS,
    .min_operands = 1,
    .max_operands = 1,
    .run = resume,
};

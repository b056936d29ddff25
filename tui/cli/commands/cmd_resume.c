#include "tui/cli/commands/live_runs.h"

static int resume(const struct arguments *arguments, struct error *error)
{
    return live_tell(arguments->operands.items[0], "resume", NULL, error);
}

const struct subcommand cmd_resume = {
    .name = "resume",
    .operands = "RUN",
    .summary = "Let a paused run go on",
    .group = GROUP_RUNS,
    .least_operands = 1,
    .most_operands = 1,
    .run = resume,
};

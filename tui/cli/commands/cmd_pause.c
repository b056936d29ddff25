#include "tui/client/live_runs.h"

#include "tui/cli/options/subcommand.h"

static int pause_run(const struct arguments *arguments, struct error *error)
{
    return live_runs_send(arguments->operands.items[0], "pause", NULL, error);
}

const struct subcommand cmd_pause = {
    .name = "pause",
    .operands = "RUN",
    .summary = "Freeze every process of a run",
    .details = "It returns once they have all stopped. Requests can still be answered.",
    .group = GROUP_RUNS,
    .min_operands = 1,
    .max_operands = 1,
    .run = pause_run,
};

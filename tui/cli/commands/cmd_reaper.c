#include "supervisor/outside/reaper.h"
#include "tui/cli/options/subcommand.h"

static int run(const struct arguments *arguments, struct error *error)
{
    return reaper_run(arguments->operands.items[0], arguments->operands.items + 1);
}

const struct subcommand cmd_reaper = {
    .name = REAPER_SUBCOMMAND,
    .operands = "-- PROGRAM ARGV...",
    .summary = "Started by a supervisor, to watch over a command that runs outside",
    .group = GROUP_HIDDEN,
    .min_operands = 2,
    .max_operands = ANY_NUMBER,
    .takes_command = true,
    .run = run,
};

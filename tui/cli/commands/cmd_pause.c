#include "tui/client/live_runs.h"

#include "tui/cli/options/subcommand.h"

static int pause_run(const struct arguments *arguments, struct error *error)
{
    if (arguments_flag(arguments, "all") == (arguments->operands.count > 0))
        return arguments_refuse(arguments, "name the runs to pause, or give --all");
    return live_runs_each(&arguments->operands, live_runs_send_op, (char[]){ "pause" });
}

const struct subcommand cmd_pause = {
    .name = "pause",
    .operands = "RUN...",
    .summary = "Freeze every process of a run",
    .details = "The command returns once all the processes have stopped. Requests can still be\n"
               "answered while a run is paused.",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "all", NULL, "every live run", 'a' },
            { 0 },
        },
    .max_operands = ANY_NUMBER,
    .run = pause_run,
};

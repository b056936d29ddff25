#include "tui/cli/options/subcommand.h"
#include "tui/hub/hub.h"
#include "tui/hub/serve_terminal.h"

static int run(const struct arguments *arguments, struct error *error)
{
    if (arguments_flag(arguments, "terminal"))
        return serve_terminal(error);
    int result = hub_serve(STDIN_FILENO, STDOUT_FILENO, error);
    /* At exit libuv would wait for a query that nobody wants any more. */
    if (result == 0)
        _exit(EXIT_SUCCESS);
    return result;
}

const struct subcommand cmd_serve = {
    .name = "serve",
    .summary = "Serve this machine to a dashboard, over standard input and output",
    .details = "`gatehouse --remote COMMAND` starts it; it listens on no port.",
    .group = GROUP_HIDDEN,
    .options =
        (const struct option_spec[]){
            { "terminal", NULL, "relay a run's terminal, or a shell in its sandbox", 0 },
            { 0 },
        },
    .run = run,
};

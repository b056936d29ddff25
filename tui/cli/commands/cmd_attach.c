#include "tui/cli/options/subcommand.h"
#include "tui/client/control_client.h"
#include "tui/client/live_runs.h"
#include "tui/terminal/viewer.h"

static int attach(const struct arguments *arguments, struct error *error)
{
    struct viewer_session session = { .borrowed = arguments_flag(arguments, "from-dashboard") };
    int result = live_runs_find(arguments->operands.items[0], &session.run, error);
    if (result < 0)
        return result;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_message(error, ENOTTY, "attach needs a terminal as standard input and output");
    AUTO_FD int socket = control_client_connect(session.run, error);
    if (socket < 0)
        return socket;
    AUTO_JSON struct json_object *message = live_runs_message("attach");
    result = control_client_call(socket, message, NULL, error);
    if (result < 0)
        return result;
    session.socket = socket;
    return viewer_run(&session, error);
}

const struct subcommand cmd_attach = {
    .name = "attach",
    .operands = "RUN",
    .summary = "Show a live run in this terminal",
    .details = "Ctrl-] goes to the dashboard and back. Ctrl-^ detaches, as does closing the\n"
               "terminal; the run goes on. If the run ends first, this exits with its status.",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "from-dashboard", NULL, "Ctrl-] detaches too, and nothing is printed then", 0 },
            { 0 },
        },
    .min_operands = 1,
    .max_operands = 1,
    .run = attach,
};

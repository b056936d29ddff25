#include "tui/cli/options/subcommand.h"
#include "tui/dashboard/dashboard.h"

#include <string.h>

static int run(const struct arguments *arguments, struct error *error)
{
    AUTO_STRINGS struct string_list remotes = { 0 };
    arguments_values(arguments, "remote", &remotes);
    for (size_t i = 0; i < remotes.count; i++)
        if (!remotes.items[i][strspn(remotes.items[i], " \t")])
            return arguments_refuse(arguments, "--remote takes a command, such as 'ssh host'");
    return dashboard_run(&(struct dashboard_options){ .remotes = remotes, .leave_fd = -1 }, error);
}

const struct subcommand cmd_dashboard = {
    .name = "dashboard",
    .summary = "Watch every live run and answer its requests (the default)",
    .details = "Press ? in it for the keys. With --remote it also runs `COMMAND gatehouse serve`,\n"
               "and one queue covers every machine.",
    .group = GROUP_RUNS,
    .options =
        (const struct option_spec[]){
            { "remote", "COMMAND", "another machine too, such as 'ssh host'; repeatable", 0 },
            { 0 },
        },
    .run = run,
};

#include "share/base/text.h"
#include "tui/cli/options/subcommand.h"
#include "tui/cli/print/print.h"
#include "tui/doctor/checks.h"
#include "tui/doctor/reach.h"
#include "tui/doctor/temp_home.h"

static int print_apparmor(struct error *error)
{
    AUTO_FREE char *program = temp_home_own_program();
    if (strpbrk(program, "\"\\*?[]{}^@\n"))
        return error_message(error, EINVAL,
                             "AppArmor would misread %s; install gatehouse elsewhere", program);
    const char *rest = print_template_until("share/packaging/apparmor", "@PROGRAM@");
    printf("%s%s", program, rest);

    return 0;
}

static int show_reach(const struct arguments *arguments, struct error *error)
{
    struct reach_options options = {
        .isolation = arguments_value(arguments, "isolation") ?: "auto",
        .json = arguments_flag(arguments, "json"),
    };
    arguments_values(arguments, "profile", &options.profiles);
    arguments_values(arguments, "rule", &options.lines);
    int result = reach_show(&options, error);
    string_list_release(&options.profiles);
    string_list_release(&options.lines);
    return result;
}

static int doctor(const struct arguments *arguments, struct error *error)
{
    if (arguments_flag(arguments, "apparmor"))
        return print_apparmor(error);
    if (arguments_flag(arguments, "reach"))
        return show_reach(arguments, error);
    if (arguments_flag(arguments, "profile") || arguments_flag(arguments, "rule") ||
        arguments_flag(arguments, "isolation"))
        return arguments_refuse(arguments, "--profile, --rule and --isolation go with --reach");
    struct check_results results = { .json = arguments_flag(arguments, "json") };
    int result = checks_run(&results, error);
    if (result < 0)
        return result;
    if (!results.json)
        puts(results.failed ? "\nA run cannot start until what failed is fixed."
                            : "\nRuns can start. 'gatehouse doctor --reach' shows what one could "
                              "touch.");
    return results.failed ? EXIT_FAILURE : 0;
}

const struct subcommand cmd_doctor = {
    .name = "doctor",
    .summary = "Try each feature that a run needs, and say how to fix it",
    .details = "The exit status is 1 if a run cannot start. --reach opens files from inside a\n"
               "real sandbox, without reading or changing them, and checks hosts and commands\n"
               "against the rules.",
    .group = GROUP_SET_UP,
    .options =
        (const struct option_spec[]){
            { "reach", NULL, "show what a run started here could touch", 0 },
            { "profile", "NAME|FILE", "with --reach: add a profile, such as your agent's", 0 },
            { "rule", "LINE", "with --reach: add a policy line", 0 },
            { "isolation", "auto|namespaces|flat", "with --reach: as for `run`", 0 },
            { "apparmor", NULL, "print the AppArmor profile for this program", 0 },
            { "json", NULL, "one JSON object a line", 0 },
            { 0 },
        },
    .run = doctor,
};

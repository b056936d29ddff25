#include "tui/cli/commands/answering.h"

static int allow(const struct arguments *arguments, struct error *error)
{
    bool missed = arguments_flag(arguments, "missed");
    if (missed == (arguments->operands.count > 0))
        return arguments_refuse(arguments, "allow takes the ids of requests, or --missed");
    if (!missed && (arguments_flag(arguments, "run") || arguments_flag(arguments, "yes")))
        return arguments_refuse(arguments, "--run and --yes go with --missed");
    if (missed && (arguments_flag(arguments, "pattern") || arguments_flag(arguments, "masked") ||
                   arguments_flag(arguments, "unless-sensitive")))
        return arguments_refuse(
            arguments, "--missed saves the rules that it shows, and none for a sensitive request");
    return answering_run(arguments, VERDICT_ALLOW, error);
}

const struct subcommand cmd_allow = {
    .name = "allow",
    .operands = "ID...",
    .summary = "Let requests go ahead",
    .details = "By default a request is allowed once. That covers the same target until the\n"
               "asking process exits, or one start of a command. Any other --for saves a rule.\n"
               "Without --pattern, the rule has the pattern that `pending --json` suggests.",
    .group = GROUP_ANSWERS,
    .options = answering_options,
    .max_operands = ANY_NUMBER,
    .run = allow,
};

#include "tui/cli/commands/answering.h"

static int allow(const struct arguments *arguments, struct error *error)
{
    return answering_run(arguments, VERDICT_ALLOW, error);
}

const struct subcommand cmd_allow = {
    .name = "allow",
    .operands = "ID...",
    .summary = "Let requests go ahead",
    .details = "Once, the default, covers that target for the asking process until it exits,\n"
               "or one start of a command. A rule takes the suggestion in `pending --json`.",
    .group = GROUP_ANSWERS,
    .options = answering_options,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = allow,
};

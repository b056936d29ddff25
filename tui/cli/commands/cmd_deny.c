#include "tui/cli/commands/answering.h"

static int deny(const struct arguments *arguments, struct error *error)
{
    return answering_run(arguments, VERDICT_DENY, error);
}

const struct subcommand cmd_deny = {
    .name = "deny",
    .operands = "ID...",
    .summary = "Refuse requests",
    .details = "The call fails with EACCES. Without --pattern, a rule names just that target, or\n"
               "a file's whole folder if no rule allows anything there.",
    .group = GROUP_ANSWERS,
    .options = answering_options + ALLOW_ONLY_OPTIONS,
    .min_operands = 1,
    .max_operands = ANY_NUMBER,
    .run = deny,
};

/* allow_missed.h - `allow --missed`, which saves rules for many unanswered requests at once. */
#pragma once

#include "tui/cli/options/subcommand.h"

/* Shows the rules that would be saved, and adds the ids of those that the person wants. */
int allow_missed_choose(const struct arguments *arguments, struct string_list *ids,
                        struct error *error);

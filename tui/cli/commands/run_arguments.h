/* run_arguments.h - reads the options that `run` and `try` share. */
#pragma once

#include "supervisor/run.h"
#include "tui/cli/options/subcommand.h"

/* Fills all but the project and the directory. An option that the subcommand lacks gets its
 * default. The result borrows from the arguments. */
int run_arguments_read(const struct arguments *arguments, struct run_options *run,
                       struct error *error);
void run_arguments_release(struct run_options *run);

/* dry_run.h - works out what a run would start with, and starts nothing. */
#pragma once

#include "supervisor/run.h"

int dry_run_print(const struct run_options *options, struct error *error);

/* Where the run's command is sure not to start, this says so as the run would and returns the
 * status that it would have; else 0, or -errno. */
int dry_run_check_command(const struct run_options *options, struct error *error);

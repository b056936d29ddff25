/* dry_run.h - works out what a run would start with, and starts nothing. */
#pragma once

#include "supervisor/run.h"

int dry_run_print(const struct run_options *options, struct error *error);

/* If the command certainly cannot start, prints the run's message and returns its exit status (126
 * or 127). Otherwise returns 0, or -errno. */
int dry_run_check_command(const struct run_options *options, struct error *error);

/* dry_run.h - shows what a run would start with, and starts nothing. */
#pragma once

#include "supervisor/run.h"

int dry_run_print(const struct run_options *options, struct error *error);

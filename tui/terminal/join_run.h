/* join_run.h - runs a command in a live run's sandbox, on this process's standard streams. */
#pragma once

#include "share/base/error.h"
#include "share/base/string_list.h"

#include <stdint.h>

/* With no arguments it runs the run's shell. Returns the status to exit with. */
int join_run(int64_t run, const struct string_list *argv, struct error *error);

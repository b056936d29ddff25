/* answering.h - the body of `allow` and `deny`, which differ only in their verdict. */
#pragma once

#include "policies/request.h"
#include "tui/cli/options/subcommand.h"

/* The first ALLOW_ONLY_OPTIONS of these are not options of `deny`. */
extern const struct option_spec answering_options[];
enum { ALLOW_ONLY_OPTIONS = 5 };

int answering_run(const struct arguments *arguments, enum verdict verdict, struct error *error);

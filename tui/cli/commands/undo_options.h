/* undo_options.h - what `diff` and `undo` share. */
#pragma once

#include "audit/store/runs.h"
#include "tui/cli/subcommand.h"

/* The operands RUN [PATH...]. */
struct change_operands {
    struct audit *audit;
    struct audit_run *run;
    struct string_list paths; /* absolute */
};

#define AUTO_CHANGE_OPERANDS AUTO(change_operands_release)

/* A relative path starts at the current folder if that is in the run's workspace, else at the
 * workspace. */
int change_operands_read(const struct arguments *arguments, size_t most_paths,
                         struct change_operands *operands, struct error *error);
void change_operands_release(struct change_operands *operands);

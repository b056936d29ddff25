/* history_options.h - options and operands of the subcommands that read the history, and the loop
 * behind --follow. */
#pragma once

#include "audit/query/query.h"
#include "audit/store/audit_run.h"
#include "tui/cli/options/subcommand.h"

/* clang-format off */
#define HISTORY_FILTER_OPTIONS                                                                        \
    { "run", "RUN", "only this run: an id, a name or last", 0 },                                   \
    { "step", "N", "only what that step did; 0 for what no step accounts for", 0 },   \
    { "kind", "KIND", "read, write, exec, connect, http, note, rule, run, prune", 0 },                    \
    { "op", "OP", "create, modify, delete, rename...", 0 },                                        \
    { "verdict", "allow|deny", "only what was allowed, or refused", 0 },                           \
    { "by", "WHO", "rule, default, person, timeout, unattended, withdrawn", 0 },                              \
    { "match", "TEXT", "the target contains this, in either case", 0 },                            \
    { "since", "TIME", "2h, yesterday, 14:00, '2026-12-01 14:00'", 0 },                            \
    { "until", "TIME", "before this time", 0 }
/* clang-format on */

/* Sets the filter from those options. Returns 0, or what the subcommand is to return. */
int history_options_filter(struct audit *audit, const struct arguments *arguments,
                           struct audit_filter *filter, struct error *error);

struct history_reader {
    int (*visit)(const struct audit_row *row, void *data);
    int (*caught_up)(int64_t newest_id, void *data); /* after each pass */
    void *data;
    int output; /* where the rows go, or -1 */
};

/* Visits the matching rows. With follow it then waits for new ones, until a callback returns
 * nonzero or the output's reader has gone. */
int history_options_read(struct audit *audit, struct audit_filter filter, bool follow,
                         const struct history_reader *reader, struct error *error);

/* The operands RUN [PATH...] of `checkpoint`, `diff` and `undo`. */
struct run_operands {
    struct audit *audit;
    struct audit_run *run;
    struct string_list paths; /* absolute */
};

#define AUTO_RUN_OPERANDS AUTO(run_operands_release)

/* A relative path starts at the current folder if that is in the run's workspace, else at the
 * workspace. */
int run_operands_read(const struct arguments *arguments, size_t max_paths,
                      struct run_operands *operands, struct error *error);
void run_operands_release(struct run_operands *operands);

/* The value of --step, which must be one of the run's steps; 0 without it. */
int history_options_step(struct audit *audit, const struct audit_run *run,
                         const struct arguments *arguments, int64_t *step, struct error *error);

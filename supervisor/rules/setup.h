/* setup.h - guards and reads that follow from how the user has set up git, the shell, the agents
 * and other tools. No program of theirs is started here. */
#pragma once

#include "policies/parse/policy_builder.h"
#include "supervisor/core/launcher.h"
#include "supervisor/helpers/setup/setup_job.h"
#include "supervisor/rules/project.h"

struct setup;

/* Starts to scan the settings, in a process of its own. The project must outlive the result. */
struct setup *setup_start(const struct project *project);
void setup_free(struct setup *setup);

/* Waits for that scan. It adds a guard on each file that the settings make a program run or obey,
 * and allows reading what they name where no run under that policy could have chosen the name. */
int setup_finish(struct setup *setup, const struct policy *policy, struct error *error);

/* Whether git's configuration, under any condition, names a proxy or asks for signatures. */
bool setup_needs_git_settings(const struct setup *setup);

/* Appends the rules that it has not handed out yet, and returns whether there were any. Any thread.
 */
bool setup_take_lines(struct setup *setup, struct lines *lines);

/* Scans again if a scanned file has changed. No guard is dropped, and no read is added. Returns 1
 * if there are new guards, else 0 or -errno. One thread at a time, and not the loop's. */
int setup_rescan(struct setup *setup, struct launcher *launcher, struct error *error);

/* Adds to `exposed`, as patterns for glob(3) with GLOB_BRACE, the files that the proposal would
 * make a program run or obey, and that a run under that policy could have written. With `guard` it
 * also guards them. Results and threads as for setup_rescan, which should come first. */
int setup_try_proposal(struct setup *setup, struct launcher *launcher, struct policy *policy,
                       const struct setup_proposal *proposal, bool guard,
                       struct string_list *exposed);

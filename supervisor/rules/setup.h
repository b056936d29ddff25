/* setup.h - guards and reads that follow from how the user has set up git, the shell, the agents
 * and other tools. No program of theirs is started here. */
#pragma once

#include "policies/parse/policy_builder.h"
#include "supervisor/core/launcher.h"
#include "supervisor/rules/project.h"

struct setup;

/* Scans the settings, for a guard on each file that they make a program run or obey. The project
 * must outlive the result, which is to be freed even after an error. */
int setup_open(const struct project *project, struct setup **opened, struct error *error);
void setup_free(struct setup *setup);

/* Allows reading what the first scan found named, where no run under that policy could have chosen
 * the name. The policy must have that scan's guards. */
void setup_add_reads(struct setup *setup, const struct policy *policy);

/* Whether git's configuration, under any condition, names a proxy or asks for signatures. */
bool setup_needs_git_settings(const struct setup *setup);

/* Appends the rules that it has not handed out yet, and returns whether there were any. Any thread.
 */
bool setup_take_lines(struct setup *setup, struct lines *lines);

/* Scans again if a scanned file has changed. No guard is dropped, and no read is added. Returns 1
 * if there are new guards, else 0 or -errno. One thread at a time, and not the loop's. */
int setup_rescan(struct setup *setup, struct launcher *launcher, struct error *error);

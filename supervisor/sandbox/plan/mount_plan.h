/* mount_plan.h - turns a policy into the plan of a sandbox's files. */
#pragma once

#include "policies/settings.h"
#include "supervisor/rules/project.h"
#include "supervisor/sandbox/plan/plan.h"
#include "supervisor/sandbox/plan/walled_credentials.h"

/* The plan has its isolation, command, directory and environment already. This makes the `private`
 * folders on the host. */
int mount_plan_build(const struct policy *policy, const struct project *project, struct plan *plan,
                     struct error *error);

/* For --reads walled: what can be read, and what is closed within that. */
int walled_reads_plan(struct walled_deps *deps, struct plan *plan, struct error *error);

/* Whether a wall that was built for the first policy lets nothing be read that this one forbids. */
bool walled_reads_still_valid(const struct plan *plan, const struct policy *first,
                              const struct policy *policy);

/* Whether the rules let a run read path unasked. */
bool policy_allows_read(const struct policy *policy, const char *path);
